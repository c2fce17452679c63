/* The OWNER_RESTART slot of a thread. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_THREAD_STATE_H
#define CSAMP_SAMPLER_LINUX_RESTART_THREAD_STATE_H

#include "sampler/linux/process/registry.h"

struct restart_thread_state {
    /* Owned by last_blocked_syscall.c. */
    struct blocked_call last_call; /* under the registry's lock */
    bool is_last_call_stale;       /* the thread has run since */

    /* Owned by stop_backoff.c. Only the tracer that has seized the thread starts a backoff. */
    _Atomic uint64_t backoff_end_ns; /* 0 outside a backoff */
    _Atomic uint64_t marker_addr;    /* of a whole rerun, or 0 */
    uint64_t rerun_backoff_ns, failure_backoff_ns, last_failure_ns;

    uint64_t next_support_check_ns; /* owned by the tracer that has seized the thread */
};

static inline struct restart_thread_state *get_restart_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_RESTART];
}

#endif
