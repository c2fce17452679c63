/* Derives loops and function bounds from the branches of decoded instructions. */
#ifndef CSAMP_REPORT_DISASSEMBLY_CONTROL_FLOW_H
#define CSAMP_REPORT_DISASSEMBLY_CONTROL_FLOW_H

#include "report/disassembly/annotation.h"
#include "symbolize/core/symbol_resolver.h"

/* Appends the loops of `range` to annotation.loops, and sets the `loop` of their instructions. */
void find_loops(struct annotation *annotation, const struct instruction_range *range);

/* Shrinks `range`, the last instructions of `annotation`, to the functions that contain the sorted
 * `addresses`. A function ends after a return or jump that no branch crosses. */
void infer_function_bounds(struct annotation *annotation, struct instruction_range *range,
                           const address_array *addresses);

/* Returns true for the well-known runtime functions that never return. */
bool is_noreturn_function(const char *name);

static inline bool can_fall_through(const struct instruction *instruction)
{
    return instruction->flow <= FLOW_BRANCH;
}

/* Returns the index of the target of a direct jump or branch within `range`, or NOT_FOUND. */
static inline uint32_t find_branch_target(const struct annotation *annotation,
                                          const struct instruction_range *range,
                                          const struct instruction *instruction)
{
    return instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP
               ? annotation_find_instruction(annotation, range, instruction->target)
               : NOT_FOUND;
}

#endif
