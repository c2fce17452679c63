/* The page's JSON data for stalls. */
#include "report/analysis/stalls.h"
#include "report/html/page_data.h"

static constexpr size_t MAX_PAGE_STALLS = 200;

bool write_page_stalls(struct report *report, bool *is_referenced, struct error *error)
{
    const struct model *model = &report->model;
    struct json *json = &report->output.json;
    CLEANUP(stall_list_deinit) struct stall_list stalls = {};
    if (!find_stalls(model, &report->stays, report->request->selection.budget_ns, MAX_PAGE_STALLS,
                     &stalls, error))
        return false;
    json_begin_array(json, "stalls");
    array_for_each(stall, &stalls.listed) {
        AUTO_FREE char *summary = stall_format_summary(model, stall);
        AUTO_FREE char *times = stall_format_times(model, stall);
        uint64_t unix_ns = profile_get_unix_ns(&model->profile, stall->thread, stall->start_ns);
        json_begin_object(json, nullptr);
        json_write_count(json, "number", (uint64_t)(stall - stalls.listed.items) + 1);
        json_write_count(json, "thread", stall->thread);
        json_write_count(json, "start", stall->start_ns);
        json_write_count(json, "ns", stall->duration_ns);
        json_write_bool(json, "ongoing", stall->is_ongoing);
        json_write_string(json, "clock", format_clock_time(unix_ns, CLOCK_STYLE_TIME).text);
        json_write_string(json, "cause", cause_names[stall->cause]);
        json_write_escaped_text(json, "summary", summary);
        json_write_escaped_text(json, "times", times);
        write_page_stack(json, "stack", &stall->stack, is_referenced);
        write_page_critical_path(json, "waitedFor", model, &stall->waited_for, is_referenced);
        json_end_object(json);
    }
    json_end_array(json);
    return true;
}
