/* The rows of a comparison that are finer than a function: call paths, lines, callers and callees.
 * compare.c adds each run and then finishes them. */
#ifndef CSAMP_REPORT_ANALYSIS_COMPARE_DETAILS_H
#define CSAMP_REPORT_ANALYSIS_COMPARE_DETAILS_H

#include "report/analysis/significance.h"
#include "report/model/model.h"

/* The rows to collect. A zeroed request collects none. */
struct detail_request {
    bool has_tree, has_lines;
    bool has_unfolded_tree; /* comparison.calls */
    const char *function;   /* as given to --function */
};

enum detail_kind : uint32_t { DETAIL_LINE, DETAIL_SUBJECT, DETAIL_CALLER, DETAIL_CALLEE };

/* Functions have the IDs of the comparison. */
struct detail_change {
    enum detail_kind kind;
    uint32_t subject; /* the function that matches detail_request.function, or 0 */
    uint32_t id;      /* the function */
    string_id file;   /* the base name, in comparison_details.strings */
    uint32_t line;    /* in the new build, unless only the old runs have it */
    /* Not part of the key: */
    uint32_t old_line; /* 0 unless it differs from `line` */
    struct change self, total;
    /* Private: */
    uint32_t match;
    string_id builds[SIDE_COUNT];
    uint64_t run_self, run_total;
    struct series self_series[SIDE_COUNT], total_series[SIDE_COUNT];
};

struct node_series {
    struct series self[SIDE_COUNT], total[SIDE_COUNT];
};

struct comparison_details {
    struct detail_request request;
    struct string_pool strings;
    TABLE_KEYED_BEFORE(struct detail_change, old_line) rows;
    struct tree calls; /* with direct recursion merged; costs are sums over all runs */
    /* For classify_change, which is applied to a node only on demand: */
    ARRAY(struct node_series) nodes; /* indexed by node_id */
    struct noise noise;
    uint32_t subject; /* the best match for request.function, or 0; set by the last call */
};

void comparison_details_init(struct comparison_details *details, struct detail_request request);
void comparison_details_deinit(struct comparison_details *details);

/* `ids` has the comparison's ID of each function_id of `model`. */
void comparison_details_add_run(struct comparison_details *details, const struct model *model,
                                const uint32_t *ids, enum side side);
void comparison_details_finish(struct comparison_details *details, const struct noise *noise);

/* Adds a run in which the quantity of `series` had `weight`. A run of a memory metric is added
 * twice: the second time, the model has_variances. */
void series_add_model_run(struct series *series, const struct model *model, uint64_t weight);

#endif
