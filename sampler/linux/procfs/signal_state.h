/* The signal masks and the seccomp state of a thread, from /proc/TID/status. */
#ifndef CSAMP_SAMPLER_LINUX_PROCFS_SIGNAL_STATE_H
#define CSAMP_SAMPLER_LINUX_PROCFS_SIGNAL_STATE_H

#include <stdint.h>
#include <sys/types.h>

struct signal_state {
    uint64_t pending, blocked, caught; /* bit N - 1 is signal N */
    /* It has a seccomp filter that csamp does not have, which may kill it for any system call that
     * it would not make without csamp. Reading a filter needs CAP_SYS_ADMIN. */
    bool is_sandboxed;
};

[[nodiscard]] bool proc_read_signal_state(pid_t tid, struct signal_state *state);

/* Returns `is_sandboxed` of thread `tid`, or true if it cannot be read. */
bool proc_is_sandboxed(pid_t tid);

#endif
