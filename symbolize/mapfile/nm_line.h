/* Parses one line of nm's output, in the BSD, POSIX or System V format. */
#ifndef CSAMP_SYMBOLIZE_MAPFILE_NM_LINE_H
#define CSAMP_SYMBOLIZE_MAPFILE_NM_LINE_H

#include <stddef.h>
#include <stdint.h>

/* A part of a line. */
struct text_span {
    const char *text;
    size_t length;
};

struct nm_symbol {
    struct text_span name;
    struct text_span file;   /* from nm -A; otherwise empty */
    struct text_span digits; /* of the address */
    uint64_t address, size;  /* `size` is 0 if unknown */
    char type;
};

/* Returns false if `line` has no symbol with an address. A colon can also be a part of a name, so
 * nm -A's prefix is separated from a name only if `may_have_file` is true. */
bool nm_parse_line(const char *line, bool may_have_file, struct nm_symbol *symbol);

bool nm_is_code_type(char type);

/* Returns true if `line` starts with an address, or has a number next to a function's type. */
bool nm_line_resembles_symbol(const char *line);

#endif
