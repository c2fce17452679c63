#include "sampler/linux/ptrace/strategy.h"

#include "common/os/os.h"

constexpr uint64_t LANE_TIMEOUT_NS = NS_PER_SECOND;
/* A CPU that is idle this fraction of the time can run servers. */
constexpr double MIN_IDLE_FRACTION = 0.75;
/* Servers then stay until it is idle less than this, so that noise does not start and stop them. */
constexpr double MIN_SERVING_IDLE_FRACTION = 0.55;
constexpr size_t MAX_SERVERS_PER_CPU = 4;

constexpr float COUNT_DECAY = 1 - 1.0F / 1024;
constexpr float TOLERATED_EXCESS_SHARE = 1.0F / 48;
/* Once its counts have decayed below this, a lane gets another remote tick. */
constexpr float TOLERATED_EXCESS_STOPS = 1;
/* The estimate of the true share starts from this many stops outside system calls, so it falls
 * unless paired ticks renew it. */
constexpr float PRIOR_STOP_COUNT = 8;
/* Above this, the estimate's own error would exceed the tolerance. */
constexpr float MAX_TRUE_SHARE = 0.12F;
/* Each change of strategy wakes a ticker on the thread's CPU. */
constexpr int MIN_DENIED_TICKS = 24;

typedef ARRAY(const struct cpu_activity *) activity_array;

static int compare_by_recency(const void *left, const void *right)
{
    const struct cpu_activity *const *a = left, *const *b = right;
    return COMPARE((*b)->last_seen_ns, (*a)->last_seen_ns);
}

static int compare_by_load(const void *left, const void *right)
{
    const struct cpu_activity *const *a = left, *const *b = right;
    int order = COMPARE((*b)->load, (*a)->load);
    return order ? order : compare_by_recency(left, right);
}

/* The most recent CPU keeps its lane while the target is idle, since a thread usually wakes on the
 * CPU that it slept on. Returns false if the target has not been seen on any CPU. */
static bool select_active_cpus(const struct plan_input *input, size_t limit, activity_array *active)
{
    for (int cpu = 0; cpu < input->cpu_count; cpu++)
        if (input->cpus[cpu].last_seen_ns)
            array_push(active, &input->cpus[cpu]);
    array_sort(active, compare_by_recency);
    size_t seen_count = active->count;
    active->count = 0;
    for (size_t i = 0; i < seen_count && active->count < limit; i++) {
        const struct cpu_activity *cpu = active->items[i];
        if (!cpu->is_unusable && (!i || cpu->last_seen_ns + LANE_TIMEOUT_NS > input->now_ns))
            active->items[active->count++] = cpu;
    }
    array_sort(active, compare_by_load);
    return seen_count;
}

static size_t count_free_cpus(const struct plan_input *input, const activity_array *active)
{
    size_t count = 0;
    for (int cpu = 0; cpu < input->cpu_count; cpu++)
        count += input->cpus[cpu].is_allowed && !input->cpus[cpu].is_unusable;
    array_for_each(cpu, active)
        count -= (*cpu)->is_allowed;
    return count;
}

/* Selects the lanes for a plan with servers, and returns the number of CPUs for those. */
static size_t select_served_cpus(const struct plan_input *input, bool had_server,
                                 activity_array *active)
{
    double min_fraction = had_server ? MIN_SERVING_IDLE_FRACTION : MIN_IDLE_FRACTION;
    size_t idle_count = (size_t)MAX(input->idle_cpu_count + 1 - min_fraction, 0);
    if (!idle_count)
        return 0;
    select_active_cpus(input, MAX(input->active_thread_count, 1), active);
    /* A nearly idle CPU is better used for the first server, which samples it as the scout. */
    if (active->count > 1 && !count_free_cpus(input, active) &&
        array_get_last(active)->load < 1 - MIN_IDLE_FRACTION)
        active->count--;
    return active->count ? MIN(idle_count, count_free_cpus(input, active)) : 0;
}

void plan_lanes(const struct plan_input *input, struct plan *plan)
{
    AUTO_ARRAY activity_array active = {};
    bool had_server = plan->lanes.count && plan->lanes.items[0].has_server;
    size_t server_cpu_count = select_served_cpus(input, had_server, &active);
    plan->lanes.count = 0;
    if (!server_cpu_count) {
        /* Threads migrate more on a busy machine, so each may have a second lane. */
        active.count = 0;
        if (select_active_cpus(input, 2 * MAX(input->active_thread_count, 1), &active) &&
            !active.count)
            array_push(&plan->lanes, (struct planned_lane){.cpu = NO_CPU, .has_server = true});
    }
    for (size_t i = 0; i < active.count; i++) {
        bool has_server = i < server_cpu_count * MAX_SERVERS_PER_CPU;
        array_push(&plan->lanes,
                   (struct planned_lane){.cpu = (int)(active.items[i] - input->cpus),
                                         .has_server = has_server,
                                         .clock_index = has_server ? i / server_cpu_count : 0});
    }
}

static bool may_be_biased(const struct remote_credit *credit)
{
    float true_share = credit->preempted.in_syscall / (credit->preempted.total + PRIOR_STOP_COUNT);
    float max_share = true_share + TOLERATED_EXCESS_SHARE;
    return true_share > MAX_TRUE_SHARE ||
           credit->remote.in_syscall > credit->remote.total * max_share + TOLERATED_EXCESS_STOPS;
}

static void decay_counts(struct stop_counts *counts)
{
    counts->total = counts->total * COUNT_DECAY;
    counts->in_syscall = counts->in_syscall * COUNT_DECAY;
}

/* Two tickers may overwrite each other's update, which only loses one tick of many. */
void credit_count_tick(struct remote_credit *credit)
{
    decay_counts(&credit->remote);
    decay_counts(&credit->preempted);
    int remaining_count = MAX(credit->denied_tick_count - 1, 0);
    credit->denied_tick_count =
        !remaining_count && may_be_biased(credit) ? MIN_DENIED_TICKS : remaining_count;
}

void credit_count_stop(struct remote_credit *credit, bool is_remote, bool is_in_syscall)
{
    struct stop_counts *counts = is_remote ? &credit->remote : &credit->preempted;
    counts->total = counts->total + 1;
    counts->in_syscall = counts->in_syscall + (float)is_in_syscall;
    credit_count_tick(credit);
}
