/* A ticker's side of finding running threads, in the switch log or else by polling /proc. Call the
 * find functions under reclaim_read_lock. Each ticker has its own finder. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_THREAD_FINDER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_THREAD_FINDER_H

#include "sampler/linux/ptrace/active_threads.h"
#include "sampler/linux/ptrace/latency_filter.h"

struct tick {
    uint64_t index;
    uint64_t due_ns, woke_ns;
};

struct found_thread {
    struct target_thread *thread;
    struct task_stat stat;
    struct schedstat schedstat;
    uint64_t switch_out_ns; /* when it left its CPU; 0 if it is running */
    uint64_t running_ns;    /* since it got its CPU; 0 if that is not known */
    bool may_be_queued;     /* it is runnable, but only its stop will show whether it was running */
};

enum find_result : uint8_t {
    FIND_NONE, /* no thread of the target was running */
    FIND_FOUND,
    FIND_LATE, /* one may have been, and has run on */
};

struct thread_finder {
    struct active_thread_set *threads;
    struct latency_filter filter;
    bool is_real_time; /* the ticker is, so only the kernel itself can delay it */
    int sched_fd;      /* the ticker's own; -1 if the kernel has no such file */
    unsigned random_state;
    uint64_t *stale_switch_ns; /* for each CPU, the time of a record whose thread has exited */
    /* It had to choose among runnable threads without knowing which one was running. */
    atomic_bool was_ambiguous;
};

/* Call it on the ticker's thread. */
void finder_init(struct thread_finder *finder, struct active_thread_set *threads,
                 uint64_t max_timer_latency_ns);
void finder_deinit(struct thread_finder *finder);

/* Finds the thread that was running on the ticker's own `cpu` when the tick came. */
enum find_result finder_find_preempted(struct thread_finder *finder, int cpu,
                                       const struct tick *tick, struct found_thread *found);

/* Visits the threads that are running now on the CPUs that `accepts_cpu` selects. */
struct running_thread_visitor {
    bool (*accepts_cpu)(void *context, int cpu);
    void (*visit)(void *context, const struct found_thread *found);
    void *context;
};

/* It polls for less time if the ticker `is_delaying_target` on its own CPU. */
void finder_visit_running(struct thread_finder *finder, bool is_delaying_target,
                          struct running_thread_visitor visitor);

#endif
