/* --annotate: one function's source and disassembly. */
#include "report/analysis/function_match.h"
#include "report/format/function_name.h"
#include "report/views/annotation_rows.h"
#include "report/views/views.h"

#include <inttypes.h>

/* A terminal shows a longer function only around its hottest instructions. */
constexpr size_t MAX_UNABRIDGED_INSTRUCTIONS = 150;

static void list_nonzero_percent(struct listing *listing, uint64_t part, uint64_t total)
{
    if (part)
        listing_add_percent(listing, part, total);
    else
        listing_add_text(listing, nullptr);
}

static void list_row(struct listing *listing, const struct annotation *annotation,
                     const struct annotation_rows *rows, const struct annotation_row *row)
{
    static const enum colour colours[] = {[ROW_INSTRUCTION] = COLOUR_PLAIN,
                                          [ROW_SOURCE] = COLOUR_GREEN,
                                          [ROW_LOOP] = COLOUR_BOLD,
                                          [ROW_GAP] = COLOUR_DIM};
    bool is_instruction = row->kind == ROW_INSTRUCTION;
    list_nonzero_percent(listing, is_instruction ? row->self_ns : 0, rows->self_ns);
    list_nonzero_percent(listing, is_instruction ? 0 : row->self_ns, rows->self_ns);
    list_nonzero_percent(listing, row->callee_ns, rows->total_ns);
    listing_set_colour(listing, COLOUR_DIM);
    if (is_instruction)
        listing_add_formatted(listing, "%" PRIx64,
                              annotation->instructions.items[row->instruction].address);
    else
        listing_add_text(listing, nullptr);
    listing_add_text(listing, annotation_get_string(annotation, row->loop_guides));
    listing_set_colour(listing, colours[row->kind]);
    listing_add_text(listing, annotation_get_string(annotation, row->text));
}

static void write_text(struct report *report, struct annotation *annotation)
{
    const struct model *model = &report->model;
    struct output *output = &report->output;
    size_t count = annotation->instructions.count;
    bool is_short = count <= MAX_UNABRIDGED_INSTRUCTIONS && !report->request->top;
    CLEANUP(annotation_rows_deinit) struct annotation_rows rows;
    annotation_rows_init(&rows, annotation, model, is_short ? count : get_row_limit(report, count));
    print_function_heading(report, annotation->function);
    bool has_lines = annotation->lines.count > 1, has_loops = annotation->loops.count > 1;
    const struct listing_column columns[] = {
        {nullptr, "self", COLUMN_NUMBER, false},
        {nullptr, has_lines ? "line" : "loop", COLUMN_NUMBER, !has_lines && !has_loops},
        {nullptr, "calls", COLUMN_NUMBER, !rows.has_callees},
        {nullptr, "address", COLUMN_NUMBER, false},
        {nullptr, "", COLUMN_WORD, !has_loops},
        {nullptr, "code", output->terminal ? COLUMN_TEXT : COLUMN_WORD, false},
    };
    struct listing listing;
    listing_begin(&listing, output, nullptr, columns, COUNT_OF(columns));
    array_for_each(row, &rows.rows)
        list_row(&listing, annotation, &rows, row);
    listing_end(&listing);
    print_omitted_count(report, count - rows.omitted_count, count);
    output_write_blank_line(output);
    const char *noun = get_metric_noun(model->metric);
    uint64_t own_self_ns = model->by_function[annotation->function].self.weight;
    if (rows.self_ns > own_self_ns)
        output_write_paragraph(output,
                               "Shares are of the self %s of all this code, %.1f%% of the "
                               "profile, which the function listing shows by address.",
                               noun, compute_percent(rows.self_ns, model->total.weight));
    else
        output_write_paragraph(output, "Shares are of the function's self %s%s%s.", noun,
                               rows.has_callees ? "; under calls, of its total " : "",
                               rows.has_callees ? noun : "");
    array_for_each(note, &annotation->notes)
        output_write_paragraph(output, "(%s)", *note);
}

static void list_string(struct listing *listing, const struct annotation *annotation, string_id id)
{
    listing_add_text(listing, id ? annotation_get_string(annotation, id) : nullptr);
}

static void list_address(struct listing *listing, uint64_t address)
{
    listing_add_formatted(listing, "0x%" PRIx64, address);
}

/* clang-format off */
#define COST_COLUMNS(model)                                                                               \
    {"samples", nullptr, COLUMN_NUMBER, false},                                                    \
    {"function_percent", nullptr, COLUMN_NUMBER, false},                                           \
    {"self_percent", nullptr, COLUMN_NUMBER, false},                                               \
    WEIGHT_DATA_COLUMN(model, "self_", false)
#define LINE_COLUMNS                                                                               \
    {"file", nullptr, COLUMN_PATH, false},                                                         \
    {"line", nullptr, COLUMN_NUMBER, false}
/* clang-format on */

static void list_cost(struct listing *listing, const struct model *model,
                      const struct annotation *annotation, const struct cost *self)
{
    listing_add_count(listing, self->samples);
    listing_add_percent(listing, self->weight,
                        model->by_function[annotation->function].self.weight);
    list_share(listing, model, self);
}

static void list_line(struct listing *listing, const struct annotation *annotation, uint32_t line)
{
    list_string(listing, annotation, annotation->lines.items[line].file);
    listing_add_count(listing, annotation->lines.items[line].number);
}

static void list_instruction(struct listing *listing, const struct model *model,
                             const struct annotation *annotation,
                             const struct instruction *instruction)
{
    const struct inline_frame *frame = &annotation->frames.items[instruction->frame];
    list_address(listing, instruction->address);
    listing_add_count(listing, instruction->size);
    list_string(listing, annotation, instruction->text);
    list_string(listing, annotation, instruction->target_name);
    list_cost(listing, model, annotation, &instruction->self);
    listing_add_count(listing, instruction->total.samples);
    list_weight(listing, model, instruction->total.weight);
    listing_add_count(listing, instruction->other_self.samples);
    list_line(listing, annotation, frame->line);
    list_string(listing, annotation, frame->caller ? frame->function_name : 0);
    listing_add_count(listing, annotation->loops.items[instruction->loop].depth);
}

static void write_instructions(struct report *report, const struct annotation *annotation)
{
    const struct listing_column columns[] = {
        {"address", nullptr, COLUMN_WORD, false},
        {"size", nullptr, COLUMN_NUMBER, false},
        {"text", nullptr, COLUMN_TEXT, false},
        {"target", nullptr, COLUMN_FUNCTION, false},
        COST_COLUMNS(&report->model),
        {"total_samples", nullptr, COLUMN_NUMBER, false},
        WEIGHT_DATA_COLUMN(&report->model, "total_", false),
        {"other_samples", nullptr, COLUMN_NUMBER, false},
        LINE_COLUMNS,
        {"inlined", nullptr, COLUMN_FUNCTION, false},
        {"loop_depth", nullptr, COLUMN_NUMBER, false},
    };
    size_t count = annotation->instructions.count;
    AUTO_FREE bool *is_listed =
        flag_listed_instructions(annotation, get_row_limit(report, count), 0);
    struct listing listing;
    listing_begin(&listing, &report->output, "instructions", columns, COUNT_OF(columns));
    for (size_t i = 0; i < count; i++)
        if (is_listed[i])
            list_instruction(&listing, &report->model, annotation,
                             &annotation->instructions.items[i]);
    listing_end(&listing);
}

static void write_json_tables(struct report *report, const struct annotation *annotation)
{
    const struct listing_column line_columns[] = {
        LINE_COLUMNS, {"source", nullptr, COLUMN_TEXT, false}, COST_COLUMNS(&report->model)};
    const struct listing_column loop_columns[] = {{"address", nullptr, COLUMN_WORD, false},
                                                  {"depth", nullptr, COLUMN_NUMBER, false},
                                                  COST_COLUMNS(&report->model)};
    struct listing listing;
    listing_begin(&listing, &report->output, "lines", line_columns, COUNT_OF(line_columns));
    for (uint32_t id = 1; id < annotation->lines.count; id++) {
        list_line(&listing, annotation, id);
        list_string(&listing, annotation, annotation->lines.items[id].text);
        list_cost(&listing, &report->model, annotation, &annotation->lines.items[id].self);
    }
    listing_end(&listing);
    listing_begin(&listing, &report->output, "loops", loop_columns, COUNT_OF(loop_columns));
    for (uint32_t id = 1; id < annotation->loops.count; id++) {
        const struct loop *loop = &annotation->loops.items[id];
        list_address(&listing, annotation->instructions.items[loop->header].address);
        listing_add_count(&listing, loop->depth);
        list_cost(&listing, &report->model, annotation, &loop->self);
    }
    listing_end(&listing);
}

static void write_json_function(struct report *report, const struct annotation *annotation)
{
    struct json *json = &report->output.json;
    const struct model *model = &report->model;
    json_begin_object(json, "function");
    json_write_string(json, "name", model_get_function_name(model, annotation->function));
    json_write_string(json, "module", model_get_function_module(model, annotation->function));
    json_write_count(json, "self_samples", model->by_function[annotation->function].self.samples);
    json_begin_array(json, "notes");
    array_for_each(note, &annotation->notes)
        json_write_string(json, nullptr, *note);
    json_end_array(json);
    json_end_object(json);
}

bool check_annotation(struct report *report, struct error *error)
{
    const struct request *request = report->request;
    if (!check_function(report, error))
        return false;
    AUTO_ARRAY ranking found = {};
    find_functions(&report->model, request->view_argument, &found);
    CLEANUP(annotator_deinit)
    struct annotator annotator = {.model = &report->model,
                                  .names = &request->names,
                                  .source_search = {&request->source_dirs, .may_download = true}};
    return annotation_init(&report->annotation, &annotator, found.items[0].id, error);
}

bool write_annotation(struct report *report, [[maybe_unused]] struct error *error)
{
    struct annotation *annotation = &report->annotation;
    enum output_style style = report->output.style;
    if (style == STYLE_TEXT) {
        AUTO_ARRAY ranking found = {};
        find_functions(&report->model, report->request->view_argument, &found);
        write_text(report, annotation);
        print_other_matches(report, &found);
        return true;
    }
    if (style == STYLE_JSON && !report->empty)
        write_json_function(report, annotation);
    write_instructions(report, annotation);
    if (style == STYLE_JSON)
        write_json_tables(report, annotation);
    else
        array_for_each(note, &annotation->notes)
            log_message("%s", *note);
    return true;
}
