/* Start times have microsecond resolution, so dozens of calls can share one. The order is recovered
 * from the fact that each thread's calls are stored in order of completion. */
#include "report/analysis/call_order.h"

#include "report/analysis/zones.h"
#include "report/model/filter.h"

static void append_calls(void *context, const struct call *calls, size_t count)
{
    array_append((call_array *)context, calls, count);
}

/* A completed call whose caller has not been read yet. */
struct completed_call {
    uint32_t index, depth;
    uint32_t first_nested_index; /* the index of its earliest nested call, or its own */
};

/* Returns the match flags of each zone and its ancestors, indexed by zone_id. The caller frees
 * them. */
static uint8_t *compute_zone_match_flags(const struct model *model)
{
    uint8_t *match_flags = allocate(model->profile.zones.count, 1);
    for (zone_id id = 1; id < model->profile.zones.count; id++) {
        const char *label = get_zone_label(model, id);
        match_flags[id] = match_flags[model->profile.zones.items[id].parent] |
                          filter_match_name(model->filter, label, label);
    }
    return match_flags;
}

bool collect_ordered_calls(const struct model *model, call_array *calls, struct error *error)
{
    const struct profile *profile = &model->profile;
    AUTO_ARRAY call_array stored = {};
    if (!profile_scan_calls(profile, append_calls, &stored, error))
        return false;
    AUTO_FREE ARRAY(struct completed_call) *threads =
        allocate(profile->threads.count, sizeof *threads);
    AUTO_FREE uint8_t *match_flags = compute_zone_match_flags(model);
    AUTO_ARRAY ranking order = {};
    for (uint32_t i = 0; i < stored.count; i++) {
        const struct call *call = &stored.items[i];
        const struct zone *zone = &profile->zones.items[call->zone];
        auto pending = &threads[zone->thread];
        struct completed_call completed_call = {i, zone->depth, i};
        while (pending->count && array_get_last(pending).depth > zone->depth &&
               stored.items[array_get_last(pending).index].time_ns >= call->time_ns)
            completed_call.first_nested_index = pending->items[--pending->count].first_nested_index;
        array_push(pending, completed_call);
        if (call->zone && filter_accepts_flags(model->filter, match_flags[call->zone]) &&
            model_selects_time(model, zone->thread, call->time_ns))
            array_push(&order,
                       (struct rank){
                           ~call->time_ns,
                           ~((uint64_t)completed_call.first_nested_index << 32 | zone->depth), i});
    }
    for (size_t i = 0; i < profile->threads.count; i++)
        free(threads[i].items);
    ranking_sort(&order);
    array_for_each(rank, &order)
        array_push(calls, stored.items[rank->id]);
    return true;
}
