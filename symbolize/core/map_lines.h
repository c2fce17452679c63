/* Reads the lines of a linker map or JIT map, with any common encoding and line ending. */
#ifndef CSAMP_SYMBOLIZE_CORE_MAP_LINES_H
#define CSAMP_SYMBOLIZE_CORE_MAP_LINES_H

#include <stdint.h>
#include <stdio.h>

/* `line` is non-empty, has tabs replaced by spaces, and has no line ending, trailing space or
 * byte-order mark. It is truncated to MAX_STRING_BYTES. */
typedef void line_visitor(void *context, const char *line);

/* Calls `visit` for each line in the next `size` bytes of `file`. */
void visit_map_lines(FILE *file, uint64_t size, line_visitor *visit, void *context);

#endif
