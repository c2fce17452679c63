/* Evaluates the DWARF expressions in call frame information. */
#ifndef CSAMP_SAMPLER_UNWIND_DWARF_EXPRESSION_H
#define CSAMP_SAMPLER_UNWIND_DWARF_EXPRESSION_H

#include "sampler/unwind/core/state.h"

/* Evaluates `program` into *result. The stack starts with *cfa unless `cfa` is nullptr. On failure,
 * sets state->failure. */
[[nodiscard]] bool expression_evaluate(struct unwind_state *state, struct byte_reader program,
                                       const uint64_t *cfa, uint64_t *result);

#endif
