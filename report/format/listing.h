/* The table printer. The same calls produce aligned text, CSV rows or a JSON array of objects.
 *
 *     listing_begin(&listing, output, "functions", columns, COUNT_OF(columns));
 *     for each row, one call for each column in order, including those that the style omits
 *     listing_end(&listing);
 *
 * Cell functions take unescaped text. */
#ifndef CSAMP_REPORT_FORMAT_LISTING_H
#define CSAMP_REPORT_FORMAT_LISTING_H

#include "common/base/string_pool.h"
#include "report/format/output.h"

/* The alignment of a text column, and its truncation when the line is too long. */
enum column_kind {
    COLUMN_NUMBER,   /* right-aligned, never truncated */
    COLUMN_WORD,     /* left-aligned, never truncated */
    COLUMN_TEXT,     /* truncated at the end */
    COLUMN_PATH,     /* truncated at the start */
    COLUMN_FUNCTION, /* abbreviated as a function name */
};

struct listing_column {
    const char *key;     /* in JSON and CSV; nullptr omits the column */
    const char *heading; /* in text; nullptr omits the column */
    enum column_kind kind;
    bool hidden; /* in every style */
};

struct listing_cell {
    string_id text, guides; /* without guides, the indent is spaces */
    uint32_t indent;
    enum colour colour;
};

struct listing {
    struct output *output;
    const struct listing_column *columns;
    size_t column_count, next_column;
    bool row_has_cells;
    struct listing_cell next; /* the indent and colour of the next cell */
    /* Text cells are buffered until the column widths are known. Strings are interned, because a
     * long name can occur in many rows. */
    ARRAY(struct listing_cell) cells;
    struct string_pool texts;
};

/* `key` names the JSON array. `columns` must remain valid until listing_end. */
void listing_begin(struct listing *listing, struct output *output, const char *key,
                   const struct listing_column *columns, size_t column_count);
void listing_end(struct listing *listing);

/* A nullptr `text`, or a NAN `number` below, is null in JSON and blank in other styles. */
void listing_add_text(struct listing *listing, const char *text);
PRINTF_LIKE(2) void listing_add_formatted(struct listing *listing, const char *format, ...);
void listing_add_count(struct listing *listing, uint64_t count);
/* Text shows `decimals` decimal places; JSON and CSV keep up to 9. */
void listing_add_number(struct listing *listing, double number, int decimals);
void listing_add_seconds(struct listing *listing, uint64_t duration_ns);
/* Adds `part` as a percentage of `total`, from 0 to 100. */
void listing_add_percent(struct listing *listing, uint64_t part, uint64_t total);

/* These apply to the next cell, in text only. Deep levels are numbered instead of indented. */
void listing_set_indent(struct listing *listing, size_t levels);
/* Replaces the indent with `guides`, the ASCII branch lines of a tree. */
void listing_set_guides(struct listing *listing, const char *guides);
void listing_set_colour(struct listing *listing, enum colour colour);

#endif
