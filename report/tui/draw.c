/* Draws the current page. All profile text is escaped and truncated by format/truncate.h. */
#include "report/analysis/source.h"
#include "report/format/function_name.h"
#include "report/format/short_names.h"
#include "report/format/truncate.h"
#include "report/tui/screen.h"

#include <inttypes.h>

enum { TITLE_LINE, TABS_LINE, HEADING_LINE, FIRST_ROW_LINE };
constexpr int FOOTER_LINES = 3;

constexpr size_t BAR_COLUMNS = 10;
constexpr int MIN_COLUMNS_FOR_BARS = 100;
constexpr int MIN_COLUMNS_FOR_DETAILS = 72;
constexpr int MIN_COLUMNS_FOR_TAB_NAMES = 80;
constexpr size_t DETAIL_COLUMNS = 18;
constexpr size_t MAX_MODULE_COLUMNS = 32;
constexpr size_t LOCATION_COLUMNS = 22;
constexpr int MIN_BOLD_PERCENT = 5;

enum colour_pair { PAIR_ACCENT = 1, PAIR_HIGHLIGHT, PAIR_MATCH, PAIR_COUNT };

static attr_t colour_attributes[PAIR_COUNT];

void draw_init(bool use_colour)
{
    static const short colours[] = {
        [PAIR_ACCENT] = COLOR_CYAN, [PAIR_HIGHLIGHT] = COLOR_YELLOW, [PAIR_MATCH] = COLOR_MAGENTA};
    if (!use_colour || start_color() == ERR || use_default_colors() == ERR)
        return;
    for (int colour_pair = PAIR_ACCENT; colour_pair < PAIR_COUNT; colour_pair++)
        if (init_pair((short)colour_pair, colours[colour_pair], -1) != ERR)
            colour_attributes[colour_pair] = COLOR_PAIR(colour_pair);
}

size_t get_visible_row_count(void)
{
    return (size_t)MAX(LINES - FIRST_ROW_LINE - FOOTER_LINES, 1);
}

/* The write position in one screen line. Output is clipped at the right edge. */
struct line_writer {
    int line;
    size_t column;
    attr_t override_attributes; /* if nonzero, replaces the attributes passed to write_text */
};

static size_t get_remaining_columns(const struct line_writer *writer)
{
    return subtract_saturating((size_t)COLS, writer->column);
}

static void write_text(struct line_writer *writer, attr_t attributes, const char *text)
{
    AUTO_FREE char *truncated = truncate_text(text ? text : "", get_remaining_columns(writer));
    attrset((int)(writer->override_attributes ? writer->override_attributes : attributes));
    mvaddstr(writer->line, (int)writer->column, truncated);
    writer->column += get_display_width(truncated);
}

static void pad_to_column(struct line_writer *writer, size_t column)
{
    attrset((int)writer->override_attributes);
    for (; writer->column < MIN(column, (size_t)COLS); writer->column++)
        mvaddch(writer->line, (int)writer->column, ' ');
}

/* Describes the filters that were applied interactively. The caller frees the result. */
static char *describe_selection(const struct browser *browser)
{
    const struct selection *selection = &browser->selection;
    AUTO_FREE char *frame = string_format(" frame %" PRIu32, selection->frame_number);
    bool focused = selection->focus && selection->focus == browser->focus;
    AUTO_FREE char *function =
        truncate_function_name(focused ? browser->focus_name : "", DETAIL_COLUMNS);
    bool has_thread_filter =
        selection->only_thread && selection->only_thread < browser->model->profile.threads.count;
    AUTO_FREE char *window = string_format(" last %g s", (double)selection->last_ns / 1e9);
    return string_format(
        "%s%s%s%s%s%s%s%s", selection->last_ns ? window : "", selection->use_ranges ? " stall" : "",
        has_thread_filter ? " thread " : "",
        has_thread_filter ? model_get_thread_name(browser->model, selection->only_thread) : "",
        selection->frame_number ? frame : "", focused ? " focus " : "", function,
        selection->inlines ? " inlined" : "");
}

static void draw_title(const struct browser *browser)
{
    const struct model *model = browser->model;
    double weight = (double)model->total.weight;
    AUTO_FREE char *amount =
        model->metric == METRIC_TIME
            ? string_format(", %s %s", format_weight_with_unit(METRIC_TIME, weight).text,
                            model->wall ? "wall" : "CPU")
            : string_format(", %s", describe_weight(model->metric, false, weight).text);
    AUTO_FREE char *totals = string_format("  %" PRIu64 " samples%s", model->total.samples,
                                           model->has_clock ? amount : "");
    AUTO_FREE char *selection = describe_selection(browser);
    const char *live = model_is_live(browser->model) ? "  recording" : "";
    size_t used_columns = strlen(totals) + strlen(live) + strlen(selection) + 2;
    AUTO_FREE char *title =
        truncate_text(model_get_title(model),
                      MAX(subtract_saturating((size_t)COLS, used_columns), (size_t)COLS / 4));
    struct line_writer writer = {TITLE_LINE, 1, 0};
    write_text(&writer, A_BOLD, title);
    write_text(&writer, A_NORMAL, totals);
    write_text(&writer, colour_attributes[PAIR_HIGHLIGHT] | A_BOLD, live);
    writer.column++;
    write_text(&writer, colour_attributes[PAIR_MATCH] | A_BOLD, selection);
}

static void draw_tabs(const struct browser *browser)
{
    static const char *const names[TAB_COUNT] = {"Functions", "Tree",  "Callers", "Lines",
                                                 "Threads",   "Zones", "Frames",  "Stalls"};
    struct line_writer writer = {TABS_LINE, 0, 0};
    for (enum page_kind tab = 0; tab < TAB_COUNT; tab++) {
        bool current = tab == browser->tab,
             show_name = current || COLS >= MIN_COLUMNS_FOR_TAB_NAMES;
        AUTO_FREE char *label =
            string_format(" %d%s%s%s", tab + 1, show_name ? " " : "", show_name ? names[tab] : "",
                          tab + 1 < TAB_COUNT ? " " : "");
        write_text(&writer, colour_attributes[PAIR_ACCENT] | (current ? A_REVERSE | A_BOLD : 0),
                   label);
    }
}

static bool has_bars(const struct page_content *content)
{
    return content->full_bar_weight && COLS >= MIN_COLUMNS_FOR_BARS;
}

static void draw_bar(struct line_writer *writer, double percent)
{
    size_t end = writer->column + BAR_COLUMNS + 1;
    int half_cell_count = (int)(MIN(percent, 100) * 2 * BAR_COLUMNS / 100 + 0.5);
    for (; half_cell_count > 0; half_cell_count -= 2)
        write_text(writer, colour_attributes[PAIR_HIGHLIGHT],
                   half_cell_count > 1 ? "\u2501" : "\u2578");
    pad_to_column(writer, end);
}

static void draw_numbers(struct line_writer *writer, const char *numbers, attr_t attributes)
{
    pad_to_column(writer, 1);
    write_text(writer, attributes, numbers);
    pad_to_column(writer, writer->column + (numbers ? 2 : 0));
}

static void draw_heading(const struct page_content *content)
{
    struct line_writer writer = {HEADING_LINE, 0, A_BOLD | A_UNDERLINE};
    draw_numbers(&writer, content->numbers_heading, A_NORMAL);
    if (has_bars(content))
        draw_bar(&writer, 0);
    write_text(&writer, A_NORMAL, content->name_heading);
    pad_to_column(&writer, SIZE_MAX);
}

/* The range of tree depths that can be indented. It shifts to include the cursor's depth. */
struct depth_range {
    size_t first, count;
};

static void draw_indent(struct line_writer *writer, const struct row *row,
                        struct depth_range depth_range)
{
    size_t level = subtract_saturating(row->depth, depth_range.first);
    pad_to_column(writer, writer->column + MIN(level, depth_range.count));
    bool is_out_of_range = row->depth < depth_range.first || level > depth_range.count;
    write_text(writer, colour_attributes[PAIR_ACCENT],
               (char[]){row->expander, is_out_of_range ? "><"[!level] : ' ', '\0'});
}

static void draw_source(struct line_writer *writer, const struct browser *browser,
                        const struct row *row, size_t columns)
{
    bool changed = false;
    struct line_total line = {.function = row->function, .file = row->file, .line = row->line};
    struct source_search search = {&browser->request->source_dirs, .may_download = false};
    AUTO_FREE char *source = model_read_source_line(browser->model, &search, &line, &changed);
    AUTO_FREE char *text =
        string_format("%s%s", changed ? "(file modified) " : "", source ? source : "");
    AUTO_FREE char *truncated = truncate_text(text, columns);
    write_text(writer, colour_attributes[PAIR_ACCENT], truncated);
}

static size_t get_detail_columns(const struct row *row)
{
    /* A tree needs a wider screen to show details, because indentation uses columns. */
    if (!row->detail || COLS < (row->expander ? MIN_COLUMNS_FOR_BARS : MIN_COLUMNS_FOR_DETAILS))
        return 0;
    return row->is_source_line ? (size_t)COLS / 5 : MIN((size_t)COLS / 4, MAX_MODULE_COLUMNS);
}

static size_t get_name_columns(const struct line_writer *writer, const struct row *row)
{
    size_t end = (size_t)COLS - get_detail_columns(row);
    return subtract_saturating(end, writer->column + 1);
}

static void draw_name(struct line_writer *writer, const struct browser *browser,
                      const struct row *row, struct short_names *function_names)
{
    size_t detail_columns = get_detail_columns(row), end = (size_t)COLS - detail_columns;
    size_t columns = get_name_columns(writer, row);
    attr_t attributes = row->heading ? A_BOLD : A_NORMAL;
    if (row->key && browser_is_search_match(browser, row->name))
        attributes = colour_attributes[PAIR_MATCH] | A_BOLD;
    const char *text = row->name ? row->name : "";
    AUTO_FREE char *name = row->file ? truncate_path(text, MIN(columns, LOCATION_COLUMNS))
                           : row->function
                               ? string_copy(short_names_get(function_names, text, columns))
                               : truncate_text(text, columns);
    size_t source_column = writer->column + LOCATION_COLUMNS + 1;
    write_text(writer, attributes, name);
    if (row->file && source_column < end) {
        pad_to_column(writer, source_column);
        draw_source(writer, browser, row, end - source_column - 1);
    }
    pad_to_column(writer, end);
    AUTO_FREE char *detail = (row->is_source_line ? truncate_function_name : truncate_text)(
        row->detail ? row->detail : "", detail_columns);
    write_text(writer, A_DIM, detail);
    pad_to_column(writer, SIZE_MAX);
}

static void scroll_to_cursor(struct page *page, const struct page_content *content)
{
    size_t height = get_visible_row_count(), count = content->rows.count,
           first_context_row = page->cursor;
    /* Also show the unselectable rows, such as headings, directly above the cursor. */
    while (first_context_row && !content->rows.items[first_context_row - 1].key)
        first_context_row--;
    page->top = MIN(MIN(page->top, first_context_row), subtract_saturating(count, height));
    page->top = MAX(page->top, subtract_saturating(page->cursor, height - 1));
}

static void draw_rows(struct browser *browser)
{
    const struct page_content *content = &browser->content;
    const struct row *cursor = browser_get_row(browser);
    struct page *page = browser_get_page(browser);
    scroll_to_cursor(page, content);
    struct depth_range depth_range = {.count = MAX((size_t)COLS / 4, 2)};
    size_t stride = depth_range.count / 2;
    if (cursor && cursor->depth >= depth_range.count)
        depth_range.first = (cursor->depth / stride - 1) * stride;
    CLEANUP(short_names_deinit) struct short_names function_names = {};
    AUTO_ARRAY ARRAY(struct line_writer) writers = {};
    for (size_t i = 0; i < get_visible_row_count() && page->top + i < content->rows.count; i++) {
        const struct row *row = &content->rows.items[page->top + i];
        struct line_writer writer = {FIRST_ROW_LINE + (int)i, 0, row == cursor ? A_REVERSE : 0};
        double percent = compute_percent(row->weight, content->full_bar_weight);
        draw_numbers(&writer, row->numbers, percent >= MIN_BOLD_PERCENT ? A_BOLD : A_NORMAL);
        if (has_bars(content) && row->numbers)
            draw_bar(&writer, percent);
        if (row->expander)
            draw_indent(&writer, row, depth_range);
        if (row->function && !row->file)
            short_names_add(&function_names, row->name ? row->name : "",
                            get_name_columns(&writer, row));
        array_push(&writers, writer);
    }
    short_names_build(&function_names);
    for (size_t i = 0; i < writers.count; i++)
        draw_name(&writers.items[i], browser, &content->rows.items[page->top + i], &function_names);
}

/* In a tree, shows the cursor's percentage and path. Elsewhere, shows its full name. */
static void draw_cursor_line(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    struct line_writer writer = {LINES - 2, 1, 0};
    attrset(A_DIM);
    mvhline_set(LINES - FOOTER_LINES, 0, WACS_HLINE, COLS);
    if (!row || browser_get_page(browser)->kind == PAGE_HELP)
        return;
    if (!page_is_tree(browser_get_page(browser))) {
        AUTO_FREE char *location =
            string_format("%s:%" PRIu32, model_get_string(browser->model, row->file), row->line);
        AUTO_FREE char *truncated =
            row->file       ? truncate_path(location, get_remaining_columns(&writer))
            : row->function ? truncate_function_name(row->name, get_remaining_columns(&writer))
                            : truncate_text(row->name, get_remaining_columns(&writer));
        write_text(&writer, A_NORMAL, truncated);
        return;
    }
    uint64_t root_weight = tree_get_total(browser->tree_views[browser->tab].tree, 0)->weight;
    AUTO_FREE char *share = string_format("%.1f%%  ", compute_percent(row->weight, root_weight));
    write_text(&writer, A_BOLD, share);
    AUTO_FREE char *path = tree_view_format_path(browser, row->id, get_remaining_columns(&writer));
    write_text(&writer, A_NORMAL, path);
}

static void draw_status_line(struct browser *browser)
{
    bool is_annotation = browser_get_page(browser)->kind == PAGE_ANNOTATION;
    struct line_writer writer = {LINES - 1, 1, 0};
    if (browser->is_editing_search) {
        AUTO_FREE char *search =
            truncate_path(browser->search, subtract_saturating(get_remaining_columns(&writer), 2));
        write_text(&writer, A_BOLD, "/");
        write_text(&writer, A_NORMAL, search);
        write_text(&writer, A_REVERSE, " ");
    } else if (*browser->message.message) {
        write_text(&writer, colour_attributes[PAIR_HIGHLIGHT], browser->message.message);
    } else {
        write_text(
            &writer, A_DIM,
            is_annotation
                ? "? help  q quit  arrows move  Enter next hottest  / search  d back"
                : "? help  q quit  arrows move  Enter details  d code  / search  f focus  a all");
    }
}

void draw_screen(struct browser *browser)
{
    erase();
    draw_title(browser);
    draw_tabs(browser);
    draw_heading(&browser->content);
    draw_rows(browser);
    if (LINES > FIRST_ROW_LINE + FOOTER_LINES) {
        draw_cursor_line(browser);
        draw_status_line(browser);
    }
    refresh();
}
