#include "sampler/linux/offcpu/sleep_bounds.h"

/* Limits the work for a thread that switches very often. */
constexpr int MAX_FOLLOWED_RUNS = 32;

struct sleep_bounds estimate_unbiased_sleep_bounds(const struct poll_interval *interval,
                                                   uint64_t round_ns)
{
    uint64_t awake_ns = MIN(interval->run_ns + interval->queued_ns, round_ns);
    return (struct sleep_bounds){
        .woke_ns = MIN(MAX(interval->from_ns, round_ns - awake_ns), interval->to_ns - awake_ns),
        .queued_until_ns = interval->to_ns,
        .blocked_ns = round_ns};
}

static uint64_t clamp_time_ns(uint64_t time_ns, uint64_t min_ns, uint64_t max_ns)
{
    return MIN(MAX(time_ns, min_ns), max_ns);
}

/* Returns the time between the runs from `run` on that followed a block. */
static uint64_t sum_later_sleeps_ns(const struct run_history *history,
                                    const struct run_interval *run)
{
    uint64_t sum_ns = 0;
    for (int i = 0; i < MAX_FOLLOWED_RUNS; i++) {
        const struct run_interval *next = run_history_find_next(history, run->tid, run->from_ns);
        if (!next)
            break;
        if (run->has_blocked)
            sum_ns += subtract_saturating(next->from_ns, run->to_ns);
        run = next;
    }
    return sum_ns;
}

struct sleep_bounds measure_sleep_bounds(const struct poll_interval *interval,
                                         const struct run_history *history)
{
    uint64_t from_ns = interval->from_ns, to_ns = interval->to_ns;
    uint64_t awake_ns = MIN(interval->run_ns + interval->queued_ns, to_ns - from_ns);
    uint64_t asleep_ns = to_ns - from_ns - awake_ns;
    const struct run_interval *first = nullptr, *last = nullptr;
    if (history->complete_ns <= from_ns) {
        first = run_history_find_next(history, interval->tid, from_ns);
        last = run_history_find_previous(history, interval->tid, NEVER);
    }
    /* The parts of `asleep_ns` that belong to the previous sleep and to the current one. */
    uint64_t previous_ns = !interval->was_asleep ? 0
                           : interval->is_asleep ? asleep_ns / 2
                                                 : asleep_ns;
    uint64_t current_ns = interval->is_asleep ? asleep_ns - previous_ns : 0;
    if (interval->is_asleep && last && last->has_blocked)
        current_ns = to_ns - clamp_time_ns(last->to_ns, from_ns, to_ns);
    if (interval->was_asleep && first) {
        previous_ns =
            clamp_time_ns(first->from_ns - MIN(interval->queued_ns, awake_ns), from_ns, to_ns) -
            from_ns;
        /* A short sleep also represents the following ones that no poll has seen, as in a loop. */
        if (interval->was_short_sleep)
            previous_ns = clamp_time_ns(subtract_saturating(asleep_ns, current_ns), previous_ns,
                                        previous_ns + sum_later_sleeps_ns(history, first));
    }
    uint64_t blocked_ns = to_ns - current_ns, woke_ns = MIN(from_ns + previous_ns, blocked_ns);
    return (struct sleep_bounds){.woke_ns = woke_ns,
                                 .queued_until_ns = interval->was_asleep
                                                        ? MIN(woke_ns + interval->queued_ns, to_ns)
                                                        : blocked_ns,
                                 .blocked_ns = blocked_ns};
}
