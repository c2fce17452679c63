#include "report/model/memory_samples.h"

#include "report/model/filter.h"

#include <math.h>

/* As a weight, a variance of bytes is in these units, so that sums fit in 64 bits. */
static constexpr double BYTE_VARIANCE_UNIT = 1 << 20;
static constexpr double MAX_VARIANCE_WEIGHT = 0x1p56;

static constexpr size_t BATCH_ROWS = 256;

struct memory_scan {
    const struct model *model;
    sample_visitor *visit_sample;
    void *context;
};

/* The Horvitz-Thompson estimate for a sampling probability of size / weight. */
double compute_allocation_variance(const struct allocation *allocation)
{
    double weight = (double)allocation->weight_bytes;
    return fmax(weight * (weight - (double)allocation->size), 0);
}

/* One more sample of bytes allows for the allocations that had none. */
double model_get_variance(const struct model *model, uint64_t weight)
{
    if (model->metric == METRIC_FAULTS)
        return (double)weight;
    return (double)weight * BYTE_VARIANCE_UNIT +
           (double)(HEAP_SAMPLING_GAP_BYTES * HEAP_SAMPLING_GAP_BYTES);
}

static uint32_t get_recording(const struct model *model, const struct allocation *allocation)
{
    return model->profile.threads.items[allocation->thread].recording;
}

/* Returns the stack that the views show for a row, or 0 if the row is not selected. */
static stack_id select_row(const struct model *model, thread_id thread, uint64_t time_ns,
                           stack_id stack)
{
    if (!stack)
        stack = model->unknown_stack;
    if (!model_selects_time(model, thread, time_ns) || !filter_accepts_stack(model->filter, stack))
        return 0;
    return model->site_stacks ? model->site_stacks[stack] : model_get_shown_stack(model, stack);
}

void model_scan_allocations(const struct model *model, allocation_visitor *visit, void *context)
{
    struct allocation rows[BATCH_ROWS];
    for (size_t first = 0; first < model->allocations.count; first += BATCH_ROWS) {
        size_t count = 0;
        for (size_t i = first; i < MIN(first + BATCH_ROWS, model->allocations.count); i++) {
            struct allocation *row = &rows[count];
            *row = model->allocations.items[i];
            row->stack = select_row(model, row->thread, row->time_ns, row->stack);
            count += row->stack != 0;
        }
        visit(context, rows, count);
    }
}

bool model_counts_allocation(const struct model *model, enum metric metric,
                             const struct allocation *allocation)
{
    if (metric == METRIC_ALLOCATED)
        return !allocation->is_carried;
    if (metric == METRIC_LIVE)
        return allocation->ending == ALLOCATION_LIVE ||
               allocation->ending == ALLOCATION_PROCESS_EXITED;
    return heap_point_has_allocation(&model->memory.peak, allocation,
                                     get_recording(model, allocation));
}

static void visit_as_sample(const struct memory_scan *scan, thread_id thread, uint64_t time_ns,
                            stack_id stack, uint64_t weight, double variance)
{
    if (scan->model->has_variances)
        weight = (uint64_t)fmin(variance, MAX_VARIANCE_WEIGHT);
    struct sample sample = {
        .time_ns = time_ns, .weight = weight, .thread = thread, .stack = stack, .count = 1};
    scan->visit_sample(scan->context, &sample, 1);
}

static void convert_allocations(void *context, const struct allocation *allocations, size_t count)
{
    const struct memory_scan *scan = context;
    for (const struct allocation *row = allocations; row < allocations + count; row++)
        if (model_counts_allocation(scan->model, scan->model->metric, row))
            visit_as_sample(scan, row->thread, row->time_ns, row->stack, row->weight_bytes,
                            compute_allocation_variance(row) / BYTE_VARIANCE_UNIT);
}

static void convert_page_faults(void *context, const struct page_fault *faults, size_t count)
{
    const struct memory_scan *scan = context;
    for (const struct page_fault *row = faults; row < faults + count; row++) {
        stack_id stack = select_row(scan->model, row->thread, row->time_ns, row->stack);
        if (stack)
            visit_as_sample(scan, row->thread, row->time_ns, stack, row->count,
                            (double)row->count * (double)MIN(row->count, FAULTS_PER_SAMPLE));
    }
}

bool scan_memory_samples(const struct model *model, sample_visitor *visit, void *context,
                         struct error *error)
{
    struct memory_scan scan = {.model = model, .visit_sample = visit, .context = context};
    if (model->metric == METRIC_FAULTS)
        return profile_scan_page_faults(&model->profile, convert_page_faults, &scan, error);
    model_scan_allocations(model, convert_allocations, &scan);
    return true;
}

struct history_scan {
    const struct model *model;
    heap_history *history;
};

static void add_to_history(void *context, const struct allocation *allocations, size_t count)
{
    const struct history_scan *scan = context;
    for (const struct allocation *row = allocations; row < allocations + count; row++)
        heap_history_add_allocation(scan->history, row, get_recording(scan->model, row));
}

void model_collect_heap_history(const struct model *model, heap_history *history)
{
    model_scan_allocations(model, add_to_history, &(struct history_scan){model, history});
    heap_history_finish(history);
}

static void store_allocations(void *context, const struct allocation *allocations, size_t count)
{
    array_append(&((struct model *)context)->allocations, allocations, count);
}

/* A heap report takes several passes, and matching each free to its allocation is the costly part
 * of a scan. */
static bool load_allocations(struct model *model, struct error *error)
{
    if (!model->are_allocations_loaded)
        model->are_allocations_loaded =
            profile_scan_allocations(&model->profile, store_allocations, model, error);
    if (!model->are_allocations_loaded)
        array_deinit(&model->allocations);
    return model->are_allocations_loaded;
}

static struct heap_point find_peak(const struct model *model)
{
    AUTO_ARRAY heap_history history = {};
    array_for_each(row, &model->allocations)
        if (model_selects_time(model, row->thread, row->time_ns))
            heap_history_add_allocation(&history, row, get_recording(model, row));
    return heap_history_finish(&history);
}

static void count_page_faults(void *context, const struct page_fault *, size_t count)
{
    ((struct memory_summary *)context)->recorded_count += count;
}

static void sum_allocations(void *context, const struct allocation *allocations, size_t count)
{
    struct model *model = context;
    model->memory.selected_count += count;
    for (const struct allocation *row = allocations; row < allocations + count; row++)
        for (enum metric metric = METRIC_ALLOCATED; metric <= METRIC_PEAK; metric++)
            if (model_counts_allocation(model, metric, row))
                model->memory.heap_bytes[metric] += row->weight_bytes;
}

bool model_summarize_memory(struct model *model, struct error *error)
{
    model->memory = (struct memory_summary){};
    if (model->metric == METRIC_FAULTS)
        return profile_scan_page_faults(&model->profile, count_page_faults, &model->memory, error);
    if (!load_allocations(model, error))
        return false;
    model->memory.recorded_count = model->allocations.count;
    model->memory.peak = find_peak(model);
    model_scan_allocations(model, sum_allocations, model);
    return true;
}
