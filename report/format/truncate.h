/* Truncates text to a terminal width. */
#ifndef CSAMP_REPORT_FORMAT_TRUNCATE_H
#define CSAMP_REPORT_FORMAT_TRUNCATE_H

#include <stddef.h>

#define ELLIPSIS ".."
constexpr size_t ELLIPSIS_COLUMNS = sizeof ELLIPSIS - 1;

/* Returns the display width of `printable`, a result of text_escape. */
size_t get_display_width(const char *printable);

/* These return escaped text with a display width of at most `columns`. The caller frees it. */

/* Truncates the end of `text`. */
char *truncate_text(const char *text, size_t columns);

/* Truncates the start of `path`. */
char *truncate_path(const char *path, size_t columns);

#endif
