#include "report/analysis/notes.h"

#include "report/analysis/symbol_hints.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* Percentages below these thresholds produce no note. */
static constexpr int NOTABLE_UNNAMED_PERCENT = 5;
static constexpr int NOTABLE_LOST_PERCENT = 10;
static constexpr int NOTABLE_TRUNCATED_PERCENT = 1;
static constexpr int MAX_NOTES_PER_REASON = 3;

void notes_deinit(note_array *notes)
{
    array_for_each(note, notes)
        free(*note);
    array_deinit(notes);
}

void model_collect_file_errors(const struct model *model, note_array *notes)
{
    array_for_each(recording, &model->profile.recordings) {
        const char *path = model_get_string(model, recording->path);
        if (recording->ending == ENDING_LIVE)
            array_push(
                notes,
                string_format("%s is still being recorded; showing the data written so far", path));
        else if (recording->ending != ENDING_COMPLETE)
            array_push(
                notes,
                string_format("%s is %s after byte %" PRIu64 "; showing the preceding data. "
                              "Copy or record it again for the remainder",
                              path, recording->ending == ENDING_TRUNCATED ? "truncated" : "damaged",
                              recording->valid_bytes));
    }
}

/* Adds either the NOTE_CALL_LIMIT notes or all the others, without duplicates. The notes that
 * exceed MAX_NOTES_PER_REASON for one reason are replaced by a count. */
static void add_recorded_notes(const struct model *model, bool is_call_view, note_array *notes)
{
    size_t string_count = model->profile.strings.strings.count + 1;
    AUTO_FREE bool *is_text_seen = allocate(string_count, sizeof *is_text_seen);
    AUTO_FREE uint32_t *reason_counts = allocate(string_count, sizeof *reason_counts);
    AUTO_ARRAY ARRAY(string_id) reasons = {};
    array_for_each(note, &model->profile.notes) {
        if (!note->text || is_text_seen[note->text] ||
            (note->kind == NOTE_CALL_LIMIT) != is_call_view)
            continue;
        is_text_seen[note->text] = true;
        uint32_t count = note->subject ? ++reason_counts[note->reason] : 0;
        if (count == 1)
            array_push(&reasons, note->reason);
        if (count <= MAX_NOTES_PER_REASON)
            array_push(notes, string_copy(model_get_string(model, note->text)));
    }
    array_for_each(reason, &reasons)
        if (reason_counts[*reason] > MAX_NOTES_PER_REASON)
            array_push(notes, string_format("also in %" PRIu32 " more processes: %s",
                                            reason_counts[*reason] - MAX_NOTES_PER_REASON,
                                            model_get_string(model, *reason)));
}

void model_collect_call_notes(const struct model *model, note_array *notes)
{
    add_recorded_notes(model, true, notes);
}

bool model_fail_without_memory_samples(const struct model *model, struct error *error)
{
    CLEANUP(notes_deinit) note_array notes = {};
    add_recorded_notes(model, false, &notes);
    bool is_heap = is_heap_metric(model->metric);
    return fail(error, "%s has no %s samples: %s%s%s",
                model_get_string(model, model->profile.recordings.items[0].path),
                is_heap ? "heap" : "page-fault",
                is_heap ? "the program allocated too little, or did not use the hooked functions"
                        : "the program took too few page faults",
                notes.count ? ". Note: " : "", notes.count ? notes.items[0] : "");
}

/* Returns the selected samples whose stacks have the row `marker`. */
static struct cost get_marker_cost(const struct model *model, const char *marker)
{
    array_for_each(rank, &model->functions)
        if (strcmp(model_get_function_name(model, rank->id), marker) == 0)
            return model->by_function[rank->id].total;
    return (struct cost){};
}

static void add_unsampled_faults_note(const struct model *model, note_array *notes)
{
    double percent =
        compute_percent(get_marker_cost(model, MARKER_UNSAMPLED).weight, model->total.weight);
    if (percent >= NOTABLE_LOST_PERCENT)
        array_push(notes, string_format("%.0f%% of the faults are %s: they occurred in system "
                                        "calls, or in threads with too few faults for a sample",
                                        percent, MARKER_UNSAMPLED));
}

/* The recorded statistics are those of the time samples. */
static void add_health_notes(const struct model *model, note_array *notes)
{
    const struct health *health = &model->profile.health;
    bool is_time = model->metric == METRIC_TIME;
    double lost = is_time ? compute_percent(health->lost, health->samples + health->lost) : 0;
    double truncated = is_time ? compute_percent(health->truncated, health->samples)
                               : compute_percent(get_marker_cost(model, MARKER_TRUNCATED).samples,
                                                 model->total.samples);
    if (lost >= NOTABLE_LOST_PERCENT)
        array_push(notes, string_format("%.0f%% of the expected samples were lost, so the "
                                        "percentages are less accurate; record for longer",
                                        lost));
    if (truncated >= NOTABLE_TRUNCATED_PERCENT)
        array_push(notes, string_format("%.1f%% of the stacks are incomplete and start at %s, so "
                                        "the total %s of their outer callers %s too low",
                                        truncated, MARKER_TRUNCATED, get_metric_noun(model->metric),
                                        is_time ? "is" : "are"));
}

static void add_name_notes(const struct model *model, note_array *notes)
{
    AUTO_ARRAY module_total_array modules = {};
    model_collect_module_self_costs(model, &modules);
    AUTO_ARRAY ARRAY(const char *) hints = {}; /* of the notes from `first_note` on */
    size_t first_note = notes->count;
    array_for_each(row, &modules) {
        double unnamed = compute_percent(row->unnamed_weight, model->total.weight);
        if (unnamed < NOTABLE_UNNAMED_PERCENT)
            continue;
        const char *path = model_get_string(model, model->profile.modules.items[row->module].path);
        const char *hint = model_get_missing_symbol_hint(model, row->module);
        size_t index = 0;
        while (index < hints.count && hints.items[index] != hint)
            index++;
        if (index == hints.count) {
            array_push(&hints, hint);
            array_push(notes, string_format("%.0f%% of the %s %s no symbol, in %s", unnamed,
                                            get_metric_noun(model->metric),
                                            model->metric == METRIC_TIME ? "has" : "have", path));
        } else {
            AUTO_FREE char *text = notes->items[first_note + index];
            notes->items[first_note + index] =
                string_format("%s, and %.0f%% in %s", text, unnamed, path);
        }
    }
    for (size_t i = 0; i < hints.count; i++) {
        AUTO_FREE char *text = notes->items[first_note + i];
        notes->items[first_note + i] = string_format("%s: %s", text, hints.items[i]);
    }
}

/* A function whose start is not aligned to a bucket shares that bucket with the preceding
 * function. */
static void add_bucket_note(const struct model *model, note_array *notes)
{
    uint32_t bucket_bytes = 0;
    array_for_each(recording, &model->profile.recordings)
        bucket_bytes = MAX(bucket_bytes, recording->bucket_bytes);
    bool straddles = false;
    array_for_each(function, &model->profile.functions)
        straddles |= bucket_bytes && !function->unnamed && function->start % bucket_bytes;
    if (straddles)
        array_push(notes, string_format("some buckets of %" PRIu32 " bytes straddle two functions, "
                                        "and are attributed to the first; record with a "
                                        "lower -g",
                                        bucket_bytes));
}

void model_collect_notes(const struct model *model, note_array *notes)
{
    add_recorded_notes(model, false, notes);
    add_health_notes(model, notes);
    if (model->metric == METRIC_FAULTS)
        add_unsampled_faults_note(model, notes);
    add_name_notes(model, notes);
    add_bucket_note(model, notes);
    if (model->dormant_count)
        array_push(notes,
                   string_format(
                       "%" PRIu64
                       " thread%s that never ran %s omitted; --all-threads includes every thread",
                       (uint64_t)model->dormant_count, model->dormant_count == 1 ? "" : "s",
                       model->dormant_count == 1 ? "is" : "are"));
    if (!model->has_only_match)
        array_push(
            notes,
            string_copy(
                model->inlines
                    ? "no function matches --only"
                    : "no function matches --only; add --inline to match inlined functions"));
}
