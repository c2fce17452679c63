/* The machine code of functions, serialized as a sequence of code_extent structs, each followed by
 * its bytes. */
#ifndef CSAMP_SYMBOLIZE_CORE_FUNCTION_CODE_H
#define CSAMP_SYMBOLIZE_CORE_FUNCTION_CODE_H

#include "common/base/array.h"
#include "common/base/byte_reader.h"

/* A window has this many bytes on each side of its address, unless the section ends first. */
constexpr uint64_t CODE_WINDOW_RADIUS_BYTES = 4096;

/* The link-time addresses [start, end). */
struct code_extent {
    uint64_t start, end;
    /* Nonzero if the function's bounds are unknown, so `start` may be within an instruction. */
    uint64_t is_window;
};

typedef ARRAY(struct code_extent) code_extent_array;

struct code_extent make_code_window(uint64_t address, uint64_t section_start, uint64_t section_end);

/* Appends `extent` and merges it with the trailing extents that it overlaps. Ignores an empty
 * one. */
void code_extents_add(code_extent_array *extents, struct code_extent extent);

/* Appends `extent` to `code`, shortened if `bytes` ends first or `code` reaches its size limit. */
void function_code_append(byte_array *code, struct code_extent extent, struct byte_reader bytes);

/* Reads the next extent from `code`, and returns its bytes, or nullptr at the end. */
const uint8_t *function_code_read(struct byte_reader *code, struct code_extent *extent);

#endif
