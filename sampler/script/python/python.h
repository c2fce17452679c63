/* The script runtime for CPython. */
#ifndef CSAMP_SAMPLER_SCRIPT_PYTHON_PYTHON_H
#define CSAMP_SAMPLER_SCRIPT_PYTHON_PYTHON_H

#include "sampler/script/python/layout.h"
#include "sampler/script/runtime.h"

struct python_interpreter {
    struct interpreter base;
    uint64_t runtime_vaddr; /* of _PyRuntime */
    struct python_layout layout;
};

extern const struct script_runtime python_runtime;

/* Implements script_runtime.read_stack. */
void python_read_stack(struct script_walk *walk);

static inline const struct python_layout *python_get_layout(const struct script_walk *walk)
{
    return &((const struct python_interpreter *)walk->interpreter)->layout;
}

/* Returns the 64-bit value at `offset` in `bytes`. */
static inline uint64_t python_get_word(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

#endif
