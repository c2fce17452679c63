#include "sampler/linux/arch/arch.h"
#include "sampler/linux/arch/perf_registers.h"

#include <asm/perf_regs.h>

/* AX to IP, then R8 to R15. The kernel refuses some of the segment registers between them. */
const uint64_t arch_perf_register_mask = ((1U << PERF_REG_X86_FLAGS) - 1) | 0xffU
                                                                                << PERF_REG_X86_R8;

bool arch_convert_perf_registers(const uint64_t *values, bool is_32_bit,
                                 struct unwind_registers *registers)
{
    const uint64_t *high = values + PERF_REG_X86_IP + 1;
    struct register_state state = {.cpu = arch_get_cpu_kind(is_32_bit),
                                   .regs = {.rax = values[PERF_REG_X86_AX],
                                            .rbx = values[PERF_REG_X86_BX],
                                            .rcx = values[PERF_REG_X86_CX],
                                            .rdx = values[PERF_REG_X86_DX],
                                            .rsi = values[PERF_REG_X86_SI],
                                            .rdi = values[PERF_REG_X86_DI],
                                            .rbp = values[PERF_REG_X86_BP],
                                            .rsp = values[PERF_REG_X86_SP],
                                            .rip = values[PERF_REG_X86_IP],
                                            .r8 = high[0],
                                            .r9 = high[1],
                                            .r10 = high[2],
                                            .r11 = high[3],
                                            .r12 = high[4],
                                            .r13 = high[5],
                                            .r14 = high[6],
                                            .r15 = high[7]}};
    *registers = arch_get_unwind_registers(&state);
    return true;
}
