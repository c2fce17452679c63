#include "sampler/linux/ptrace/ticker.h"

#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/linux/ptrace/reschedule_timer.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A server wakes before each tick, so that it is spinning when a paired tick comes. Its lead grows
 * by a step when it is late, and settles where that happens once in SERVER_LATENESS_RATIO ticks. */
constexpr uint64_t MIN_SERVER_LEAD_NS = 20 * NS_PER_US;
constexpr uint64_t MAX_SERVER_LEAD_NS = 140 * NS_PER_US;
constexpr uint64_t SERVER_LEAD_STEP_NS = 25 * NS_PER_US;
constexpr uint64_t SERVER_LATENESS_RATIO = 200;
/* It waits this long after the tick, unless the pinned ticker reports that it has no request. */
constexpr uint64_t MAX_REQUEST_DELAY_NS = 150 * NS_PER_US;
/* It then seizes and interrupts within this many times the longest latency of a timer. */
constexpr uint64_t INTERRUPT_TIME_RATIO = 8;
/* A lane is unusable if this many of LATENESS_WINDOW ticks are late. */
constexpr unsigned LATENESS_WINDOW = 64;
constexpr unsigned MAX_LATE_TICKS = 58;
/* A ticker gets a reschedule timer after this many stops that ended this long after the next tick.
 */
constexpr unsigned MAX_PREEMPTIONS = 3;
constexpr uint64_t MIN_PREEMPTION_NS = 100 * NS_PER_US;
constexpr unsigned MAX_TASKS_WITHOUT_COOLDOWN = 2;
constexpr uint64_t MAX_COOLDOWN_NS = 20 * NS_PER_MS;
constexpr uint64_t UNUSABLE_NS = 5 * NS_PER_SECOND;
constexpr uint64_t MAX_UNUSABLE_NS = 80 * NS_PER_SECOND;
/* How long a starved thread may take to reach the stop at which its system call is restarted. */
constexpr uint64_t DETACH_TIMEOUT_NS = 2 * NS_PER_SECOND;

/* One tick of one ticker. */
struct tick_run {
    struct ticker *ticker;
    struct assignment assignment;
    struct tick tick;
    uint64_t lead_ns; /* how long before the tick its timer expires */
    int own_cpu;
    bool samples_lane_remotely;
    unsigned preemption_count; /* of local stops that ended long after the next tick */
    struct reschedule_timer *reschedule_timer; /* nullptr until that count shows the need */
};

static thread_local struct ticker *own_ticker;

static void handle_wake_signal(int)
{
    int saved_errno = errno;
    own_ticker->is_signaled = 1;
    tracer_handle_signal(&own_ticker->tracer);
    errno = saved_errno;
}

void ticker_wake(const struct ticker *ticker)
{
    /* Unlike pthread_kill, this is safe if the thread has just been joined. */
    if (ticker->tid)
        tgkill(getpid(), ticker->tid, WAKE_SIGNAL);
}

void lane_mark_unusable(struct lane *lane, uint64_t now_ns)
{
    /* Each retry loses ticks, so consecutive failures back off. */
    uint64_t previous_ns = lane->unusable_until_ns;
    if (previous_ns > now_ns)
        return;
    bool is_repeated = previous_ns && now_ns - previous_ns < MAX_UNUSABLE_NS / 2;
    lane->unusable_ns = is_repeated ? MIN(2 * lane->unusable_ns, MAX_UNUSABLE_NS) : UNUSABLE_NS;
    lane->unusable_until_ns = now_ns + lane->unusable_ns;
}

/* A signal that arrives after this call ends the next wait_for_event at once. */
static bool should_continue(struct ticker *ticker)
{
    ticker->is_signaled = 0;
    return !ticker->context->is_stopping;
}

static void wait_for_event(struct ticker *ticker)
{
    /* Asks the kernel, since a tracee that is missing from the list would stay stopped. */
    if (!tracer_serve_event(&ticker->tracer, true))
        syscall(SYS_futex, &ticker->is_signaled, FUTEX_WAIT_PRIVATE, 0, nullptr);
}

static struct lane *get_lane(const struct tick_run *run, int cpu)
{
    return &run->ticker->context->lanes[cpu];
}

static void count_hit(struct lane *lane, const struct tick *tick)
{
    lane->last_seen_ns = tick->woke_ns;
    lane->hit_count++;
}

static bool change_handoff(struct lane *lane, enum handoff_state from, enum handoff_state to)
{
    return atomic_compare_exchange_strong(&lane->handoff, &from, to);
}

static void spin_while_handoff(const struct lane *lane, enum handoff_state state, uint64_t limit_ns)
{
    uint64_t deadline_ns = get_monotonic_ns() + limit_ns;
    while (lane->handoff == state && get_monotonic_ns() < deadline_ns) {
    }
}

/* Returns false if no server has taken the request. Otherwise the interrupt is pending, so the
 * thread stops as soon as this ticker leaves the CPU. */
static bool hand_off_request(const struct ticker_context *context, struct lane *lane,
                             const struct sample_request *request)
{
    if (!change_handoff(lane, HANDOFF_READY, HANDOFF_FILLING))
        return false;
    lane->request = *request;
    lane->handoff = HANDOFF_POSTED;
    spin_while_handoff(lane, HANDOFF_POSTED, MAX_SPIN_NS);
    if (change_handoff(lane, HANDOFF_POSTED, HANDOFF_IDLE))
        return false;
    spin_while_handoff(lane, HANDOFF_CLAIMED, INTERRUPT_TIME_RATIO * context->max_timer_latency_ns);
    return true;
}

/* A server is alone on its CPU, and waking from a sleep would take longer than the stop does. */
static void spin_for_stop(struct tracer *tracer)
{
    size_t tracee_count = tracer->tracees.count;
    uint64_t deadline_ns = get_monotonic_ns() + MAX_SPIN_NS;
    while (tracer->tracees.count >= tracee_count && get_monotonic_ns() < deadline_ns)
        tracer_serve_event(tracer, false);
}

static void set_server_lead(struct tick_run *run, uint64_t lead_ns)
{
    uint64_t max_ns = MIN(MAX_SERVER_LEAD_NS, run->ticker->clock.period_ns / 2);
    run->lead_ns = MIN(MAX(lead_ns, MIN_SERVER_LEAD_NS), max_ns);
}

static void receive_request(const struct tick_run *run, struct lane *lane)
{
    if (!change_handoff(lane, HANDOFF_IDLE, HANDOFF_READY))
        return;
    uint64_t deadline_ns = run->tick.due_ns + MAX_REQUEST_DELAY_NS;
    while (lane->handoff != HANDOFF_POSTED && lane->handoff != HANDOFF_IDLE &&
           get_monotonic_ns() < deadline_ns) {
    }
    if (change_handoff(lane, HANDOFF_READY, HANDOFF_IDLE) ||
        !change_handoff(lane, HANDOFF_POSTED, HANDOFF_CLAIMED))
        return;
    lane->request.has_own_cpu = true;
    bool will_stop = tracer_request_sample(&run->ticker->tracer, &lane->request);
    lane->handoff = HANDOFF_SERVING;
    if (will_stop)
        spin_for_stop(&run->ticker->tracer);
    lane->handoff = HANDOFF_IDLE;
}

/* Samples the thread that this ticker has preempted. Returns false if the tick was lost. */
static bool sample_own_cpu(const struct tick_run *run, const struct tick *tick)
{
    struct lane *lane = get_lane(run, run->own_cpu);
    struct sample_request request = {.tick = *tick, .credit = &lane->credit};
    enum find_result result =
        finder_find_preempted(&run->ticker->finder, run->own_cpu, tick, &request.found);
    if (result != FIND_NONE)
        count_hit(lane, tick);

    /* The server will soon be free, and a local stop would move the thread to its CPU. */
    if (result == FIND_FOUND && lane->handoff == HANDOFF_SERVING)
        return false;
    if (result != FIND_FOUND)
        change_handoff(lane, HANDOFF_READY, HANDOFF_IDLE);
    else if (!hand_off_request(run->ticker->context, lane, &request))
        tracer_request_sample(&run->ticker->tracer, &request);
    return result != FIND_LATE;
}

static bool is_cpu_sampled_remotely(void *context, int cpu)
{
    const struct tick_run *run = context;
    if (cpu == run->own_cpu || cpu >= run->ticker->tracer.target->cpu_count)
        return false;
    if (cpu == run->assignment.cpu)
        return run->samples_lane_remotely;
    return run->assignment.is_scout && !get_lane(run, cpu)->pinned_ticker;
}

static void sample_remotely(void *context, const struct found_thread *found)
{
    const struct tick_run *run = context;
    struct lane *lane = get_lane(run, found->stat.cpu);
    /* An unusable lane has no alternative, so the syscall bias check replaces its credit. */
    bool is_forced = lane->unusable_until_ns > run->tick.woke_ns;
    struct sample_request request = {*found, run->tick,
                                     .has_own_cpu = run->assignment.role == ROLE_SERVER,
                                     .credit = is_forced ? nullptr : &lane->credit};
    count_hit(lane, &run->tick);
    if (!is_forced && !credit_allows_remote(&lane->credit))
        credit_count_tick(&lane->credit);
    else if (tracer_request_sample(&run->ticker->tracer, &request) && request.has_own_cpu)
        spin_for_stop(&run->ticker->tracer);
}

static void sample_other_cpus(struct tick_run *run)
{
    finder_visit_running(
        &run->ticker->finder, run->assignment.role == ROLE_PINNED,
        (struct running_thread_visitor){is_cpu_sampled_remotely, sample_remotely, run});
}

static void count_lateness(struct ticker *ticker, struct lane *lane, bool is_late, uint64_t now_ns)
{
    ticker->recent_late_count += is_late;
    if (ticker->recent_late_count >= MAX_LATE_TICKS)
        lane_mark_unusable(lane, now_ns);
    else if (++ticker->recent_tick_count < LATENESS_WINDOW)
        return;
    ticker->recent_tick_count = ticker->recent_late_count = 0;
}

/* Each returns false if the tick was lost. */
static bool run_pinned_tick(struct tick_run *run)
{
    /* A change of cpuset can move the ticker. Its lane then becomes unusable, and is pinned again.
     */
    bool is_taken = run->own_cpu == run->assignment.cpu && sample_own_cpu(run, &run->tick);
    count_lateness(run->ticker, get_lane(run, run->assignment.cpu), !is_taken, run->tick.woke_ns);
    if (run->assignment.is_scout)
        sample_other_cpus(run);
    return is_taken;
}

static bool run_server_tick(struct tick_run *run)
{
    struct lane *lane =
        run->assignment.cpu == NO_CPU ? nullptr : get_lane(run, run->assignment.cpu);
    struct ticker *pinned_ticker = lane ? lane->pinned_ticker : nullptr;
    bool was_remote = run->samples_lane_remotely;
    run->samples_lane_remotely = pinned_ticker && credit_allows_remote(&lane->credit);
    if (pinned_ticker && !run->samples_lane_remotely) {
        if (was_remote)
            ticker_wake(pinned_ticker);
        receive_request(run, lane);
    }
    sample_other_cpus(run);
    if (run->assignment.is_scout && run->own_cpu < run->ticker->tracer.target->cpu_count &&
        !get_lane(run, run->own_cpu)->pinned_ticker) {
        struct tick early_tick = run->tick;
        early_tick.due_ns -= run->lead_ns;
        sample_own_cpu(run, &early_tick);
    }
    bool is_late = !run->samples_lane_remotely && run->tick.woke_ns > run->tick.due_ns;
    set_server_lead(run, is_late ? run->lead_ns + SERVER_LEAD_STEP_NS
                                 : run->lead_ns - SERVER_LEAD_STEP_NS / SERVER_LATENESS_RATIO);
    return true;
}

static bool run_tick(struct tick_run *run)
{
    struct ticker *ticker = run->ticker;
    struct reclaimer *reclaimer = &ticker->tracer.target->reclaimer;
    bool is_server = run->assignment.role == ROLE_SERVER;
    run->own_cpu = sched_getcpu();
    reclaim_read_lock(reclaimer);
    bool is_taken = is_server ? run_server_tick(run) : run_pinned_tick(run);
    reclaim_read_unlock(reclaimer);

    return is_taken;
}

bool ticker_needs_ticks(const struct ticker *ticker, struct assignment assignment)
{
    if (assignment.role != ROLE_PINNED)
        return assignment.role == ROLE_SERVER;
    return !assignment.has_server ||
           !credit_allows_remote(&ticker->context->lanes[assignment.cpu].credit);
}

static void wait_for_local_stop(struct tick_run *run)
{
    if (run->reschedule_timer)
        reschedule_timer_set(run->reschedule_timer, run->tick.due_ns);
    wait_for_event(run->ticker);
    if (run->reschedule_timer)
        reschedule_timer_set(run->reschedule_timer, 0);
    else if (get_monotonic_ns() > run->tick.due_ns + MIN_PREEMPTION_NS &&
             ++run->preemption_count == MAX_PREEMPTIONS)
        run->reschedule_timer = reschedule_timer_create();
}

/* Returns false if the ticker has to stop or has a new assignment. */
static bool wait_for_tick(struct tick_run *run)
{
    struct ticker *ticker = run->ticker;
    tick_timer_set(&ticker->timer, &ticker->clock, run->tick.index, run->lead_ns);
    ticker->next_due_ns = run->tick.due_ns;
    while (should_continue(ticker)) {
        struct assignment assignment = ticker->assignment;
        if (memcmp(&assignment, &run->assignment, sizeof assignment) != 0)
            return false;
        run->tick.woke_ns = get_monotonic_ns();
        if (run->tick.woke_ns + run->lead_ns >= run->tick.due_ns)
            return true;
        if (ticker->tracer.tracees.count && assignment.role == ROLE_PINNED &&
            !assignment.has_server && !ticker->finder.is_real_time)
            wait_for_local_stop(run);
        else
            wait_for_event(ticker);
    }
    return false;
}

/* Returns how long the ticker has to sleep before it can preempt a thread again. The scheduler lets
 * an ordinary task do so only once the others have caught up with its CPU time. */
static uint64_t compute_cooldown_ns(struct ticker *ticker)
{
    unsigned task_count = ticker->context->tasks_per_cpu;
    if (ticker->finder.is_real_time || task_count <= MAX_TASKS_WITHOUT_COOLDOWN)
        return ticker->cpu_ns = 0;
    uint64_t cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (ticker->cpu_ns)
        ticker->mean_tick_cpu_ns +=
            (int64_t)(MIN(cpu_ns - ticker->cpu_ns, NS_PER_MS) - ticker->mean_tick_cpu_ns) / 16;
    ticker->cpu_ns = cpu_ns;
    return MIN(ticker->mean_tick_cpu_ns * (task_count - MAX_TASKS_WITHOUT_COOLDOWN),
               MAX_COOLDOWN_NS);
}

static void run_assignment(struct ticker *ticker, struct assignment assignment)
{
    struct tick_run run = {.ticker = ticker,
                           .assignment = assignment,
                           .samples_lane_remotely = assignment.role == ROLE_SERVER};
    bool is_server = assignment.role == ROLE_SERVER, was_lost = false;
    if (is_server)
        set_server_lead(&run, MAX_SERVER_LEAD_NS / 2);
    if (!ticker->finder.is_real_time)
        request_short_slice(is_server ? SERVER_SLICE_NS : MIN_SLICE_NS);
    ticker->clock = ticker->context->clock;
    ticker->clock.seed += (uint64_t)assignment.clock_index << 48;
    while (ticker_needs_ticks(ticker, assignment)) {
        uint64_t previous_index = run.tick.index;
        uint64_t cooldown_ns = is_server ? 0 : compute_cooldown_ns(ticker);
        run.tick.index = tick_clock_find_next(
            &ticker->clock, MAX(get_monotonic_ns() + cooldown_ns, run.tick.due_ns));
        run.tick.due_ns = tick_clock_get_due_ns(&ticker->clock, run.tick.index);
        if (!wait_for_tick(&run))
            break;
        /* A tracee may never stop, or may block the next seize by dying. */
        tick_timer_set_rechecks(&ticker->timer, ticker->tracer.tracees.count);
        ticker->has_woken = true;
        uint64_t due_count =
            previous_index && (was_lost || cooldown_ns) ? run.tick.index - previous_index : 1;
        was_lost = !run_tick(&run);
        /* A paired tick counts once, for the pinned ticker. */
        if (!is_server || run.samples_lane_remotely) {
            ticker->ticks_due += due_count;
            ticker->ticks_taken += !was_lost;
        }
    }
    if (run.reschedule_timer)
        reschedule_timer_destroy(run.reschedule_timer);
}

static void detach_tracees(struct ticker *ticker)
{
    uint64_t deadline_ns = get_monotonic_ns() + DETACH_TIMEOUT_NS;
    tick_timer_set_rechecks(&ticker->timer, true);
    while (get_monotonic_ns() < deadline_ns && tracer_expects_stop(&ticker->tracer))
        tracer_serve_event(&ticker->tracer, true);
    tracer_clear_tracees(&ticker->tracer);
}

static void *run_ticker(void *argument)
{
    struct ticker *ticker = own_ticker = argument;
    ticker->tid = gettid();
    if (!tick_timer_init(&ticker->timer)) {
        ticker->has_failed = true;
        log_message("cannot start a ticker: timer_create failed: %s; raise `ulimit -i`",
                    strerror(errno));
        return nullptr;
    }
    finder_init(&ticker->finder, &ticker->context->threads, ticker->context->max_timer_latency_ns);
    ticker->finder.is_real_time = request_real_time(pthread_self());
    while (should_continue(ticker)) {
        struct assignment assignment = ticker->assignment;
        if (ticker_needs_ticks(ticker, assignment)) {
            run_assignment(ticker, assignment);
        } else {
            tick_timer_set_rechecks(&ticker->timer, ticker->tracer.tracees.count);
            wait_for_event(ticker);
        }
    }
    detach_tracees(ticker);
    finder_deinit(&ticker->finder);
    tick_timer_deinit(&ticker->timer);
    return nullptr;
}

struct ticker *ticker_create(struct ticker_context *context, const cpu_set_t *cpus, size_t size)
{
    struct ticker *ticker = allocate(1, sizeof *ticker);
    ticker->context = context;
    ticker->clock = context->clock;
    tracer_init(&ticker->tracer, context->threads.target, context->zones);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = handle_wake_signal}, nullptr);

    sigset_t signals;
    sigfillset(&signals);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, size, cpus);
    pthread_attr_setsigmask_np(&attributes, &signals);
    int error_number = pthread_create(&ticker->thread, &attributes, run_ticker, ticker);
    pthread_attr_destroy(&attributes);
    if (error_number) {
        limits_record_failure(error_number);
        ticker_destroy(ticker);
        errno = error_number;
        return nullptr;
    }
    /* Beside a real-time target, the ticker would never run to request this itself. */
    request_real_time(ticker->thread);
    return ticker;
}

void ticker_destroy(struct ticker *ticker)
{
    tracer_deinit(&ticker->tracer);
    free(ticker);
}
