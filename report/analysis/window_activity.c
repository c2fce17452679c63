#include "report/analysis/window_activity.h"

#include "common/base/search.h"

struct activity_collector {
    struct activity_index *activity_index;
    const window_array *windows;
    TABLE_KEYED_BEFORE(struct activity, count) activities;
};

void activity_index_init(struct activity_index *activity_index, const struct model *model)
{
    *activity_index = (struct activity_index){.model = model};
    tree_init(&activity_index->paths);
}

void activity_index_deinit(struct activity_index *activity_index)
{
    tree_deinit(&activity_index->paths);
    table_deinit(&activity_index->cached_paths);
    free(activity_index->frames.items);
}

node_id activity_index_intern_path(struct activity_index *activity_index,
                                   const struct sample *sample)
{
    struct cached_path *cached = table_intern_row(
        &activity_index->cached_paths, &(struct cached_path){sample->thread, sample->stack, 0});
    if (!cached->node) {
        cached->node = tree_intern_child(&activity_index->paths, 0, sample->thread);
        (activity_index->has_removed_frames ? model_get_recorded_frames : model_get_stack_frames)(
            activity_index->model, sample->stack, &activity_index->frames);
        array_for_each(frame, &activity_index->frames)
            cached->node = tree_intern_child(&activity_index->paths, cached->node, frame->function);
    }
    return cached->node;
}

/* Returns the first window of `thread` that ends after `time_ns`, or the element after its last
 * window. */
static const struct window *find_first_window(const window_array *windows, thread_id thread,
                                              uint64_t time_ns)
{
    const struct window *items = windows->items;
    return items + find_partition_point(i, windows->count,
                                        items[i].thread < thread || (items[i].thread == thread &&
                                                                     items[i].to_ns <= time_ns));
}

static void collect_sample(struct activity_collector *activity_collector,
                           const struct sample *sample)
{
    bool is_tick = sample->state == STATE_RUNNING;
    uint64_t length_ns = is_tick ? 1 : sample->weight_ns;
    uint64_t end_ns = sample->time_ns + MIN(length_ns, UINT64_MAX - sample->time_ns);
    const struct window *last = &array_get_last(activity_collector->windows);
    for (const struct window *window =
             find_first_window(activity_collector->windows, sample->thread, sample->time_ns);
         window <= last && window->thread == sample->thread && window->from_ns < end_ns; window++) {
        uint64_t from_ns = MAX(window->from_ns, sample->time_ns);
        uint64_t to_ns = MIN(window->to_ns, end_ns);
        struct activity *activity = table_intern_row(
            &activity_collector->activities,
            &(struct activity){
                window->group,
                activity_index_intern_path(activity_collector->activity_index, sample),
                sample->state, sample->system_call, sample->lock_holder, .from_ns = from_ns});
        activity->count++;
        activity->ns += is_tick ? sample->weight_ns : to_ns - from_ns;
        activity->from_ns = MIN(activity->from_ns, from_ns);
        activity->to_ns = MAX(activity->to_ns, to_ns);
    }
}

static void collect_samples(void *context, const struct sample *samples, size_t count)
{
    /* Unattributed CPU time has no exact timestamp, so it is skipped. */
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        if (sample->count || sample->state != STATE_RUNNING)
            collect_sample(context, sample);
}

static int compare_windows(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->to_ns, b->to_ns);
}

static int compare_activities(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;
    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->node != b->node ? COMPARE(a->node, b->node) : COMPARE(a->from_ns, b->from_ns);
}

bool activity_index_collect(struct activity_index *activity_index, window_array *windows,
                            activity_array *activities, struct error *error)
{
    if (!windows->count)
        return true;
    array_sort(windows, compare_windows);
    struct activity_collector activity_collector = {.activity_index = activity_index,
                                                    .windows = windows};
    bool scanned = profile_scan_samples(&activity_index->model->profile, collect_samples,
                                        &activity_collector, error);
    hash_index_deinit(&activity_collector.activities.index);
    *activities =
        (activity_array){activity_collector.activities.items, activity_collector.activities.count,
                         activity_collector.activities.capacity};
    array_sort(activities, compare_activities);
    return scanned;
}

void activity_index_get_stack(const struct activity_index *activity_index, node_id node,
                              id_array *functions)
{
    const struct tree_node *nodes = activity_index->paths.nodes.items;
    array_extend_to(functions, node ? nodes[node].depth - 1 : 0);
    for (size_t i = functions->count; i--; node = nodes[node].parent)
        functions->items[i] = nodes[node].label;
}
