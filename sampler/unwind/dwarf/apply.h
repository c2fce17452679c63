/* Applies a frame rule to the registers of a frame. */
#ifndef CSAMP_SAMPLER_UNWIND_DWARF_APPLY_H
#define CSAMP_SAMPLER_UNWIND_DWARF_APPLY_H

#include "sampler/unwind/core/rule.h"
#include "sampler/unwind/core/state.h"

/* Replaces state->registers with the caller's. On failure, sets state->failure and leaves the
 * registers unchanged. */
[[nodiscard]] bool apply_frame_rule(struct unwind_state *state, const struct frame_rule *rule);

#endif
