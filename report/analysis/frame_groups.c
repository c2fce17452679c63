#include "report/analysis/frame_groups.h"

#include "report/analysis/responsible_function.h"

/* The thread and function that delayed a frame. */
struct origin {
    thread_id thread;
    function_id function;
};

/* It has no thread if the function is known, because any worker of a pool may run a job. */
struct group_key {
    uint32_t cause, cpu_kind;
    function_id function;
    thread_id thread;
    string_id system_call;
};

struct group_thread {
    uint32_t group;
    thread_id thread;
};

static struct origin get_origin(const struct model *model, const struct timed_frame *frame,
                                const struct slow_frame *slow_frame)
{
    if (slow_frame_has_critical_path(slow_frame)) {
        const struct critical_link *last = &array_get_last(&slow_frame->waited_for);
        return (struct origin){last->thread, last->function};
    }
    if (slow_frame->cause == CAUSE_RUNQUEUE)
        return (struct origin){frame->thread, 0};
    if (slow_frame->holder)
        return (struct origin){slow_frame->holder,
                               find_responsible_function(model, &slow_frame->holder_stack)};
    if (slow_frame->grown_count && slow_frame->grown[0].scope == GROWTH_SUBTREE)
        return (struct origin){frame->thread, slow_frame->grown[0].function};
    return (struct origin){frame->thread, find_responsible_function(model, &slow_frame->stack)};
}

static uint64_t compute_lost_ns(const struct timed_frame *frame)
{
    return frame->duration_ns - MIN(frame->typical_ns, frame->budget_ns);
}

static int compare_groups(const void *left, const void *right)
{
    const struct frame_group *a = left, *b = right;
    return a->lost_ns != b->lost_ns ? COMPARE(b->lost_ns, a->lost_ns)
                                    : COMPARE(a->worst_member, b->worst_member);
}

void group_slow_frames(const struct model *model, const struct frame_times *times,
                       const slow_frame_array *slow_frames, frame_group_array *groups)
{
    TABLE(struct group_key, sizeof(struct group_key)) keys = {};
    TABLE(struct group_thread, sizeof(struct group_thread)) threads = {};
    for (uint32_t i = 0; i < slow_frames->count; i++) {
        const struct slow_frame *slow_frame = &slow_frames->items[i];
        const struct timed_frame *frame = &times->all.items[slow_frame->frame];
        struct origin origin = get_origin(model, frame, slow_frame);
        struct group_key key = {slow_frame->cause, slow_frame->cpu_kind, origin.function,
                                origin.function ? 0 : origin.thread, slow_frame->system_call};
        uint32_t index = table_intern(&keys, &key);
        array_extend_to(groups, index + 1);
        struct frame_group *group = &groups->items[index];
        const struct slow_frame *worst = &slow_frames->items[group->worst_member];
        if (!group->members.count ||
            compute_lost_ns(frame) > compute_lost_ns(&times->all.items[worst->frame])) {
            group->worst_member = i;
            group->thread = origin.thread;
        }
        group->function = origin.function;
        group->lost_ns += compute_lost_ns(frame);
        array_push(&group->members, i);
        table_intern(&threads, &(struct group_thread){index, origin.thread});
    }
    array_for_each(entry, &threads)
        groups->items[entry->group].thread_count++;
    table_deinit(&keys);
    table_deinit(&threads);
    array_sort(groups, compare_groups);
}

void frame_groups_deinit(frame_group_array *groups)
{
    array_for_each(group, groups)
        free(group->members.items);
    array_deinit(groups);
}

char *frame_group_format_summary(const struct model *model, const slow_frame_array *slow_frames,
                                 const struct frame_group *group)
{
    const struct slow_frame *worst = &slow_frames->items[group->worst_member];
    AUTO_FREE char *cause = slow_frame_format_cause(model, worst);
    AUTO_FREE char *threads = group->thread_count > 1
                                  ? string_format(" (on %u threads)", (unsigned)group->thread_count)
                                  : string_copy("");
    if (!group->function || slow_frame_has_critical_path(worst))
        return string_format("%s%s", cause, threads);
    return string_format("%s%s in %s%s", cause, worst->cause == CAUSE_CPU ? "" : ",",
                         model_get_function_label(model, group->function), threads);
}
