/* Finds when a thread woke and when it blocked again, between two polls of it. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_SLEEP_BOUNDS_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_SLEEP_BOUNDS_H

#include "sampler/linux/offcpu/run_history.h"

/* The time between two polls, during which the thread ran. */
struct poll_interval {
    pid_t tid;
    uint64_t from_ns, to_ns;
    uint64_t run_ns, queued_ns; /* the increases of its schedstat */
    bool was_asleep, is_asleep; /* at from_ns, and at to_ns */
    bool was_short_sleep;       /* only the poll at from_ns saw that sleep */
};

struct sleep_bounds {
    uint64_t woke_ns;         /* valid if was_asleep */
    uint64_t queued_until_ns; /* the end of the row for its time in the run queue */
    uint64_t blocked_ns;      /* valid if is_asleep */
};

/* For polls at random times, of which each represents the time since the previous round of polls,
 * at `round_ns`. The total of each stack is then unbiased, however short its sleeps are. */
struct sleep_bounds estimate_unbiased_sleep_bounds(const struct poll_interval *interval,
                                                   uint64_t round_ns);

/* Gives a sleep only time that the thread spent blocked: from `history` if that covers the
 * interval, and otherwise from its schedstat. */
struct sleep_bounds measure_sleep_bounds(const struct poll_interval *interval,
                                         const struct run_history *history);

#endif
