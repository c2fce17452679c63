#include "report/analysis/significance.h"

#include "common/base/memory.h"

#include <math.h>

/* The relative standard deviation between runs that is assumed if each side has one run. */
static constexpr double ASSUMED_RELATIVE_DEVIATION = 0.03;
static constexpr double MIN_DEVIATIONS = 3.0;
/* With fewer samples than this, no change can reach MIN_DEVIATIONS. */
static constexpr int TESTABLE_SAMPLES = 9;

void series_add_weight(struct series *series, double weight, double sampling_variance)
{
    series->sum += weight;
    series->sum_of_squares += weight * weight;
    series->sampling_variance_sum += sampling_variance;
}

void series_add_run(struct series *series, double weight, double sample_weight, double run_weight)
{
    /* The variance is binomial, because `run_weight` is measured and only its distribution is
     * sampled. */
    series_add_weight(
        series, weight,
        run_weight > 0 ? sample_weight * (weight * (1 - weight / run_weight) + sample_weight) : 0);
}

static size_t count_degrees_of_freedom(const struct noise *noise)
{
    return noise->runs[SIDE_OLD] + noise->runs[SIDE_NEW] - SIDE_COUNT;
}

static double sum_squared_deviations(const struct series *series, size_t runs)
{
    return fmax(series->sum_of_squares - series->sum * series->sum / (double)runs, 0);
}

void noise_add_series(struct noise *noise, const struct series sides[SIDE_COUNT])
{
    double sum = 0, variance = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct series *series = &sides[side];
        double runs = (double)noise->runs[side], mean = series->sum / runs;
        noise->excess += sum_squared_deviations(series, noise->runs[side]) -
                         series->sampling_variance_sum * (runs - 1) / runs;
        noise->squares += mean * mean * (runs - 1);
        sum += series->sum;
        variance += series->sampling_variance_sum;
    }
    noise->tests += sum * sum >= TESTABLE_SAMPLES * variance;
}

/* Returns the one-sided 97.5% quantile of Student's t distribution. */
static double get_t_quantile(size_t freedom)
{
    static const double quantiles[] = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23};
    return freedom <= COUNT_OF(quantiles) ? quantiles[freedom - 1] : 1.96 + 2.6 / (double)freedom;
}

/* Returns the margin due to sampling variance and the pooled run-to-run variance of all
 * functions. */
static double compute_expected_margin(const struct noise *noise,
                                      const struct series sides[SIDE_COUNT])
{
    double relative_variance = noise->squares > 0
                                   ? fmax(noise->excess / noise->squares, 0)
                                   : ASSUMED_RELATIVE_DEVIATION * ASSUMED_RELATIVE_DEVIATION;
    double variance = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        double runs = (double)noise->runs[side], mean = sides[side].sum / runs;
        variance +=
            (sides[side].sampling_variance_sum / runs + relative_variance * mean * mean) / runs;
    }
    /* Corrects for multiple comparisons, keeping the family-wise false-positive rate at a few
     * percent. */
    double deviations = sqrt(2 * log(10 * fmax((double)noise->tests, 1)));
    return fmax(deviations, MIN_DEVIATIONS) * sqrt(variance);
}

/* Returns the margin due to the variance of `sides` itself, which can exceed the pooled
 * variance. */
static double compute_observed_margin(const struct noise *noise,
                                      const struct series sides[SIDE_COUNT])
{
    size_t freedom = count_degrees_of_freedom(noise);
    if (!freedom)
        return 0;
    double deviations = 0, inverse_runs = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        deviations += sum_squared_deviations(&sides[side], noise->runs[side]);
        inverse_runs += 1 / (double)noise->runs[side];
    }
    return get_t_quantile(freedom) * sqrt(deviations / (double)freedom * inverse_runs);
}

struct change classify_change(const struct noise *noise, const struct series sides[SIDE_COUNT])
{
    struct change change = {.old_weight = sides[SIDE_OLD].sum / (double)noise->runs[SIDE_OLD],
                            .new_weight = sides[SIDE_NEW].sum / (double)noise->runs[SIDE_NEW]};
    change.margin =
        fmax(fmax(compute_expected_margin(noise, sides), compute_observed_margin(noise, sides)),
             MIN_RELATIVE_CHANGE * change.old_weight);
    if (fabs(change.new_weight - change.old_weight) > change.margin)
        change.verdict = change.new_weight > change.old_weight ? VERDICT_SLOWER : VERDICT_FASTER;
    return change;
}

const char *get_verdict_name(enum metric metric, enum verdict verdict)
{
    static const char *const names[] = {"same", "slower", "faster", "inconclusive"};
    static const char *const memory_names[] = {"same", "more", "less", "inconclusive"};
    return (metric == METRIC_TIME ? names : memory_names)[verdict];
}
