/* Tracks the system call in which each thread last blocked for a whole scan interval. A transfer
 * that is short after a long sleep has timed out only if the sleep was in that same call. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_LAST_BLOCKED_SYSCALL_H
#define CSAMP_SAMPLER_LINUX_RESTART_LAST_BLOCKED_SYSCALL_H

#include "sampler/linux/process/registry.h"

void last_blocked_syscall_register_slot(struct target *target);

/* Call it whenever the scan reads the thread. `has_run` covers the time since the previous call. */
void last_blocked_syscall_update(struct target_thread *thread, bool has_run);

/* A stopped thread has recently been blocked for at most `max_sleep_ns`. Returns an upper bound on
 * the part of that which it spent in the call that it is returning from. */
uint64_t last_blocked_syscall_bound_sleep_ns(struct target_thread *thread, uint64_t max_sleep_ns);

/* Returns true if a thread that has just woken, after at most `max_sleep_ns`, may be returning from
 * a timeout that a stop would hide. The restarted call would then wait for it again. */
bool last_blocked_syscall_may_lose_timeout(struct target_thread *thread, uint64_t max_sleep_ns);

#endif
