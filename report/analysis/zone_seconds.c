#include "report/analysis/zone_seconds.h"

#include "common/os/os.h"

/* The interval between reads in a profile that does not record it. */
constexpr uint64_t DEFAULT_SPAN_NS = 950 * NS_PER_MS;
/* A shorter interval, such as the last of a recording, is added to the interval before it. */
constexpr uint64_t MIN_SPAN_NS = 250 * NS_PER_MS;

struct series_accumulator {
    const struct zone_tree *zones;
    const struct model *model;
    zone_second_array *by_node;
};

static void accumulate_zone_seconds(void *context, const struct zone_total *totals, size_t count)
{
    const struct series_accumulator *series_accumulator = context;
    const struct zone_tree *zones = series_accumulator->zones;
    for (const struct zone_total *row = totals; row < totals + count; row++) {
        const struct zone *zone = &series_accumulator->model->profile.zones.items[row->zone];
        node_id node = zones->node_of_zone[row->zone];
        if (!node || !model_selects_time(series_accumulator->model, zone->thread, row->time_ns))
            continue;
        zone_second_array *seconds = &series_accumulator->by_node[node];
        uint64_t half_span_ns = (row->span_ns ? row->span_ns : DEFAULT_SPAN_NS) / 2;
        uint64_t from_ns = subtract_saturating(row->time_ns, half_span_ns);
        uint64_t to_ns = row->time_ns + half_span_ns;
        uint64_t previous_end_ns = seconds->count ? array_get_last(seconds).to_ns : 0;
        if (!seconds->count || to_ns >= previous_end_ns + MIN_SPAN_NS)
            array_push(seconds, (struct zone_second){.from_ns = from_ns});
        struct zone_second *second = &array_get_last(seconds);
        second->to_ns = MAX(second->to_ns, to_ns);
        second->calls += row->calls;
        second->max_ns = MAX(second->max_ns, row->max_ns);
        if (zones->node_of_zone[zone->parent] != node)
            second->total_ns += row->total_ns;
    }
}

zone_second_array *zone_seconds_create(const struct zone_tree *zones, const struct model *model,
                                       struct error *error)
{
    struct series_accumulator series_accumulator = {
        zones, model, allocate(zones->tree.nodes.count, sizeof *series_accumulator.by_node)};
    if (zones->sampled || profile_scan_zone_totals(&model->profile, accumulate_zone_seconds,
                                                   &series_accumulator, error))
        return series_accumulator.by_node;
    zone_seconds_destroy(series_accumulator.by_node, zones);
    return nullptr;
}

void zone_seconds_destroy(zone_second_array *seconds, const struct zone_tree *zones)
{
    for (size_t i = 0; i < zones->tree.nodes.count; i++)
        free(seconds[i].items);
    free(seconds);
}
