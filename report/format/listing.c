#include "report/format/listing.h"

#include "common/base/text.h"
#include "report/format/digits.h"
#include "report/format/layout.h"
#include "report/model/cost.h"

#include <math.h>
#include <stdarg.h>

static constexpr int HOT_PERCENT = 10;
static constexpr int WARM_PERCENT = 2;

static bool is_column_visible(const struct listing *listing, size_t index)
{
    const struct listing_column *column = &listing->columns[index];
    return !column->hidden &&
           (listing->output->style == STYLE_TEXT ? column->heading : column->key);
}

static bool is_next_cell_visible(const struct listing *listing)
{
    return is_column_visible(listing, listing->next_column);
}

static void write_csv_field(FILE *file, const char *text)
{
    AUTO_FREE char *printable = text_escape(text);
    /* A spreadsheet would evaluate a cell with one of these prefixes as a formula. */
    char first = printable[strspn(printable, " ")];
    bool formula = first && strchr("=+-@", first);
    bool quoted = formula || strpbrk(printable, "\",;");
    fputs(formula ? "\"'" : quoted ? "\"" : "", file);
    const char *rest = printable;
    for (const char *quote; (quote = strchr(rest, '"')); rest = quote + 1)
        fprintf(file, "%.*s\"\"", (int)(quote - rest), rest);
    fputs(rest, file);
    if (quoted)
        fputc('"', file);
}

/* Returns the cell's column, or nullptr if the output style omits it. */
static const struct listing_column *begin_cell(struct listing *listing)
{
    struct output *output = listing->output;
    if (!listing->next_column && output->style == STYLE_JSON)
        json_begin_object(&output->json, nullptr);
    if (!is_next_cell_visible(listing))
        return nullptr;
    if (listing->row_has_cells && output->style == STYLE_CSV)
        fputc(',', output->file);
    listing->row_has_cells = true;
    return &listing->columns[listing->next_column];
}

static void end_cell(struct listing *listing)
{
    listing->next = (struct listing_cell){};
    if (++listing->next_column < listing->column_count)
        return;
    listing->next_column = 0;
    listing->row_has_cells = false;
    if (listing->output->style == STYLE_JSON)
        json_end_object(&listing->output->json);
    else if (listing->output->style == STYLE_CSV)
        fputc('\n', listing->output->file);
}

static void buffer_cell(struct listing *listing, const char *text)
{
    listing->next.text = string_pool_add(&listing->texts, text);
    array_push(&listing->cells, listing->next);
}

void listing_add_text(struct listing *listing, const char *text)
{
    struct output *output = listing->output;
    const struct listing_column *column = begin_cell(listing);
    if (column && output->style == STYLE_JSON)
        json_write_string(&output->json, column->key, text);
    else if (column && output->style == STYLE_CSV)
        write_csv_field(output->file, text ? text : "");
    else if (column)
        buffer_cell(listing, text ? text : "");
    end_cell(listing);
}

void listing_add_formatted(struct listing *listing, const char *format, ...)
{
    va_list arguments, arguments_copy;
    va_start(arguments, format);
    va_copy(arguments_copy, arguments);
    char short_text[64] = "";
    AUTO_FREE char *text = nullptr;
    size_t length = is_next_cell_visible(listing)
                        ? (size_t)vsnprintf(short_text, sizeof short_text, format, arguments)
                        : 0;
    if (length >= sizeof short_text) {
        text = allocate(length + 1, 1);
        vsnprintf(text, length + 1, format, arguments_copy);
    }
    va_end(arguments_copy);
    va_end(arguments);
    listing_add_text(listing, text ? text : short_text);
}

void listing_add_count(struct listing *listing, uint64_t count)
{
    const struct listing_column *column = begin_cell(listing);
    if (column && listing->output->style == STYLE_JSON)
        json_write_count(&listing->output->json, column->key, count);
    else if (column && listing->output->style == STYLE_CSV)
        fputs(digits_format_count(count).text, listing->output->file);
    else if (column)
        buffer_cell(listing, digits_format_count(count).text);
    end_cell(listing);
}

static void add_number_cell(struct listing *listing, double number, int text_decimals,
                            int data_decimals, const char *unit)
{
    if (!isfinite(number)) {
        listing_add_text(listing, nullptr);
        return;
    }
    const struct listing_column *column = begin_cell(listing);
    if (column && listing->output->style == STYLE_JSON) {
        json_write_number(&listing->output->json, column->key, number, data_decimals);
    } else if (column && listing->output->style == STYLE_CSV) {
        fputs(digits_format_trimmed(number, data_decimals).text, listing->output->file);
    } else if (column) {
        char text[sizeof(struct digits) + sizeof "%"];
        snprintf(text, sizeof text, "%s%s", digits_format_fixed(number, text_decimals).text, unit);
        buffer_cell(listing, text);
    }
    end_cell(listing);
}

void listing_add_number(struct listing *listing, double number, int decimals)
{
    add_number_cell(listing, number, decimals, 9, "");
}

void listing_add_seconds(struct listing *listing, uint64_t duration_ns)
{
    listing_add_number(listing, (double)duration_ns / 1e9, 3);
}

void listing_add_percent(struct listing *listing, uint64_t part, uint64_t total)
{
    double percent = compute_percent(part, total);
    if (!listing->row_has_cells && percent >= WARM_PERCENT)
        listing_set_colour(listing, percent >= HOT_PERCENT ? COLOUR_RED : COLOUR_YELLOW);
    add_number_cell(listing, percent, 1, 4, "%");
}

void listing_set_indent(struct listing *listing, size_t levels)
{
    listing->next.indent = (uint32_t)levels;
}

void listing_set_guides(struct listing *listing, const char *guides)
{
    if (listing->output->style != STYLE_TEXT || !is_next_cell_visible(listing))
        return;
    listing->next.guides = string_pool_add(&listing->texts, guides);
    listing->next.indent = (uint32_t)strlen(guides);
}

void listing_set_colour(struct listing *listing, enum colour colour)
{
    listing->next.colour = colour;
}

void listing_begin(struct listing *listing, struct output *output, const char *key,
                   const struct listing_column *columns, size_t column_count)
{
    *listing = (struct listing){.output = output, .columns = columns, .column_count = column_count};
    if (output->style == STYLE_JSON) {
        json_begin_array(&output->json, key);
        return;
    }
    for (size_t i = 0; i < column_count; i++) {
        listing_set_colour(listing, COLOUR_BOLD);
        listing_add_text(listing, output->style == STYLE_CSV ? columns[i].key : columns[i].heading);
    }
}

void listing_end(struct listing *listing)
{
    if (listing->output->style == STYLE_JSON)
        json_end_array(&listing->output->json);
    AUTO_ARRAY slot_array slots = {};
    for (size_t i = 0; i < listing->column_count; i++)
        if (is_column_visible(listing, i))
            array_push(&slots, (struct slot){listing->columns[i].kind, 0});
    if (slots.count && listing->output->style == STYLE_TEXT)
        print_aligned_cells(listing, &slots);
    array_deinit(&listing->cells);
    string_pool_deinit(&listing->texts);
}
