#include "sampler/linux/ptrace/engine.h"

#include "sampler/linux/process/process_scan.h"
#include "sampler/linux/ptrace/load_monitor.h"
#include "sampler/linux/ptrace/syscall_bias.h"
#include "sampler/linux/ptrace/thread_state.h"
#include "sampler/linux/ptrace/ticker_pool.h"
#include "sampler/linux/restart/last_blocked_syscall.h"

/* A target that has woken from a long sleep is likely to do so again, and its bursts must be
 * sampled from their start. So the tickers then keep running for this long. */
constexpr uint64_t WATCH_NS = 120 * NS_PER_SECOND;
constexpr uint64_t IDLE_UPDATE_NS = 250 * NS_PER_MS;
/* A pinned ticker is starved if it has not woken for this many polls and this long. */
constexpr unsigned STARVED_POLL_COUNT = 8;
constexpr uint64_t STARVED_NS = 80 * NS_PER_MS;

struct ptrace_engine {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct ticker_pool pool;
    struct plan plan; /* empty while the tickers are parked */
    struct cpu_activity *cpus;
    struct load_monitor load;
    uint64_t watch_until_ns;
    struct watchdog watchdog;
    bool has_ambiguity_note;
};

static void *create_thread_state(struct target_thread *thread)
{
    struct ptrace_thread_state *state = allocate(1, sizeof *state);
    state->blocked_timeslice_count = UINT64_MAX;
    state->observed_ns = get_monotonic_ns();
    state->run_ns = accounting_get_run_ns(thread);
    return state;
}

static void *create_process_state(struct target_process *process)
{
    if (process->engine == ENGINE_PTRACE)
        accounting_set_policy(process, (struct accounting_policy){.ticks_on_wall_clock = true});
    return allocate(1, sizeof(struct syscall_bias));
}

static void mark_cpu_active(struct ptrace_engine *engine, int cpu, uint64_t now_ns)
{
    if (cpu < engine->pool.cpu_count)
        engine->pool.context.lanes[cpu].last_seen_ns = now_ns;
}

static void handle_scanned_thread(struct observer *observer, struct target_thread *thread,
                                  const struct schedstat *schedstat, uint64_t run_ns,
                                  uint64_t now_ns)
{
    struct ptrace_engine *engine = (struct ptrace_engine *)observer;
    struct ptrace_thread_state *state = get_ptrace_state(thread);
    /* A ticker may have read an exited thread later than the scan did. */
    if (thread->is_gone && state->run_ns > accounting_get_run_ns(thread))
        accounting_update_thread(thread, state->run_ns);
    if (!is_ptrace_candidate(thread))
        return;
    state->scanned_run_ns = accounting_get_run_ns(thread);
    last_blocked_syscall_update(thread, run_ns);
    if (!run_ns)
        return;
    if (!engine->plan.lanes.count) {
        accounting_add_missed_time(thread, run_ns);
        engine->watch_until_ns = now_ns + WATCH_NS;
    }
    active_threads_add_run_time(thread, run_ns);
    engine->load.target_runnable_ns +=
        run_ns + MIN(schedstat->queued_ns - state->scanned_queued_ns, 10 * SCAN_INTERVAL_NS);
    state->scanned_queued_ns = schedstat->queued_ns;
    if (state->observed_ns + SCAN_INTERVAL_NS / 2 > now_ns)
        return;
    store_observation(thread, schedstat, now_ns);
    struct task_stat stat;
    if (thread_read_stat(thread, &stat)) {
        state->last_cpu = stat.cpu;
        mark_cpu_active(engine, stat.cpu, now_ns);
    }
}

/* A ticker that never gets its CPU cannot detect its own lateness. */
static void check_starvation(struct ptrace_engine *engine, struct ticker *ticker, bool has_woken,
                             uint64_t now_ns)
{
    struct assignment assignment = ticker->assignment;

    if (has_woken || assignment.role != ROLE_PINNED || !ticker_needs_ticks(ticker, assignment)) {
        ticker->silent_poll_count = 0;
        ticker->responsive_ns = now_ns;
    } else if (++ticker->silent_poll_count >= STARVED_POLL_COUNT &&
               now_ns > MAX(ticker->responsive_ns, ticker->next_due_ns) + STARVED_NS) {
        lane_mark_unusable(&engine->pool.context.lanes[assignment.cpu], now_ns);
    }
}

static void collect_ticker_output(struct ptrace_engine *engine, struct ticker *ticker,
                                  uint64_t now_ns)
{
    sample_queue_drain(&ticker->tracer.queue, engine->builder, engine->pool.context.zones);
    uint64_t ticks_due = atomic_exchange(&ticker->ticks_due, 0);
    accounting_add_ticks(engine->target, ticks_due, atomic_exchange(&ticker->ticks_taken, 0));
    bool has_woken = atomic_exchange(&ticker->has_woken, false);
    check_starvation(engine, ticker, has_woken, now_ns);
    /* All of its timers may have expired just before it blocked in a wait or a seize. */
    if (!has_woken &&
        (ticker->tracer.is_seizing || (ticker_needs_ticks(ticker, ticker->assignment) &&
                                       now_ns > ticker->next_due_ns + SCAN_INTERVAL_NS)))
        ticker_wake(ticker);
    if (ticker->finder.was_ambiguous && !engine->has_ambiguity_note) {
        engine->has_ambiguity_note = true;
        builder_add_note(engine->builder,
                         "the shares overstate blocking calls: several threads were runnable on "
                         "one CPU, and neither perf_event nor /proc/PID/sched is available to show "
                         "which one was running");
    }
}

static void update_load(struct ptrace_engine *engine, uint64_t now_ns)
{
    const struct load_monitor *load = &engine->load;
    /* An interval this short, as between a scan and a flush, would magnify rounding errors. */
    if (now_ns - load->updated_ns < SCAN_INTERVAL_NS / 2)
        return;
    load_monitor_update(&engine->load, engine->plan.lanes.count, now_ns);
    engine->pool.context.tasks_per_cpu = (unsigned)(MAX(load->tasks_per_cpu, 0) + 0.5);
    double tick_count = load->elapsed_ns / (double)engine->builder->period_ns;
    for (int cpu = 0; cpu < engine->pool.cpu_count; cpu++) {
        double hit_count = atomic_exchange(&engine->pool.context.lanes[cpu].hit_count, 0);
        engine->cpus[cpu].load += load->weight * (hit_count / tick_count - engine->cpus[cpu].load);
    }
}

static void update_cpu_activity(struct ptrace_engine *engine, uint64_t now_ns)
{
    const struct ticker_pool *pool = &engine->pool;
    for (int cpu = 0; cpu < pool->cpu_count; cpu++) {
        struct lane *lane = &pool->context.lanes[cpu];
        struct cpu_activity *activity = &engine->cpus[cpu];
        activity->last_seen_ns = lane->last_seen_ns;

        activity->is_unusable = lane->unusable_until_ns > now_ns;
        engine->builder->ticked_remotely |= activity->is_unusable;
    }
}

/* Returns false if a lane has turned out to be unusable. */
static bool update_plan(struct ptrace_engine *engine, uint64_t now_ns)
{
    struct plan_input input = {.cpus = engine->cpus,
                               .cpu_count = engine->pool.cpu_count,
                               .active_thread_count = engine->pool.context.threads.active_count,
                               .idle_cpu_count = engine->load.idle_cpu_count,
                               .now_ns = now_ns};
    update_cpu_activity(engine, now_ns);
    if (input.active_thread_count || now_ns < engine->watch_until_ns)
        plan_lanes(&input, &engine->plan);
    else
        engine->plan.lanes.count = 0;
    return pool_apply_plan(&engine->pool, &engine->plan, now_ns);
}

static void update_tickers(struct ptrace_engine *engine, uint64_t now_ns)
{
    active_threads_update(&engine->pool.context.threads, now_ns);
    if (!update_plan(engine, now_ns))
        update_plan(engine, now_ns);
    if (engine->plan.lanes.count)
        watchdog_reset(&engine->watchdog);
}

static void collect_samples(struct observer *observer, uint64_t now_ns)
{
    struct ptrace_engine *engine = (struct ptrace_engine *)observer;
    array_for_each(ticker, &engine->pool.tickers)
        collect_ticker_output(engine, *ticker, now_ns);
}

static uint64_t poll_engine(struct observer *observer, uint64_t now_ns, bool has_scanned)
{
    struct ptrace_engine *engine = (struct ptrace_engine *)observer;
    collect_samples(observer, now_ns);
    if (!has_scanned)
        return NEVER;
    array_for_each(process, &engine->target->processes)
        if (!(*process)->fallback_reason &&
            syscall_bias_is_large((*process)->slots[OWNER_PTRACE], (*process)->pid))
            (*process)->fallback_reason = FALLBACK_SYSCALL_BIAS;
    update_load(engine, now_ns);
    /* While the target is idle, an update now and then releases its exited threads. */
    if (engine->plan.lanes.count || now_ns < engine->watch_until_ns ||
        now_ns >= engine->pool.context.threads.open_log_ns ||
        now_ns >= engine->pool.context.threads.updated_ns + IDLE_UPDATE_NS)
        update_tickers(engine, now_ns);
    return NEVER;
}

static void stop_engine(struct observer *observer)
{
    pool_stop(&((struct ptrace_engine *)observer)->pool);
}

static void destroy_engine(struct observer *observer)
{
    struct ptrace_engine *engine = (struct ptrace_engine *)observer;
    watchdog_deinit(&engine->watchdog);
    pool_deinit(&engine->pool);
    load_monitor_deinit(&engine->load);
    array_deinit(&engine->plan.lanes);
    free(engine->cpus);
    free(engine);
}

/* Activates the threads that are new or runnable now. */
static void activate_runnable_threads(struct ptrace_engine *engine, uint64_t now_ns)
{
    array_for_each(process, &engine->target->processes)
        array_for_each(entry, &(*process)->threads) {
            struct target_thread *thread = *entry;
            struct task_stat stat;
            if (!is_ptrace_candidate(thread) || !thread_read_stat(thread, &stat) ||
                (stat.state != 'R' && !thread_is_active(thread, now_ns)))
                continue;
            thread->last_run_ns = now_ns;
            mark_cpu_active(engine, stat.cpu, now_ns);
        }
}

struct observer *ptrace_engine_create(struct target *target, struct profile_builder *builder,
                                      struct observer *zones)
{
    static const struct observer_ops ops = {.thread_scanned = handle_scanned_thread,
                                            .poll = poll_engine,
                                            .before_flush = collect_samples,
                                            .stop = stop_engine,
                                            .destroy = destroy_engine};
    uint64_t now_ns = get_monotonic_ns();
    struct ptrace_engine *engine = allocate(1, sizeof *engine);
    *engine = (struct ptrace_engine){.observer = {&ops},
                                     .target = target,
                                     .builder = builder,
                                     .cpus = allocate(target->cpu_count, sizeof *engine->cpus)};
    load_monitor_init(&engine->load, now_ns);
    watchdog_init(&engine->watchdog);
    last_blocked_syscall_register_slot(target);
    target_register_slot(target, OWNER_PTRACE,
                         (struct slot_ops){.create_thread_state = create_thread_state,
                                           .create_process_state = create_process_state});
    pool_init(&engine->pool, target, zones);
    engine->pool.context.max_timer_latency_ns = load_monitor_bound_timer_latency_ns(&engine->load);
    for (int cpu = 0; cpu < target->cpu_count; cpu++)
        engine->cpus[cpu].is_allowed =
            CPU_ISSET_S(cpu, engine->pool.mask_size, engine->pool.allowed_cpus);
    activate_runnable_threads(engine, now_ns);
    return &engine->observer;
}

void ptrace_engine_start(struct observer *observer)
{
    update_tickers((struct ptrace_engine *)observer, get_monotonic_ns());
}

const struct switch_log *ptrace_engine_get_switch_log(const struct observer *observer)
{
    return ((const struct ptrace_engine *)observer)->pool.context.threads.log;
}
