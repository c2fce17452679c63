/* Unwinds the code of CPython's JIT on x86-64. That code consists of fragments that tail-call each
 * other and have no frame record. A shim saves the interpreter's registers and calls the first
 * fragment, so its return address is just above the small frame of the running one. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_JIT_SHIM_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_JIT_SHIM_H

#include "sampler/unwind/heuristic/fallback.h"

/* Steps from generated code to the nearest frame in a region that has `calls_jit_shim`. Returns
 * false, with no change, if no shim has called the code. */
[[nodiscard]] bool jit_shim_find_caller(struct walk *walk);

#endif
