#include "report/analysis/frame_comparison.h"

#include "common/os/os.h"
#include "report/analysis/frame_filter.h"

#include <math.h>

static constexpr unsigned MIN_FRAME_COUNT = 10;
/* The half-width of a run's confidence interval, in standard deviations of the percentile's rank.
 * The margin adds one from each side. */
static constexpr double RANK_DEVIATIONS = 1.5;

const char *const frame_metric_names[FRAME_METRIC_COUNT] = {"median", "p99"};
static const double metric_fractions[FRAME_METRIC_COUNT] = {0.5, 0.99};
/* Scheduling alone moves the p99 by this much between runs. */
static const uint64_t min_margins_ns[FRAME_METRIC_COUNT] = {0, 2 * NS_PER_MS};

/* The number of frames below a percentile is binomial, whatever their distribution. */
static struct run_percentile estimate_percentile(const ranking *longest_first, uint64_t ns,
                                                 double fraction)
{
    double count = (double)longest_first->count, index = count - ceil(count * fraction);
    double half_width = round(RANK_DEVIATIONS * sqrt(count * fraction * (1 - fraction)));
    uint64_t lower_ns = longest_first->items[(size_t)fmin(index + half_width, count - 1)].weight;
    uint64_t upper_ns = longest_first->items[(size_t)fmax(index - half_width, 0)].weight;
    return (struct run_percentile){ns, subtract_saturating(ns, lower_ns), MAX(upper_ns, ns) - ns};
}

bool frame_comparison_add_run(struct frame_comparison *comparison, const struct model *model,
                              const char *path, enum side side, struct error *error)
{
    if (!model->profile.frames.count)
        return fail(error, "%s: " NO_FRAMES_MESSAGE, path);
    CLEANUP(frame_times_deinit) struct frame_times times;
    frame_times_init(&times, model, 0);
    if (!frame_times_apply_patterns(&times, model, error))
        return false;
    AUTO_ARRAY ranking durations = {};
    frame_times_sort_durations(&times, &durations);
    if (durations.count < MIN_FRAME_COUNT)
        return fail(error,
                    "%s has %u frames to compare, but at least %u are required; check the "
                    "selection, or record for longer",
                    path, (unsigned)durations.count, MIN_FRAME_COUNT);
    comparison->frame_counts[side] += durations.count;
    const uint64_t values_ns[FRAME_METRIC_COUNT] = {times.median_ns, times.p99_ns};
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++)
        array_push(&comparison->runs[metric][side],
                   estimate_percentile(&durations, values_ns[metric], metric_fractions[metric]));
    return true;
}

static int compare_runs(const void *left, const void *right)
{
    const struct run_percentile *a = left, *b = right;
    return COMPARE(a->ns, b->ns);
}

/* `runs` is sorted. */
static double get_median_ns(const struct run_percentile *runs, size_t count)
{
    size_t lower = (count - 1) / 2, upper = count / 2;
    return ((double)runs[lower].ns + (double)runs[upper].ns) / 2;
}

/* Returns how far above, or below, its median a side may really be: the greater of the distance to
 * its furthest run, and the standard error due to its finite frame counts. */
static double compute_side_margin(const struct run_percentile *runs, size_t count, bool is_above)
{
    double sum_ns = 0;
    for (size_t i = 0; i < count; i++)
        sum_ns += (double)(is_above ? runs[i].above_ns : runs[i].below_ns);
    double range_ns = fabs((double)runs[is_above ? count - 1 : 0].ns - get_median_ns(runs, count));
    return fmax(range_ns, sum_ns / (double)count / sqrt((double)count));
}

void frame_comparison_classify(struct frame_comparison *comparison)
{
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++) {
        auto old_runs = &comparison->runs[metric][SIDE_OLD];
        auto new_runs = &comparison->runs[metric][SIDE_NEW];
        array_sort(old_runs, compare_runs);
        array_sort(new_runs, compare_runs);
        struct change change = {.old_weight = get_median_ns(old_runs->items, old_runs->count),
                                .new_weight = get_median_ns(new_runs->items, new_runs->count)};
        bool has_grown = change.new_weight >= change.old_weight;
        double observed_ns = compute_side_margin(old_runs->items, old_runs->count, has_grown) +
                             compute_side_margin(new_runs->items, new_runs->count, !has_grown);
        change.margin = fmax(observed_ns, fmax(MIN_RELATIVE_CHANGE * change.old_weight,
                                               (double)min_margins_ns[metric]));
        if (fabs(change.new_weight - change.old_weight) > change.margin)
            change.verdict = has_grown ? VERDICT_SLOWER : VERDICT_FASTER;
        comparison->changes[metric] = change;
    }
}

void frame_comparison_apply_threshold(struct frame_comparison *comparison, double fraction)
{
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++) {
        struct change *change = &comparison->changes[metric];
        double min_growth_ns = fmax(change->old_weight * fraction, (double)min_margins_ns[metric]);
        if (change->verdict == VERDICT_SAME &&
            change->new_weight - change->old_weight > min_growth_ns)
            change->verdict = VERDICT_INCONCLUSIVE;
    }
}

void frame_comparison_deinit(struct frame_comparison *comparison)
{
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++)
        for (int side = 0; side < SIDE_COUNT; side++)
            array_deinit(&comparison->runs[metric][side]);
}
