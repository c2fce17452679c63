/* Lists the threads that can have caused a wake-up: those that were on a CPU at the time. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_WAKER_CANDIDATES_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_WAKER_CANDIDATES_H

#include "sampler/linux/offcpu/run_history.h"

/* A waker blocks within this much CPU time if it has no more work. */
constexpr uint64_t WAKER_LOOKAHEAD_NS = 300 * NS_PER_US;
/* The limit on the time from the waker's call to the enqueuing, which may need an idle CPU. */
constexpr uint64_t MAX_WAKE_LATENCY_NS = NS_PER_MS;

/* Fills the wakers and the evidence of `wakeup`, which ended a wait of `waiter`. */
void add_waker_candidates(struct wakeup *wakeup, const struct target_thread *waiter,
                          const struct run_history *history, struct profile_builder *builder);

#endif
