/* The live bytes of the selected allocations over time. */
#ifndef CSAMP_REPORT_MODEL_HEAP_HISTORY_H
#define CSAMP_REPORT_MODEL_HEAP_HISTORY_H

#include "common/base/array.h"
#include "common/profile/profile.h"

struct heap_point {
    uint64_t time_ns;
    uint64_t bytes; /* live from time_ns to the next point */
    uint32_t recording;
    bool is_free; /* private */
};

typedef ARRAY(struct heap_point) heap_history;

/* Each recording has its own time axis, and begins with no live bytes. */
void heap_history_add_allocation(heap_history *history, const struct allocation *allocation,
                                 uint32_t recording);

/* Sorts the points by recording and time, and computes their `bytes`. Returns the first point with
 * the most bytes, or a zeroed one. Call it once, after the last heap_history_add_allocation. */
struct heap_point heap_history_finish(heap_history *history);

/* Returns true if `allocation`, which belongs to `recording`, counts in `point`. */
bool heap_point_has_allocation(const struct heap_point *point, const struct allocation *allocation,
                               uint32_t recording);

#endif
