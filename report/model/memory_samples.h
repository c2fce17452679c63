/* Reads allocations and page faults through the selection. */
#ifndef CSAMP_REPORT_MODEL_MEMORY_SAMPLES_H
#define CSAMP_REPORT_MODEL_MEMORY_SAMPLES_H

#include "report/model/model.h"

/* The mean distance between the bytes that the heap hook samples. */
constexpr uint64_t HEAP_SAMPLING_GAP_BYTES = 512 << 10;

/* Returns what the sample adds to the estimated variance of a total that contains it. */
double compute_allocation_variance(const struct allocation *allocation);

/* Returns the sampling variance for the total `weight` of a model that has_variances. */
double model_get_variance(const struct model *model, uint64_t weight);

/* Sets model->memory for the current selection, whose metric is not METRIC_TIME. Internal to
 * report/model, as is scan_memory_samples. */
[[nodiscard]] bool model_summarize_memory(struct model *model, struct error *error);

/* Implements model_scan_samples for every metric but METRIC_TIME. */
[[nodiscard]] bool scan_memory_samples(const struct model *model, sample_visitor *visit,
                                       void *context, struct error *error);

/* Passes the selected allocations to `visit`, with the stacks that the views show. The model must
 * have a heap metric. */
void model_scan_allocations(const struct model *model, allocation_visitor *visit, void *context);

/* Returns true if the bytes of `allocation` count in the heap metric `metric`. */
bool model_counts_allocation(const struct model *model, enum metric metric,
                             const struct allocation *allocation);

/* Fills the empty array `history` with the selected allocations, and finishes it. */
void model_collect_heap_history(const struct model *model, heap_history *history);

#endif
