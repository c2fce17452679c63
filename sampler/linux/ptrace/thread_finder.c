#include "sampler/linux/ptrace/thread_finder.h"

#include "sampler/linux/ptrace/strategy.h"
#include "sampler/linux/ptrace/thread_state.h"

#include <sched.h>
#include <unistd.h>

/* The scheduler stamps both threads of a context switch with nearly the same time. */
constexpr uint64_t SAME_SWITCH_NS = 3 * NS_PER_US;
/* The limit on one poll. It is less than the ticker's time slice, after which the scheduler would
 * let the preempted thread run on. */
constexpr uint64_t MAX_POLL_NS = 70 * NS_PER_US;
/* It is also at most one part in this many of the period. */
constexpr uint64_t POLL_COST_RATIO = 8;
constexpr pid_t MAX_NEW_IDS = 4;

void finder_init(struct thread_finder *finder, struct active_thread_set *threads,
                 uint64_t max_timer_latency_ns)
{
    finder->threads = threads;
    finder->stale_switch_ns = allocate(threads->target->cpu_count, sizeof(uint64_t));
    finder->filter.max_base_ns = max_timer_latency_ns;
    finder->random_state = (unsigned)gettid();
    finder->sched_fd = proc_open("thread-self/sched");
}

void finder_deinit(struct thread_finder *finder)
{
    free(finder->stale_switch_ns);
    if (finder->sched_fd >= 0)
        close(finder->sched_fd);
}

static bool read_thread(struct target_thread *thread, struct found_thread *found)
{
    found->thread = thread;
    return thread && is_ptrace_candidate(thread) && !thread->is_seized &&
           thread_read_schedstat(thread, &found->schedstat) &&
           thread_read_stat(thread, &found->stat);
}

static struct target_thread *resolve_logged_thread(struct thread_finder *finder, pid_t tid)
{
    struct target_thread *thread = target_discover_thread(finder->threads->target, tid, false);
    if (thread)
        get_ptrace_state(thread)->unlogged_run_ns = 0;
    return thread;
}

/* Polls until `poll_thread` returns true, and returns whether it has. The busy threads are polled
 * at every tick, and the others from a random one on for up to `budget_ns`, first those that were
 * last seen on `cpu`. Whether a thread is polled does not depend on what it is doing, so its
 * samples stay unbiased. */
static bool poll_threads(struct thread_finder *finder, int cpu, uint64_t budget_ns,
                         bool (*poll_thread)(void *context, struct target_thread *thread),
                         void *context)
{
    const struct active_thread_set *set = finder->threads;
    const struct poll_list *list = set->poll_list;
    uint64_t deadline_ns =
        get_monotonic_ns() + MIN(budget_ns, set->target->options->period_ns / POLL_COST_RATIO);
    for (size_t i = 0; i < list->busy_count; i++)
        if (poll_thread(context, list->threads.items[i]))
            return true;
    pid_t last_id = list->last_listed_id ? proc_read_last_pid(set->last_pid_fd) : 0;
    for (pid_t id = last_id; id > MAX(list->last_listed_id, last_id - MAX_NEW_IDS); id--) {
        struct target_thread *thread = target_discover_thread(set->target, id, false);
        if (thread && poll_thread(context, thread))
            return true;
    }
    size_t count = list->threads.count - list->busy_count;
    size_t start = (size_t)rand_r(&finder->random_state);
    for (int pass = cpu == NO_CPU; pass < 2; pass++)
        for (size_t i = 0; i < count; i++) {
            struct target_thread *thread =
                list->threads.items[list->busy_count + (start + i) % count];
            if ((get_ptrace_state(thread)->last_cpu == cpu) == pass)
                continue;
            if (poll_thread(context, thread))
                return true;
            if (get_monotonic_ns() >= deadline_ns)
                return false;
        }
    return false;
}

/* Returns true if the thread has run since any ticker last polled it. */
static bool has_run_since_poll(struct target_thread *thread, const struct schedstat *schedstat)
{
    const struct ptrace_thread_state *state = get_ptrace_state(thread);
    return schedstat->run_ns != state->polled_run_ns ||
           schedstat->timeslice_count != state->polled_timeslice_count;
}

static void store_poll(struct target_thread *thread, const struct schedstat *schedstat,
                       uint64_t switch_ns)
{
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    state->switch_ns = switch_ns;
    state->polled_run_ns = schedstat->run_ns;
    state->polled_timeslice_count = schedstat->timeslice_count;
}

struct preemption_query {
    int cpu;
    uint64_t own_switch_ns; /* on the CPU's scheduler clock; 0 if it is not available */
    struct found_thread *found;
    size_t match_count;
};

/* schedstat cannot tell the preempted thread from one that is queued after a wake-up, but
 * se.exec_start is the time of a thread's latest context switch. */
static bool match_switch_time(void *context, struct target_thread *thread)
{
    struct preemption_query *query = context;
    struct schedstat schedstat;
    if (!thread_read_schedstat(thread, &schedstat))
        return false;
    bool has_run = has_run_since_poll(thread, &schedstat);
    uint64_t switch_ns = get_ptrace_state(thread)->switch_ns;
    if (has_run && thread_read_switch_time(thread, &switch_ns))
        store_poll(thread, &schedstat, switch_ns);
    return query->own_switch_ns - switch_ns <= SAME_SWITCH_NS &&
           read_thread(thread, query->found) && query->found->stat.cpu == query->cpu;
}

/* Without se.exec_start, the result is right only if one thread matches. */
static bool match_runnable(void *context, struct target_thread *thread)
{
    struct preemption_query *query = context;
    struct found_thread found = {};
    if (!thread_read_schedstat(thread, &found.schedstat) ||
        !has_run_since_poll(thread, &found.schedstat) || !read_thread(thread, &found) ||
        found.stat.cpu != query->cpu)
        return false;
    store_poll(thread, &found.schedstat, 0);
    if (found.stat.state == 'R' && !query->match_count++)
        *query->found = found;
    return query->match_count > 1;
}

static bool poll_preempted(struct thread_finder *finder, int cpu, const struct tick *tick,
                           struct found_thread *found, struct switch_timing *timing)
{
    const struct poll_list *list = finder->threads->poll_list;
    if (!list->threads.count && !list->last_listed_id)
        return false;
    struct preemption_query query = {.cpu = cpu, .found = found};
    char text[SCHED_TEXT_BYTES];
    if (proc_read(finder->sched_fd, text, sizeof text) &&
        parse_switch_time(text, &query.own_switch_ns))
        query.match_count = poll_threads(finder, cpu, MAX_POLL_NS, match_switch_time, &query);
    else if (poll_threads(finder, cpu, MAX_POLL_NS, match_runnable, &query))
        finder->was_ambiguous = true;
    *timing = (struct switch_timing){.latency_ns = tick->woke_ns - tick->due_ns,
                                     .is_estimated = true,
                                     .has_blocked = found->stat.state != 'R'};
    return query.match_count;
}

/* `switches` are the latest, newest first, and the newest is a switch out after the tick. An idle
 * CPU takes its timer interrupt late, so a thread that was woken meanwhile would be oversampled. */
static bool was_running_at_tick(const struct context_switch *switches, size_t count,
                                uint64_t due_ns, uint64_t base_ns)
{
    if (!switches[0].is_preemption && switches[0].time_ns < due_ns + base_ns)
        return false; /* it blocked before the interrupt arrived */
    return count == 1 || switches[1].time_ns < due_ns + base_ns / 2 ||
           (count > 2 && switches[1].time_ns - switches[2].time_ns < 2 * base_ns);
}

static bool look_up_preempted(struct thread_finder *finder, int cpu, const struct tick *tick,
                              struct found_thread *found, struct switch_timing *timing)
{
    const struct switch_log *log = finder->threads->log;
    struct context_switch switches[3];
    size_t count = log ? switch_log_read(log, cpu, switches, COUNT_OF(switches)) : 0;
    const struct context_switch *last = &switches[0];
    if (!count || !last->is_out || last->time_ns < tick->due_ns ||
        !was_running_at_tick(switches, count, tick->due_ns, finder->filter.base_ns) ||
        !read_thread(resolve_logged_thread(finder, last->tid), found))
        return false;
    *timing = (struct switch_timing){
        .latency_ns = last->time_ns - tick->due_ns,
        .gap_ns = subtract_saturating(tick->woke_ns, last->time_ns),
        .running_ns = count > 1 ? subtract_saturating(tick->due_ns, switches[1].time_ns) : 0,
        .has_blocked = !last->is_preemption,
        .is_repeated = count > 1 && switches[1].time_ns >= tick->due_ns,
        .has_migrated = found->stat.cpu != cpu};
    return true;
}

enum find_result finder_find_preempted(struct thread_finder *finder, int cpu,
                                       const struct tick *tick, struct found_thread *found)
{
    struct switch_timing timing;
    *found = (struct found_thread){};
    if (!look_up_preempted(finder, cpu, tick, found, &timing) &&
        !poll_preempted(finder, cpu, tick, found, &timing))
        return FIND_NONE;
    found->running_ns = timing.running_ns;
    found->switch_out_ns = tick->due_ns + timing.latency_ns;
    bool is_real_time = finder->is_real_time && !found->stat.real_time_priority;
    return latency_filter_accepts(&finder->filter, timing, is_real_time) ? FIND_FOUND : FIND_LATE;
}

static bool visit_if_runnable(void *context, struct target_thread *thread)
{
    const struct running_thread_visitor *visitor = context;
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    struct found_thread found = {.may_be_queued = true};
    /* A thread that was blocked at its last poll, and has not had a CPU since, is not running. */
    if (!thread_read_schedstat(thread, &found.schedstat) ||
        found.schedstat.timeslice_count == state->blocked_timeslice_count ||
        !read_thread(thread, &found))
        return false;
    if (strchr("SDI", found.stat.state))
        state->blocked_timeslice_count = found.schedstat.timeslice_count;
    if (found.stat.state == 'R' && visitor->accepts_cpu(visitor->context, found.stat.cpu))
        visitor->visit(visitor->context, &found);
    return false;
}

void finder_visit_running(struct thread_finder *finder, bool is_delaying_target,
                          struct running_thread_visitor visitor)
{
    const struct switch_log *log = finder->threads->log;
    bool accepts_any_cpu = false;
    for (int cpu = 0; cpu < finder->threads->target->cpu_count; cpu++) {
        struct context_switch latest;
        struct found_thread found = {};
        if (!visitor.accepts_cpu(visitor.context, cpu))
            continue;
        accepts_any_cpu = true;
        if (!log || !switch_log_read(log, cpu, &latest, 1) || latest.is_out ||
            latest.time_ns == finder->stale_switch_ns[cpu])
            continue;
        found.running_ns = get_monotonic_ns() - latest.time_ns;
        struct target_thread *thread = resolve_logged_thread(finder, latest.tid);
        /* An exiting thread writes no record, so its last one can stay the newest for long. */
        if (!thread && sched_getscheduler(latest.tid) < 0)
            finder->stale_switch_ns[cpu] = latest.time_ns;
        else if (read_thread(thread, &found) && found.stat.state == 'R' && found.stat.cpu == cpu)
            visitor.visit(visitor.context, &found);
    }
    if (accepts_any_cpu)
        poll_threads(finder, NO_CPU, is_delaying_target ? MAX_POLL_NS / 8 : MAX_POLL_NS,
                     visit_if_runnable, &visitor);
}
