/* Infers a frame rule by executing the code symbolically, along each branch in turn, until a path
 * returns. The effects of that path describe the frame. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_EMULATOR_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_EMULATOR_H

#include "sampler/unwind/heuristic/code.h"

/* Emulates from `pc` to a return, and fills the zero-initialized `rule`. Returns false, leaving
 * rule->kind as RULE_NONE, if no path gives a usable rule. */
bool emulator_infer_rule(const struct code *code, uint64_t pc, bool is_return_address,
                         struct frame_rule *rule);

#endif
