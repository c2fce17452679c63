/* The page's JSON data for frames and critical paths. */
#include "report/analysis/frame_groups.h"
#include "report/analysis/wait_links.h"
#include "report/html/page_data.h"

constexpr size_t MAX_STACK_ROWS = 64;

void write_page_stack(struct json *json, const char *key, const id_array *stack,
                      bool *is_referenced)
{
    json_begin_array(json, key);
    for (size_t i = 1; i <= MIN(stack->count, MAX_STACK_ROWS); i++) {
        json_write_count(json, nullptr, stack->items[stack->count - i]);
        is_referenced[stack->items[stack->count - i]] = true;
    }
    json_end_array(json);
}

void write_page_critical_path(struct json *json, const char *key, const struct model *model,
                              const critical_path *path, bool *is_referenced)
{
    json_begin_array(json, key);
    array_for_each(link, path) {
        AUTO_FREE char *summary = critical_link_format(model, link);
        json_begin_object(json, nullptr);
        json_write_count(json, "waiter", link->waiter);
        json_write_count(json, "thread", link->thread);
        json_write_count(json, "from", link->from_ns);
        json_write_count(json, "to", link->to_ns);
        json_write_bool(json, "exact", link->is_exact);
        json_write_escaped_text(json, "summary", summary);
        write_page_stack(json, "stack", &link->stack, is_referenced);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_time_parts(struct json *json, const struct slow_frame *slow_frame)
{
    json_begin_object(json, "spent");
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        json_write_count(json, cause_names[cause], slow_frame->spent_ns[cause]);
    json_write_count(json, "unobserved", slow_frame->unobserved_ns);
    json_end_object(json);
    if (!slow_frame->has_usage)
        return;
    json_begin_object(json, "usage");
    json_write_count(json, "kernel", slow_frame->kernel_ns);
    json_write_count(json, "typicalKernel", slow_frame->typical_kernel_ns);
    json_write_count(json, "pageFaults", slow_frame->page_faults);
    json_write_count(json, "typicalPageFaults", slow_frame->typical_page_faults);
    json_end_object(json);
}

static void write_slow_frame(struct json *json, const struct model *model,
                             const struct timed_frame *frame, const struct slow_frame *slow_frame,
                             bool *is_referenced)
{
    AUTO_FREE char *summary = slow_frame_format_summary(model, slow_frame);
    json_begin_object(json, nullptr);
    json_write_count(json, "number", slow_frame->frame + 1);
    json_write_count(json, "start", frame->start_ns);
    json_write_count(json, "ns", frame->duration_ns);
    json_write_count(json, "typical", frame->typical_ns);
    json_write_count(json, "thread", frame->thread);
    json_write_string(json, "cause", cause_names[slow_frame->cause]);
    json_write_escaped_text(json, "summary", summary);
    write_time_parts(json, slow_frame);
    json_begin_array(json, "grown");
    for (size_t i = 0; i < slow_frame->grown_count; i++) {
        json_begin_object(json, nullptr);
        json_write_count(json, "id", slow_frame->grown[i].function);
        if (slow_frame->grown[i].scope != GROWTH_FUNCTION) {
            AUTO_FREE char *label = grown_function_format_label(model, &slow_frame->grown[i]);
            json_write_escaped_text(json, "label", label);
        }
        json_write_count(json, "ns", slow_frame->grown[i].self_ns);
        json_write_count(json, "typical", slow_frame->grown[i].typical_ns);
        json_end_object(json);
        is_referenced[slow_frame->grown[i].function] = true;
    }
    json_end_array(json);
    write_page_stack(json, "stack", &slow_frame->stack, is_referenced);
    json_write_count(json, "holder", slow_frame->holder);
    write_page_critical_path(json, "waitedFor", model, &slow_frame->waited_for, is_referenced);
    write_page_stack(json, "holderStack", &slow_frame->holder_stack, is_referenced);
    json_end_object(json);
}

static void write_groups(struct json *json, const struct model *model,
                         const struct frame_times *times, const slow_frame_array *slow_frames,
                         bool *is_referenced)
{
    CLEANUP(frame_groups_deinit) frame_group_array groups = {};
    group_slow_frames(model, times, slow_frames, &groups);
    json_begin_array(json, "groups");
    array_for_each(group, &groups) {
        AUTO_FREE char *summary = frame_group_format_summary(model, slow_frames, group);
        json_begin_object(json, nullptr);
        json_write_counts(json, "members", group->members.items, group->members.count);
        json_write_count(json, "worst", group->worst_member);
        json_write_count(json, "lost", group->lost_ns);
        json_write_count(json, "functionId", group->function);
        json_write_escaped_text(json, "summary", summary);
        json_end_object(json);
        is_referenced[group->function] = true;
    }
    json_end_array(json);
}

static void write_frame_data(struct json *json, const struct model *model,
                             const struct frame_times *times, const slow_frame_array *slow_frames,
                             bool *is_referenced)
{
    json_begin_object(json, "frames");
    json_write_count(json, "count", times->count);
    json_write_count(json, "median", times->median_ns);
    json_write_count(json, "p99", times->p99_ns);
    json_write_count(json, "worst", times->worst_ns);
    json_write_count(json, "budget", times->budget_ns);
    json_begin_array(json, "all");
    array_for_each(frame, &times->all)
        if (frame->selected && frame->duration_ns) {
            json_write_count(json, nullptr, (uint64_t)(frame - times->all.items) + 1);
            json_write_count(json, nullptr, frame->start_ns);
            json_write_count(json, nullptr, frame->duration_ns);
            json_write_count(json, nullptr, frame->thread);
        }
    json_end_array(json);
    json_begin_array(json, "slow");
    array_for_each(slow_frame, slow_frames)
        write_slow_frame(json, model, &times->all.items[slow_frame->frame], slow_frame,
                         is_referenced);
    json_end_array(json);
    write_groups(json, model, times, slow_frames, is_referenced);
    json_end_object(json);
}

bool write_page_frames(struct report *report, bool *is_referenced, struct error *error)
{
    const struct model *model = &report->model;
    struct json *json = &report->output.json;
    CLEANUP(frame_times_deinit) struct frame_times times;
    CLEANUP(slow_frames_deinit) slow_frame_array slow_frames = {};
    CLEANUP(critical_path_deinit) critical_path links = {};
    frame_times_init(&times, model, report->request->selection.budget_ns);
    if (times.worst_ns) {
        if (!analyze_slow_frames(model, &times, &slow_frames, error))
            return false;
        write_frame_data(json, model, &times, &slow_frames, is_referenced);
    }
    if (!collect_wait_links(model, &slow_frames, &links, error))
        return false;
    write_page_critical_path(json, "links", model, &links, is_referenced);
    return true;
}
