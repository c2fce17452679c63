/* Detects when unlimited remote samples overstate a process's system calls, by comparing them with
 * the kernel's own split of user and system time. See strategy.h for the cause. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_SYSCALL_BIAS_H
#define CSAMP_SAMPLER_LINUX_PTRACE_SYSCALL_BIAS_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

struct syscall_bias {
    _Atomic uint64_t sample_count, remote_count, remote_syscall_count;
    uint64_t checked_remote_count;
    uint64_t user_ticks, system_ticks; /* when the counts began */
    bool has_baseline;
};

static inline void syscall_bias_count_sample(struct syscall_bias *bias, bool is_remote,
                                             bool is_in_syscall)
{
    bias->sample_count++;
    if (is_remote) {
        bias->remote_count++;
        bias->remote_syscall_count += is_in_syscall;
    }
}

/* For the main thread. It reads /proc only after new remote samples. */
bool syscall_bias_is_large(struct syscall_bias *bias, pid_t pid);

#endif
