/* Recognizes return addresses that no call pushed: signal return stubs, and the entry stubs of
 * coroutine stacks. Their CFI is missing or does not identify them. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_TRAMPOLINE_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_TRAMPOLINE_H

#include "sampler/unwind/heuristic/code.h"

/* Fills the zero-initialized `rule` and returns true if `pc` is in a known trampoline. */
[[nodiscard]] bool trampoline_build_rule(const struct code *code, uint64_t pc,
                                         bool is_return_address, struct frame_rule *rule);

#endif
