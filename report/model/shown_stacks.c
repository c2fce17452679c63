#include "report/model/shown_stacks.h"

#include "report/model/filter.h"
#include "report/model/interpreter_frames.h"

/* Distinguishes the code version of a derived location from those of recorded ones. */
static constexpr uint64_t DERIVED_LOCATION_BIT = UINT64_C(1) << 63;

/* Returns the inline chain `id` without the functions that are not `is_matched`, or 0. */
static source_location_id filter_inline_chain(struct model *model, const bool *is_matched,
                                              source_location_id id)
{
    if (!id)
        return 0;
    struct source_location source = model->profile.source_locations.items[id];
    source.inlined_at = filter_inline_chain(model, is_matched, source.inlined_at);
    return is_matched[source.function] ? profile_add_source_location(&model->profile, source)
                                       : source.inlined_at;
}

location_id model_derive_location(struct model *model, location_id id, source_location_id source)
{
    struct profile *profile = &model->profile;
    struct location location = profile->locations.items[id];
    if (!source || source == location.source_location)
        return source ? id : 0;
    location_id derived = profile_add_versioned_location(profile, location.module, location.address,
                                                         DERIVED_LOCATION_BIT | source);
    profile->locations.items[derived].source_location = source;
    return derived;
}

stack_id derive_stack(struct profile *profile, stack_id id, stack_id parent, location_id location)
{
    const struct stack_node *node = &profile->stacks.items[id];
    bool is_unchanged = node->parent == parent && node->location == location;
    return is_unchanged ? id : profile_add_stack(profile, parent, location);
}

/* Returns a location that has only the matching frames of location `id`, or 0 if none matches. */
static location_id filter_location(struct model *model, const bool *is_matched, location_id id)
{
    struct profile *profile = &model->profile;
    if (!model->inlines)
        return is_matched[model_get_function_at(model, model_get_physical_source(model, id))] ? id
                                                                                              : 0;
    source_location_id source = profile->locations.items[id].source_location;
    return model_derive_location(model, id, filter_inline_chain(model, is_matched, source));
}

/* Returns the location that replaces each location under --only, or 0 for none. The caller frees
 * the array. */
static location_id *filter_locations(struct model *model)
{
    AUTO_FREE bool *is_matched = filter_match_only_pattern(model->filter, model);
    size_t count = model->profile.locations.count;
    location_id *locations = allocate(count, sizeof *locations);
    for (location_id id = 1; id < count; id++)
        locations[id] = filter_location(model, is_matched, id);
    return locations;
}

static stack_id add_marker_frame(struct profile *profile, stack_id parent, location_id marker)
{
    bool has_room = profile->stacks.items[parent].depth < MAX_STACK_DEPTH;
    return has_room ? profile_add_stack(profile, parent, marker) : parent;
}

void model_build_shown_stacks(struct model *model, const struct selection *selection)
{
    struct profile *profile = &model->profile;
    /* The stack of a page fault has no script frames to charge the interpreter's to. */
    bool keeps_interpreter = selection->interpreter_frames || selection->metric == METRIC_FAULTS;
    AUTO_FREE uint8_t *flags = keeps_interpreter ? nullptr : classify_interpreter_frames(model);
    model->hides_interpreter = flags;
    model->has_only_match = !selection->only;
    model->shown_stacks = nullptr;
    if (!flags && !selection->only)
        return;
    AUTO_FREE location_id *locations = selection->only ? filter_locations(model) : nullptr;
    stack_id *shown = model->shown_stacks = allocate(model->recorded_stack_count, sizeof *shown);
    for (stack_id id = 1; id < model->recorded_stack_count; id++) {
        struct stack_node node = profile->stacks.items[id];
        location_id location = locations ? locations[node.location] : node.location;
        shown[id] = shown[node.parent];
        if (location && !(flags && flags[id] & STACK_ENDS_IN_INTERPRETER)) {
            shown[id] = derive_stack(profile, id, shown[id], location);
            model->has_only_match = true;
        }
    }
    /* This is a separate pass, since a marker must not be the parent of a callee. */
    for (stack_id id = 1; id < model->recorded_stack_count; id++) {
        if (locations && !shown[id])
            shown[id] = add_marker_frame(profile, 0, model->other_marker);
        else if (!locations && flags[id] == STACK_ENDS_IN_INTERPRETER)
            shown[id] = add_marker_frame(profile, shown[id], model->interpreter_marker);
    }
}
