/* Wakes one ticker. It uses a signal, since nothing else can interrupt a wait for tracees. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_TIMER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_TIMER_H

#include "common/os/os.h"
#include "sampler/record/tick_clock.h"

#include <signal.h>
#include <time.h>

#define WAKE_SIGNAL SIGRTMIN
constexpr uint64_t RECHECK_INTERVAL_NS = 5 * NS_PER_MS;

struct tick_timer {
    timer_t timers[3]; /* for even ticks, for odd ticks, and for rechecks */
    uint64_t expiry_ns[2];
    bool has_rechecks;
};

/* The timer signals the calling thread, in which this unblocks WAKE_SIGNAL. Sets errno on failure.
 */
[[nodiscard]] bool tick_timer_init(struct tick_timer *timer);
void tick_timer_deinit(struct tick_timer *timer);

/* Expires `lead_ns` before tick `index`, and before the next. */
void tick_timer_set(struct tick_timer *timer, struct tick_clock *clock, uint64_t index,
                    uint64_t lead_ns);

/* With `has_rechecks`, it also expires every RECHECK_INTERVAL_NS. */
void tick_timer_set_rechecks(struct tick_timer *timer, bool has_rechecks);

/* A watchdog sends SIGCONT to this process unless it is reset within 250 ms. If csamp is
 * stopped during a sample, the sampled thread would otherwise stay stopped too. */
struct watchdog {
    /* They expire in turn, in case csamp is stopped again before it can reset them. */
    timer_t timers[4];
    size_t timer_count;
};

void watchdog_init(struct watchdog *watchdog);
void watchdog_deinit(struct watchdog *watchdog);
void watchdog_reset(const struct watchdog *watchdog);

#endif
