/* Declarations shared by the ARM64 files. */
#ifndef CSAMP_SAMPLER_LINUX_ARCH_ARM64_H
#define CSAMP_SAMPLER_LINUX_ARCH_ARM64_H

#include "sampler/linux/arch/arch.h"

constexpr int INSTRUCTION_BYTES = 4;
constexpr size_t STACK_ALIGNMENT = 16;
constexpr unsigned CALL_NUMBER_REGISTER = 8;
/* The stub returns through this register. The calling convention lets any call clobber it. */
constexpr unsigned SPARE_REGISTER = 17;

bool arm64_get_registers(pid_t tid, int note_type, void *bytes, size_t size);
bool arm64_set_registers(pid_t tid, int note_type, const void *bytes, size_t size);

/* The bits of a return address that pointer authentication uses. */
uint64_t arm64_get_signature_mask(void);

/* Returns true if every path from `runtime_addr` reaches a call or a return without using
 * SPARE_REGISTER. */
typedef bool instruction_reader(void *context, uint64_t runtime_addr, uint32_t *word);
bool arm64_is_spare_register_dead(uint64_t runtime_addr, instruction_reader *read, void *context);

/* Returns true if the stub has just returned to the program with the result in `regs`. */
bool arm64_has_stub_returned(pid_t tid, const struct user_regs_struct *regs);

/* Returns true if a signal handler runs as soon as the stopped thread `tid` is resumed. */
bool arm64_is_entering_handler(pid_t tid);

#endif
