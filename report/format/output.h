/* The destination and style of a report. */
#ifndef CSAMP_REPORT_FORMAT_OUTPUT_H
#define CSAMP_REPORT_FORMAT_OUTPUT_H

#include "common/os/atomic_file.h"
#include "common/os/os.h"
#include "report/format/json.h"

enum output_style { STYLE_TEXT, STYLE_CSV, STYLE_JSON };

struct output {
    FILE *file;
    enum output_style style;
    struct json json; /* in STYLE_JSON, a view writes members of an open object */
    bool terminal, colour;
    size_t columns; /* maximum width of a text line */
    struct atomic_file atomic_file;
};

/* Writes to standard output if `path` is nullptr or "-". A file is created only when output_commit
 * succeeds. */
[[nodiscard]] bool output_init(struct output *output, const char *path, enum output_style style,
                               struct error *error);
[[nodiscard]] bool output_commit(struct output *output, struct error *error);
void output_deinit(struct output *output);

/* These write only in STYLE_TEXT, and escape unprintable characters. */

/* Wraps at spaces, and ends the line. */
PRINTF_LIKE(2) void output_write_paragraph(struct output *output, const char *format, ...);
PRINTF_LIKE(2) void output_write_heading(struct output *output, const char *format, ...);
void output_write_blank_line(struct output *output);

enum colour : uint8_t {
    COLOUR_PLAIN,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW
};

/* Writes the escaped string `printable`, in `colour` if the output has colour enabled. */
void output_write_coloured(struct output *output, enum colour colour, const char *printable);

#endif
