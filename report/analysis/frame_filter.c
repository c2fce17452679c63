#include "report/analysis/frame_filter.h"

#include "report/analysis/window_activity.h"
#include "report/model/filter.h"

bool frame_times_apply_patterns(struct frame_times *times, const struct model *model,
                                struct error *error)
{
    if (!filter_has_patterns(model->filter) || !times->count)
        return true;
    AUTO_ARRAY window_array windows = {};
    array_for_each(frame, &times->all)
        if (frame->selected)
            array_push(&windows, get_frame_window(frame, (uint32_t)(frame - times->all.items)));
    CLEANUP(activity_index_deinit) struct activity_index activity_index;
    AUTO_ARRAY activity_array activities = {};
    activity_index_init(&activity_index, model);
    activity_index.has_removed_frames = true;
    if (!activity_index_collect(&activity_index, &windows, &activities, error))
        return false;

    const struct tree_node *nodes = activity_index.paths.nodes.items;
    AUTO_FREE uint8_t *function_flags = filter_match_functions(model->filter, model);
    AUTO_FREE uint8_t *path_flags = allocate(activity_index.paths.nodes.count, 1);
    for (node_id id = 1; id < activity_index.paths.nodes.count; id++)
        if (nodes[id].parent)
            path_flags[id] = path_flags[nodes[id].parent] | function_flags[nodes[id].label];
    AUTO_FREE uint8_t *frame_flags = allocate(times->all.count, 1);
    array_for_each(activity, &activities)
        frame_flags[activity->group] |= path_flags[activity->node];
    for (size_t i = 0; i < times->all.count; i++)
        times->all.items[i].selected &= filter_accepts_flags(model->filter, frame_flags[i]);
    frame_times_update_statistics(times);
    return true;
}
