/* The ptrace engine's slot on each thread. The slot on a process is a struct syscall_bias. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_THREAD_STATE_H
#define CSAMP_SAMPLER_LINUX_PTRACE_THREAD_STATE_H

#include "sampler/linux/process/stack_capture.h"

/* Whether the thread's context switches are in the switch log. */
enum log_coverage : uint8_t { COVERAGE_UNKNOWN, COVERAGE_LOGGED, COVERAGE_NONE };

struct ptrace_thread_state {
    /* The latest reading that showed the thread to have run, by a ticker or the scan. */
    _Atomic uint64_t observed_ns, run_ns, queued_ns;
    _Atomic uint64_t
        scanned_run_ns; /* at the latest scan, so it includes all before a long sleep */
    /* Its CPU time since a ticker last found it in the switch log. */
    _Atomic uint64_t unlogged_run_ns;
    /* The poller's cache: switch_ns is valid while the thread's run time is polled_run_ns. */
    _Atomic uint64_t polled_run_ns, polled_timeslice_count, switch_ns;
    _Atomic uint64_t blocked_timeslice_count; /* when a remote poll last saw it blocked */
    _Atomic uint64_t sampled_due_ns;          /* of the latest tick that chose it */
    _Atomic int last_cpu;                     /* as read by the scan */
    _Atomic uint64_t mean_stop_ns;

    /* These belong to the main thread. */
    uint64_t recent_cpu_ns; /* decays within about a second */
    uint64_t scanned_queued_ns;
    enum log_coverage coverage;
    bool was_reattached;

    /* These belong to the ticker that has set is_seized. */
    unsigned refusal_count;
    struct prefetch_pages pages;
};

static inline struct ptrace_thread_state *get_ptrace_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_PTRACE];
}

static inline void store_observation(struct target_thread *thread,
                                     const struct schedstat *schedstat, uint64_t now_ns)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    state->run_ns = schedstat->run_ns;
    state->queued_ns = schedstat->queued_ns;
    state->observed_ns = now_ns;
}

static inline bool is_ptrace_process(const struct target_process *process)
{
    return process->engine == ENGINE_PTRACE && process->fallback_reason != FALLBACK_LEAK_CHECKER;
}

static inline bool is_ptrace_candidate(const struct target_thread *thread)
{
    return thread->is_selected && !thread->is_gone && is_ptrace_process(thread->process);
}

#endif
