/* The registers of a perf_event sample. Each CPU has a file that implements this. */
#ifndef CSAMP_SAMPLER_LINUX_ARCH_PERF_REGISTERS_H
#define CSAMP_SAMPLER_LINUX_ARCH_PERF_REGISTERS_H

#include "sampler/unwind/unwind.h"

/* The registers to request, numbered as in asm/perf_regs.h. */
extern const uint64_t arch_perf_register_mask;

/* `values` has an element for each bit of the mask. Returns false if the thread cannot be unwound.
 */
bool arch_convert_perf_registers(const uint64_t *values, bool is_32_bit,
                                 struct unwind_registers *registers);

#endif
