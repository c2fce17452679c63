#include "report/html/html.h"

#include "common/base/text.h"
#include "report/analysis/notes.h"
#include "report/html/page.h"
#include "report/html/page_data.h"
#include "report/model/edges.h"

void json_write_escaped_text(struct json *json, const char *key, const char *text)
{
    AUTO_FREE char *printable = text_escape(text);
    json_write_string(json, key, printable);
}

void json_write_function_name(struct json *json, struct short_names *short_names, uint32_t id,
                              const char *name, const char *module)
{
    const char *short_name = short_names_get(short_names, name, SHORT_NAME_COLUMNS);
    json_write_count(json, "id", id);
    json_write_escaped_text(json, "name", name);
    if (strcmp(short_name, name) != 0)
        json_write_string(json, "short", short_name);
    json_write_escaped_text(json, "module", module);
}

static char *format_title(const struct report *report)
{
    const struct comparison *comparison = report->comparison;
    if (!comparison || !comparison_has_different_commands(comparison))
        return string_copy(model_get_title(&report->model));
    return string_format("%s → %s", build_index_get_command(&comparison->builds, SIDE_OLD),
                         build_index_get_command(&comparison->builds, SIDE_NEW));
}

static void write_summary(struct json *json, const struct report *report)
{
    const struct model *model = &report->model;
    AUTO_FREE char *title = format_title(report);
    /* The recorded statistics are those of the time samples. */
    const struct health *health =
        model->metric == METRIC_TIME ? &model->profile.health : &(struct health){};
    json_write_escaped_text(json, "title", title);
    json_write_bool(json, "hasClock", model->has_clock);
    json_write_bool(json, "hasStacks", model->has_stacks);
    json_write_bool(json, "wall", model->wall);
    json_write_bool(json, "hasAllWaits", model_has_all_waits(model));
    json_write_string(
        json, "started",
        format_clock_time(profile_get_start_unix_ns(&model->profile), CLOCK_STYLE_FULL).text);
    json_write_count(json, "duration", model->duration_ns);
    json_write_count(json, "period", model->period_ns);
    json_begin_object(json, "health");
    json_write_count(json, "samples", health->samples);
    json_write_count(json, "lost", health->lost);
    json_write_count(json, "truncated", health->truncated);
    json_end_object(json);
}

static void write_notes(struct json *json, const struct model *model)
{
    CLEANUP(notes_deinit) note_array notes = {};
    model_collect_file_errors(model, &notes);
    model_collect_notes(model, &notes);
    json_begin_array(json, "notes");
    array_for_each(note, &notes)
        json_write_escaped_text(json, nullptr, *note);
    json_end_array(json);
}

static void write_metric(struct report *report, const struct model *model)
{
    static const char *const metric_names[METRIC_COUNT] = {"time", "allocated", "live", "peak",
                                                           "faults"};
    json_write_string(&report->output.json, "metric", metric_names[model->metric]);
    json_write_count(&report->output.json, "samples", model->total.samples);
    write_notes(&report->output.json, model);
    if (report->request->embeds_source)
        write_page_code(report, model);
}

static void write_function_totals(struct json *json, const struct model *model,
                                  const bool *is_referenced)
{
    CLEANUP(short_names_deinit) struct short_names short_names = {};
    for (function_id id = 1; id < model->profile.functions.count; id++)
        if (is_referenced[id] || !cost_is_zero(&model->by_function[id].total))
            short_names_add(&short_names, model_get_function_label(model, id), SHORT_NAME_COLUMNS);
    short_names_build(&short_names);
    json_write_count(json, "functionCount", model->profile.functions.count);
    json_begin_array(json, "functions");
    for (function_id id = 1; id < model->profile.functions.count; id++) {
        const struct function_total *times = &model->by_function[id];
        if (!is_referenced[id] && cost_is_zero(&times->total))
            continue;
        json_begin_object(json, nullptr);
        json_write_function_name(json, &short_names, id, model_get_function_label(model, id),
                                 model_get_function_module(model, id));
        json_write_count(json, "self", times->self.weight);
        json_write_count(json, "total", times->total.weight);
        if (times->total.weight != cost_get_cpu_ns(&times->total)) {
            json_write_count(json, "waiting", times->self.weight - cost_get_cpu_ns(&times->self));
            json_write_count(json, "totalWaiting",
                             times->total.weight - cost_get_cpu_ns(&times->total));
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_edges(struct json *json, const struct model *model)
{
    AUTO_ARRAY call_edge_array edges = {};
    model_collect_call_edges(model, &edges);
    json_begin_array(json, "edges");
    array_for_each(edge, &edges) {
        json_write_count(json, nullptr, edge->caller);
        json_write_count(json, nullptr, edge->callee);
        json_write_count(json, nullptr, edge->weight);
        json_write_count(json, nullptr, edge->cpu_ns);
    }
    json_end_array(json);
}

static void write_node_times(struct json *json, const struct model *model,
                             const struct page_tree *tree)
{
    AUTO_FREE double *self_weights = allocate(tree->source_count, sizeof *self_weights);
    for (node_id id = 0; id < tree->source_count; id++)
        self_weights[id] = (double)tree_get_self(&model->calls, id)->weight;
    page_tree_write_times(tree, json, "times", self_weights);
    if (!model->waits.count)
        return;
    for (node_id id = 0; id < tree->source_count; id++)
        self_weights[id] = (double)cost_get_cpu_ns(tree_get_self(&model->calls, id));
    page_tree_write_times(tree, json, "cpuTimes", self_weights);
}

static void write_totals(struct json *json, const struct model *model, const bool *is_referenced)
{
    CLEANUP(page_tree_deinit) struct page_tree tree;
    page_tree_init(&tree, &model->calls, json);
    write_node_times(json, model, &tree);
    write_page_lanes(json, model, &tree);
    write_function_totals(json, model, is_referenced);
    write_edges(json, model);
}

/* Each row has the members of the report that depend on the metric. */
static bool write_other_heap_metrics(struct report *report, const bool *is_referenced,
                                     struct error *error)
{
    struct json *json = &report->output.json;
    json_begin_array(json, "otherMetrics");
    for (enum metric metric = METRIC_ALLOCATED; metric <= METRIC_PEAK; metric++) {
        if (metric == report->model.metric)
            continue;
        CLEANUP(model_deinit_totals) struct model derived;
        if (!model_derive_totals(&derived, &report->model, metric, false, error))
            return false;
        json_begin_object(json, nullptr);
        write_metric(report, &derived);
        write_totals(json, &derived, is_referenced);
        json_end_object(json);
    }
    json_end_array(json);
    return true;
}

/* The page has a switch between CPU time and wall time, so all but the zones include waits. */
static bool write_profile(struct report *report, struct error *error)
{
    struct model *model = &report->model;
    struct json *json = &report->output.json;
    bool is_time = model->metric == METRIC_TIME;
    if (is_heap_metric(model->metric))
        write_page_heap(json, model);
    if ((is_time && !write_page_zones(report, error)) ||
        !model_include_waits(model, &report->request->selection, error))
        return false;
    AUTO_FREE bool *is_referenced = allocate(model->profile.functions.count, sizeof *is_referenced);
    /* The stalls come first, since that releases the stays. */
    if ((is_time && !write_page_stalls(report, is_referenced, error)) ||
        !write_page_frames(report, is_referenced, error))
        return false;
    write_totals(json, model, is_referenced);
    return !is_heap_metric(model->metric) || write_other_heap_metrics(report, is_referenced, error);
}

bool export_html(struct report *report, struct error *error)
{
    struct json *json = &report->output.json;
    page_write_prologue(json->file);
    json_begin_object(json, nullptr);
    write_summary(json, report);
    write_metric(report, &report->model);
    if (report->comparison)
        write_page_comparison(json, report->comparison);
    else if (!write_profile(report, error))
        return false;
    json_end_object(json);
    page_write_epilogue(json->file);
    return true;
}
