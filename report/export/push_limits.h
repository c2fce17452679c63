/* Fits a profile to Pyroscope's default limits on request size, ingestion rate and series. */
#ifndef CSAMP_REPORT_EXPORT_PUSH_LIMITS_H
#define CSAMP_REPORT_EXPORT_PUSH_LIMITS_H

#include "common/protocol/push_settings.h"
#include "report/export/pprof.h"

typedef ARRAY(struct pprof_part) pprof_part_array;

/* Appends to `parts` one part for each request. The result depends only on `model`, so a retry can
 * skip the requests that were accepted. */
void push_split_profile(const struct model *model, pprof_part_array *parts);

/* Returns the delay that must follow a request of `uncompressed_size` bytes. */
uint64_t push_compute_delay_ns(size_t uncompressed_size);

/* Adds the label sets of `model` to state->series while there is room, by descending time. Returns
 * the flags for pprof_part.is_thread_merged, which are set for the rest. The caller frees them. */
bool *push_admit_series(const struct model *model, struct push_state *state, uint64_t now_ns);

#endif
