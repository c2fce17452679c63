/* The target's recent intervals on a CPU, read on demand from the context-switch log. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_RUN_HISTORY_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_RUN_HISTORY_H

#include "sampler/linux/perf/switch_log.h"

struct run_interval {
    uint64_t from_ns, to_ns; /* to_ns is NEVER if the thread is still running, or has exited */
    pid_t tid;
    bool has_blocked; /* it was not preempted at to_ns */
};

/* A zeroed history is empty. */
struct run_history {
    ARRAY(struct run_interval) runs; /* unordered */
    uint64_t since_ns;               /* as requested; 0 if nothing is loaded */
    uint64_t complete_ns;            /* the log has overwritten no later record */
    struct context_switch *buffer;
};

void run_history_deinit(struct run_history *history);

/* Makes the next run_history_load read the log. */
static inline void run_history_clear(struct run_history *history)
{
    history->runs.count = history->since_ns = 0;
}

/* Loads the runs that end after `since_ns`, unless they are loaded. `log` may be nullptr. */
void run_history_load(struct run_history *history, const struct switch_log *log, int cpu_count,
                      uint64_t since_ns);

/* These return the thread's last run that starts before `time_ns`, and its first that starts after
 * it, or nullptr. */
const struct run_interval *run_history_find_previous(const struct run_history *history, pid_t tid,
                                                     uint64_t time_ns);
const struct run_interval *run_history_find_next(const struct run_history *history, pid_t tid,
                                                 uint64_t time_ns);

#endif
