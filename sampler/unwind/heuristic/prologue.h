/* Measures a frame whose CFI is relative to the frame pointer. /proc reports only the stack pointer
 * of a blocked thread, so its frame pointer must be derived. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_PROLOGUE_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_PROLOGUE_H

#include "sampler/unwind/heuristic/code.h"

/* The frame pointer minus the stack pointer. Stack alignment may add up to `max_padding` bytes. */
struct fp_offset {
    bool known;
    uint32_t bytes, max_padding;
};

/* Returns the offset at `pc` in the function [start, end). `known` is false if the frame has a
 * variable size. */
struct fp_offset prologue_measure_frame(const struct code *code, uint64_t start, uint64_t end,
                                        uint64_t pc);

#endif
