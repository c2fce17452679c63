#include "sampler/linux/offcpu/waits.h"

#include "common/os/os.h"

#include "sampler/linux/offcpu/sleep_bounds.h"
#include "sampler/linux/offcpu/wait_cause.h"
#include "sampler/linux/ptrace/engine.h"
#include "sampler/record/tick_clock.h"

/* The poll interval of a blocked thread grows with its sleep, up to a limit that grows with the
 * thread count. */
constexpr uint64_t BACKOFF_RATIO = 16;
constexpr uint64_t POLL_SPACING_NS = 200 * NS_PER_US;
/* Shorter times in the run queue are accumulated, to keep the file small. */
constexpr uint64_t MIN_QUEUED_NS = 500 * NS_PER_US;
/* Without --wall, every third round shares the wake-up of a scan. A sampling period below 1 ms
 * shortens this interval in proportion. */
constexpr uint64_t FRAME_ROUND_INTERVAL_NS = 3400 * NS_PER_US;

/* After a thread is found in a loop of short sleeps, rounds follow the sampling period for this
 * long. */
constexpr uint64_t LOOP_DURATION_NS = 10 * NS_PER_MS;

struct wait_state {
    struct schedstat schedstat; /* at the last poll */
    bool has_run;               /* between the last two polls */
    uint64_t polled_ns, next_poll_ns;
    uint64_t asleep_since_ns; /* 0 if it was not asleep */
    uint64_t recorded_ns;     /* how far the sleep has been recorded */
    uint64_t queued_ns;       /* not yet recorded */
    struct sample sample;     /* of the latest sleep */
    uint32_t epoch;           /* of its IDs */
    struct prefetch_pages pages;
};

struct waits {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct observer *zones;
    const struct observer *ptrace_engine;
    struct run_history history;
    struct capture *capture;
    struct tick_clock clock;
    uint64_t due_ns, round_ns; /* of the next round, and the last */
    uint64_t loop_until_ns;
    size_t thread_count;
    bool has_sleeping_thread; /* in the last round */
    bool all_backed_off, is_stopped;
};

/* nullptr until the thread is first polled. */
static struct wait_state *get_wait_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_OFFCPU];
}

static void record_sleep_until(struct waits *waits, struct wait_state *wait, uint64_t end_ns)
{
    if (!wait->asleep_since_ns || end_ns <= wait->recorded_ns ||
        wait->epoch != waits->builder->epoch)
        return;
    wait->sample.time_ns = wait->recorded_ns;
    wait->sample.weight_ns = end_ns - wait->recorded_ns;
    wait->recorded_ns = end_ns;
    array_push(&waits->builder->events.waits, wait->sample);
}

/* Uses the stack of its last sleep if it has just woken, and otherwise that of its last sample. */
static void record_queue_time(struct waits *waits, struct target_thread *thread, uint64_t end_ns)
{
    struct wait_state *wait = get_wait_state(thread);
    struct sample sample = {
        .time_ns = end_ns - wait->queued_ns, .weight_ns = wait->queued_ns, .state = STATE_RUNQUEUE};
    sample.thread = builder_intern_thread(waits->builder, &thread->recorded);
    sample.stack = thread->recorded.last_stack;
    if (wait->epoch == waits->builder->epoch && (wait->asleep_since_ns || !sample.stack)) {
        sample.stack = wait->sample.stack;
        sample.zone = wait->sample.zone;
    }
    if (!sample.stack)
        return;
    array_push(&waits->builder->events.waits, sample);
    wait->queued_ns = 0;
}

/* Fills `sample`. Returns false unless the thread stayed blocked throughout. */
static bool read_blocked_stack(struct waits *waits, struct target_thread *thread,
                               struct sample *sample)
{
    struct wait_state *wait = get_wait_state(thread);
    struct profile_builder *builder = waits->builder;
    struct blocked_stack blocked;
    struct schedstat after;
    if (!capture_blocked_stack(waits->capture, thread, &wait->pages, &blocked))
        return false;
    struct observer *zones = waits->zones;
    uint64_t zone_token = zones->ops->read_zone_token(zones, thread);
    struct target_thread *holder = find_lock_holder(thread, &blocked);
    if (!thread_read_schedstat(thread, &after) || schedstat_has_run(&wait->schedstat, &after))
        return false;
    stack_id stack = builder_intern_stack(builder, blocked.stack);
    /* A short-lived process may exec, sleep and exit without another sample or a flush. */
    if (wait->epoch != builder->epoch || stack != wait->sample.stack)
        thread_refresh_name(thread, builder);
    *sample = (struct sample){
        .thread = builder_intern_thread(builder, &thread->recorded),
        .stack = stack,
        .zone = zone_token ? zones->ops->resolve_zone_token(zones, thread, zone_token) : 0,
        .state = STATE_BLOCKED,
        .system_call = profile_add_string(&builder->profile, blocked.call_name),
        .lock_holder = holder ? builder_intern_thread(builder, &holder->recorded) : 0};
    /* The holder may be blocked too, and then only its waits have its stack. */
    if (holder && holder->is_selected)
        holder->records_waits = true;
    return true;
}

static void set_sleep_sample(struct waits *waits, struct wait_state *wait,
                             const struct sample *sample)
{
    wait->sample = *sample;
    wait->epoch = waits->builder->epoch;
}

static struct sleep_bounds find_sleep_bounds(struct waits *waits,
                                             const struct poll_interval *interval)
{
    if (waits->target->options->wall)
        return estimate_unbiased_sleep_bounds(interval, waits->round_ns);
    run_history_load(&waits->history, ptrace_engine_get_switch_log(waits->ptrace_engine),
                     waits->target->cpu_count, interval->from_ns);
    return measure_sleep_bounds(interval, &waits->history);
}

/* Ends the previous sleep of a thread that has run since its last poll, and begins the next. */
static void handle_thread_run(struct waits *waits, struct target_thread *thread,
                              const struct schedstat *schedstat, uint64_t now_ns)
{
    struct wait_state *wait = get_wait_state(thread);
    struct poll_interval interval = {.tid = thread->tid,
                                     .from_ns = wait->polled_ns,
                                     .to_ns = now_ns,
                                     .run_ns = schedstat->run_ns - wait->schedstat.run_ns,
                                     .queued_ns = schedstat->queued_ns - wait->schedstat.queued_ns,
                                     .was_asleep = wait->asleep_since_ns,
                                     .was_short_sleep = wait->has_run};
    struct sample sample = {};
    wait->schedstat = *schedstat;
    interval.is_asleep = read_blocked_stack(waits, thread, &sample);
    if (interval.was_asleep && interval.was_short_sleep && sample.stack == wait->sample.stack)
        waits->loop_until_ns = now_ns + LOOP_DURATION_NS;
    struct sleep_bounds bounds = {.queued_until_ns = now_ns};
    if (interval.was_asleep || interval.is_asleep)
        bounds = find_sleep_bounds(waits, &interval);
    record_sleep_until(waits, wait, bounds.woke_ns);
    wait->queued_ns += interval.queued_ns;
    if (wait->queued_ns >= MIN_QUEUED_NS)
        record_queue_time(waits, thread, bounds.queued_until_ns);
    wait->asleep_since_ns = wait->recorded_ns = interval.is_asleep ? bounds.blocked_ns : 0;
    if (interval.is_asleep)
        set_sleep_sample(waits, wait, &sample);
}

/* Reads the stack of a thread that has not run since its last poll, unless that is known. */
static void handle_thread_idle(struct waits *waits, struct target_thread *thread)
{
    struct wait_state *wait = get_wait_state(thread);
    struct sample sample;
    if (wait->asleep_since_ns && wait->epoch == waits->builder->epoch)
        return;
    if (!read_blocked_stack(waits, thread, &sample)) {
        wait->asleep_since_ns = 0;
        return;
    }
    set_sleep_sample(waits, wait, &sample);
    if (!wait->asleep_since_ns)
        wait->asleep_since_ns = wait->recorded_ns = waits->round_ns;
}

static void poll_thread(struct waits *waits, struct target_thread *thread, uint64_t now_ns)
{
    struct wait_state *wait = get_wait_state(thread);
    struct schedstat schedstat;
    /* A seized thread is stopped, not blocked. */
    if (thread->is_seized || !thread_read_schedstat(thread, &schedstat) || thread->is_seized)
        return;
    if (!wait) {
        wait = thread->slots[OWNER_OFFCPU] = allocate(1, sizeof *wait);
        wait->schedstat = schedstat;
    }
    bool has_run = schedstat_has_run(&wait->schedstat, &schedstat);
    if (has_run)
        handle_thread_run(waits, thread, &schedstat, now_ns);
    else
        handle_thread_idle(waits, thread);
    wait->has_run = has_run;
    wait->polled_ns = now_ns;
    uint64_t asleep_ns = wait->asleep_since_ns ? now_ns - wait->asleep_since_ns : 0;
    uint64_t gap_ns = MIN(asleep_ns / BACKOFF_RATIO, waits->thread_count * POLL_SPACING_NS);
    wait->next_poll_ns = gap_ns > waits->clock.period_ns ? now_ns + gap_ns : 0;
    waits->has_sleeping_thread |= wait->asleep_since_ns != 0;
}

static bool is_poll_due(const struct target_thread *thread, uint64_t now_ns)
{
    /* The scan detects a wake-up sooner than an infrequent poll does. */
    return !get_wait_state(thread) || get_wait_state(thread)->next_poll_ns <= now_ns ||
           accounting_get_run_ns(thread) > get_wait_state(thread)->schedstat.run_ns;
}

/* With `polls_all`, also polls the threads that are not due, and records their sleeps so far. */
static void poll_threads(struct waits *waits, uint64_t now_ns, bool polls_all)
{
    size_t thread_count = 0;
    waits->all_backed_off = true;
    waits->has_sleeping_thread = false;
    run_history_clear(&waits->history);
    array_for_each(process, &waits->target->processes)
        array_for_each(entry, &(*process)->threads) {
            struct target_thread *thread = *entry;
            if (!thread->records_waits || !thread->is_selected)
                continue;
            if (!waits->is_stopped && (polls_all || is_poll_due(thread, now_ns)))
                poll_thread(waits, thread, now_ns);
            if (get_wait_state(thread) && (polls_all || thread->is_gone))
                record_sleep_until(waits, get_wait_state(thread),
                                   get_wait_state(thread)->polled_ns);
            if (thread->is_gone)
                continue;
            thread_count++;
            waits->all_backed_off &= get_wait_state(thread) && get_wait_state(thread)->next_poll_ns;
        }
    waits->thread_count = thread_count;
    waits->round_ns = now_ns;
}

static uint64_t get_round_interval_ns(const struct waits *waits)
{
    uint64_t period_ns = waits->builder->period_ns;
    if (waits->round_ns < waits->loop_until_ns)
        return waits->clock.period_ns;
    return MAX(FRAME_ROUND_INTERVAL_NS * MIN(period_ns, NS_PER_MS) / NS_PER_MS,
               waits->clock.period_ns);
}

/* The rounds of --wall are at random times. */
static uint64_t find_next_round_ns(struct waits *waits)
{
    /* Threads with long poll intervals are polled in batches. */
    uint64_t batch_delay_ns =
        waits->all_backed_off ? waits->thread_count * POLL_SPACING_NS / BACKOFF_RATIO : 0;
    if (!waits->target->options->wall)
        return waits->round_ns + MAX(get_round_interval_ns(waits), batch_delay_ns);
    uint64_t number = tick_clock_find_next(&waits->clock, get_monotonic_ns() + batch_delay_ns);
    return tick_clock_get_due_ns(&waits->clock, number);
}

static uint64_t poll_waits(struct observer *observer, uint64_t now_ns, bool)
{
    struct waits *waits = (struct waits *)observer;
    uint64_t slack_ns = waits->target->options->wall ? 0 : get_round_interval_ns(waits) / 2;
    if (now_ns + slack_ns < waits->due_ns && waits->due_ns != NEVER)
        return waits->due_ns;
    poll_threads(waits, now_ns, false);
    return waits->due_ns = waits->thread_count ? find_next_round_ns(waits) : NEVER;
}

bool waits_has_sleeping_thread(const struct observer *observer)
{
    return ((const struct waits *)observer)->has_sleeping_thread;
}

static void flush_waits(struct observer *observer, uint64_t now_ns)
{
    poll_threads((struct waits *)observer, now_ns, true);
}

static void stop_waits(struct observer *observer)
{
    flush_waits(observer, get_monotonic_ns());
    ((struct waits *)observer)->is_stopped = true;
}

static void destroy_waits(struct observer *observer)
{
    struct waits *waits = (struct waits *)observer;
    capture_destroy(waits->capture);
    run_history_deinit(&waits->history);
    free(waits);
}

struct observer *waits_create(struct target *target, struct profile_builder *builder,
                              struct observer *zones, const struct observer *ptrace_engine)
{
    static const struct observer_ops ops = {.poll = poll_waits,
                                            .before_flush = flush_waits,
                                            .stop = stop_waits,
                                            .destroy = destroy_waits};
    struct waits *waits = allocate(1, sizeof *waits);
    *waits = (struct waits){.observer = {&ops},
                            .target = target,
                            .builder = builder,
                            .zones = zones,
                            .ptrace_engine = ptrace_engine,
                            .capture = capture_create(target->options->flat),
                            .clock = {.period_ns = MAX(builder->period_ns, NS_PER_MS / 2),
                                      .seed = get_monotonic_ns(),
                                      .block_ticks = 1},
                            .round_ns = get_monotonic_ns()};
    return &waits->observer;
}
