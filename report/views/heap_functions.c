/* The function listing of --heap: allocated, live and peak bytes side by side. */
#include "report/views/views.h"

#include <inttypes.h>

constexpr int HEAP_METRIC_COUNT = METRIC_PEAK - METRIC_ALLOCATED + 1;

struct heap_bytes {
    uint64_t self[METRIC_COUNT], total[METRIC_COUNT];
};

static void copy_heap_bytes(const struct model *model, struct heap_bytes *bytes)
{
    array_for_each(rank, &model->functions) {
        bytes[rank->id].self[model->metric] = model->by_function[rank->id].self.weight;
        bytes[rank->id].total[model->metric] = model->by_function[rank->id].total.weight;
    }
}

/* Fills `bytes`, which is indexed by function_id, for every heap metric. */
static bool collect_heap_bytes(const struct model *model, struct heap_bytes *bytes,
                               struct error *error)
{
    copy_heap_bytes(model, bytes);
    for (enum metric metric = METRIC_ALLOCATED; metric <= METRIC_PEAK; metric++) {
        if (metric == model->metric)
            continue;
        CLEANUP(model_deinit_totals) struct model derived;
        if (!model_derive_totals(&derived, model, metric, false, error))
            return false;
        copy_heap_bytes(&derived, bytes);
    }
    return true;
}

/* Appends the functions that have bytes only in another metric than the model's. */
static void append_other_functions(const struct model *model, const struct heap_bytes *bytes,
                                   ranking *functions)
{
    for (function_id id = 1; id < model->profile.functions.count; id++) {
        const uint64_t *total = bytes[id].total;
        if (cost_is_zero(&model->by_function[id].total) &&
            (total[METRIC_ALLOCATED] || total[METRIC_LIVE] || total[METRIC_PEAK]))
            array_push(functions, (struct rank){.id = id});
    }
}

/* clang-format off */
#define BYTE_COLUMNS(metric)                                                                       \
    {WEIGHT_KEY(metric, "self_"), get_weight_heading(metric), COLUMN_NUMBER, false},               \
    {WEIGHT_KEY(metric, "total_"), nullptr, COLUMN_NUMBER, false}
/* clang-format on */

bool write_heap_functions(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    AUTO_FREE struct heap_bytes *bytes = allocate(model->profile.functions.count, sizeof *bytes);
    if (!collect_heap_bytes(model, bytes, error))
        return false;
    /* The selected metric comes first, next to its percentage. */
    const enum metric metrics[HEAP_METRIC_COUNT] = {
        model->metric, model->metric == METRIC_ALLOCATED ? METRIC_LIVE : METRIC_ALLOCATED,
        model->metric == METRIC_PEAK ? METRIC_LIVE : METRIC_PEAK};
    const struct listing_column columns[] = {
        {"self_percent", "self", COLUMN_NUMBER, false},
        BYTE_COLUMNS(metrics[0]),
        BYTE_COLUMNS(metrics[1]),
        BYTE_COLUMNS(metrics[2]),
        {"total_percent", "total", COLUMN_NUMBER, false},
        {"self_samples", nullptr, COLUMN_NUMBER, false},
        {"total_samples", nullptr, COLUMN_NUMBER, false},
        FUNCTION_COLUMNS("function", "module"),
        {"file", nullptr, COLUMN_PATH, false},
        {"address", nullptr, COLUMN_WORD, false},
    };
    AUTO_ARRAY ranking functions = {};
    model_rank_functions(model, &functions);
    if (report->output.style != STYLE_TEXT)
        append_other_functions(model, bytes, &functions);
    size_t listed = get_ranked_row_limit(report, i, functions.count, functions.items[i].weight);
    struct listing listing;
    listing_begin(&listing, &report->output, "functions", columns, COUNT_OF(columns));
    for (size_t i = 0; i < listed; i++) {
        function_id id = functions.items[i].id;
        const struct function_total *row = &model->by_function[id];
        listing_add_percent(&listing, row->self.weight, model->total.weight);
        for (const enum metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
            listing_add_weight(&listing, *metric, (double)bytes[id].self[*metric]);
            listing_add_weight(&listing, *metric, (double)bytes[id].total[*metric]);
        }
        listing_add_percent(&listing, row->total.weight, model->total.weight);
        listing_add_count(&listing, row->self.samples);
        listing_add_count(&listing, row->total.samples);
        list_function(&listing, model, id);
        list_optional_string(&listing, model, model->profile.functions.items[id].file);
        listing_add_formatted(&listing, "0x%" PRIx64, model->profile.functions.items[id].start);
    }
    listing_end(&listing);
    print_omitted_count(report, listed, functions.count);
    print_hidden_frame_hints(report);
    return true;
}
