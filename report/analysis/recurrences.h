/* Counts in how many short periods of the entire profile each function was running or blocked.
 * Internal to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_RECURRENCES_H
#define CSAMP_REPORT_ANALYSIS_RECURRENCES_H

#include "report/model/model.h"

/* Set `model` and `error`, and zero the rest. */
struct recurrences {
    const struct model *model;
    struct error *error; /* is set if `has_failed` is */
    bool has_failed;
    struct recurrence *by_function; /* private */
};

/* The first call scans all samples, which few critical paths need. */
uint64_t recurrences_get_count(struct recurrences *recurrences, function_id function);
void recurrences_deinit(struct recurrences *recurrences);

#endif
