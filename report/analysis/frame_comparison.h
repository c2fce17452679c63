/* Compares the frame times of old and new runs. docs/regressions.md describes the noise. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_COMPARISON_H
#define CSAMP_REPORT_ANALYSIS_FRAME_COMPARISON_H

#include "report/analysis/significance.h"
#include "report/model/model.h"

enum frame_metric { METRIC_MEDIAN, METRIC_P99, FRAME_METRIC_COUNT };

extern const char *const frame_metric_names[FRAME_METRIC_COUNT];

/* A percentile of one run, and the distances to the ends of its confidence interval. */
struct run_percentile {
    uint64_t ns, below_ns, above_ns;
};

/* A zeroed comparison has no runs. */
struct frame_comparison {
    ARRAY(struct run_percentile) runs[FRAME_METRIC_COUNT][SIDE_COUNT];
    uint64_t frame_counts[SIDE_COUNT];
    struct change changes[FRAME_METRIC_COUNT]; /* its times are medians over the runs */
};

/* Adds the selected frames of `model`, which was loaded from `path`. Fails if there are too few. */
[[nodiscard]] bool frame_comparison_add_run(struct frame_comparison *comparison,
                                            const struct model *model, const char *path,
                                            enum side side, struct error *error);

/* Sets `changes`. Each side must have a run. */
void frame_comparison_classify(struct frame_comparison *comparison);

/* Makes a slowdown above `fraction` VERDICT_INCONCLUSIVE if more runs could confirm it. */
void frame_comparison_apply_threshold(struct frame_comparison *comparison, double fraction);

void frame_comparison_deinit(struct frame_comparison *comparison);

#endif
