#include "report/format/layout.h"

#include "common/base/text.h"
#include "report/format/short_names.h"
#include "report/format/truncate.h"

static constexpr int GAP_COLUMNS = 2;
static constexpr int MIN_NAME_COLUMNS = 24;
static constexpr size_t PREFERRED_NAME_COLUMNS = 26;
static constexpr size_t MAX_MODULE_COLUMNS = 32;
static constexpr int MIN_TRUNCATED_COLUMNS = 10;

struct printable {
    char *text;
    size_t columns;
};

struct truncation {
    string_id text;
    uint32_t kind, available_width, unused;
    /* Not part of the key: */
    struct printable result;
};

/* Each distinct string is measured once, and truncated once for each width. */
struct layout {
    const struct listing *listing;
    slot_array *slots;
    struct printable *untruncated; /* by string_id */
    TABLE_KEYED_BEFORE(struct truncation, result) truncations;
    struct short_names function_names;
};

static struct printable measure_text(char *text)
{
    return (struct printable){text, get_display_width(text)};
}

/* Returns the priority with which `slot` shrinks. A function name can be abbreviated, so it yields
 * first, down to PREFERRED_NAME_COLUMNS, to a text as short as a module name. */
static size_t get_shrink_priority(const struct slot *slot)
{
    if (slot->kind == COLUMN_FUNCTION)
        return slot->width > PREFERRED_NAME_COLUMNS ? MAX(slot->width, 3 * MAX_MODULE_COLUMNS + 1)
                                                    : slot->width;
    return 3 * slot->width;
}

/* Decrements the width of one truncatable column. Returns false if no column can shrink. */
static bool shrink_widest_column(slot_array *slots)
{
    struct slot *widest = nullptr;
    size_t max_width = 0;
    array_for_each(slot, slots) {
        size_t weighted_width = get_shrink_priority(slot);
        if (slot->kind >= COLUMN_TEXT && slot->width > MIN_TRUNCATED_COLUMNS &&
            weighted_width > max_width) {
            widest = slot;
            max_width = weighted_width;
        }
    }
    if (widest)
        widest->width--;
    return widest != nullptr;
}

static void choose_widths(const struct layout *layout)
{
    const struct listing *listing = layout->listing;
    slot_array *slots = layout->slots;
    size_t limit = listing->output->columns, line = 0;
    for (size_t i = 0; i < listing->cells.count; i++) {
        const struct listing_cell *cell = &listing->cells.items[i];
        struct slot *slot = &slots->items[i % slots->count];
        size_t indent = cell->indent, width = indent + layout->untruncated[cell->text].columns;
        if (cell->guides) /* guides get at least half of the width */
            width = MAX(width, MIN(2 * indent, indent + MIN_NAME_COLUMNS));
        slot->width = MAX(slot->width, MIN(width, limit));
    }
    array_for_each(slot, slots)
        line += slot->width + GAP_COLUMNS;
    while (line > limit + GAP_COLUMNS && shrink_widest_column(slots))
        line--;
}

static char *format_margin(const struct layout *layout, const struct listing_cell *cell,
                           size_t width)
{
    size_t max_width = MAX(width / 2, width > MIN_NAME_COLUMNS ? width - MIN_NAME_COLUMNS : 0);
    if (cell->guides)
        return truncate_path(layout->untruncated[cell->guides].text, max_width);
    if (cell->indent <= max_width ||
        cell->indent + layout->untruncated[cell->text].columns <= width)
        return string_format("%*s", (int)cell->indent, "");
    return string_format("%*s%u> ", (int)(width / 3), "", (unsigned)cell->indent);
}

static struct printable truncate_cell_text(struct layout *layout, string_id text,
                                           enum column_kind kind, size_t available_width)
{
    struct printable untruncated = layout->untruncated[text];
    if (untruncated.columns <= available_width)
        return untruncated;
    struct truncation key = {
        .text = text, .kind = kind, .available_width = (uint32_t)available_width};
    struct printable *result = &table_intern_row(&layout->truncations, &key)->result;
    if (!result->text)
        *result =
            measure_text(kind == COLUMN_FUNCTION
                             ? string_copy(short_names_get(&layout->function_names,
                                                           untruncated.text, available_width))
                         : kind == COLUMN_PATH ? truncate_path(untruncated.text, available_width)
                                               : truncate_text(untruncated.text, available_width));
    return *result;
}

static size_t get_available_width(const struct slot *slot, const char *margin)
{
    return subtract_saturating(slot->width, margin ? strlen(margin) : 0);
}

static void shorten_function_names(struct layout *layout)
{
    const struct listing *listing = layout->listing;
    for (size_t i = 0; i < listing->cells.count; i++) {
        const struct listing_cell *cell = &listing->cells.items[i];
        const struct slot *slot = &layout->slots->items[i % layout->slots->count];
        if (slot->kind != COLUMN_FUNCTION)
            continue;
        AUTO_FREE char *margin = cell->indent ? format_margin(layout, cell, slot->width) : nullptr;
        struct printable name = layout->untruncated[cell->text];
        short_names_add(&layout->function_names, name.text,
                        MIN(name.columns, get_available_width(slot, margin)));
    }
    short_names_build(&layout->function_names);
}

static void print_row(struct layout *layout, const struct listing_cell *cell)
{
    struct output *output = layout->listing->output;
    size_t spaces = 0; /* deferred, to avoid trailing spaces */
    array_for_each(slot, layout->slots) {
        AUTO_FREE char *margin = cell->indent ? format_margin(layout, cell, slot->width) : nullptr;
        size_t available_width = get_available_width(slot, margin);
        struct printable name = truncate_cell_text(layout, cell->text, slot->kind, available_width);
        size_t padding = subtract_saturating(available_width, name.columns);
        if (slot->kind == COLUMN_NUMBER)
            spaces += padding;
        if (margin || *name.text) {
            for (; spaces; spaces--)
                putc(' ', output->file);
            if (margin)
                fputs(margin, output->file);
            output_write_coloured(output, cell->colour, name.text);
        }
        spaces += GAP_COLUMNS + (slot->kind == COLUMN_NUMBER ? 0 : padding);
        cell++;
    }
    putc('\n', output->file);
}

void print_aligned_cells(const struct listing *listing, slot_array *slots)
{
    size_t text_count = listing->texts.strings.count + 1;
    AUTO_FREE struct printable *untruncated = allocate(text_count, sizeof *untruncated);
    for (string_id id = 0; id < text_count; id++)
        untruncated[id] = measure_text(text_escape(string_pool_get(&listing->texts, id)));
    struct layout layout = {.listing = listing, .slots = slots, .untruncated = untruncated};
    choose_widths(&layout);
    shorten_function_names(&layout);
    for (size_t index = 0; index + slots->count <= listing->cells.count; index += slots->count)
        print_row(&layout, &listing->cells.items[index]);
    for (string_id id = 0; id < text_count; id++)
        free(untruncated[id].text);
    array_for_each(truncation, &layout.truncations)
        free(truncation->result.text);
    table_deinit(&layout.truncations);
    short_names_deinit(&layout.function_names);
}
