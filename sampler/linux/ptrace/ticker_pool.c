#include "sampler/linux/ptrace/ticker_pool.h"

typedef ARRAY(struct assignment) assignment_array;

void pool_init(struct ticker_pool *pool, struct target *target, struct observer *zones)
{
    /* The kernel's mask covers every possible CPU, which can exceed the configured ones. */
    size_t mask_size = CPU_ALLOC_SIZE(MAX(target->cpu_count, 8 * CPU_SETSIZE));
    *pool =
        (struct ticker_pool){.context = {.zones = zones,
                                         .clock = {.period_ns = target->options->period_ns,
                                                   .seed = get_unix_time_ns(),
                                                   .block_ticks = MAX_BLOCK_TICKS},
                                         .lanes = allocate(target->cpu_count, sizeof(struct lane))},
                             .cpu_count = target->cpu_count,
                             .mask_size = mask_size,
                             .allowed_cpus = allocate(1, mask_size),
                             .server_cpus = allocate(1, mask_size)};
    sched_getaffinity(0, mask_size, pool->allowed_cpus);
    active_threads_init(&pool->context.threads, target);
}

/* Servers avoid the lanes and the unusable CPUs, if that leaves any. Returns true on a change. */
static bool update_server_cpus(struct ticker_pool *pool, const struct plan *plan, uint64_t now_ns)
{
    size_t size = pool->mask_size;
    AUTO_FREE cpu_set_t *cpus = memcpy(allocate(1, size), pool->allowed_cpus, size);
    for (int cpu = 0; cpu < pool->cpu_count; cpu++)
        if (pool->context.lanes[cpu].unusable_until_ns > now_ns)
            CPU_CLR_S(cpu, size, cpus);
    array_for_each(lane, &plan->lanes)
        if (lane->cpu != NO_CPU)
            CPU_CLR_S(lane->cpu, size, cpus);
    if (!CPU_COUNT_S(size, cpus))
        memset(cpus, 0xff, size);
    bool has_changed = !CPU_EQUAL_S(size, cpus, pool->server_cpus);
    memcpy(pool->server_cpus, cpus, size);
    return has_changed;
}

static void list_assignments(const struct plan *plan, assignment_array *assignments)
{
    array_for_each(lane, &plan->lanes) {
        bool is_first = lane == plan->lanes.items;
        struct assignment assignment = {.cpu = lane->cpu,
                                        .role = ROLE_PINNED,
                                        .is_scout = is_first && !lane->has_server,
                                        .has_server = lane->has_server,
                                        .clock_index = (uint8_t)lane->clock_index};
        if (lane->cpu != NO_CPU)
            array_push(assignments, assignment);
        assignment.role = ROLE_SERVER;
        assignment.is_scout = is_first;
        if (lane->has_server)
            array_push(assignments, assignment);
    }
}

static void assign_ticker(struct ticker_pool *pool, struct ticker *ticker,
                          struct assignment assignment)
{
    struct assignment old = atomic_exchange(&ticker->assignment, assignment);
    if (memcmp(&old, &assignment, sizeof old) == 0)
        return;
    if (old.role == ROLE_PINNED && pool->context.lanes[old.cpu].pinned_ticker == ticker &&
        (assignment.role != ROLE_PINNED || assignment.cpu != old.cpu))
        pool->context.lanes[old.cpu].pinned_ticker = nullptr;
    if (assignment.role == ROLE_PINNED)
        pool->context.lanes[assignment.cpu].pinned_ticker = ticker;
    ticker_wake(ticker);
}

/* Moves `ticker` to the CPUs of `assignment`, or starts one there if it is nullptr. Returns the
 * ticker, or nullptr on failure. */
static struct ticker *move_or_start_ticker(struct ticker_pool *pool, struct ticker *ticker,
                                           struct assignment assignment)
{
    AUTO_FREE cpu_set_t *lane_cpu = allocate(1, pool->mask_size);
    if (assignment.role == ROLE_PINNED)
        CPU_SET_S(assignment.cpu, pool->mask_size, lane_cpu);
    const cpu_set_t *cpus = assignment.role == ROLE_PINNED ? lane_cpu : pool->server_cpus;
    if (ticker && ticker->has_failed)
        return nullptr;
    if (ticker)
        return pthread_setaffinity_np(ticker->thread, pool->mask_size, cpus) == 0 ? ticker
                                                                                  : nullptr;
    if ((ticker = ticker_create(&pool->context, cpus, pool->mask_size)))
        array_push(&pool->tickers, ticker);
    return ticker;
}

/* Removes and returns the assignment for the same lane and role as `old`, or a parked one. */
static struct assignment take_matching_assignment(assignment_array *assignments,
                                                  struct assignment old)
{
    array_for_each(entry, assignments)
        if (entry->cpu == old.cpu && entry->role == old.role) {
            struct assignment assignment = *entry;
            array_remove(assignments, entry - assignments->items);
            return assignment;
        }
    return (struct assignment){};
}

bool pool_apply_plan(struct ticker_pool *pool, const struct plan *plan, uint64_t now_ns)
{
    AUTO_ARRAY assignment_array assignments = {};
    AUTO_ARRAY ARRAY(struct ticker *) parked = {};
    bool have_servers_moved = update_server_cpus(pool, plan, now_ns), is_applied = true;
    list_assignments(plan, &assignments);
    array_for_each(ticker, &pool->tickers) {
        struct assignment old = (*ticker)->assignment;
        struct assignment assignment = take_matching_assignment(&assignments, old);
        /* A parked ticker may have been starved on its CPU, and still have a stop to serve. */
        bool is_parking = assignment.role == ROLE_PARKED && old.role == ROLE_PINNED;
        if (is_parking || (assignment.role == ROLE_SERVER && have_servers_moved))
            move_or_start_ticker(pool, *ticker, assignment);
        if (assignment.role == ROLE_PARKED)
            array_push(&parked, *ticker);
        assign_ticker(pool, *ticker, assignment);
    }
    array_for_each(assignment, &assignments) {
        struct ticker *ticker = move_or_start_ticker(
            pool, parked.count ? array_get_last(&parked) : nullptr, *assignment);
        if (ticker) {
            parked.count -= parked.count > 0;
            assign_ticker(pool, ticker, *assignment);
        } else if (assignment->cpu != NO_CPU) {
            lane_mark_unusable(&pool->context.lanes[assignment->cpu], now_ns);
            is_applied = false;
        }
    }
    return is_applied;
}

void pool_stop(struct ticker_pool *pool)
{
    pool->context.is_stopping = true;

    array_for_each(ticker, &pool->tickers)
        ticker_wake(*ticker);
    memset(pool->server_cpus, 0xff, pool->mask_size);
    array_for_each(ticker, &pool->tickers)
        for (;;) {
            struct timespec deadline = ns_to_timespec(get_unix_time_ns() + RECHECK_INTERVAL_NS);
            if (pthread_timedjoin_np((*ticker)->thread, nullptr, &deadline) == 0)
                break;
            /* It may be starved on its CPU. */
            pthread_setaffinity_np((*ticker)->thread, pool->mask_size, pool->server_cpus);
            ticker_wake(*ticker);
        }
}

void pool_deinit(struct ticker_pool *pool)
{
    array_for_each(ticker, &pool->tickers)
        ticker_destroy(*ticker);
    array_deinit(&pool->tickers);
    active_threads_deinit(&pool->context.threads);
    free(pool->context.lanes);
    free(pool->allowed_cpus);
    free(pool->server_cpus);
}
