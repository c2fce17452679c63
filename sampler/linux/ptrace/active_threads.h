/* The main thread's side of finding running threads. It adds threads to the switch log where
 * perf_event allows that, and lists the others for the tickers to poll through /proc. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_ACTIVE_THREADS_H
#define CSAMP_SAMPLER_LINUX_PTRACE_ACTIVE_THREADS_H

#include "sampler/linux/perf/switch_log.h"

/* Immutable once published. Tickers read it under reclaim_read_lock. */
struct poll_list {
    ARRAY(struct target_thread *) threads; /* by recent CPU time, descending */
    size_t busy_count;                     /* the first threads, which are polled at every tick */
    /* Tasks with a higher ID are too new to be listed. 0 if they are in the switch log. */
    pid_t last_listed_id;
};

struct active_thread_set {
    struct target *target;
    _Atomic(struct switch_log *) log; /* nullptr until it is opened, or if it is refused */
    _Atomic(struct poll_list *) poll_list;
    size_t active_count; /* threads that ran in the last second, including exited ones */
    int last_pid_fd;
    uint64_t updated_ns, open_log_ns;
    /* A task with a higher ID has inherited events. INT_MAX while some thread has none. */
    pid_t inheritance_id;
};

void active_threads_init(struct active_thread_set *set, struct target *target);
void active_threads_deinit(struct active_thread_set *set);

/* `run_ns` is the thread's CPU time since the previous scan. */
void active_threads_add_run_time(struct target_thread *thread, uint64_t run_ns);

/* Attaches new threads and publishes a new poll list. */
void active_threads_update(struct active_thread_set *set, uint64_t now_ns);

#endif
