/* --frames: the statistics, a plot, and the causes of the slow frames. */
#include "report/analysis/frame_filter.h"
#include "report/analysis/slow_frame.h"

#include "report/views/critical_path_output.h"
#include "report/views/empty_result.h"
#include "report/views/frame_diff.h"
#include "report/views/frame_group_list.h"
#include "report/views/frame_plot.h"
#include "report/views/games.h"
#include "report/views/stack_output.h"

#include <inttypes.h>
#include <math.h>

static constexpr int MAX_EXAMPLE_FRAMES = 5;
/* A group has no example if it lost less than the first group's time divided by this. */
static constexpr int EXAMPLE_SHARE_DIVISOR = 10;

static double convert_to_ms_or_nan(uint64_t duration_ns)
{
    return duration_ns ? convert_ns_to_ms(duration_ns) : NAN;
}

static void print_slow_frame(struct report *report, const struct timed_frame *frame,
                             const struct slow_frame *slow_frame)
{
    struct output *output = &report->output;
    AUTO_FREE char *summary = slow_frame_format_summary(&report->model, slow_frame);
    output_write_blank_line(output);
    output_write_heading(output, "frame %" PRIu32 ": %.1f ms, at %.3f s", slow_frame->frame + 1,
                         convert_ns_to_ms(frame->duration_ns), (double)frame->start_ns / 1e9);
    output_write_paragraph(output, "%s: %s", cause_names[slow_frame->cause], summary);
    AUTO_FREE char *parts = slow_frame_format_parts(slow_frame);
    output_write_paragraph(output, "time: %s", parts);
    for (size_t i = 0; i < slow_frame->grown_count; i++) {
        const struct grown_function *grown = &slow_frame->grown[i];
        AUTO_FREE char *times =
            string_format("%.1f ms (usually %.1f)  ", convert_ns_to_ms(grown->self_ns),
                          convert_ns_to_ms(grown->typical_ns));
        AUTO_FREE char *label = grown_function_format_label(&report->model, grown);
        print_stack_row(report, i ? "" : "grew", times, label);
    }
    print_stack(report, "stack", &slow_frame->stack);
    print_stack(report, "holder", &slow_frame->holder_stack);
    array_for_each(link, &slow_frame->waited_for)
        if (link != slow_frame->waited_for.items || !slow_frame->holder)
            print_stack(report, "waker", &link->stack);
}

/* Returns a flag for each of `slow_frames`, set for the `limit` longest. The caller frees it. */
static bool *flag_longest_slow_frames(const struct frame_times *times,
                                      const slow_frame_array *slow_frames, size_t limit)
{
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t i = 0; i < slow_frames->count; i++)
        array_push(&ranks,
                   (struct rank){times->all.items[slow_frames->items[i].frame].duration_ns, 0, i});
    return ranking_flag_top(&ranks, limit, slow_frames->count);
}

static void print_summary(struct output *output, const struct frame_times *times,
                          const slow_frame_array *slow_frames)
{
    const char *plural = times->count == 1 ? "" : "s";
    if (!times->worst_ns) {
        output_write_paragraph(output, "%" PRIu64 " frame%s", (uint64_t)times->count, plural);
        return;
    }
    output_write_paragraph(output,
                           "%" PRIu64 " frame%s: median %.2f ms, p99 %.2f ms, worst %.2f ms",
                           (uint64_t)times->count, plural, convert_ns_to_ms(times->median_ns),
                           convert_ns_to_ms(times->p99_ns), convert_ns_to_ms(times->worst_ns));
    unsigned counts[CAUSE_COUNT] = {};
    array_for_each(slow_frame, slow_frames)
        counts[slow_frame->cause]++;
    fprintf(output->file, "%" PRIu64 " slow (over %.2f ms)", (uint64_t)slow_frames->count,
            convert_ns_to_ms(times->budget_ns));
    const char *separator = ":";
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        if (counts[cause]) {
            fprintf(output->file, "%s %u %s", separator, counts[cause], cause_names[cause]);
            separator = ",";
        }
    fputs("\n\n", output->file);
    print_frame_plot(output, times);
}

static void write_json_usage(struct json *json, const struct slow_frame *slow_frame)
{
    double scale = slow_frame->has_usage ? 1 : NAN;
    json_write_number(json, "kernel_ms", scale * convert_ns_to_ms(slow_frame->kernel_ns), 3);
    json_write_number(json, "typical_kernel_ms",
                      scale * convert_ns_to_ms(slow_frame->typical_kernel_ns), 3);
    json_write_number(json, "page_faults", scale * (double)slow_frame->page_faults, 0);
    json_write_number(json, "typical_page_faults", scale * (double)slow_frame->typical_page_faults,
                      0);
    write_json_cpu_kind(json, slow_frame);
}

static void write_json_allocations(struct json *json, const struct model *model,
                                   const struct frame_allocations *allocations)
{
    if (!allocations->is_recorded)
        return;
    json_write_count(json, "allocated_bytes", allocations->bytes);
    json_write_count(json, "typical_allocated_bytes", allocations->typical_bytes);
    json_write_bool(json, "allocated_unusually", allocations->is_unusual);
    json_write_string(json, "allocation_site",
                      allocations->site ? model_get_function_name(model, allocations->site)
                                        : nullptr);
}

static void write_json_growth(struct json *json, const struct model *model,
                              const struct grown_function *grown)
{
    json_begin_object(json, nullptr);
    json_write_string(json, "name",
                      grown->scope == GROWTH_MODULE
                          ? model_get_function_module(model, grown->function)
                          : model_get_function_name(model, grown->function));
    json_write_number(json, "ms", convert_ns_to_ms(grown->self_ns), 3);
    json_write_number(json, "typical_ms", convert_ns_to_ms(grown->typical_ns), 3);
    if (grown->scope != GROWTH_FUNCTION) {
        json_write_string(json, "scope", grown->scope == GROWTH_MODULE ? "module" : "subtree");
        json_write_count(json, "functions", grown->function_count);
    }
    json_end_object(json);
}

static void write_json_slow_frame(struct json *json, const struct model *model,
                                  const struct timed_frame *frame,
                                  const struct slow_frame *slow_frame)
{
    static const char *const spent_keys[CAUSE_COUNT] = {"cpu_ms", "lock_ms", "wait_ms",
                                                        "runqueue_ms"};
    json_begin_object(json, nullptr);
    json_write_count(json, "frame", slow_frame->frame + 1);
    json_write_number(json, "ms", convert_ns_to_ms(frame->duration_ns), 3);
    json_write_seconds(json, "start_seconds", frame->start_ns);
    json_write_string(json, "thread", model_get_thread_name(model, frame->thread));
    json_write_string(json, "cause", cause_names[slow_frame->cause]);
    json_write_number(json, "extra_ms", convert_ns_to_ms(slow_frame->extra_ns), 3);
    for (int kind = 0; kind < CAUSE_COUNT; kind++)
        json_write_number(json, spent_keys[kind], convert_ns_to_ms(slow_frame->spent_ns[kind]), 3);
    json_write_number(json, "unobserved_ms", convert_ns_to_ms(slow_frame->unobserved_ns), 3);
    write_json_usage(json, slow_frame);
    write_json_allocations(json, model, &slow_frame->allocations);
    json_write_string(json, "system_call",
                      slow_frame->system_call ? model_get_string(model, slow_frame->system_call)
                                              : nullptr);
    write_json_stack(json, model, "stack", &slow_frame->stack);
    json_write_string(json, "holder",
                      slow_frame->holder ? model_get_thread_name(model, slow_frame->holder)
                                         : nullptr);
    write_json_stack(json, model, "holder_stack", &slow_frame->holder_stack);
    critical_path_write_json(json, model, &slow_frame->waited_for);
    json_begin_array(json, "grew");
    for (size_t i = 0; i < slow_frame->grown_count; i++)
        write_json_growth(json, model, &slow_frame->grown[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_json_frame_summary(struct json *json, const struct frame_times *times)
{
    json_write_count(json, "frames", times->count);
    json_write_count(json, "slow_frames", times->slow_count);
    json_write_number(json, "median_ms", convert_to_ms_or_nan(times->median_ns), 3);
    json_write_number(json, "p99_ms", convert_to_ms_or_nan(times->p99_ns), 3);
    json_write_number(json, "worst_ms", convert_to_ms_or_nan(times->worst_ns), 3);
    json_write_number(json, "budget_ms", convert_ns_to_ms(times->budget_ns), 3);
    json_begin_array(json, "frame_ms");
    array_for_each(frame, &times->all)
        if (frame->selected)
            json_write_number(json, nullptr, convert_to_ms_or_nan(frame->duration_ns), 3);
    json_end_array(json);
}

/* Returns a flag for each frame, set if it is selected and within the --top limit. The caller frees
 * it. */
static bool *flag_longest_frames(const struct report *report, const struct frame_times *times)
{
    AUTO_ARRAY ranking ranks = {};
    for (uint32_t i = 0; i < times->all.count; i++)
        if (times->all.items[i].selected)
            array_push(&ranks, (struct rank){times->all.items[i].duration_ns, 0, i});
    return ranking_flag_top(&ranks, get_row_limit(report, ranks.count), times->all.count);
}

/* Writes one row for each frame, for plotting in a spreadsheet. */
static void write_csv(struct report *report, const struct frame_times *times,
                      const slow_frame_array *slow_frames)
{
    static const struct listing_column columns[] = {
        {"frame", nullptr, COLUMN_NUMBER, false}, {"start_seconds", nullptr, COLUMN_NUMBER, false},
        {"ms", nullptr, COLUMN_NUMBER, false},    {"thread", nullptr, COLUMN_TEXT, false},
        {"cause", nullptr, COLUMN_WORD, false},   {"function", nullptr, COLUMN_FUNCTION, false},
    };
    const struct model *model = &report->model;
    struct listing listing;
    listing_begin(&listing, &report->output, "frames", columns, COUNT_OF(columns));
    AUTO_FREE bool *listed = flag_longest_frames(report, times);
    size_t next = 0;
    for (uint32_t i = 0; i < times->all.count; i++) {
        const struct timed_frame *frame = &times->all.items[i];
        if (!frame->selected)
            continue;
        const struct slow_frame *slow_frame = frame->slow ? &slow_frames->items[next++] : nullptr;
        if (!listed[i])
            continue;
        listing_add_count(&listing, i + 1);
        listing_add_seconds(&listing, frame->start_ns);
        listing_add_number(&listing, convert_to_ms_or_nan(frame->duration_ns), 3);
        listing_add_text(&listing, model_get_thread_name(model, frame->thread));
        listing_add_text(&listing, slow_frame ? cause_names[slow_frame->cause] : nullptr);
        listing_add_text(&listing,
                         slow_frame && slow_frame->stack.count
                             ? model_get_function_name(model, array_get_last(&slow_frame->stack))
                             : nullptr);
    }
    listing_end(&listing);
}

static bool select_frames(struct frame_times *times, const struct report *report,
                          struct error *error)
{
    frame_times_init(times, &report->model, report->request->selection.budget_ns);
    return frame_times_apply_patterns(times, &report->model, error);
}

bool has_frames(struct report *report, struct error *error)
{
    if (!report->model.profile.frames.count)
        return fail(error, NO_FRAMES_MESSAGE);
    if (!selection_has_filters(&report->request->selection))
        return true;
    CLEANUP(frame_times_deinit) struct frame_times times;
    return select_frames(&times, report, error) &&
           (times.count || fail_empty_selection(report, "frames", error));
}

/* Prints the worst frame of each of the groups that lost the most time. */
static void print_group_examples(struct report *report, const struct frame_times *times,
                                 const slow_frame_array *slow_frames,
                                 const frame_group_array *groups)
{
    size_t count = 0;
    for (; count < MIN(groups->count, MAX_EXAMPLE_FRAMES); count++) {
        const struct frame_group *group = &groups->items[count];
        if (group->lost_ns < groups->items[0].lost_ns / EXAMPLE_SHARE_DIVISOR)
            break;
        const struct slow_frame *worst = &slow_frames->items[group->worst_member];
        print_slow_frame(report, &times->all.items[worst->frame], worst);
    }
    if (count < slow_frames->count)
        output_write_blank_line(&report->output);
    print_omitted_count(report, count, slow_frames->count);
}

bool write_frames(struct report *report, struct error *error)
{
    if (report->comparison) {
        write_frame_diff(report);
        return true;
    }
    const struct model *model = &report->model;
    struct output *output = &report->output;
    CLEANUP(frame_times_deinit) struct frame_times times;
    CLEANUP(slow_frames_deinit) slow_frame_array slow_frames = {};
    if (!select_frames(&times, report, error) ||
        !analyze_slow_frames(model, &times, &slow_frames, error))
        return false;
    if (output->style == STYLE_CSV) {
        write_csv(report, &times, &slow_frames);
        return true;
    }
    CLEANUP(frame_groups_deinit) frame_group_array groups = {};
    group_slow_frames(model, &times, &slow_frames, &groups);
    if (output->style == STYLE_JSON) {
        write_json_frame_summary(&output->json, &times);
        write_json_frame_groups(report, &slow_frames, &groups);
        json_begin_array(&output->json, "slow");
    } else {
        print_summary(output, &times, &slow_frames);
        print_frame_groups(report, &slow_frames, &groups);
        if (!report->request->top) {
            print_group_examples(report, &times, &slow_frames, &groups);
            return true;
        }
    }
    AUTO_FREE bool *is_listed =
        flag_longest_slow_frames(&times, &slow_frames, get_row_limit(report, slow_frames.count));
    array_for_each(slow_frame, &slow_frames) {
        const struct timed_frame *frame = &times.all.items[slow_frame->frame];
        if (!is_listed[slow_frame - slow_frames.items])
            continue;
        if (output->style == STYLE_JSON)
            write_json_slow_frame(&output->json, model, frame, slow_frame);
        else
            print_slow_frame(report, frame, slow_frame);
    }
    if (output->style == STYLE_JSON)
        json_end_array(&output->json);
    return true;
}
