/* A selection compiled for fast matching of samples. Internal to report/model and
 * report/analysis. */
#ifndef CSAMP_REPORT_MODEL_FILTER_H
#define CSAMP_REPORT_MODEL_FILTER_H

#include "report/model/model.h"

/* Returns nullptr for an invalid regular expression. The filter keeps no pointer into
 * `selection`. */
[[nodiscard]] struct filter *filter_create(const struct model *model,
                                           const struct selection *selection, bool wall,
                                           struct error *error);
void filter_destroy(struct filter *filter);
void filter_exclude_thread(struct filter *filter, thread_id thread);

/* Returns true if a scan has skipped a wait because the filter selects CPU time. */
bool filter_has_excluded_waits(const struct filter *filter);

/* Makes a filter of CPU time select waits too. */
void filter_include_waits(struct filter *filter);

enum row_subset {
    ROWS_ALL,
    ROWS_SAMPLED,   /* those with a nonzero `count` */
    ROWS_UNSAMPLED, /* the others */
    ROWS_WAITS,
};

struct scan_request {
    enum row_subset subset;
    sample_visitor *visit;            /* receives the selected rows of `subset` */
    sample_visitor *visit_unfiltered; /* optional; receives every row that the scan reads */
    void *context;
};

/* Implements model_scan_samples for METRIC_TIME. ROWS_ALL and ROWS_SAMPLED read every row. */
[[nodiscard]] bool filter_scan_rows(const struct model *model, const struct scan_request *request,
                                    struct error *error);

/* Match flags: whether a name matches --focus or --ignore. The flags of a stack, frame or call are
 * the union of the flags of its names. */
enum : uint8_t { MATCHES_FOCUS = 1, MATCHES_IGNORE = 2 };

bool filter_has_patterns(const struct filter *filter);
uint8_t filter_match_name(const struct filter *filter, const char *name, const char *label);
/* Returns match flags indexed by function_id. The caller frees the array. */
uint8_t *filter_match_functions(const struct filter *filter, const struct model *model);
/* Returns whether each function matches --only, by function_id. The caller frees the array. */
bool *filter_match_only_pattern(const struct filter *filter, const struct model *model);
bool filter_accepts_flags(const struct filter *filter, uint8_t match_flags);
bool filter_accepts_stack(const struct filter *filter, stack_id stack);

#endif
