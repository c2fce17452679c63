/* The unwinder's parameters for each CPU. Registers have their DWARF numbers. */
#ifndef CSAMP_SAMPLER_UNWIND_CORE_CPU_H
#define CSAMP_SAMPLER_UNWIND_CORE_CPU_H

#include "sampler/unwind/core/types.h"

constexpr uint8_t NO_REGISTER = 0xff;

struct cpu_info {
    uint8_t word_bytes;
    uint8_t sp, fp, pc;
    uint8_t link; /* the link register; NO_REGISTER if a call pushes the return address */
};

static inline struct cpu_info get_cpu_info(enum cpu_kind cpu)
{
    static const struct cpu_info info[] = {
        [CPU_X86_64] = {.word_bytes = 8, .sp = 7, .fp = 6, .pc = 16, .link = NO_REGISTER},
        [CPU_I386] = {.word_bytes = 4, .sp = 4, .fp = 5, .pc = 8, .link = NO_REGISTER},
        [CPU_ARM64] = {.word_bytes = 8, .sp = 31, .fp = 29, .pc = 32, .link = 30},
    };
    return info[cpu];
}

/* Returns the bit of register `number` in a register mask, or 0 if it is not tracked. */
static inline uint32_t get_register_bit(uint64_t number)
{
    return number < UNWIND_REGISTER_COUNT ? UINT32_C(1) << number : 0;
}

#endif
