/* The list of stalls, and the page that explains one. */
#include "report/tui/browser.h"

#include <inttypes.h>

static constexpr size_t MAX_LISTED_STALLS = 1000;

static void analyze_stalls(struct browser *browser)
{
    if (!browser->has_stalls)
        (void)find_stalls(browser->model, &(struct stays){}, browser->selection.budget_ns,
                          MAX_LISTED_STALLS, &browser->stalls, &browser->message);
    browser->has_stalls = true;
}

static row_key get_stall_key(const struct stall *stall)
{
    return combine_keys(stall->thread, stall->start_ns);
}

static struct clock_text format_start(const struct model *model, const struct stall *stall)
{
    return format_clock_time(profile_get_unix_ns(&model->profile, stall->thread, stall->start_ns),
                             CLOCK_STYLE_TIME);
}

const struct stall *browser_get_stall(struct browser *browser)
{
    const struct page *page = browser_get_page(browser);
    const struct row *row = page->kind == PAGE_STALLS ? browser_get_row(browser) : nullptr;
    if (!row && page->kind != PAGE_STALL)
        return nullptr;
    array_for_each(stall, &browser->stalls.listed)
        if (get_stall_key(stall) == (row ? row->key : page->subject_key))
            return stall;
    return nullptr;
}

void build_stalls_page(struct browser *browser)
{
    const struct model *model = browser->model;
    struct page_content *content = &browser->content;
    analyze_stalls(browser);
    if (!browser->stalls.count) {
        content_add_paragraph(browser, model->has_stacks
                                           ? stalls_get_empty_message(&browser->selection)
                                           : "Finding stalls requires call stacks.");
        return;
    }
    content->numbers_heading = "          at       ms";
    content->name_heading = "cause";
    content->full_bar_weight = browser->stalls.listed.items[0].duration_ns;
    array_for_each(stall, &browser->stalls.listed) {
        AUTO_FREE char *summary = stall_format_summary(model, stall);
        struct row row = {.key = get_stall_key(stall),
                          .weight = stall->duration_ns,
                          .detail = model_get_thread_name(model, stall->thread)};
        row.numbers = content_format_text(content, "%s %8.1f", format_start(model, stall).text,
                                          convert_ns_to_ms(stall->duration_ns));
        row.name = content_format_text(content, "%s: %s", cause_names[stall->cause], summary);
        array_push(&content->rows, row);
    }
}

void build_stall_page(struct browser *browser)
{
    const struct model *model = browser->model;
    struct page_content *content = &browser->content;
    analyze_stalls(browser);
    const struct stall *stall = browser_get_stall(browser);
    if (!stall)
        return;
    AUTO_FREE char *summary = stall_format_summary(model, stall);
    AUTO_FREE char *times = stall_format_times(model, stall);
    content->name_heading = content_format_text(
        content, "Stall of %.1f ms%s, at %s, in %s (%" PRIu32 ")",
        convert_ns_to_ms(stall->duration_ns), stall->is_ongoing ? " or more" : "",
        format_start(model, stall).text, model_get_thread_name(model, stall->thread),
        model->profile.threads.items[stall->thread].tid);
    content_add_paragraph(
        browser, content_format_text(content, "%s: %s", cause_names[stall->cause], summary));
    content_add_paragraph(browser, content_format_text(content, "time: %s", times));
    content_add_stack(browser, "Stack", &stall->stack);
    array_for_each(link, &stall->waited_for) {
        AUTO_FREE char *thread = critical_link_format_thread(model, link);
        content_add_stack(browser, content_format_text(content, "Waited for %s", thread),
                          &link->stack);
    }
}
