#include "report/format/truncate.h"

#include "common/base/array.h"
#include "common/base/text.h"
#include "report/system/system.h"

/* Advances `*text` by one character and returns its display width. */
static size_t advance_character(const char **text)
{
    uint32_t code_point;
    size_t length = utf8_decode(*text, &code_point);
    *text += MAX(length, 1);
    return get_character_width(code_point);
}

size_t get_display_width(const char *printable)
{
    size_t columns = count_printable_ascii(printable);
    printable += columns;
    while (*printable)
        columns += advance_character(&printable);
    return columns;
}

static char *truncate_end(const char *printable, size_t columns)
{
    if (get_display_width(printable) <= columns)
        return string_copy(printable);
    const char *ellipsis = columns > ELLIPSIS_COLUMNS ? ELLIPSIS : "", *end = printable;
    size_t used = strlen(ellipsis);
    for (const char *next = end; (used += advance_character(&next)) <= columns;)
        end = next;
    return string_format("%.*s%s", (int)(end - printable), printable, ellipsis);
}

static char *truncate_start(const char *printable, size_t columns)
{
    size_t remaining_width = get_display_width(printable);
    const char *ellipsis = remaining_width > columns && columns > ELLIPSIS_COLUMNS ? ELLIPSIS : "";
    while (remaining_width + strlen(ellipsis) > columns)
        remaining_width -= advance_character(&printable);
    return string_format("%s%s", ellipsis, printable);
}

char *truncate_text(const char *text, size_t columns)
{
    AUTO_FREE char *printable = text_escape(text);
    return truncate_end(printable, columns);
}

char *truncate_path(const char *path, size_t columns)
{
    AUTO_FREE char *printable = text_escape(path);
    return truncate_start(printable, columns);
}
