/* Decides where tickers run and how they stop threads. It makes no system call.
 *
 * A lane is a CPU that has a ticker pinned to it. A lane's sample is taken in one of three ways:
 * - local: the lane's ticker preempts the thread and serves its stop. When it resumes the thread,
 *   the kernel moves that to any idle CPU, so this is for when there is none.
 * - remote: a server, on an idle CPU, interrupts the running thread and serves its stop. This is
 *   the cheapest, but a system call made before the interrupt arrives attracts the sample.
 * - paired: the lane's ticker preempts the thread, and the server then interrupts it. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_STRATEGY_H
#define CSAMP_SAMPLER_LINUX_PTRACE_STRATEGY_H

#include "common/base/array.h"

constexpr int NO_CPU = -1;

struct cpu_activity {
    uint64_t last_seen_ns; /* when a thread of the target last ran here, or 0 */
    double load;           /* the recent fraction of ticks that found one */
    bool is_allowed;       /* it is in the affinity mask that csamp was started with */
    bool is_unusable;      /* a ticker cannot run here, or does not wake on time */
};

struct plan_input {
    const struct cpu_activity *cpus;
    int cpu_count;
    size_t active_thread_count;
    double idle_cpu_count; /* the recent average over the whole system */
    uint64_t now_ns;
};

struct planned_lane {
    int cpu;
    bool has_server;
    /* Lanes with equal values tick at the same times, so that the threads of a parallel program
     * pause together. Servers that may have to share a CPU get different values. */
    unsigned clock_index;
};

struct plan {
    /* The busiest first. The first lane's server, or else its ticker, is also the scout, which
     * covers every CPU that has no lane. If no CPU is usable, the only lane is NO_CPU. */
    ARRAY(struct planned_lane) lanes;
};

/* Replaces *plan, which holds the previous plan. It is empty if the target has never been seen to
 * run. */
void plan_lanes(const struct plan_input *input, struct plan *plan);

/* Counts of recent stops, which decay at each tick. */
struct stop_counts {
    _Atomic float total, in_syscall;
};

/* Bounds the error of remote samples. Only a stop in a system call can be misplaced, so remote
 * ticks are allowed while their share of such stops is within 1/48 of the share among the other
 * ticks, which is the true one. A zeroed credit allows them. */
struct remote_credit {
    struct stop_counts remote, preempted;
    _Atomic int denied_tick_count; /* until the next comparison */
};

static inline bool credit_allows_remote(const struct remote_credit *credit)
{
    return credit->denied_tick_count <= 0;
}

void credit_count_stop(struct remote_credit *credit, bool is_remote, bool is_in_syscall);

/* Call it for each tick that found a thread but could not stop it, for lack of credit. */
void credit_count_tick(struct remote_credit *credit);

#endif
