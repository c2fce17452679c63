#include "report/views/frame_diff.h"

#include <inttypes.h>

/* Returns the verdict of the metric that matters most to a gate. */
static enum verdict get_overall_verdict(const struct frame_comparison *frames)
{
    static const enum verdict by_priority[] = {VERDICT_SLOWER, VERDICT_INCONCLUSIVE,
                                               VERDICT_FASTER};
    for (size_t i = 0; i < COUNT_OF(by_priority); i++)
        for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++)
            if (frames->changes[metric].verdict == by_priority[i])
                return by_priority[i];
    return VERDICT_SAME;
}

static void write_header(struct output *output, const struct comparison *comparison)
{
    const struct frame_comparison *frames = &comparison->frames;
    const size_t *runs = comparison->noise.runs;
    const char *verdict = get_verdict_name(METRIC_TIME, get_overall_verdict(frames));
    write_compared_commands(output, comparison);
    output_write_heading(output, "Frame times: %s", verdict);
    output_write_paragraph(output, "%" PRIu64 " old frames in %u run%s, and %" PRIu64 " new in %u",
                           frames->frame_counts[SIDE_OLD], (unsigned)runs[SIDE_OLD],
                           runs[SIDE_OLD] == 1 ? "" : "s", frames->frame_counts[SIDE_NEW],
                           (unsigned)runs[SIDE_NEW]);
    if (runs[SIDE_OLD] + runs[SIDE_NEW] == SIDE_COUNT)
        output_write_paragraph(output,
                               "Pass three profiles on each side to measure run-to-run variance.");
    output_write_blank_line(output);
    if (output->style != STYLE_JSON)
        return;
    json_write_count(&output->json, "old_runs", runs[SIDE_OLD]);
    json_write_count(&output->json, "new_runs", runs[SIDE_NEW]);
    json_write_count(&output->json, "old_frames", frames->frame_counts[SIDE_OLD]);
    json_write_count(&output->json, "new_frames", frames->frame_counts[SIDE_NEW]);
    json_write_string(&output->json, "verdict", verdict);
}

void write_frame_diff(struct report *report)
{
    static const struct listing_column columns[] = {
        {"verdict", "verdict", COLUMN_WORD, false},
        {nullptr, "change", COLUMN_NUMBER, false},
        {"change_percent", nullptr, COLUMN_NUMBER, false},
        {"old_ms", "old ms", COLUMN_NUMBER, false},
        {"new_ms", "new ms", COLUMN_NUMBER, false},
        {"noise_ms", "noise", COLUMN_NUMBER, false},
        {"name", "frame time", COLUMN_WORD, false},
    };
    write_header(&report->output, report->comparison);
    struct listing listing;
    listing_begin(&listing, &report->output, "frame_times", columns, COUNT_OF(columns));
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++) {
        const struct change *change = &report->comparison->frames.changes[metric];
        list_verdict(&listing, METRIC_TIME, change);
        listing_add_number(&listing, change->old_weight / 1e6, 2);
        listing_add_number(&listing, change->new_weight / 1e6, 2);
        listing_add_number(&listing, change->margin / 1e6, 2);
        listing_add_text(&listing, frame_metric_names[metric]);
    }
    listing_end(&listing);
}

bool report_frame_regressions(const struct report *report)
{
    bool has_regressed = false;
    double limit = report->request->fail_over;
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++) {
        const struct change *change = &report->comparison->frames.changes[metric];
        if (!change_exceeds_threshold(change, limit))
            continue;
        log_message("regression over %g%%: the %s frame time went from %.2f to %.2f ms",
                    100 * limit, frame_metric_names[metric], change->old_weight / 1e6,
                    change->new_weight / 1e6);
        has_regressed = true;
    }
    return has_regressed;
}

bool report_inconclusive_frame_result(const struct report *report)
{
    bool is_inconclusive = false;
    double limit = report->request->fail_over;
    for (int metric = 0; metric < FRAME_METRIC_COUNT; metric++) {
        const struct change *change = &report->comparison->frames.changes[metric];
        if (change->verdict != VERDICT_INCONCLUSIVE)
            continue;
        log_message("inconclusive: the %s frame time went from %.2f to %.2f ms, which is over %g%% "
                    "but within the noise of %.2f ms; %s",
                    frame_metric_names[metric], change->old_weight / 1e6, change->new_weight / 1e6,
                    100 * limit, change->margin / 1e6, get_inconclusive_advice(limit));
        is_inconclusive = true;
    }
    return is_inconclusive;
}
