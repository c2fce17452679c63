#include "report/export/pprof_heap.h"

#include "report/model/memory_samples.h"

struct heap_collector {
    const struct model *model;
    heap_sample_table *samples;
};

static void add_allocations(void *context, const struct allocation *allocations, size_t count)
{
    const struct heap_collector *collector = context;
    const struct model *model = collector->model;
    enum metric in_use_metric = model->metric == METRIC_PEAK ? METRIC_PEAK : METRIC_LIVE;
    for (const struct allocation *row = allocations; row < allocations + count; row++) {
        struct heap_sample key = {.thread_name = model_get_thread_name(model, row->thread),
                                  .stack = row->stack};
        double *values = table_intern_row(collector->samples, &key)->values;
        double bytes = (double)row->weight_bytes, objects = bytes / (double)MAX(row->size, 1);
        if (model_counts_allocation(model, METRIC_ALLOCATED, row)) {
            values[ALLOC_OBJECTS] += objects;
            values[ALLOC_SPACE] += bytes;
        }
        if (model_counts_allocation(model, in_use_metric, row)) {
            values[INUSE_OBJECTS] += objects;
            values[INUSE_SPACE] += bytes;
        }
    }
}

void collect_heap_samples(const struct model *model, heap_sample_table *samples)
{
    model_scan_allocations(model, add_allocations, &(struct heap_collector){model, samples});
}
