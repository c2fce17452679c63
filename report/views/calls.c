/* --calls: the calls of counted functions, in the order that they began. */
#include "report/analysis/call_order.h"
#include "report/analysis/zones.h"
#include "report/views/empty_result.h"
#include "report/views/games.h"

bool has_calls(struct report *report, struct error *error)
{
    bool counted = false;
    array_for_each(zone, &report->model.profile.zones)
        counted |= zone->location != 0;
    if (!counted)
        return fail(error, "the profile has no counted calls; build with -finstrument-functions, "
                           "and link with libcsamp (see man 3 csamp)");
    if (!selection_has_filters(&report->request->selection))
        return true;
    AUTO_ARRAY call_array calls = {};
    return collect_ordered_calls(&report->model, &calls, error) &&
           (calls.count || fail_empty_selection(report, "calls", error));
}

bool write_calls(struct report *report, struct error *error)
{
    static const struct listing_column columns[] = {
        {"start_seconds", "start", COLUMN_NUMBER, false},
        DURATION_COLUMNS("seconds", "took", false),
        {"tid", "tid", COLUMN_NUMBER, false},
        {"depth", nullptr, COLUMN_NUMBER, false},
        {"name", "function", COLUMN_FUNCTION, false},
    };
    const struct model *model = &report->model;
    AUTO_ARRAY call_array calls = {};
    if (!collect_ordered_calls(model, &calls, error))
        return false;
    size_t listed = get_row_limit(report, calls.count);
    struct listing listing;
    listing_begin(&listing, &report->output, "calls", columns, COUNT_OF(columns));
    for (size_t i = 0; i < listed; i++) {
        const struct call *call = &calls.items[i];
        const struct zone *zone = &model->profile.zones.items[call->zone];
        listing_add_number(&listing, (double)call->time_ns / 1e9, 6);
        list_duration(&listing, call->duration_ns, true);
        listing_add_count(&listing, model->profile.threads.items[zone->thread].tid);
        listing_add_count(&listing, zone->depth - 1);
        listing_set_indent(&listing, zone->depth - 1);
        listing_add_text(&listing, get_zone_label(model, call->zone));
    }
    listing_end(&listing);
    print_omitted_count(report, listed, calls.count);
    return true;
}
