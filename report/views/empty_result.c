#include "report/views/empty_result.h"

#include "report/model/frame_times.h"

#include <inttypes.h>

#define UNKNOWN_THREAD "no thread has the name or ID '%s'; --threads lists them"
#define UNKNOWN_PROCESS "no process has the ID %" PRIu32 "; --threads lists them"

static bool has_thread(const struct model *model, const char *requested)
{
    for (thread_id id = 0; id < model->profile.threads.count; id++)
        if (model_thread_matches(model, id, requested))
            return true;
    return false;
}

static bool has_process(const struct model *model, uint32_t pid)
{
    array_for_each(thread, &model->profile.threads)
        if (thread->pid == pid)
            return true;
    return false;
}

void add_unknown_thread_notes(const struct report *report, note_array *notes)
{
    array_for_each(requested, &report->request->selection.threads)
        if (!has_thread(&report->model, *requested))
            array_push(notes, string_format(UNKNOWN_THREAD, *requested));
    array_for_each(pid, &report->request->selection.pids)
        if (!has_process(&report->model, *pid))
            array_push(notes, string_format(UNKNOWN_PROCESS, *pid));
}

static char *diagnose_empty_selection(const struct model *model, const struct selection *selection)
{
    bool any_thread = !selection->threads.count;
    array_for_each(requested, &selection->threads)
        any_thread |= has_thread(model, *requested);
    if (!any_thread)
        return string_format(UNKNOWN_THREAD, selection->threads.items[0]);
    array_for_each(pid, &selection->pids)
        if (!has_process(model, *pid))
            return string_format(UNKNOWN_PROCESS, *pid);
    if (selection->from_clock.is_set || selection->to_clock.is_set)
        return string_format(
            "the recording lasts from %s to %s",
            format_clock_time(profile_get_start_unix_ns(&model->profile), CLOCK_STYLE_FULL).text,
            format_clock_time(profile_get_end_unix_ns(&model->profile), CLOCK_STYLE_FULL).text);
    double seconds = (double)model->duration_ns / 1e9;
    if (selection->from_ns && selection->from_ns >= model->duration_ns)
        return string_format("the recording lasts %.3f s; give an earlier --from", seconds);
    if (selection->slow_frames) {
        CLEANUP(frame_times_deinit) struct frame_times times;
        frame_times_init(&times, model, selection->budget_ns);
        bool any_slow = false;
        array_for_each(frame, &times.all)
            any_slow |= frame->slow;
        if (!any_slow)
            return string_format("no frame takes over %.2f ms; give a lower --budget",
                                 convert_ns_to_ms(times.budget_ns));
    }
    if ((selection->focus || selection->ignore) && !selection->inlines)
        return string_copy("check the patterns, or add --inline to match inlined functions");
    return string_format(
        "broaden the selection; the recording lasts %.3f s, and --threads lists its threads",
        seconds);
}

bool fail_empty_selection(const struct report *report, const char *rows, struct error *error)
{
    AUTO_FREE char *reason = diagnose_empty_selection(&report->model, &report->request->selection);
    return fail(error, "no %s match the selection: %s", rows, reason);
}

bool has_samples(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    const struct recording *recording = model->profile.recordings.items;
    const char *path = model_get_string(model, recording->path);
    /* A heap with no live bytes is a result, and so is a comparison whose new side is empty. */
    if (model->total.samples || (model->wall && model->total.weight) ||
        (is_heap_metric(model->metric) && model->memory.selected_count) ||
        (model->metric != METRIC_TIME && report->comparison))
        return true;
    if (selection_has_filters(&report->request->selection) &&
        (model->metric == METRIC_TIME || model->memory.recorded_count))
        return fail_empty_selection(report, "samples", error);
    if (recording->ending == ENDING_LIVE)
        return fail(error, "%s has no samples yet; try again in a second", path);
    if (recording->ending != ENDING_COMPLETE)
        return fail(error, "%s is %s before its first sample; copy or record it again", path,
                    recording->ending == ENDING_TRUNCATED ? "truncated" : "damaged");
    if (model->metric != METRIC_TIME)
        return model_fail_without_memory_samples(model, error);
    return fail(
        error,
        "%s has no samples: the program was too short-lived, or idle; record for longer, raise "
        "-F, or count waits with --wall",
        path);
}
