/* --function: one function between its callers and its callees, and its hottest lines. */
#include "common/base/text.h"
#include "report/analysis/function_match.h"
#include "report/analysis/source.h"
#include "report/analysis/symbol_hints.h"
#include "report/format/function_name.h"
#include "report/views/diff.h"

#include <inttypes.h>

/* Without --top, text output has these row limits, to fit one screen. */
static constexpr int SCREEN_NEIGHBOURS = 6;
static constexpr int SCREEN_LINES = 12;
static constexpr int MAX_OTHER_MATCHES = 3;

struct function_view {
    struct report *report;
    const struct model *model;
    function_id function;
    struct listing_column columns[16];
    struct listing listing;
};

/* CSV has one table, with each row's section in a column. */
static void begin_section(struct function_view *function_view, const char *key, const char *heading,
                          bool is_line_section)
{
    struct output *output = &function_view->report->output;
    bool csv = output->style == STYLE_CSV;
    if (csv && function_view->listing.output)
        return;
    const struct listing_column columns[] = {
        {"section", nullptr, COLUMN_WORD, !csv},
        {"function_percent", "share", COLUMN_NUMBER, false},
        {"total_percent", is_line_section ? nullptr : "of all", COLUMN_NUMBER, false},
        WEIGHT_COLUMN(function_view->model, "total_"),
        {"self_percent", nullptr, COLUMN_NUMBER, !is_line_section && !csv},
        WEIGHT_DATA_COLUMN(function_view->model, "self_", !is_line_section && !csv),
        {nullptr, "self", COLUMN_NUMBER, !is_line_section},
        FUNCTION_COLUMNS(is_line_section ? nullptr : heading, is_line_section ? nullptr : "module"),
        {"location", heading, COLUMN_WORD, !is_line_section && !csv},
        {"file", nullptr, COLUMN_PATH, !is_line_section && !csv},
        {"line", nullptr, COLUMN_NUMBER, !is_line_section && !csv},
        {"source", "", COLUMN_TEXT, !is_line_section && !csv},
    };
    static_assert(sizeof columns <= sizeof function_view->columns,
                  "function_view.columns is too small");
    memcpy(function_view->columns, columns, sizeof columns);
    listing_begin(&function_view->listing, output, key, function_view->columns, COUNT_OF(columns));
}

static void end_section(struct function_view *function_view)
{
    if (function_view->report->output.style != STYLE_CSV)
        listing_end(&function_view->listing);
}

static size_t get_section_row_limit(const struct function_view *function_view, size_t count,
                                    size_t default_limit)
{
    const struct report *report = function_view->report;
    if (report->output.style == STYLE_TEXT && !report->request->top)
        return MIN(count, default_limit);
    return get_row_limit(report, count);
}

static void list_row(struct function_view *function_view, const char *section,
                     const struct line_total *row, const char *source)
{
    const struct model *model = function_view->model;
    struct listing *listing = &function_view->listing;
    uint64_t function_total = model->by_function[function_view->function].total.weight;
    const char *file = row->file ? model_get_string(model, row->file) : nullptr;
    listing_add_text(listing, section);
    listing_add_percent(listing, row->total.weight, function_total);
    list_share(listing, model, &row->total);
    list_share(listing, model, &row->self);
    listing_add_percent(listing, row->self.weight, function_total);
    list_function(listing, model, row->function);
    list_source_location(listing, model, row);
    listing_add_text(listing, file);
    listing_add_count(listing, row->line);
    listing_add_text(listing, source);
}

static void list_neighbours(struct function_view *function_view, bool callers)
{
    const char *key = callers ? "callers" : "callees";
    AUTO_ARRAY neighbour_array neighbours = {};
    (callers ? model_collect_callers : model_collect_callees)(function_view->model,
                                                              function_view->function, &neighbours);
    if (!neighbours.count && function_view->report->output.style == STYLE_TEXT)
        return;
    size_t total_count = neighbours.count;
    neighbours.count = get_section_row_limit(function_view, total_count, SCREEN_NEIGHBOURS);
    begin_section(function_view, key, callers ? "called by" : "calls", false);
    array_for_each(row, &neighbours)
        list_row(function_view, key,
                 &(struct line_total){.function = row->function, .total = row->cost}, nullptr);
    end_section(function_view);
    print_omitted_count(function_view->report, neighbours.count, total_count);
    output_write_blank_line(&function_view->report->output);
}

void print_function_heading(struct report *report, function_id function)
{
    const struct model *model = &report->model;
    const struct function_total *times = &model->by_function[function];
    struct output *output = &report->output;
    double percent = 100 / (double)MAX(model->total.weight, 1);
    AUTO_FREE char *name =
        truncate_function_name(model_get_function_label(model, function), 3 * output->columns);
    AUTO_FREE char *weight =
        model->has_clock
            ? string_format(
                  " (%s)", format_weight_with_unit(model->metric, (double)times->total.weight).text)
            : string_copy("");
    const char *module = model_get_function_module(model, function);
    output_write_heading(output, "%s", name);
    output_write_paragraph(output, "total %.1f%%%s, self %.1f%%%s%s",
                           (double)times->total.weight * percent, weight,
                           (double)times->self.weight * percent, *module ? ", in " : "", module);
    output_write_blank_line(output);
}

static void describe_function(struct function_view *function_view)
{
    const struct model *model = function_view->model;
    const struct function_total *times = &model->by_function[function_view->function];
    struct output *output = &function_view->report->output;
    if (output->style != STYLE_TEXT) {
        begin_section(function_view, "functions", nullptr, true);
        struct line_total row = {function_view->function,
                                 model->profile.functions.items[function_view->function].file, 0,
                                 times->self, times->total};
        list_row(function_view, "function", &row, nullptr);
        end_section(function_view);
        return;
    }
    print_function_heading(function_view->report, function_view->function);
}

static void list_lines(struct function_view *function_view)
{
    struct output *output = &function_view->report->output;
    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(function_view->model, function_view->function, &lines);
    if (lines.count == 1 && !lines.items[0].file && output->style == STYLE_TEXT) {
        output_write_paragraph(
            output, "(no source lines; %s)",
            model_get_missing_line_hint(function_view->model, function_view->function));
        return;
    }
    size_t listed = get_section_row_limit(function_view, lines.count, SCREEN_LINES);
    bool changed = false;
    struct source_search search = {&function_view->report->request->source_dirs,
                                   .may_download = true};
    begin_section(function_view, "lines", "line", true);
    for (size_t i = 0; i < listed; i++) {
        AUTO_FREE char *source =
            model_read_source_line(function_view->model, &search, &lines.items[i], &changed);
        list_row(function_view, "lines", &lines.items[i], source);
    }
    end_section(function_view);
    print_omitted_count(function_view->report, listed, lines.count);
    if (changed)
        output_write_paragraph(output, "(the source is newer than the recording, and may differ)");
}

void print_other_matches(struct report *report, const ranking *found)
{
    for (size_t i = 1; i < MIN(found->count, 1 + MAX_OTHER_MATCHES); i++) {
        AUTO_FREE char *name =
            truncate_function_name(model_get_function_label(&report->model, found->items[i].id),
                                   2 * report->output.columns);
        output_write_paragraph(&report->output, "(also matching: %s in %s)", name,
                               model_get_function_module(&report->model, found->items[i].id));
    }
}

static void list_empty_sections(struct report *report)
{
    static const char *const keys[] = {"callers", "functions", "callees", "lines"};
    struct function_view function_view = {.report = report, .model = &report->model};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        begin_section(&function_view, keys[i], nullptr, false);
        end_section(&function_view);
    }
}

bool check_function(struct report *report, struct error *error)
{
    const char *requested = report->request->view_argument;
    AUTO_ARRAY ranking found = {};
    find_functions(&report->model, requested, &found);
    bool is_found = report->comparison ? report->comparison->details.subject : found.count;
    return is_found || fail(error,
                            "no sample is in a function named '%s'; see the listing for names, "
                            "or add --inline if it was inlined",
                            requested);
}

bool write_function(struct report *report, struct error *error)
{
    if (report->comparison)
        return write_function_diff(report, error);
    if (report->empty) {
        list_empty_sections(report);
        return true;
    }
    AUTO_ARRAY ranking found = {};
    find_functions(&report->model, report->request->view_argument, &found);
    struct function_view function_view = {
        .report = report, .model = &report->model, .function = found.items[0].id};
    list_neighbours(&function_view, true);
    describe_function(&function_view);
    list_neighbours(&function_view, false);
    list_lines(&function_view);
    print_other_matches(report, &found);
    return true;
}
