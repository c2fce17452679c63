/* Tests whether a change in weight is statistically significant. See docs/regressions.md. */
#ifndef CSAMP_REPORT_ANALYSIS_SIGNIFICANCE_H
#define CSAMP_REPORT_ANALYSIS_SIGNIFICANCE_H

#include "report/model/metric.h"

#include <stddef.h>

enum side { SIDE_OLD, SIDE_NEW, SIDE_COUNT };
enum verdict { VERDICT_SAME, VERDICT_SLOWER, VERDICT_FASTER, VERDICT_INCONCLUSIVE };

/* Machine speed drifts by this fraction between sets of runs, even if each set has low variance. */
constexpr double MIN_RELATIVE_CHANGE = 0.05;

/* One quantity over the runs of one side. A run without a series_add_run call counts as 0. */
struct series {
    double sum, sum_of_squares, sampling_variance_sum;
};

/* The noise estimate of a comparison. */
struct noise {
    size_t runs[SIDE_COUNT];
    size_t tests;           /* number of quantities large enough for a false positive */
    double excess, squares; /* numerator and denominator of the pooled relative variance */
};

struct change {
    double old_weight, new_weight; /* mean per run */
    double margin;                 /* a smaller difference may be noise */
    enum verdict verdict;
};

void series_add_weight(struct series *series, double weight, double sampling_variance);

/* Adds a run's time. `sample_weight` is the weight of one sample, and `run_weight` is the total
 * time of the run. */
void series_add_run(struct series *series, double weight, double sample_weight, double run_weight);

/* Call it with the self time of every function before the first classify_change. */
void noise_add_series(struct noise *noise, const struct series sides[SIDE_COUNT]);

struct change classify_change(const struct noise *noise, const struct series sides[SIDE_COUNT]);

/* Returns "same", "slower", "faster" or "inconclusive". For memory, an increase is "more" and a
 * decrease is "less". */
const char *get_verdict_name(enum metric metric, enum verdict verdict);

#endif
