/* Pages that list the model's totals, and the row builders that all pages share. */
#include "common/base/text.h"
#include "report/format/truncate.h"
#include "report/model/totals.h"
#include "report/tui/browser.h"

#include <inttypes.h>
#include <stdarg.h>

constexpr size_t MAX_CELL_BYTES = 2048;

enum section { SECTION_MAIN, SECTION_CALLERS, SECTION_CALLEES };

row_key combine_keys(row_key outer, row_key inner)
{
    row_key mixed = (outer ^ outer >> 29) * UINT64_C(0x9e3779b97f4a7c15) + inner;
    return mixed ? mixed : 1;
}

row_key hash_function_key(const struct model *model, function_id function)
{
    const char *name = model_get_function_name(model, function);
    const char *module = model_get_function_module(model, function);
    row_key names =
        (row_key)hash_bytes(name, strlen(name)) << 32 | hash_bytes(module, strlen(module));
    return combine_keys(names, model->profile.functions.items[function].start);
}

struct weight_text format_amount(const struct model *model, uint64_t weight)
{
    if (model->has_clock)
        return format_weight(model->metric, (double)weight);
    struct weight_text cell;
    snprintf(cell.text, sizeof cell.text, "%" PRIu64, weight / model->period_ns);
    return cell;
}

const char *get_amount_heading(const struct model *model)
{
    if (model->metric == METRIC_ALLOCATED)
        return "alloc."; /* the column has 8 characters */
    return model->has_clock ? get_weight_heading(model->metric) : "samples";
}

const char *content_format_text(struct page_content *content, const char *format, ...)
{
    char text[MAX_CELL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return string_pool_get(&content->text, string_pool_add(&content->text, text));
}

void content_add_heading(struct page_content *content, const char *heading)
{
    if (content->rows.count)
        array_push(&content->rows, (struct row){});
    array_push(&content->rows, (struct row){.heading = true, .name = heading});
}

void content_add_paragraph(struct browser *browser, const char *text)
{
    struct page_content *content = &browser->content;
    AUTO_FREE char *printable = text_escape(text);
    for (char *line = printable, *end; *line; line = end + (*end != '\0')) {
        end = line + strcspn(line, " ");
        while (*end) {
            char *next_end = end + 1 + strcspn(end + 1, " ");
            AUTO_FREE char *candidate = string_format("%.*s", (int)(next_end - line), line);
            if (get_display_width(candidate) + 2 > browser->columns)
                break;
            end = next_end;
        }
        const char *name = content_format_text(content, "%.*s", (int)(end - line), line);
        array_push(&content->rows, (struct row){.name = name});
    }
}

struct row *content_add_function(struct browser *browser, function_id function, unsigned section)
{
    const struct model *model = browser->model;
    array_push(&browser->content.rows,
               (struct row){.key = combine_keys(hash_function_key(model, function), section),
                            .function = function,
                            .name = model_get_function_label(model, function),
                            .detail = model_get_function_module(model, function)});
    return &array_get_last(&browser->content.rows);
}

static void set_self_and_total_headings(struct browser *browser, const char *name_heading)
{
    struct page_content *content = &browser->content;
    content->numbers_heading =
        content_format_text(content, "%6s %8s %6s%s", "self", get_amount_heading(browser->model),
                            "total", browser->model->wall ? "  waits" : "");
    content->name_heading = name_heading;
    content->full_bar_weight = browser->model->total.weight;
}

static void set_self_and_total_cells(struct browser *browser, struct row *row,
                                     const struct cost *self, const struct cost *total)
{
    const struct model *model = browser->model;
    char waits[sizeof(struct weight_text)] = "";
    if (model->wall)
        snprintf(waits, sizeof waits, " %5.0f%%",
                 compute_percent(self->weight - cost_get_cpu_ns(self), self->weight));
    row->weight = browser->sort_by_total ? total->weight : self->weight;
    row->numbers = content_format_text(&browser->content, "%5.1f%% %8s %5.1f%%%s",
                                       compute_percent(self->weight, model->total.weight),
                                       format_amount(model, self->weight).text,
                                       compute_percent(total->weight, model->total.weight), waits);
}

static void build_functions_page(struct browser *browser)
{
    const struct model *model = browser->model;
    AUTO_ARRAY ranking ranks = {};
    array_for_each(rank, &model->functions)
        array_push(&ranks, browser->sort_by_total
                               ? (struct rank){rank->second_weight, rank->weight, rank->id}
                               : *rank);
    ranking_sort(&ranks);
    set_self_and_total_headings(browser,
                                content_format_text(&browser->content, "function, by %s %s",
                                                    browser->sort_by_total ? "total" : "self",
                                                    get_metric_noun(model->metric)));
    array_for_each(rank, &ranks) {
        const struct function_total *times = &model->by_function[rank->id];
        set_self_and_total_cells(browser, content_add_function(browser, rank->id, SECTION_MAIN),
                                 &times->self, &times->total);
    }
}

static struct row *add_line(struct browser *browser, const struct line_total *line)
{
    const char *file = path_get_basename(model_get_string(browser->model, line->file));
    struct row *row = content_add_function(browser, line->function, SECTION_MAIN);
    row->key = combine_keys(row->key, (row_key)hash_bytes(file, strlen(file)) << 32 | line->line);
    row->is_source_line = true;
    row->file = line->file;
    row->line = line->line;
    row->detail = row->name;
    row->name =
        line->line ? content_format_text(&browser->content, "%s:%" PRIu32, file, line->line) : "?";
    return row;
}

static void build_lines_page(struct browser *browser)
{
    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(browser->model, 0, &lines);
    set_self_and_total_headings(browser, "line");
    array_for_each(line, &lines) {
        struct row *row = add_line(browser, line);
        set_self_and_total_cells(browser, row, &line->self, &line->total);
        row->weight = browser->model->sort == SORT_TOTAL ? line->total.weight : line->self.weight;
    }
}

static void build_threads_page(struct browser *browser)
{
    const struct model *model = browser->model;
    struct page_content *content = &browser->content;
    AUTO_ARRAY ranking threads = {};
    model_rank_threads(model, &threads);
    content->numbers_heading = content_format_text(content, "%6s %8s %8s %8s", "share",
                                                   get_amount_heading(model), "samples", "tid");
    content->name_heading = "thread";
    content->full_bar_weight = model->total.weight;
    array_for_each(rank, &threads) {
        const struct cost *cost = &model->by_thread[rank->id];
        const struct thread *thread = &model->profile.threads.items[rank->id];
        const char *numbers = content_format_text(
            content, "%5.1f%% %8s %8" PRIu64 " %8" PRIu32,
            compute_percent(cost->weight, model->total.weight),
            format_amount(model, cost->weight).text, cost->samples, thread->tid);
        array_push(&content->rows,
                   (struct row){.key = combine_keys(PAGE_THREADS, rank->id),
                                .id = rank->id,
                                .weight = cost->weight,
                                .numbers = numbers,
                                .name = model_get_thread_name(model, rank->id),
                                .detail = model_get_process_label(model, rank->id)});
    }
}

static void set_share_cells(struct browser *browser, struct row *row, uint64_t weight)
{
    const struct model *model = browser->model;
    row->weight = weight;
    row->numbers = content_format_text(&browser->content, "%5.1f%% %8s %5.1f%%",
                                       compute_percent(weight, browser->content.full_bar_weight),
                                       format_amount(model, weight).text,
                                       compute_percent(weight, model->total.weight));
}

static void add_callers_or_callees(struct browser *browser, function_id function,
                                   enum section section)
{
    AUTO_ARRAY neighbour_array neighbours = {};
    (section == SECTION_CALLERS ? model_collect_callers
                                : model_collect_callees)(browser->model, function, &neighbours);
    if (neighbours.count)
        content_add_heading(&browser->content, section == SECTION_CALLERS ? "Called by" : "Calls");
    array_for_each(neighbour, &neighbours)
        set_share_cells(browser, content_add_function(browser, neighbour->function, section),
                        neighbour->cost.weight);
}

function_id content_find_subject(struct browser *browser)
{
    array_for_each(rank, &browser->model->functions)
        if (hash_function_key(browser->model, rank->id) == browser_get_page(browser)->subject_key)
            return rank->id;
    content_add_paragraph(browser, content_format_text(&browser->content,
                                                       "This function has no %s in the selection.",
                                                       get_metric_noun(browser->model->metric)));
    return 0;
}

static void build_function_page(struct browser *browser)
{
    const struct model *model = browser->model;
    struct page_content *content = &browser->content;
    function_id function = content_find_subject(browser);
    if (!function)
        return;
    const struct function_total *times = &model->by_function[function];
    content->numbers_heading =
        content_format_text(content, "%6s %8s %6s", "share", get_amount_heading(model), "of all");
    content->name_heading = "function";
    content->full_bar_weight = times->total.weight;
    set_share_cells(browser, content_add_function(browser, function, SECTION_MAIN),
                    times->total.weight);
    const char *self_name =
        content_format_text(content, "  self %s", get_metric_noun(model->metric));
    array_push(&content->rows, (struct row){.name = self_name});
    set_share_cells(browser, &array_get_last(&content->rows), times->self.weight);
    add_callers_or_callees(browser, function, SECTION_CALLERS);
    add_callers_or_callees(browser, function, SECTION_CALLEES);

    AUTO_ARRAY line_total_array lines = {};
    model_collect_lines(model, function, &lines);
    if (!lines.count || (lines.count == 1 && !lines.items->line))
        return;
    content_add_heading(content, "Lines");
    array_for_each(line, &lines) {
        struct row *row = add_line(browser, line);
        row->key = combine_keys(row->key, PAGE_LINES);
        row->detail = nullptr;
        set_share_cells(browser, row, line->total.weight);
    }
}

void content_deinit(struct page_content *content)
{
    free(content->rows.items);
    string_pool_deinit(&content->text);
    *content = (struct page_content){};
}

void content_build_rows(struct browser *browser)
{
    static void (*const builders[])(struct browser *) = {
        [PAGE_FUNCTIONS] = build_functions_page,   [PAGE_TREE] = build_tree_page,
        [PAGE_CALLERS] = build_tree_page,          [PAGE_LINES] = build_lines_page,
        [PAGE_THREADS] = build_threads_page,       [PAGE_ZONES] = build_tree_page,
        [PAGE_FRAMES] = build_frames_page,         [PAGE_FUNCTION] = build_function_page,
        [PAGE_FRAME] = build_frame_page,           [PAGE_HELP] = build_help_page,
        [PAGE_ANNOTATION] = build_annotation_page, [PAGE_STALLS] = build_stalls_page,
        [PAGE_STALL] = build_stall_page,
    };
    content_deinit(&browser->content);
    enum page_kind kind = browser_get_page(browser)->kind;
    if (browser->model->metric != METRIC_TIME &&
        (kind == PAGE_ZONES || kind == PAGE_STALLS || kind == PAGE_STALL))
        content_add_paragraph(browser, "This view reports only time; m selects another metric.");
    else
        builders[kind](browser);
    if (!browser->content.rows.count)
        content_add_paragraph(browser, model_is_live(browser->model) ? "No samples yet."
                                                                     : "No samples are selected.");
}
