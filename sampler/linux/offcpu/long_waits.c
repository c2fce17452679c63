#include "sampler/linux/offcpu/long_waits.h"

#include "sampler/linux/arch/arch.h"
#include "sampler/linux/offcpu/wait_cause.h"
#include "sampler/linux/offcpu/waits.h"
#include "sampler/linux/offcpu/waker_candidates.h"
#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/ptrace/engine.h"

/* The observer uses about one part in this many of a CPU, and can save up MAX_BUDGET_NS. */
constexpr uint64_t COST_RATIO = 70;
constexpr uint64_t MAX_BUDGET_NS = 2 * NS_PER_MS;
/* While frames are recorded, active threads are also polled between scans. */
constexpr uint64_t MIN_POLL_INTERVAL_NS = 5 * NS_PER_MS / 2;
/* Most waits that began since the previous poll are short. A poll captures only this many of them,
 * which still shows where a thread sleeps repeatedly. */
constexpr size_t MAX_RECENT_CAPTURES = 2;
/* A poll makes this many attempts even if the budget is exhausted. */
constexpr ptrdiff_t MIN_CAPTURE_ATTEMPTS = 2;
/* After this long without running, a thread whose capture fails is unreadable rather than queued.
 */
constexpr uint64_t MAX_RETRY_NS = NS_PER_SECOND;
constexpr uint64_t MIN_WAKEUP_WAIT_NS = 2 * NS_PER_MS;
constexpr uint64_t MIN_QUEUE_DELAY_NS = 3 * NS_PER_MS;
/* An older wait is not continued in a new epoch, which would need its stack again. */
constexpr uint64_t MAX_CONTINUED_WAIT_NS = 60 * NS_PER_SECOND;
/* A timer starts shortly before its thread blocks. */
constexpr uint64_t TIMEOUT_TOLERANCE_NS = 50 * NS_PER_US;

/* In the order in which they are captured. */
enum capture_priority : uint8_t { PRIORITY_LONG, PRIORITY_NEW_EPOCH, PRIORITY_RECENT };

struct long_wait_state {
    struct schedstat schedstat; /* the latest reading */
    uint64_t read_ns;           /* just before that reading */
    /* It last ran between the readings at these times. */
    uint64_t ran_after_ns, ran_before_ns;
    bool may_be_blocked; /* in a wait that has not been captured */
    uint64_t attempt_ns; /* of the latest capture */
    struct prefetch_pages pages;

    /* The captured wait: */
    bool is_open;
    struct schedstat blocked_schedstat;
    uint64_t start_ns, start_uncertainty_ns;
    uint64_t confirmed_ns; /* the latest time at which it had certainly not run again */
    uint64_t recorded_ns;  /* the end of the thread's last row */
    uint64_t deadline_ns;
    struct wakeup wakeup;
    struct sample sample; /* its stack is 0 if the thread has records_waits */
    uint32_t epoch;       /* of the IDs in `wakeup` and `sample` */
};

struct capture_request {
    struct target_thread *thread;
    enum capture_priority priority;
    uint64_t order; /* within the priority, ascending */
};

struct long_waits {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    const struct observer *ptrace_engine, *frame_waits;
    struct capture *capture;
    struct run_history history;
    ARRAY(struct capture_request) requests;
    uint64_t polled_ns, budget_ns;
    uint32_t epoch; /* at the latest poll */
    bool has_work, has_frame_thread;
    uint64_t previous_scan_ns;
};

/* nullptr until the thread has run. */
static struct long_wait_state *get_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_LONG_WAITS];
}

static void load_history(struct long_waits *waits, uint64_t since_ns)
{
    run_history_load(&waits->history, ptrace_engine_get_switch_log(waits->ptrace_engine),
                     waits->target->cpu_count, since_ns);
}

/* The kernel gives only the sum of the delays since the previous reading, so the row is placed at
 * the end of that interval. */
static void record_queue_delay(struct long_waits *waits, struct target_thread *thread,
                               uint64_t delay_ns, uint64_t now_ns)
{
    struct long_wait_state *state = get_state(thread);
    uint64_t start_ns = MAX(subtract_saturating(now_ns, delay_ns), state->recorded_ns);
    if (thread->records_waits || start_ns + MIN_QUEUE_DELAY_NS > now_ns ||
        thread->recorded.epoch != waits->builder->epoch || !thread->recorded.last_stack)
        return;
    array_push(&waits->builder->events.waits, (struct sample){.time_ns = start_ns,
                                                              .weight_ns = now_ns - start_ns,
                                                              .thread = thread->recorded.id,
                                                              .stack = thread->recorded.last_stack,
                                                              .state = STATE_RUNQUEUE});
    state->recorded_ns = now_ns;
}

static void update_thread(struct long_waits *waits, struct target_thread *thread,
                          const struct schedstat *schedstat, uint64_t now_ns)
{
    struct long_wait_state *state = get_state(thread);
    if (schedstat_has_run(&state->schedstat, schedstat)) {
        if (!state->is_open && state->read_ns)
            record_queue_delay(waits, thread, schedstat->queued_ns - state->schedstat.queued_ns,
                               now_ns);
        state->ran_after_ns = MAX(state->read_ns, waits->previous_scan_ns);
        state->ran_before_ns = now_ns;
        state->schedstat = *schedstat;
        state->may_be_blocked = waits->has_work = true;
    } else if (!state->may_be_blocked) {
        state->confirmed_ns = now_ns;
    }
    state->read_ns = now_ns;
}

static void handle_scanned_thread(struct observer *observer, struct target_thread *thread,
                                  const struct schedstat *schedstat, uint64_t run_ns,
                                  uint64_t now_ns)
{
    struct long_waits *waits = (struct long_waits *)observer;
    if (!get_state(thread) && run_ns && thread->is_selected)
        thread->slots[OWNER_LONG_WAITS] = allocate(1, sizeof(struct long_wait_state));
    if (!get_state(thread))
        return;
    if (thread->is_gone)
        waits->has_work |= get_state(thread)->is_open;
    else
        update_thread(waits, thread, schedstat, now_ns);
}

static void record_wait_until(struct long_waits *waits, struct long_wait_state *state,
                              uint64_t end_ns)
{
    if (!state->sample.stack || state->epoch != waits->builder->epoch ||
        end_ns <= state->recorded_ns)
        return;
    state->sample.time_ns = state->recorded_ns;
    state->sample.weight_ns = end_ns - state->recorded_ns;
    state->recorded_ns = end_ns;
    array_push(&waits->builder->events.waits, state->sample);
}

/* Sets the times of state->wakeup. `end_ns` is when the thread was found to have run. */
static void find_wakeup_time(struct long_waits *waits, struct target_thread *thread,
                             uint64_t end_ns)
{
    struct long_wait_state *state = get_state(thread);
    struct wakeup *wakeup = &state->wakeup;
    const struct run_history *history = &waits->history;
    uint64_t queued_ns = state->schedstat.queued_ns - state->blocked_schedstat.queued_ns;
    uint64_t earliest_ns = MIN(MAX(state->confirmed_ns, waits->previous_scan_ns), end_ns);
    load_history(waits, state->confirmed_ns - MIN(queued_ns + 2 * MAX_WAKE_LATENCY_NS,
                                                  state->confirmed_ns - state->start_ns));
    const struct run_interval *run =
        run_history_find_next(history, thread->tid, state->confirmed_ns);
    if (run && history->complete_ns <= MIN(earliest_ns, run->from_ns)) {
        wakeup->time_ns = run->from_ns;
        wakeup->uncertainty_ns = 0;
        /* schedstat has also added the delays after preemptions. */
        constexpr int MAX_PREEMPTIONS = 32;
        for (int i = 0; i < MAX_PREEMPTIONS; i++) {
            const struct run_interval *next =
                run_history_find_next(history, thread->tid, run->from_ns);
            if (!next || next->from_ns > end_ns)
                break;
            if (!run->has_blocked)
                queued_ns -= MIN(subtract_saturating(next->from_ns, run->to_ns), queued_ns);
            run = next;
        }
    } else {
        uint64_t run_ns = state->schedstat.run_ns - state->blocked_schedstat.run_ns;
        uint64_t range_ns = subtract_saturating(end_ns - earliest_ns, run_ns);
        wakeup->time_ns = earliest_ns + range_ns / 2;
        wakeup->uncertainty_ns = range_ns / 2 + NS_PER_US;
    }
    wakeup->duration_ns = subtract_saturating(wakeup->time_ns, state->start_ns);
    wakeup->queued_ns = MIN(queued_ns, wakeup->duration_ns);
}

static void record_wakeup(struct long_waits *waits, struct target_thread *thread)
{
    const struct long_wait_state *state = get_state(thread);
    struct wakeup wakeup = state->wakeup;
    if (wakeup.duration_ns < MIN_WAKEUP_WAIT_NS || state->epoch != waits->builder->epoch)
        return;
    uint64_t tolerance_ns =
        wakeup.uncertainty_ns + state->start_uncertainty_ns + TIMEOUT_TOLERANCE_NS;
    if (wakeup.source != WAKEUP_OWNER && wakeup.time_ns + tolerance_ns >= state->deadline_ns)
        wakeup.source = WAKEUP_TIMER;
    if (!wakeup.uncertainty_ns &&
        (wakeup.source == WAKEUP_UNKNOWN || wakeup.source == WAKEUP_OWN_PROCESS))
        add_waker_candidates(&wakeup, thread, &waits->history, waits->builder);
    array_push(&waits->builder->events.wakeups, wakeup);
}

/* Unless `is_forced`, leaves the wait open if the log cannot yet show what its waker did next. */
static void close_wait(struct long_waits *waits, struct target_thread *thread, uint64_t now_ns,
                       bool is_forced)
{
    struct long_wait_state *state = get_state(thread);
    const struct wakeup *wakeup = &state->wakeup;
    find_wakeup_time(waits, thread, thread->is_gone ? now_ns : state->read_ns);
    if (!is_forced && !wakeup->uncertainty_ns && wakeup->time_ns + WAKER_LOOKAHEAD_NS > now_ns) {
        waits->has_work = true;
        return;
    }
    record_wait_until(waits, state, wakeup->time_ns - wakeup->queued_ns);
    record_queue_delay(waits, thread, wakeup->queued_ns, wakeup->time_ns);
    record_wakeup(waits, thread);
    state->is_open = false;
}

static void open_wait(struct long_waits *waits, struct target_thread *thread)
{
    struct long_wait_state *state = get_state(thread);
    load_history(waits, state->ran_after_ns);
    const struct run_interval *run = run_history_find_previous(&waits->history, thread->tid, NEVER);
    /* The log may have been read after the thread woke again. */
    if (run && run->from_ns > state->attempt_ns)
        run = run_history_find_previous(&waits->history, thread->tid, state->attempt_ns);
    bool is_logged = run && run->has_blocked && run->to_ns >= waits->history.complete_ns;
    uint64_t range_ns = subtract_saturating(state->ran_before_ns, state->ran_after_ns);
    state->start_uncertainty_ns = is_logged ? 0 : range_ns / 2;
    state->start_ns = is_logged ? run->to_ns : state->ran_before_ns - range_ns / 2;
    state->recorded_ns = MAX(state->recorded_ns, state->start_ns);
    state->confirmed_ns = MAX(state->attempt_ns, state->start_ns);
    state->blocked_schedstat = state->schedstat;
    state->is_open = true;
    state->may_be_blocked = false;
}

static bool read_blocked_call(struct long_waits *waits, struct target_thread *thread,
                              struct blocked_stack *blocked)
{
    const struct address_space *space = thread->process->address_space;
    if (!thread->records_waits || !space)
        return capture_blocked_stack(waits->capture, thread, &get_state(thread)->pages, blocked);
    if (!thread_read_blocked_call(thread, &blocked->call))
        return false;
    blocked->call_name =
        arch_get_syscall_name(space->cpu, blocked->call.number, blocked->call.arguments[0]);
    return true;
}

/* Returns true if the thread is blocked. */
static bool capture_wait(struct long_waits *waits, struct target_thread *thread)
{
    struct long_wait_state *state = get_state(thread);
    struct profile_builder *builder = waits->builder;
    struct blocked_stack blocked;
    struct schedstat after;
    state->attempt_ns = get_monotonic_ns();
    /* A seized thread is stopped, not blocked. */
    if (thread->is_seized || !read_blocked_call(waits, thread, &blocked) || thread->is_seized)
        return false;
    bool is_new = !state->is_open;
    if (is_new)
        open_wait(waits, thread);
    struct wait_cause cause = read_wait_cause(thread, &blocked, state->start_ns);
    if (!thread_read_schedstat(thread, &after) || schedstat_has_run(&state->schedstat, &after)) {
        state->is_open = !is_new;
        return true;
    }
    stack_id stack = thread->records_waits ? 0 : builder_intern_stack(builder, blocked.stack);
    /* After an exec, which changes the name, the stack differs too. */
    if (state->epoch != builder->epoch || stack != state->sample.stack)
        thread_refresh_name(thread, builder);
    state->epoch = builder->epoch;
    state->deadline_ns = cause.deadline_ns;
    state->wakeup = (struct wakeup){.thread = builder_intern_thread(builder, &thread->recorded),
                                    .source = cause.source,
                                    .resource = cause.resource};
    if (cause.owner) {
        thread_refresh_name(cause.owner, builder);
        state->wakeup.wakers[0] = builder_intern_thread(builder, &cause.owner->recorded);
    }
    state->sample =
        (struct sample){.thread = state->wakeup.thread,
                        .stack = stack,
                        .state = STATE_BLOCKED,
                        .system_call = profile_add_string(&builder->profile, blocked.call_name),
                        .lock_holder = cause.is_mutex ? state->wakeup.wakers[0] : 0};
    return true;
}

static void request_capture(struct long_waits *waits, struct target_thread *thread, uint64_t now_ns)
{
    struct long_wait_state *state = get_state(thread);
    struct capture_request request = {thread, PRIORITY_RECENT, state->attempt_ns};
    if (state->is_open) {
        if (state->epoch == waits->builder->epoch || state->may_be_blocked)
            return;
        state->is_open = now_ns - state->start_ns < MAX_CONTINUED_WAIT_NS;
        request = (struct capture_request){thread, PRIORITY_NEW_EPOCH, NEVER - state->start_ns};
    } else if (thread->records_waits || state->ran_before_ns < state->read_ns) {
        request = (struct capture_request){thread, PRIORITY_LONG, state->ran_before_ns};
    }
    if (state->is_open || state->may_be_blocked)
        array_push(&waits->requests, request);
}

static int compare_requests(const void *left, const void *right)
{
    const struct capture_request *a = left, *b = right;
    return a->priority != b->priority ? COMPARE(a->priority, b->priority)
                                      : COMPARE(a->order, b->order);
}

/* Subtracts the CPU time since *cpu_ns from the budget, and updates *cpu_ns. */
static void charge_budget(struct long_waits *waits, uint64_t *cpu_ns)
{
    uint64_t previous_ns = *cpu_ns;
    *cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    waits->budget_ns -= MIN(*cpu_ns - previous_ns, waits->budget_ns);
}

static void serve_requests(struct long_waits *waits, uint64_t *cpu_ns)
{
    array_sort(&waits->requests, compare_requests);
    size_t recent_count = 0;
    array_for_each(request, &waits->requests) {
        bool is_recent = request->priority == PRIORITY_RECENT;
        if (is_recent
                ? recent_count == MAX_RECENT_CAPTURES || waits->budget_ns < MAX_BUDGET_NS / 2
                : request - waits->requests.items >= MIN_CAPTURE_ATTEMPTS && !waits->budget_ns)
            break;
        bool is_blocked = capture_wait(waits, request->thread);
        struct long_wait_state *state = get_state(request->thread);
        if (!is_blocked && state->attempt_ns - state->ran_before_ns > MAX_RETRY_NS)
            state->may_be_blocked = state->is_open = false;
        recent_count += is_blocked && is_recent;
        charge_budget(waits, cpu_ns);
    }
    waits->has_work |= waits->requests.count > 0;
    waits->requests.count = 0;
}

enum poll_kind : uint8_t { POLL_AFTER_SCAN, POLL_BETWEEN_SCANS, POLL_BEFORE_FLUSH };

static void poll_thread(struct long_waits *waits, struct target_thread *thread, enum poll_kind kind,
                        uint64_t now_ns)
{
    struct long_wait_state *state = get_state(thread);
    struct schedstat schedstat;
    if (kind == POLL_BETWEEN_SCANS && thread_is_active(thread, now_ns) &&
        thread_read_schedstat(thread, &schedstat))
        update_thread(waits, thread, &schedstat, now_ns);
    if (state->is_open && thread->records_waits) {
        record_wait_until(waits, state, waits->polled_ns);
        state->sample.stack = 0;
    }
    if (state->is_open && (state->may_be_blocked || thread->is_gone))
        close_wait(waits, thread, now_ns, thread->is_gone || kind == POLL_BEFORE_FLUSH);
    if (!thread->is_gone)
        request_capture(waits, thread, now_ns);
}

static void poll_threads(struct long_waits *waits, enum poll_kind kind, uint64_t now_ns)
{
    uint64_t cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    waits->budget_ns =
        MIN(waits->budget_ns + (now_ns - waits->polled_ns) / COST_RATIO, MAX_BUDGET_NS);
    waits->has_work = waits->has_frame_thread = false;
    run_history_clear(&waits->history);
    array_for_each(process, &waits->target->processes)
        array_for_each(thread, &(*process)->threads)
            if (get_state(*thread)) {
                waits->has_frame_thread |= (*thread)->records_waits && !(*thread)->is_gone;
                poll_thread(waits, *thread, kind, now_ns);
            }
    charge_budget(waits, &cpu_ns);
    serve_requests(waits, &cpu_ns);
    waits->polled_ns = now_ns;
    waits->epoch = waits->builder->epoch;
}

/* The short waits of other threads matter only while a frame's thread waits. Without the switch
 * log, these polls also bound the time of each wake-up. */
static bool needs_poll_between_scans(const struct long_waits *waits, uint64_t now_ns)
{
    if (!waits->has_frame_thread || waits->target->options->wall ||
        waits->budget_ns <= MAX_BUDGET_NS / 4 || now_ns < waits->polled_ns + MIN_POLL_INTERVAL_NS)
        return false;
    return waits_has_sleeping_thread(waits->frame_waits) ||
           !ptrace_engine_get_switch_log(waits->ptrace_engine);
}

static uint64_t poll_long_waits(struct observer *observer, uint64_t now_ns, bool has_scanned)
{
    struct long_waits *waits = (struct long_waits *)observer;
    if (has_scanned) {
        if (waits->has_work || waits->epoch != waits->builder->epoch)
            poll_threads(waits, POLL_AFTER_SCAN, now_ns);
        waits->previous_scan_ns = now_ns;
    } else if (needs_poll_between_scans(waits, now_ns)) {
        /* The rounds of waits.c provide the wake-ups, so no timer is needed. */
        poll_threads(waits, POLL_BETWEEN_SCANS, now_ns);
    }
    return NEVER;
}

static void flush_long_waits(struct observer *observer, uint64_t now_ns)
{
    struct long_waits *waits = (struct long_waits *)observer;
    poll_threads(waits, POLL_BEFORE_FLUSH, now_ns);
    array_for_each(process, &waits->target->processes)
        array_for_each(thread, &(*process)->threads)
            if (get_state(*thread) && get_state(*thread)->is_open)
                record_wait_until(waits, get_state(*thread), now_ns);
}

static void destroy_long_waits(struct observer *observer)
{
    struct long_waits *waits = (struct long_waits *)observer;
    capture_destroy(waits->capture);
    run_history_deinit(&waits->history);
    free(waits->requests.items);
    free(waits);
}

struct observer *long_waits_create(struct target *target, struct profile_builder *builder,
                                   const struct observer *ptrace_engine,
                                   const struct observer *frame_waits)
{
    static const struct observer_ops ops = {.thread_scanned = handle_scanned_thread,
                                            .poll = poll_long_waits,
                                            .before_flush = flush_long_waits,
                                            .destroy = destroy_long_waits};
    struct long_waits *waits = allocate(1, sizeof *waits);
    uint64_t now_ns = get_monotonic_ns();
    *waits = (struct long_waits){.observer = {&ops},
                                 .target = target,
                                 .builder = builder,
                                 .ptrace_engine = ptrace_engine,
                                 .frame_waits = frame_waits,
                                 .capture = capture_create(target->options->flat),
                                 .polled_ns = now_ns,
                                 .previous_scan_ns = now_ns,
                                 .budget_ns = MAX_BUDGET_NS};
    return &waits->observer;
}
