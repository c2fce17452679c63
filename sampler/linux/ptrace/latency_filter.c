#include "sampler/linux/ptrace/latency_filter.h"

#include "common/os/os.h"

constexpr uint64_t WIDE_TOLERANCE_NS = 200 * NS_PER_US;
constexpr uint64_t NARROW_TOLERANCE_NS = 12 * NS_PER_US;
constexpr unsigned MAX_UPDATE_COUNT = 256;
constexpr uint64_t BLOCKED_LATENCY_RATIO = 3;
/* A delayed ticker seldom gets the CPU within one part in this many of a thread's unbroken run. */
constexpr uint64_t RUNNING_TIME_RATIO = 12;
constexpr unsigned SCORE_STEP = 20;

static void update_base(struct latency_filter *filter, uint64_t latency_ns)
{
    /* It falls seven times as fast as it rises, so it settles at the first octile. The steps are
     * large at first. */
    filter->update_count += filter->update_count < MAX_UPDATE_COUNT;
    uint64_t step_ns = filter->base_ns / (filter->update_count + 16) + 1;
    if (!filter->base_ns)
        filter->base_ns = MAX(latency_ns, filter->max_base_ns / 8);
    else if (latency_ns < filter->base_ns)
        filter->base_ns -= MIN(7 * step_ns, filter->base_ns - latency_ns);
    else
        filter->base_ns += step_ns;
    filter->base_ns = MIN(filter->base_ns, filter->max_base_ns);
}

/* Returns true if the event is frequent. */
static bool update_score(unsigned *score, bool has_occurred)
{
    *score = MIN(*score + (has_occurred ? SCORE_STEP : 0), 8 * SCORE_STEP);
    *score -= *score > 0;
    return *score >= 2 * SCORE_STEP;
}

/* While the ticker is seldom delayed, a slow switch is a kernel section that cannot be preempted,
 * and dropping it would understate system calls. Otherwise only the promptest ticks count. The
 * limit is strictest if the thread blocked, since a delayed ticker mostly runs at such a point. */
bool latency_filter_accepts(struct latency_filter *filter, struct switch_timing timing,
                            bool is_real_time)
{
    if (!timing.has_blocked && !timing.is_repeated)
        update_base(filter, timing.latency_ns);
    uint64_t prompt_ns = 2 * filter->base_ns + NARROW_TOLERANCE_NS;
    bool is_adjacent = !timing.has_migrated && timing.gap_ns <= 2 * prompt_ns;
    if (is_real_time)
        return is_adjacent;
    bool is_prompt = timing.latency_ns <= prompt_ns;
    bool is_late = timing.latency_ns > prompt_ns + WIDE_TOLERANCE_NS;
    bool is_delayed =
        is_late || !is_adjacent || ((timing.has_blocked || timing.is_repeated) && !is_prompt);
    bool is_often_late = update_score(&filter->lateness_score, is_late);
    bool is_often_delayed = update_score(&filter->delay_score, is_delayed);
    if (is_delayed)
        return false;
    /* An estimate and its base include the switch to the ticker, which doubles both. */
    uint64_t blocked_limit_ns =
        BLOCKED_LATENCY_RATIO * filter->base_ns / (timing.is_estimated ? 2 : 1);
    if (timing.has_blocked)
        return !is_often_delayed || timing.latency_ns <= blocked_limit_ns;
    return !is_often_late ||
           timing.latency_ns <= prompt_ns + timing.running_ns / RUNNING_TIME_RATIO;
}
