/* The page with one function's source and disassembly. */
#include "report/tui/screen.h"
#include "report/views/annotation_rows.h"

#include <inttypes.h>

/* Returned by value, so that `text` can be passed directly as an argument. */
struct cell {
    char text[24];
};

static struct cell format_nonzero_percent(uint64_t part, uint64_t total)
{
    struct cell cell = {""};
    if (part)
        snprintf(cell.text, sizeof cell.text, "%.1f%%", compute_percent(part, total));
    return cell;
}

static void add_rows(struct browser *browser, struct annotation *annotation)
{
    struct page_content *content = &browser->content;
    CLEANUP(annotation_rows_deinit) struct annotation_rows rows;
    annotation_rows_init(&rows, annotation, browser->model, SIZE_MAX);
    content->numbers_heading = "  self   line  calls  address";
    array_for_each(note, &annotation->notes)
        content_add_paragraph(browser, *note);
    array_for_each(row, &rows.rows) {
        bool is_instruction = row->kind == ROW_INSTRUCTION;
        struct cell address = {""};
        if (is_instruction)
            snprintf(address.text, sizeof address.text, "%" PRIx64,
                     annotation->instructions.items[row->instruction].address);
        uint64_t instruction_ns = is_instruction ? row->self_ns : 0;
        const char *numbers = content_format_text(
            content, "%6s %6s %6s %8s", format_nonzero_percent(instruction_ns, rows.self_ns).text,
            format_nonzero_percent(row->self_ns - instruction_ns, rows.self_ns).text,
            format_nonzero_percent(row->callee_ns, rows.total_ns).text, address.text);
        const char *name = content_format_text(content, "%-*s%s", rows.guide_columns,
                                               annotation_get_string(annotation, row->loop_guides),
                                               annotation_get_string(annotation, row->text));
        array_push(&content->rows,
                   (struct row){.key = (row_key)(row - rows.rows.items) + 1,
                                .weight = rows.self_ns ? instruction_ns : row->callee_ns,
                                .heading = !is_instruction,
                                .numbers = numbers,
                                .name = name});
    }
    content->full_bar_weight = rows.self_ns ? rows.self_ns : rows.total_ns;
}

static void annotate_subject(struct browser *browser)
{
    function_id function = content_find_subject(browser);
    if (!function)
        return;
    struct symbolize_options names = browser->request->names;
    names.quiet = true;
    CLEANUP(annotator_deinit)
    struct annotator annotator = {
        .model = browser->model,
        .names = &names,
        .source_search = {&browser->request->source_dirs, .may_download = false}};
    CLEANUP(annotation_deinit) struct annotation annotation;
    struct error error;
    browser->content.name_heading = model_get_function_label(browser->model, function);
    if (annotation_init(&annotation, &annotator, function, &error))
        add_rows(browser, &annotation);
    else
        content_add_paragraph(browser, error.message);
}

void build_annotation_page(struct browser *browser)
{
    terminal_run_without_stderr(annotate_subject, browser);
}

/* Orders rows by descending time, and then by position. */
static bool is_hotter(const struct row *row, const struct row *other)
{
    return row->weight != other->weight ? row->weight > other->weight : row < other;
}

/* Moves to the hottest instruction after `current` in that order, or else to the hottest. */
static void move_to_hot_instruction(struct browser *browser, const struct row *current)
{
    const struct row *hottest = nullptr, *next = nullptr;
    array_for_each(row, &browser->content.rows) {
        if (row->weight && (!hottest || is_hotter(row, hottest)))
            hottest = row;
        if (row->weight && current && is_hotter(current, row) && (!next || is_hotter(row, next)))
            next = row;
    }
    next = next ? next : hottest;
    if (!next)
        return;
    struct page *page = browser_get_page(browser);
    page->cursor = (size_t)(next - browser->content.rows.items);
    page->cursor_key = next->key;
    page->top = subtract_saturating(page->cursor, get_visible_row_count() / 2);
}

void browser_move_to_next_hot_instruction(struct browser *browser)
{
    move_to_hot_instruction(browser, browser_get_row(browser));
}

void browser_toggle_annotation(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    if (browser_get_page(browser)->kind == PAGE_ANNOTATION) {
        browser_navigate_out(browser);
    } else if (row && row->function) {
        browser_open_page(browser, PAGE_ANNOTATION,
                          hash_function_key(browser->model, row->function));
        move_to_hot_instruction(browser, nullptr);
    } else {
        error_set(&browser->message, "Move to a function to disassemble it");
    }
}
