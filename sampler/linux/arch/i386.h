/* The 32-bit part of x86_64.c. Each function implements the one of the same name in arch.h. */
#ifndef CSAMP_SAMPLER_LINUX_ARCH_I386_H
#define CSAMP_SAMPLER_LINUX_ARCH_I386_H

#include "sampler/linux/arch/arch.h"

constexpr size_t I386_FRAME_BYTES = 128;

const char *i386_get_syscall_name(long number, uint64_t first_argument);
bool i386_decode_syscall(pid_t tid, const struct user_regs_struct *regs, struct system_call *call);
struct stub i386_get_stub(void);
bool i386_leave_stub(pid_t tid, struct user_regs_struct *regs);
bool i386_start_rerun(pid_t tid, uint64_t stub_addr, uint64_t frame_addr,
                      const struct user_regs_struct *outside, const struct rerun *rerun);

#endif
