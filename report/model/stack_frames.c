/* Expands stacks of addresses into function frames. */
#include "report/model/model.h"

source_location_id model_get_physical_source(const struct model *model, location_id location)
{
    const struct source_location *sources = model->profile.source_locations.items;
    source_location_id source_id = model->profile.locations.items[location].source_location;
    while (sources[source_id].inlined_at)
        source_id = sources[source_id].inlined_at;
    return source_id;
}

static void append_location_frames(const struct model *model, location_id location,
                                   stack_frame_array *frames)
{
    source_location_id innermost = model->inlines
                                       ? model->profile.locations.items[location].source_location
                                       : model_get_physical_source(model, location);
    for (source_location_id source_id = innermost; source_id;
         source_id = model->profile.source_locations.items[source_id].inlined_at)
        array_push(frames, (struct stack_frame){model_get_function_at(model, source_id), source_id,
                                                location});
}

static void reverse_frames(stack_frame_array *frames)
{
    for (size_t low = 0, high = frames->count; low + 1 < high; low++, high--) {
        struct stack_frame frame = frames->items[low];
        frames->items[low] = frames->items[high - 1];
        frames->items[high - 1] = frame;
    }
}

void model_get_location_frames(const struct model *model, location_id location,
                               stack_frame_array *frames)
{
    frames->count = 0;
    append_location_frames(model, location, frames);
    reverse_frames(frames);
}

void model_get_recorded_frames(const struct model *model, stack_id stack, stack_frame_array *frames)
{
    const struct stack_node *stacks = model->profile.stacks.items;
    frames->count = 0;
    for (; stack; stack = stacks[stack].parent)
        append_location_frames(model, stacks[stack].location, frames);
    reverse_frames(frames);
}

void model_get_stack_frames(const struct model *model, stack_id stack, stack_frame_array *frames)
{
    model_get_recorded_frames(model, model_get_shown_stack(model, stack), frames);
}
