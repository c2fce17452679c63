/* Builds frame rules from the unwind tables of a PE file. `code` must have an image of that file,
 * and addresses are link-time ones. */
#ifndef CSAMP_SAMPLER_UNWIND_PE_PE_RULES_H
#define CSAMP_SAMPLER_UNWIND_PE_PE_RULES_H

#include "sampler/unwind/heuristic/prologue.h"

/* Fills the zero-initialized `rule`. Its kind stays RULE_NONE if the tables are corrupt. */
void pe_build_rule(const struct code *code, uint64_t pc, bool is_return_address,
                   struct frame_rule *rule);

/* Returns the offset of the frame pointer at `return_address`, assuming that the function has not
 * called alloca. */
struct fp_offset pe_get_fp_offset(const struct code *code, uint64_t return_address);

#endif
