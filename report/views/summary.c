/* Writes a view with its summary and notes. */
#include "report/format/truncate.h"
#include "report/views/views.h"

#include <inttypes.h>
#include <math.h>

static void print_heap_totals(struct output *output, const struct model *model)
{
    const uint64_t *bytes = model->memory.heap_bytes;
    output_write_paragraph(
        output, "Heap: %s, %s, %s peak at %.3f s",
        describe_weight(METRIC_ALLOCATED, false, (double)bytes[METRIC_ALLOCATED]).text,
        describe_weight(METRIC_LIVE, false, (double)bytes[METRIC_LIVE]).text,
        format_weight(METRIC_PEAK, (double)bytes[METRIC_PEAK]).text,
        (double)model->memory.peak.time_ns / 1e9);
}

static void print_related_options(struct output *output, const struct model *model)
{
    AUTO_ARRAY text_array options = {};
    if (model->metric == METRIC_TIME && model->profile.frames.count)
        array_push(&options, "--frames");
    if (model->metric == METRIC_TIME && model->profile.zones.count > 1)
        array_push(&options, "--zones");
    for (enum metric metric = METRIC_ALLOCATED; metric < METRIC_COUNT; metric++) {
        bool is_variant = metric == METRIC_LIVE || metric == METRIC_PEAK;
        if (metric != model->metric && (!is_variant || is_heap_metric(model->metric)) &&
            !model_find_recording_without(model, metric))
            array_push(&options, get_metric_option(metric));
    }
    AUTO_FREE char *text = nullptr;
    array_for_each(option, &options) {
        AUTO_FREE char *prefix = text;
        text = prefix ? string_format("%s, %s", prefix, *option) : string_copy(*option);
    }
    if (text)
        output_write_paragraph(output, "See also: %s", text);
}

static void write_text_summary(struct report *report)
{
    const struct model *model = &report->model;
    const struct profile *profile = &model->profile;
    const struct recording *first = profile->recordings.items;
    struct output *output = &report->output;
    AUTO_FREE char *title = truncate_text(model_get_title(model), output->columns);
    output_write_heading(output, "%s", title);

    size_t threads = 0;
    for (thread_id id = 0; id < profile->threads.count; id++)
        threads += !cost_is_zero(&model->by_thread[id]);
    AUTO_FREE char *time =
        model->has_clock
            ? string_format(
                  ", %s in %u thread%s",
                  describe_weight(model->metric, model->wall, (double)model->total.weight).text,
                  (unsigned)threads, threads == 1 ? "" : "s")
            : string_format(" in buckets of %" PRIu32 " bytes", first->bucket_bytes);
    AUTO_FREE char *span =
        profile->recordings.count > 1
            ? string_format(", from %u profiles", (unsigned)profile->recordings.count)
        : model->duration_ns
            ? string_format(", from a recording of %.3f s", (double)model->duration_ns / 1e9)
            : string_copy("");
    output_write_paragraph(output, "%" PRIu64 " sample%s%s%s", model->total.samples,
                           model->total.samples == 1 ? "" : "s", time, span);
    const struct health *health = &profile->health;
    if (is_heap_metric(model->metric))
        print_heap_totals(output, model);
    if (model->metric == METRIC_TIME && model->has_clock && health->samples) {
        double truncated = (double)health->truncated / (double)health->samples;
        AUTO_FREE char *stacks =
            model->has_stacks ? string_format("%.1f%% complete stacks", 100 * (1 - truncated))
                              : string_copy("no stacks");
        output_write_paragraph(output, "Recorded: %" PRIu64 " at %.0f Hz, %" PRIu64 " lost, %s",
                               health->samples, 1e9 / (double)model->period_ns, health->lost,
                               stacks);
    }
    if (model->has_clock)
        output_write_paragraph(
            output, "Started: %s",
            format_clock_time(profile_get_start_unix_ns(profile), CLOCK_STYLE_FULL).text);
    if (report->request->view == views)
        print_related_options(output, model);
    if (report->request->view == views && cost_get_cpu_ns(&model->total) < model->total.weight / 2)
        output_write_paragraph(output,
                               "Most of the time is off-CPU; --cpu excludes it, and --thread "
                               "selects a thread");
    output_write_blank_line(output);
}

static void write_json_recording(struct json *json, const struct model *model,
                                 const struct recording *recording)
{
    static const char *const endings[] = {"complete", "live", "cut", "damaged"};
    double clock = recording->classic ? NAN : 1e-9;
    json_begin_object(json, nullptr);
    json_write_string(json, "path", model_get_string(model, recording->path));
    json_write_string(json, "command", model_get_string(model, recording->command));
    json_write_string(json, "engine", model_get_string(model, recording->engine));
    json_write_number(json, "start_unix_seconds", (double)recording->start_unix_ns * clock, 3);
    json_write_string(json, "start_time",
                      recording->classic
                          ? nullptr
                          : format_clock_time(recording->start_unix_ns, CLOCK_STYLE_ISO).text);
    json_write_number(json, "duration_seconds", (double)recording->duration_ns * clock, 6);
    json_write_number(json, "period_seconds", (double)recording->period_ns * clock, 9);
    json_write_count(json, "bucket_bytes", recording->bucket_bytes);
    json_write_string(json, "ending", endings[recording->ending]);
    json_end_object(json);
}

static void write_json_totals(struct json *json, const struct model *model)
{
    if (is_heap_metric(model->metric)) {
        for (enum metric metric = METRIC_ALLOCATED; metric <= METRIC_PEAK; metric++)
            json_write_count(json, WEIGHT_KEY(metric, ""), model->memory.heap_bytes[metric]);
        json_write_seconds(json, "peak_seconds", model->memory.peak.time_ns);
        return;
    }
    json_write_weight(json, WEIGHT_KEY(model->metric, ""), model->metric,
                      model->has_clock ? (double)model->total.weight : NAN);
    if (model->metric == METRIC_TIME)
        json_write_string(json, "time", model->wall ? "wall" : "cpu");
}

static void write_json_summary(struct json *json, const struct model *model)
{
    const struct health *health = &model->profile.health;
    double clock = model->has_clock ? 1e-9 : NAN;
    json_write_count(json, "samples", model->total.samples);
    write_json_totals(json, model);
    json_begin_array(json, "recordings");
    array_for_each(recording, &model->profile.recordings)
        write_json_recording(json, model, recording);
    json_end_array(json);
    json_begin_object(json, "health");
    json_write_count(json, "samples", health->samples);
    json_write_count(json, "lost", health->lost);
    json_write_count(json, "truncated", health->truncated);
    json_write_number(json, "pause_seconds", (double)health->pause_ns * clock, 9);
    json_write_number(json, "cpu_seconds", (double)health->cpu_ns * clock, 9);
    json_end_object(json);
}

static void write_json_notes(struct json *json, const note_array *file_errors,
                             const note_array *notes)
{
    json_begin_array(json, "notes");
    array_for_each(file_error, file_errors)
        json_write_string(json, nullptr, *file_error);
    array_for_each(note, notes)
        json_write_string(json, nullptr, *note);
    json_end_array(json);
}

bool write_view(struct report *report, const note_array *file_errors, const note_array *notes,
                struct error *error)
{
    struct output *output = &report->output;
    const struct view *view = report->request->view;
    if (!report->empty && view->check && !view->check(report, error))
        return false;
    if (output->style == STYLE_JSON) {
        json_begin_object(&output->json, nullptr);
        write_json_summary(&output->json, &report->model);
        write_json_notes(&output->json, file_errors, notes);
    }
    if (!report->comparison)
        write_text_summary(report);
    if (!view->write(report, error))
        return false;
    if (notes->count)
        output_write_blank_line(output);
    array_for_each(note, notes)
        output_write_paragraph(output, "Note: %s", *note);
    if (output->style == STYLE_JSON)
        json_end_object(&output->json);
    return true;
}
