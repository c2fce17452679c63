/* Places the stub in unused bytes of the target's vDSO. The process gets a private copy of the
 * page, and keeps it after csamp exits. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_VDSO_STUB_H
#define CSAMP_SAMPLER_LINUX_RESTART_VDSO_STUB_H

#include "sampler/linux/process/address_space.h"

/* Returns the stub's address if `pc` is in it, or 0. `space` may be nullptr. */
uint64_t stub_find_containing(struct address_space *space, pid_t tid, uint64_t pc);

/* Writes the stub through the stopped thread `tid`. Returns its address, or 0 on failure. */
uint64_t stub_install(struct address_space *space, pid_t tid, enum cpu_kind cpu);

#endif
