/* Decodes the name, file and line table of a CPython code object. */
#ifndef CSAMP_SAMPLER_SCRIPT_PYTHON_CODE_OBJECT_H
#define CSAMP_SAMPLER_SCRIPT_PYTHON_CODE_OBJECT_H

#include "sampler/script/python/python.h"

struct line_range {
    uint32_t end_offset; /* in bytes of bytecode; the range starts at the end of the previous one */
    uint32_t line;
};

struct code_object {
    struct script_function *function; /* nullptr for a shim that tracebacks omit */
    ARRAY(struct line_range) lines;
    uint8_t identity[PYTHON_MAX_IDENTITY_BYTES]; /* the members from co_firstlineno on */
};

/* Returns false, and leaves *code zeroed, if `runtime_addr` is not that of a code object. */
[[nodiscard]] bool code_object_init(struct code_object *code, struct script_walk *walk,
                                    uint64_t runtime_addr);
void code_object_deinit(struct code_object *code);

/* Returns true if the object at `runtime_addr` is still the one that `code` was read from. */
bool code_object_is_current(const struct code_object *code, struct script_walk *walk,
                            uint64_t runtime_addr);

/* Returns the line of the instruction at byte `offset` of the bytecode, or 0 if it is unknown. */
uint32_t code_object_get_line(const struct code_object *code, int64_t offset);

#endif
