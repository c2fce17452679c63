#include "report/views/frame_group_list.h"

#include <inttypes.h>

static constexpr int DEFAULT_GROUP_LIMIT = 10;
static constexpr int MAX_LISTED_MEMBERS = 6;

/* Returns the frame numbers of the first members of `group`. The caller frees the string. */
static char *format_frame_numbers(const slow_frame_array *slow_frames,
                                  const struct frame_group *group)
{
    char *text = string_copy("");
    for (size_t i = 0; i < MIN(group->members.count, MAX_LISTED_MEMBERS); i++) {
        AUTO_FREE char *prefix = text;
        bool is_truncated = i + 1 == MAX_LISTED_MEMBERS && i + 1 < group->members.count;
        text = string_format("%s%s%" PRIu32 "%s", prefix, i ? ", " : "",
                             slow_frames->items[group->members.items[i]].frame + 1,
                             is_truncated ? ", ..." : "");
    }
    return text;
}

void print_frame_groups(struct report *report, const slow_frame_array *slow_frames,
                        const frame_group_array *groups)
{
    struct output *output = &report->output;
    size_t limit = report->request->top ? report->request->top : DEFAULT_GROUP_LIMIT;
    size_t listed_count = MIN(groups->count, limit);
    if (!listed_count)
        return;
    output_write_blank_line(output);
    output_write_heading(output, "Causes, by time lost");
    for (size_t i = 0; i < listed_count; i++) {
        const struct frame_group *group = &groups->items[i];
        AUTO_FREE char *summary = frame_group_format_summary(&report->model, slow_frames, group);
        AUTO_FREE char *numbers = format_frame_numbers(slow_frames, group);
        output_write_paragraph(output, "%s: %s",
                               cause_names[slow_frames->items[group->worst_member].cause], summary);
        fprintf(output->file, "  %.1f ms in %" PRIu64 " frame%s: %s\n",
                convert_ns_to_ms(group->lost_ns), (uint64_t)group->members.count,
                group->members.count == 1 ? "" : "s", numbers);
    }
    print_omitted_count(report, listed_count, groups->count);
}

void write_json_cpu_kind(struct json *json, const struct slow_frame *slow_frame)
{
    bool is_known = slow_frame->cause == CAUSE_CPU && slow_frame->has_usage;
    json_write_string(json, "cpu_kind",
                      is_known ? cpu_time_kind_names[slow_frame->cpu_kind] : nullptr);
}

void write_json_frame_groups(struct report *report, const slow_frame_array *slow_frames,
                             const frame_group_array *groups)
{
    const struct model *model = &report->model;
    struct json *json = &report->output.json;
    json_begin_array(json, "groups");
    array_for_each(group, groups) {
        const struct slow_frame *worst = &slow_frames->items[group->worst_member];
        AUTO_FREE char *summary = frame_group_format_summary(model, slow_frames, group);
        json_begin_object(json, nullptr);
        json_write_string(json, "cause", cause_names[worst->cause]);
        write_json_cpu_kind(json, worst);
        json_write_string(json, "thread", model_get_thread_name(model, group->thread));
        json_write_string(json, "function",
                          group->function ? model_get_function_name(model, group->function)
                                          : nullptr);
        json_write_string(json, "summary", summary);
        json_write_count(json, "count", group->members.count);
        json_write_number(json, "lost_ms", convert_ns_to_ms(group->lost_ns), 3);
        json_write_count(json, "worst_frame", worst->frame + 1);
        json_begin_array(json, "frames");
        array_for_each(member, &group->members)
            json_write_count(json, nullptr, slow_frames->items[*member].frame + 1);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}
