/* The nested slices of one track of a trace. */
#ifndef CSAMP_REPORT_EXPORT_TRACE_SLICES_H
#define CSAMP_REPORT_EXPORT_TRACE_SLICES_H

#include "report/analysis/thread_spans.h"

enum slice_kind : uint32_t { SLICE_CALL, SLICE_ZONE, SLICE_BLOCKED, SLICE_RUNQUEUE };

struct slice {
    uint64_t from_us, to_us;
    enum slice_kind kind;
    uint32_t id; /* by `kind`: a node of model.calls, a zone_id, a system call's string_id, or 0 */
};

typedef ARRAY(struct slice) slice_array;

/* Appends a slice for each maximal interval during which a call is on the stack, and under the
 * innermost call one for each wait. With SLICE_ZONE as `kind`, does so for zones instead. A slice
 * precedes those nested in it. Returns false if `slices` would exceed `max_count`. */
[[nodiscard]] bool append_slices(const struct model *model, const thread_span_array *spans,
                                 enum slice_kind kind, size_t max_count, slice_array *slices);

#endif
