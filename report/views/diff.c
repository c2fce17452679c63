/* --diff and --fail-over. */
#include "report/views/diff.h"

#include "report/views/frame_diff.h"

#include <math.h>

static double compute_percent_change(const struct change *change)
{
    return change->old_weight > 0 ? 100 * (change->new_weight / change->old_weight - 1) : NAN;
}

/* A sample of a classic profile weighs 1 ms. */
static double convert_to_samples(double weight)
{
    return weight / (double)NS_PER_MS;
}

/* Returns NAN for a classic profile, whose seconds are unknown. */
static double get_known_weight(const struct comparison *comparison, double weight)
{
    return comparison->has_clock ? weight : NAN;
}

/* Returns "from 1.000 to 2.000 s". `is_described` adds what the weights measure. The caller frees
 * the result. */
static char *format_old_and_new(const struct comparison *comparison, const struct change *change,
                                bool is_described)
{
    enum metric metric = comparison->metric;
    if (!comparison->has_clock)
        return string_format("from %.3f to %.3f samples%s", convert_to_samples(change->old_weight),
                             convert_to_samples(change->new_weight),
                             is_described ? " of CPU time" : "");
    struct weight_text new_text =
        is_described ? describe_weight(metric, comparison->wall, change->new_weight)
                     : format_weight_with_unit(metric, change->new_weight);
    return string_format("from %s to %s", format_weight(metric, change->old_weight).text,
                         new_text.text);
}

/* Returns the change and the noise, as percentages unless the old weight is 0. The caller frees the
 * result. */
static char *format_change_and_noise(const struct comparison *comparison,
                                     const struct change *change)
{
    if (change->old_weight == 0 && comparison->metric != METRIC_TIME)
        return string_format("noise %s", format_weight(comparison->metric, change->margin).text);
    return string_format("%+.1f%%, noise %.1f%%", compute_percent_change(change),
                         100 * change->margin / change->old_weight);
}

void write_compared_commands(struct output *output, const struct comparison *comparison)
{
    const char *old_command = build_index_get_command(&comparison->builds, SIDE_OLD);
    const char *new_command = build_index_get_command(&comparison->builds, SIDE_NEW);
    if (output->style == STYLE_JSON) {
        json_write_string(&output->json, "old_command", old_command);
        json_write_string(&output->json, "new_command", new_command);
    }
    /* Not truncated, because the difference is often in the last argument. */
    if (comparison_has_different_commands(comparison)) {
        output_write_paragraph(output, "Old: %s", old_command);
        output_write_paragraph(output, "New: %s", new_command);
    }
}

void write_diff_header(struct report *report, enum compared_time time)
{
    struct output *output = &report->output;
    const struct comparison *comparison = report->comparison;
    write_compared_commands(output, comparison);
    const struct change *overall = &comparison->overall;
    const size_t *runs = comparison->noise.runs;
    enum metric metric = comparison->metric;
    const char *verdict = comparison_get_verdict_name(comparison, overall);
    AUTO_FREE char *weights = format_old_and_new(comparison, overall, true);
    AUTO_FREE char *change = format_change_and_noise(comparison, overall);
    output_write_heading(output, "Total: %s, %s (%s)", verdict, weights, change);
    if (runs[SIDE_OLD] + runs[SIDE_NEW] == SIDE_COUNT)
        output_write_paragraph(output,
                               "%s %s. Pass three profiles on each side to measure "
                               "run-to-run variance.",
                               time == COMPARED_SELF_TIME ? "Self" : "Total",
                               get_metric_noun(metric));
    else
        output_write_paragraph(output, "Mean %s %s of %u old and %u new runs",
                               time == COMPARED_SELF_TIME ? "self" : "total",
                               get_metric_noun(metric), (unsigned)runs[SIDE_OLD],
                               (unsigned)runs[SIDE_NEW]);
    output_write_blank_line(output);
    if (output->style != STYLE_JSON)
        return;
    struct json *json = &output->json;
    json_write_count(json, "old_runs", runs[SIDE_OLD]);
    json_write_count(json, "new_runs", runs[SIDE_NEW]);
    json_write_string(json, "verdict", verdict);
    json_write_weight(json, WEIGHT_KEY(metric, "old_"), metric,
                      get_known_weight(comparison, overall->old_weight));
    json_write_weight(json, WEIGHT_KEY(metric, "new_"), metric,
                      get_known_weight(comparison, overall->new_weight));
    json_write_weight(json, WEIGHT_KEY(metric, "noise_"), metric,
                      get_known_weight(comparison, overall->margin));
}

size_t get_change_row_limit(const struct report *report, const ranking *changes)
{
    return get_ranked_row_limit(report, i, changes->count,
                                changes->items[i].weight ? UINT64_MAX
                                                         : changes->items[i].second_weight);
}

void list_verdict(struct listing *listing, enum metric metric, const struct change *change)
{
    static const enum colour colours[] = {[VERDICT_SAME] = COLOUR_DIM,
                                          [VERDICT_SLOWER] = COLOUR_RED,
                                          [VERDICT_FASTER] = COLOUR_GREEN,
                                          [VERDICT_INCONCLUSIVE] = COLOUR_YELLOW};
    listing_set_colour(listing, colours[change->verdict]);
    listing_add_text(listing, get_verdict_name(metric, change->verdict));
    if (change->old_weight > 0)
        listing_add_formatted(listing, "%+.1f%%", compute_percent_change(change));
    else
        listing_add_text(listing, change->new_weight > 0 ? "new" : nullptr);
    listing_add_number(listing, compute_percent_change(change), 1);
}

void list_change(struct listing *listing, const struct comparison *comparison,
                 const struct change *change)
{
    const double weights[] = {change->old_weight, change->new_weight, change->margin};
    list_verdict(listing, comparison->metric, change);
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        if (comparison->has_clock)
            listing_add_weight(listing, comparison->metric, weights[i]);
        else
            listing_add_number(listing, convert_to_samples(weights[i]), 0);
        listing_add_weight(listing, comparison->metric, get_known_weight(comparison, weights[i]));
    }
}

void list_compared_function(struct listing *listing, const struct comparison *comparison,
                            uint32_t id)
{
    listing_add_text(listing, comparison_get_name(comparison, id));
    listing_set_colour(listing, COLOUR_DIM);
    listing_add_text(listing,
                     string_pool_get(&comparison->modules, comparison->functions.items[id].module));
}

static void list_function_change(struct listing *listing, const struct comparison *comparison,
                                 uint32_t id, enum compared_time time)
{
    const struct function_change *function = &comparison->functions.items[id];
    list_change(listing, comparison,
                time == COMPARED_SELF_TIME ? &function->self : &function->total);
    list_compared_function(listing, comparison, id);
    listing_add_text(listing, comparison_get_verdict_name(comparison, &function->total));
    listing_add_weight(listing, comparison->metric,
                       get_known_weight(comparison, function->total.old_weight));
    listing_add_weight(listing, comparison->metric,
                       get_known_weight(comparison, function->total.new_weight));
}

bool write_diff(struct report *report, [[maybe_unused]] struct error *error)
{
    const struct comparison *comparison = report->comparison;
    const struct listing_column columns[] = {
        CHANGE_COLUMNS(comparison->metric),
        {"name", "function", COLUMN_FUNCTION, false},
        {"module", "module", COLUMN_TEXT, false},
        {"total_verdict", nullptr, COLUMN_WORD, false},
        WEIGHT_DATA_COLUMN(comparison, "old_total_", false),
        WEIGHT_DATA_COLUMN(comparison, "new_total_", false),
    };
    /* Text has columns for one time only. JSON and CSV have both, under fixed keys. */
    bool shows_total =
        report->output.style == STYLE_TEXT && report->request->selection.sort == SORT_TOTAL;
    enum compared_time time = shows_total ? COMPARED_TOTAL_TIME : COMPARED_SELF_TIME;
    write_diff_header(report, time);
    struct listing listing;
    listing_begin(&listing, &report->output, "functions", columns, COUNT_OF(columns));
    size_t listed = get_change_row_limit(report, &comparison->order);
    for (size_t i = 0; i < listed; i++)
        list_function_change(&listing, comparison, comparison->order.items[i].id, time);
    listing_end(&listing);
    print_omitted_count(report, listed, comparison->order.count);
    return true;
}

static void report_regression(const struct comparison *comparison, const char *name,
                              const struct change *change, double limit)
{
    AUTO_FREE char *weights = format_old_and_new(comparison, change, false);
    log_message("regression over %g%%: %.200s went %s", 100 * limit, name, weights);
}

bool report_regressions(const struct report *report)
{
    const struct comparison *comparison = report->comparison;
    if (comparison->compares_frames)
        return report_frame_regressions(report);
    double limit = report->request->fail_over;
    bool regressed = change_exceeds_threshold(&comparison->overall, limit);
    if (regressed)
        report_regression(comparison, "the total", &comparison->overall, limit);
    array_for_each(rank, &comparison->order)
        if (has_function_regressed(comparison, rank->id, limit)) {
            report_regression(comparison, comparison_get_name(comparison, rank->id),
                              &comparison->functions.items[rank->id].self, limit);
            regressed = true;
        }
    return regressed;
}

const char *get_inconclusive_advice(double limit)
{
    return limit < MIN_RELATIVE_CHANGE
               ? "raise --fail-over to at least the noise"
               : "record more or longer runs, and give each old run its own --diff";
}

bool report_inconclusive_result(const struct report *report)
{
    if (report->comparison->compares_frames)
        return report_inconclusive_frame_result(report);
    const struct change *overall = &report->comparison->overall;
    if (overall->verdict != VERDICT_INCONCLUSIVE)
        return false;
    double limit = report->request->fail_over;
    if (overall->old_weight == 0) {
        AUTO_FREE char *weights = format_old_and_new(report->comparison, overall, false);
        log_message("inconclusive: the total went %s, which is within the noise; %s", weights,
                    get_inconclusive_advice(limit));
        return true;
    }
    log_message(
        "inconclusive: the total grew by %.1f%%, which is over %g%% but within the noise of "
        "%.1f%%; %s",
        compute_percent_change(overall), 100 * limit, 100 * overall->margin / overall->old_weight,
        get_inconclusive_advice(limit));
    return true;
}
