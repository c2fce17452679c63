/* Pages that are mostly text: slow frames, their causes, and the help. */
#include "report/analysis/frame_groups.h"
#include "report/analysis/notes.h"
#include "report/tui/browser.h"

#include <inttypes.h>

static void analyze_frames(struct browser *browser)
{
    if (browser->has_frames)
        return;
    browser->has_frames = true;
    frame_times_init(&browser->frames, browser->model, browser->selection.budget_ns);
    (void)analyze_slow_frames(browser->model, &browser->frames, &browser->slow_frames,
                              &browser->message);
}

/* A group's row opens its worst frame. */
static void add_frame_group_rows(struct browser *browser)
{
    struct page_content *content = &browser->content;
    CLEANUP(frame_groups_deinit) frame_group_array groups = {};
    group_slow_frames(browser->model, &browser->frames, &browser->slow_frames, &groups);
    if (!groups.count)
        return;
    content_add_heading(content, "Causes, by time lost");
    content->full_bar_weight = MAX(content->full_bar_weight, groups.items[0].lost_ns);
    array_for_each(group, &groups) {
        const struct slow_frame *worst = &browser->slow_frames.items[group->worst_member];
        AUTO_FREE char *summary =
            frame_group_format_summary(browser->model, &browser->slow_frames, group);
        struct row row = {.id = worst->frame + 1, .weight = group->lost_ns};
        row.key = combine_keys(PAGE_FRAMES, group->members.items[0]);
        row.numbers = content_format_text(content, "%6zu %-8s %8.1f", group->members.count,
                                          group->members.count == 1 ? "frame" : "frames",
                                          convert_ns_to_ms(group->lost_ns));
        row.name = content_format_text(content, "%s: %s", cause_names[worst->cause], summary);
        array_push(&content->rows, row);
    }
    content_add_heading(content, "Slow frames");
}

void build_frames_page(struct browser *browser)
{
    struct page_content *content = &browser->content;
    const struct frame_times *times = &browser->frames;
    analyze_frames(browser);
    if (!times->all.count) {
        content_add_paragraph(browser, NO_FRAMES_MESSAGE);
        return;
    }
    content_add_paragraph(
        browser,
        content_format_text(content,
                            "%zu frames: median %.2f ms, p99 %.2f ms, worst %.2f ms; %zu "
                            "slow (over %.2f ms)",
                            times->count, convert_ns_to_ms(times->median_ns),
                            convert_ns_to_ms(times->p99_ns), convert_ns_to_ms(times->worst_ns),
                            times->slow_count, convert_ns_to_ms(times->budget_ns)));
    content->numbers_heading = " frame     at s       ms";
    content->name_heading = "cause";
    content->full_bar_weight = times->worst_ns;
    add_frame_group_rows(browser);
    array_for_each(slow_frame, &browser->slow_frames) {
        const struct timed_frame *frame = &times->all.items[slow_frame->frame];
        AUTO_FREE char *summary = slow_frame_format_summary(browser->model, slow_frame);
        struct row row = {.key = slow_frame->frame + 1, .id = slow_frame->frame + 1};
        row.weight = frame->duration_ns;
        row.numbers = content_format_text(content, "%6" PRIu32 " %8.3f %8.1f", row.id,
                                          (double)frame->start_ns / 1e9,
                                          convert_ns_to_ms(frame->duration_ns));
        row.name = content_format_text(content, "%s: %s", cause_names[slow_frame->cause], summary);
        array_push(&content->rows, row);
    }
}

void content_add_stack(struct browser *browser, const char *heading, const id_array *stack)
{
    if (stack->count)
        content_add_heading(&browser->content, heading);
    for (size_t i = stack->count; i--;)
        content_add_function(browser, stack->items[i], (unsigned)browser->content.rows.count);
}

static void add_slow_frame_rows(struct browser *browser, const struct slow_frame *slow_frame)
{
    struct page_content *content = &browser->content;
    const struct timed_frame *frame = &browser->frames.all.items[slow_frame->frame];
    AUTO_FREE char *summary = slow_frame_format_summary(browser->model, slow_frame);
    content->name_heading = content_format_text(
        content, "Frame %" PRIu32 " took %.1f ms, at %.3f s", slow_frame->frame + 1,
        convert_ns_to_ms(frame->duration_ns), (double)frame->start_ns / 1e9);
    content_add_paragraph(
        browser, content_format_text(content, "%s: %s", cause_names[slow_frame->cause], summary));
    AUTO_FREE char *parts = slow_frame_format_parts(slow_frame);
    content_add_paragraph(browser, content_format_text(content, "time: %s", parts));
    if (slow_frame->grown_count)
        content_add_heading(content, "Grew");
    for (size_t i = 0; i < slow_frame->grown_count; i++) {
        const struct grown_function *grown = &slow_frame->grown[i];
        const char *numbers = content_format_text(content, "%6.1f ms, usually %5.1f",
                                                  convert_ns_to_ms(grown->self_ns),
                                                  convert_ns_to_ms(grown->typical_ns));
        AUTO_FREE char *label = grown_function_format_label(browser->model, grown);
        struct row *row = content_add_function(browser, grown->function, grown->scope);
        row->numbers = numbers;
        row->name = content_format_text(content, "%s", label);
    }
    content_add_stack(browser, "Stack", &slow_frame->stack);
    content_add_stack(browser, "Lock holder", &slow_frame->holder_stack);
    array_for_each(link, &slow_frame->waited_for) {
        AUTO_FREE char *thread = critical_link_format_thread(browser->model, link);
        if (link != slow_frame->waited_for.items || !slow_frame->holder)
            content_add_stack(browser, content_format_text(content, "Waited for %s", thread),
                              &link->stack);
    }
}

void build_frame_page(struct browser *browser)
{
    analyze_frames(browser);
    array_for_each(slow_frame, &browser->slow_frames)
        if (slow_frame->frame + 1 == browser_get_page(browser)->subject_key)
            add_slow_frame_rows(browser, slow_frame);
}

void build_help_page(struct browser *browser)
{
    static const char *const keys[][2] = {
        {"1 to 8, Tab", "select a view"},
        {"Up Down, k j", "move; also PgUp, PgDn, Home and End"},
        {"Right, l", "move to the child with the most time, or open details"},
        {"Left, h", "move to the parent, or to the previous page"},
        {"Space", "expand or collapse a node"},
        {"Enter", "callers, callees and lines; the cause of a frame or stall"},
        {"d", "source and disassembly; there, Enter goes to the next hottest"},
        {"/, n, N", "search; next match; previous match"},
        {"s", "sort functions by self or total"},
        {"f", "filter by this function, thread, frame or stall"},
        {"w, a", "show only the last 5 or 30 seconds; clear the filters"},
        {"i, m", "show or hide inlined functions; switch among time and memory"},
        {"?, q", "this help; quit"},
    };
    struct page_content *content = &browser->content;
    content->name_heading = "Keys";
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        array_push(&content->rows,
                   (struct row){.numbers = content_format_text(content, "%-14s", keys[i][0]),
                                .name = keys[i][1]});
    CLEANUP(notes_deinit) note_array notes = {};
    model_collect_file_errors(browser->model, &notes);
    model_collect_notes(browser->model, &notes);
    array_for_each(note, &notes) {
        content_add_heading(content, "Note");
        content_add_paragraph(browser, *note);
    }
    /* Make every row selectable, so that the page scrolls on a small screen. */
    for (size_t i = 0; i < content->rows.count; i++)
        content->rows.items[i].key = i + 1;
}
