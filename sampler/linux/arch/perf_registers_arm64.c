#include "sampler/linux/arch/perf_registers.h"

#include "sampler/linux/arch/arm64.h"

#include <asm/perf_regs.h>

const uint64_t arch_perf_register_mask = (UINT64_C(1) << PERF_REG_ARM64_MAX) - 1;

bool arch_convert_perf_registers(const uint64_t *values, bool is_32_bit,
                                 struct unwind_registers *registers)
{
    *registers = (struct unwind_registers){.cpu = CPU_ARM64,
                                           .known = UINT32_MAX,
                                           .pc = values[PERF_REG_ARM64_PC],
                                           .signature_mask = arm64_get_signature_mask()};
    /* X0 to X30 and SP have the same numbers in DWARF. */
    memcpy(registers->value, values, sizeof registers->value);
    return !is_32_bit;
}
