/* --embed-source: the source and disassembly of the hottest functions. */
#include "common/base/text.h"
#include "report/analysis/source.h"
#include "report/html/page_data.h"
#include "report/views/annotation_rows.h"

#include <inttypes.h>

constexpr size_t MAX_FUNCTIONS = 20;
constexpr double MIN_SELF_PERCENT = 0.5;
/* A longer function is embedded only around this many of its hottest instructions. */
constexpr size_t MAX_INSTRUCTIONS = 1500;

static void write_row(struct json *json, const struct annotation_row *row, const char *address,
                      const char *loop_guides, const char *text)
{
    static const char *const kinds[] = {[ROW_INSTRUCTION] = "instruction",
                                        [ROW_SOURCE] = "source",
                                        [ROW_LOOP] = "loop",
                                        [ROW_GAP] = "gap"};
    json_begin_array(json, nullptr);
    json_write_string(json, nullptr, kinds[row->kind]);
    json_write_string(json, nullptr, address);
    json_write_string(json, nullptr, loop_guides);
    json_write_escaped_text(json, nullptr, text);
    json_write_count(json, nullptr, row->self_ns);
    json_write_count(json, nullptr, row->callee_ns);
    json_end_array(json);
}

static void write_disassembly(struct json *json, const struct model *model,
                              struct annotation *annotation)
{
    CLEANUP(annotation_rows_deinit) struct annotation_rows rows;
    annotation_rows_init(&rows, annotation, model, MAX_INSTRUCTIONS);
    json_write_count(json, "self", rows.self_ns);
    json_begin_array(json, "rows");
    array_for_each(row, &rows.rows) {
        char address[sizeof "ffffffffffffffff"] = "";
        if (row->kind == ROW_INSTRUCTION)
            snprintf(address, sizeof address, "%" PRIx64,
                     annotation->instructions.items[row->instruction].address);
        write_row(json, row, address, annotation_get_string(annotation, row->loop_guides),
                  annotation_get_string(annotation, row->text));
    }
    json_end_array(json);
}

static int compare_by_position(const void *left, const void *right)
{
    const struct line_total *a = left, *b = right;
    return a->file != b->file ? COMPARE(a->file, b->file) : COMPARE(a->line, b->line);
}

/* For a function without machine code, such as a script's. */
static void write_sampled_lines(struct json *json, const struct annotator *annotator,
                                function_id function)
{
    const struct model *model = annotator->model;
    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(model, function, &lines);
    array_sort(&lines, compare_by_position);
    json_write_count(json, "self", model->by_function[function].self.weight);
    json_begin_array(json, "rows");
    array_for_each(line, &lines) {
        if (!line->file)
            continue;
        bool is_changed = false;
        AUTO_FREE char *source =
            model_read_source_line(model, &annotator->source_search, line, &is_changed);
        AUTO_FREE char *text = string_format(
            "%s:%" PRIu32 "  %s%s", path_get_basename(model_get_string(model, line->file)),
            line->line, is_changed ? "(file modified) " : "", source ? source : "");
        struct annotation_row row = {.kind = ROW_SOURCE,
                                     .self_ns = line->self.weight,
                                     .callee_ns = line->total.weight - line->self.weight};
        write_row(json, &row, "", "", text);
    }
    json_end_array(json);
}

static void write_function(struct json *json, struct annotator *annotator, function_id function)
{
    CLEANUP(annotation_deinit) struct annotation annotation;
    struct error error;
    json_begin_object(json, nullptr);
    json_write_count(json, "id", function);
    json_write_count(json, "total", annotator->model->by_function[function].total.weight);
    if (annotation_init(&annotation, annotator, function, &error))
        write_disassembly(json, annotator->model, &annotation);
    else
        write_sampled_lines(json, annotator, function);
    json_begin_array(json, "notes");
    array_for_each(note, &annotation.notes)
        json_write_escaped_text(json, nullptr, *note);
    json_end_array(json);
    json_end_object(json);
}

void write_page_code(struct report *report, const struct model *model)
{
    struct json *json = &report->output.json;
    CLEANUP(annotator_deinit)
    struct annotator annotator = {
        .model = model,
        .names = &report->request->names,
        .source_search = {&report->request->source_dirs, .may_download = true}};
    AUTO_ARRAY ranking ranks = {};
    array_for_each(rank, &model->functions) {
        module_id module = model->profile.functions.items[rank->id].module;
        uint64_t self_ns = model->by_function[rank->id].self.weight;
        if (model->profile.modules.items[module].kind != MODULE_MARKER &&
            compute_percent(self_ns, model->total.weight) >= MIN_SELF_PERCENT)
            array_push(&ranks, (struct rank){.weight = self_ns, .id = rank->id});
    }
    ranking_sort(&ranks);
    json_begin_array(json, "code");
    for (size_t i = 0; i < MIN(ranks.count, MAX_FUNCTIONS); i++)
        write_function(json, &annotator, ranks.items[i].id);
    json_end_array(json);
}
