#include "sampler/linux/ptrace/active_threads.h"

#include "sampler/linux/process/process_scan.h"
#include "sampler/linux/ptrace/thread_state.h"

#include <limits.h>
#include <unistd.h>

/* Opening the switch log can take as long as a short command runs. */
constexpr uint64_t LOG_DELAY_NS = 25 * NS_PER_MS;
/* A thread has no record until its first context switch, or after an exec has changed its ID, so
 * one that is missing for this many periods of its CPU time is polled too. */
constexpr uint64_t POLLED_AFTER_PERIODS = 8;
/* One that is missing for this many has no events, as after a set-user-ID exec. */
constexpr uint64_t REATTACHED_AFTER_PERIODS = 200;

/* A busy thread has more than one part in this many of the polled threads' CPU time. */
constexpr uint64_t BUSY_SHARE_RATIO = 6;

/* One poll has time for about this many threads that have run. */
constexpr size_t MAX_UNTHINNED_THREADS = 8;

static uint64_t get_period_ns(const struct target_thread *thread)
{
    return thread->process->target->options->period_ns;
}

static void destroy_poll_list(void *object)
{
    struct poll_list *list = object;
    free(list->threads.items);
    free(list);
}

void active_threads_init(struct active_thread_set *set, struct target *target)
{
    uint64_t now_ns = get_monotonic_ns();
    *set = (struct active_thread_set){.target = target,
                                      .poll_list = allocate(1, sizeof(struct poll_list)),

                                      .last_pid_fd = proc_open_last_pid(),
                                      .updated_ns = now_ns,
                                      .open_log_ns = now_ns + LOG_DELAY_NS,
                                      .inheritance_id = INT_MAX};
}

void active_threads_deinit(struct active_thread_set *set)
{
    if (set->log)
        switch_log_destroy(set->log);
    destroy_poll_list(set->poll_list);

    close(set->last_pid_fd);
}

void active_threads_add_run_time(struct target_thread *thread, uint64_t run_ns)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    state->recent_cpu_ns += run_ns;
    state->unlogged_run_ns += run_ns;
}

/* Returns true unless the tickers find the thread in the switch log when it runs. */
static bool is_thread_polled(const struct target_thread *thread)
{
    const struct ptrace_thread_state *state = get_ptrace_state(thread);
    return state->coverage != COVERAGE_LOGGED ||
           state->unlogged_run_ns > POLLED_AFTER_PERIODS * get_period_ns(thread) + SCAN_INTERVAL_NS;
}

static void update_coverage(struct active_thread_set *set, struct target_thread *thread)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    if (state->coverage == COVERAGE_UNKNOWN && thread->tid > set->inheritance_id) {
        state->coverage = COVERAGE_LOGGED;
        state->unlogged_run_ns = 0;
    }
    bool has_lost_events =
        state->coverage == COVERAGE_LOGGED && !state->was_reattached &&
        state->unlogged_run_ns > REATTACHED_AFTER_PERIODS * MAX(get_period_ns(thread), NS_PER_MS);
    if (state->coverage != COVERAGE_UNKNOWN && !has_lost_events)
        return;
    state->was_reattached = has_lost_events;
    state->coverage = switch_log_attach(set->log, thread->tid) ? COVERAGE_LOGGED : COVERAGE_NONE;
}

static int compare_by_recent_cpu_time(const void *left, const void *right)
{
    const struct target_thread *const *a = left, *const *b = right;
    int order = COMPARE(get_ptrace_state(*b)->recent_cpu_ns, get_ptrace_state(*a)->recent_cpu_ns);
    return order ? order : COMPARE((*b)->last_run_ns, (*a)->last_run_ns);
}

static void publish_poll_list(struct active_thread_set *set, struct poll_list *list)
{
    array_sort(&list->threads, compare_by_recent_cpu_time);
    uint64_t total_ns = 0;
    array_for_each(thread, &list->threads)
        total_ns += get_ptrace_state(*thread)->recent_cpu_ns;
    array_for_each(thread, &list->threads) {
        (*thread)->pin_count++;
        const struct ptrace_thread_state *state = get_ptrace_state(*thread);
        bool is_busy = state->recent_cpu_ns * BUSY_SHARE_RATIO > total_ns;
        list->busy_count += is_busy;
        accounting_set_thinned(*thread, !is_busy && list->threads.count > MAX_UNTHINNED_THREADS);
    }
    struct poll_list *old_list = atomic_exchange(&set->poll_list, list);
    array_for_each(thread, &old_list->threads)
        (*thread)->pin_count--;
    reclaim_retire(&set->target->reclaimer, destroy_poll_list, old_list);
}

void active_threads_update(struct active_thread_set *set, uint64_t now_ns)
{
    if (now_ns >= set->open_log_ns) {
        set->log = switch_log_create(set->target);
        set->open_log_ns = UINT64_MAX;
    }
    pid_t last_id = proc_read_last_pid(set->last_pid_fd);
    if (set->inheritance_id != INT_MAX && last_id < set->inheritance_id)
        set->inheritance_id = 0; /* the IDs have wrapped around */
    double decay = (double)MIN(now_ns - set->updated_ns, NS_PER_SECOND) / NS_PER_SECOND;
    struct poll_list *list = allocate(1, sizeof *list);
    bool is_complete = set->log;
    set->updated_ns = now_ns;
    set->active_count = 0;
    array_for_each(process, &set->target->processes)
        array_for_each(entry, &(*process)->threads) {
            struct target_thread *thread = *entry;
            struct ptrace_thread_state *state = get_ptrace_state(thread);
            set->active_count += thread->is_selected && is_ptrace_process(*process) &&
                                 thread_is_active(thread, now_ns);
            /* A thread that is not sampled here can still wake one that is. */
            if (set->log && !thread->is_gone)
                update_coverage(set, thread);
            if (!is_ptrace_candidate(thread))
                continue;
            state->recent_cpu_ns -= (uint64_t)((double)state->recent_cpu_ns * decay);
            is_complete &= state->coverage == COVERAGE_LOGGED;
            if (is_thread_polled(thread))
                array_push(&list->threads, thread);
            else
                accounting_set_thinned(thread, false);
        }
    if (!is_complete)
        set->inheritance_id = INT_MAX;
    else if (set->inheritance_id == INT_MAX)
        set->inheritance_id = proc_read_last_pid(set->last_pid_fd);
    list->last_listed_id = is_complete ? 0 : last_id;
    publish_poll_list(set, list);
}
