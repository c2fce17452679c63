#include "sampler/linux/offcpu/waker_candidates.h"

constexpr uint64_t USUAL_WAKE_LATENCY_NS = 150 * NS_PER_US;
/* The limit on the time from a tick to the ptrace stop that it causes, if the thread keeps its CPU.
 */
constexpr uint64_t MAX_STOP_DELAY_NS = 200 * NS_PER_US;
/* These limit the work for one wake-up on a busy machine. */
constexpr size_t MAX_EXAMINED_THREADS = 32;
constexpr int MAX_FOLLOWED_RUNS = 6;
constexpr size_t MAX_SEARCHED_SAMPLES = 2048;

struct candidate {
    struct target_thread *thread;
    uint64_t distance_ns; /* from its last run to the wake-up */
    uint32_t evidence;
};

struct candidate_search {
    const struct run_history *history;
    const struct profile_builder *builder;
    uint64_t earliest_ns, latest_ns; /* of the wake-up */
};

/* The log shows a ptrace stop as a block, but a stop has a sample. */
static bool is_ptrace_stop(const struct candidate_search *search,
                           const struct target_thread *thread, const struct run_interval *run)
{
    const struct profile_builder *builder = search->builder;
    if (thread->process->engine != ENGINE_PTRACE || thread->recorded.epoch != builder->epoch)
        return false;
    /* A thread that a ticker preempted stops as soon as it runs again. */
    const struct run_interval *previous =
        run_history_find_previous(search->history, thread->tid, run->from_ns);
    bool was_preempted =
        previous && !previous->has_blocked && run->to_ns - run->from_ns < MAX_STOP_DELAY_NS;
    uint64_t from_ns = (was_preempted ? previous->to_ns : run->to_ns) - MAX_STOP_DELAY_NS;
    size_t count = builder->events.samples.count;
    for (size_t i = subtract_saturating(count, MAX_SEARCHED_SAMPLES); i < count; i++) {
        const struct sample *sample = &builder->events.samples.items[i];
        if (sample->thread == thread->recorded.id && sample->time_ns >= from_ns &&
            sample->time_ns <= run->to_ns)
            return true;
    }
    return false;
}

/* Returns true if `thread`, from `run` on, blocked with little CPU time used after the wake-up. */
static bool has_blocked_after(const struct candidate_search *search,
                              const struct target_thread *thread, const struct run_interval *run)
{
    uint64_t cpu_ns = 0;
    for (int i = 0; run && run->to_ns != NEVER && i < MAX_FOLLOWED_RUNS; i++) {
        cpu_ns += subtract_saturating(run->to_ns, MAX(run->from_ns, search->latest_ns));
        if (cpu_ns > WAKER_LOOKAHEAD_NS)
            return false;
        const struct run_interval *next =
            run_history_find_next(search->history, thread->tid, run->from_ns);
        if (run->has_blocked && !is_ptrace_stop(search, thread, run))
            return next || !thread->is_seized;
        run = next;
    }
    return false;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->evidence != b->evidence ? COMPARE(b->evidence, a->evidence)
                                      : COMPARE(a->distance_ns, b->distance_ns);
}

static struct candidate examine_thread(const struct candidate_search *search,
                                       struct target_thread *thread)
{
    const struct run_interval *run =
        run_history_find_previous(search->history, thread->tid, search->latest_ns);
    struct candidate candidate = {thread, subtract_saturating(search->earliest_ns, run->to_ns), 0};
    if (candidate.distance_ns <= USUAL_WAKE_LATENCY_NS)
        candidate.evidence |= WAKER_WAS_RUNNING;
    if (has_blocked_after(search, thread, run))
        candidate.evidence |= WAKER_BLOCKED;
    return candidate;
}

void add_waker_candidates(struct wakeup *wakeup, const struct target_thread *waiter,
                          const struct run_history *history, struct profile_builder *builder)
{
    const struct candidate_search search = {history, builder, wakeup->time_ns - wakeup->queued_ns,
                                            wakeup->time_ns};
    struct candidate candidates[MAX_EXAMINED_THREADS];
    size_t count = 0;
    array_for_each(run, &history->runs) {
        if (run->from_ns >= search.latest_ns ||
            run->to_ns < search.earliest_ns - MAX_WAKE_LATENCY_NS || run->tid == waiter->tid)
            continue;
        size_t index = 0;
        while (index < count && candidates[index].thread->tid != run->tid)
            index++;
        if (index < count || count == MAX_EXAMINED_THREADS)
            continue;
        struct target_thread *thread = target_find_thread(waiter->process->target, run->tid);
        if (thread && (wakeup->source != WAKEUP_OWN_PROCESS || thread->process == waiter->process))
            candidates[count++] = examine_thread(&search, thread);
    }
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < MIN(count, (size_t)MAX_WAKERS); i++) {
        struct target_thread *thread = candidates[i].thread;
        if (!*thread->recorded.name)
            thread_refresh_name(thread, builder);
        wakeup->wakers[i] = builder_intern_thread(builder, &thread->recorded);
        wakeup->evidence[i] = candidates[i].evidence;
    }
}
