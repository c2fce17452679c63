#include "sampler/linux/process/cpu_accounting.h"

#include "sampler/linux/process/registry.h"

#include <math.h>

/* The last reading of an exited thread misses its final interval, and many short-lived threads are
 * never read. Below this many periods, the sample count is the better estimate of its time. */
constexpr uint64_t SHORT_THREAD_PERIODS = 8;
/* A thread that has existed for this many flushes is not short-lived. */
constexpr uint8_t LONG_LIVED_FLUSHES = 2;
/* Limits the time that a sample represents in addition to its own tick. */
constexpr uint64_t MAX_TICKS_PER_SAMPLE = 4;
/* /proc gives the time of a process's children as two numbers, each truncated to 10 ms. */
constexpr int64_t REAPED_ERROR_NS = 40 * NS_PER_MS;
/* Thinned threads are pooled if they have this many samples in all, but fewer than this each. */
constexpr uint64_t MIN_POOLED_SAMPLES = 4;
constexpr uint64_t MAX_POOLED_SAMPLES_PER_THREAD = 4;
constexpr int64_t MIN_DOUBLE_COUNT_NS = 20 * NS_PER_MS;
constexpr uint32_t MIN_GROUP_SAMPLES = 24;
/* A thread's samples have equal weights unless it lost one tick in this many, or equal weights
 * would move one part in MISPLACED_TIME_RATIO of its time across the end of a group. */
constexpr uint64_t LOST_TICK_RATIO = 16;
constexpr double MISPLACED_TIME_RATIO = 100;

/* The parameters of one call of accounting_attribute_cpu_time. */
struct attribution {
    struct profile_builder *builder;
    uint64_t tick_ns; /* the time that one tick represents, allowing for lost ticks */
    bool is_final;
};

/* Threads whose samples share one total. */
struct thread_pool {
    ARRAY(struct target_thread *) threads;
    uint64_t sample_count;
};

void accounting_set_policy(struct target_process *process, struct accounting_policy policy)
{
    process->account.policy = policy;
}

void accounting_skip_thread_history(struct target_thread *thread, uint64_t run_ns)
{
    thread->account.run_ns = thread->account.attributed_ns = run_ns;
    thread->account.flush_count = LONG_LIVED_FLUSHES;
}

void accounting_skip_process_history(struct target_process *process, uint64_t clock_ns,
                                     uint64_t children_ns)
{
    process->account.clock_ns = clock_ns;
    process->account.children_ns = children_ns;
}

uint64_t accounting_update_thread(struct target_thread *thread, uint64_t run_ns)
{
    struct thread_account *account = &thread->account;
    /* After an exec from a secondary thread, the main thread's ID shows that thread's time. All of
     * it counts as new, until accounting_correct_exec removes what that thread already had. The
     * subtraction may wrap, which preserves the unattributed difference. */
    if (run_ns < account->run_ns) {
        account->attributed_ns -= account->run_ns;
        account->exec_run_ns += account->run_ns;
        account->run_ns = 0;
    }
    uint64_t growth_ns = run_ns - account->run_ns;
    account->run_ns = run_ns;
    thread->process->account.unexplained_ns -= (int64_t)growth_ns;
    return growth_ns;
}

uint64_t accounting_update_process(struct target_process *process, uint64_t clock_ns)
{
    uint64_t growth_ns = clock_ns - process->account.clock_ns;
    process->account.clock_ns = clock_ns;
    process->account.unexplained_ns += (int64_t)growth_ns;
    return growth_ns;
}

void accounting_update_children(struct target_process *process, uint64_t children_ns)
{
    process->target->account.reaped_ns += (int64_t)(children_ns - process->account.children_ns);
    process->account.children_ns = children_ns;
}

static uint32_t get_group_size(uint64_t period_ns)
{
    return MAX(MIN_GROUP_SAMPLES, (uint32_t)(NS_PER_SECOND / period_ns / MAX_SAMPLE_GROUPS));
}

void accounting_count_sample(struct target_thread *thread, uint64_t run_ns, uint64_t period_ns)
{
    struct thread_account *account = &thread->account;
    if (thread->recorded.unattributed_samples % get_group_size(period_ns) == 0 &&
        account->group_count < MAX_SAMPLE_GROUPS - 1)
        account->group_end_ns[account->group_count++] = run_ns;
}

void accounting_add_ambiguous_process(const struct target_process *process)
{
    process->target->account.ambiguous_ns +=
        process->account.clock_ns + process->account.children_ns;
}

static struct target_thread *find_main_thread(const struct target_process *process)
{
    array_for_each(thread, &process->threads)
        if ((*thread)->tid == process->pid && !(*thread)->is_gone)
            return *thread;
    return nullptr;
}

void accounting_correct_exec(struct target_process *process, uint64_t clock_ns)
{
    struct process_account *account = &process->account;
    /* The threads were read after account->clock_ns, and may have run in between. */
    int64_t excess_ns = -account->unexplained_ns - (int64_t)(clock_ns - account->clock_ns);
    struct target_thread *thread =
        excess_ns >= MIN_DOUBLE_COUNT_NS ? find_main_thread(process) : nullptr;
    if (!thread)
        return;
    uint64_t duplicate_ns = MIN((uint64_t)excess_ns, accounting_get_unattributed_ns(thread));
    thread->account.attributed_ns += duplicate_ns;
    account->unexplained_ns += (int64_t)duplicate_ns;
}

void accounting_finalize_thread(struct target_thread *thread, uint64_t period_ns)
{
    const struct thread_account *account = &thread->account;
    uint64_t run_ns = account->attributed_ns + account->kernel_ns +
                      thread->recorded.unattributed_samples * period_ns;
    if ((int64_t)(run_ns - account->run_ns) > 0)
        accounting_update_thread(thread, run_ns);
}

void accounting_add_kernel_time(struct target_thread *thread, uint64_t time_ns)
{
    thread->account.kernel_ns += time_ns;
}

void accounting_add_missed_time(struct target_thread *thread, uint64_t time_ns)
{
    thread->account.missed_ns += time_ns;
}

void accounting_set_unsampled(struct target_thread *thread, bool is_unsampled)
{
    thread->account.is_unsampled = is_unsampled;
}

void accounting_set_thinned(struct target_thread *thread, bool is_thinned)
{
    thread->account.is_thinned = is_thinned;
}

void accounting_add_ticks(struct target *target, uint64_t due_count, uint64_t taken_count)
{
    target->account.ticks_due += due_count;
    target->account.ticks_taken += taken_count;
}

uint64_t accounting_get_run_ns(const struct target_thread *thread)
{
    return thread->account.run_ns;
}

uint64_t accounting_get_unattributed_ns(const struct target_thread *thread)
{
    return thread->account.run_ns - thread->account.attributed_ns;
}

uint64_t accounting_get_clock_ns(const struct target_process *process)
{
    return process->account.clock_ns;
}

/* The samples per CPU second vary as other load comes and goes, so equal weights would overstate
 * whatever the thread did while it had a CPU to itself. */
static void weigh_sample_groups(struct profile_builder *builder, struct target_thread *thread,
                                uint64_t cpu_ns)
{
    const struct thread_account *account = &thread->account;
    uint32_t group_size = get_group_size(builder->period_ns);
    uint64_t sample_count = thread->recorded.unattributed_samples;
    uint64_t span_ns = accounting_get_unattributed_ns(thread), start_ns = 0;
    /* The last group also takes the samples that do not fill one. */
    size_t count = MIN(sample_count / group_size, account->group_count + 1U);
    if (count < 2 || !span_ns)
        return;
    bool is_uneven = cpu_ns - cpu_ns / LOST_TICK_RATIO > sample_count * builder->period_ns;
    uint64_t base_ns = account->attributed_ns + account->exec_run_ns;
    uint64_t weights_ns[MAX_SAMPLE_GROUPS];
    for (size_t i = 0; i < count; i++) {
        bool is_last = i == count - 1;
        if (i && !is_last && account->group_end_ns[i] < account->group_end_ns[i - 1])
            base_ns = account->attributed_ns; /* this reading is from after the exec */
        uint64_t end_ns = is_last ? span_ns : account->group_end_ns[i] - base_ns;
        /* The readings can be out of order, or include time that went to a marker. */
        if (end_ns <= start_ns || end_ns > span_ns)
            return;
        double group_ns = (double)cpu_ns * (double)(end_ns - start_ns) / (double)span_ns;
        uint64_t group_samples = is_last ? sample_count - i * group_size : group_size;
        weights_ns[i] = MAX((uint64_t)group_ns / group_samples, 1);
        double equal_share = (double)(i * group_size + group_samples) / (double)sample_count;
        is_uneven |=
            fabs((double)end_ns / (double)span_ns - equal_share) * MISPLACED_TIME_RATIO > 1;
        start_ns = end_ns;
    }
    if (is_uneven)
        builder_set_sample_weights(builder, &thread->recorded, group_size, weights_ns, count);
}

/* Divides `cpu_ns` among the thread's new samples, and clears its unattributed time. */
static void attribute_to_samples(const struct attribution *attribution,
                                 struct target_thread *thread, uint64_t cpu_ns)
{
    struct profile_builder *builder = attribution->builder;
    uint64_t sample_count = thread->recorded.unattributed_samples;
    uint64_t sampled_ns = sample_count ? cpu_ns : 0;
    weigh_sample_groups(builder, thread, sampled_ns);
    thread->account.group_count = 0;
    thread->account.exec_run_ns = 0;
    thread->account.attributed_ns = thread->account.run_ns;
    if (!thread->is_selected || (!sample_count && !cpu_ns))
        return;
    /* A short remainder would have gone to the next sample, so the previous one is as good. */
    bool uses_last_sample =
        thread->process->account.policy.ticks_on_wall_clock &&
        thread->recorded.epoch == builder->epoch && thread->recorded.last_stack &&
        cpu_ns <= MAX_TICKS_PER_SAMPLE * MAX(attribution->tick_ns, thread->account.sample_ns);
    if (sample_count)
        thread->account.sample_ns = cpu_ns / sample_count;
    builder_attribute_cpu_time(builder, &thread->recorded, sampled_ns, cpu_ns - sampled_ns,
                               uses_last_sample ? nullptr : MARKER_UNSAMPLED);
}

static void attribute_to_marker(const struct attribution *attribution, struct target_thread *thread,
                                uint64_t cpu_ns, const char *marker)
{
    if (thread->is_selected && cpu_ns)
        builder_attribute_cpu_time(attribution->builder, &thread->recorded, 0, cpu_ns, marker);
}

/* Marks up to `limit_ns` of the thread's time as attributed, and returns the amount. */
static uint64_t take_unattributed_ns(struct target_thread *thread, uint64_t limit_ns)
{
    uint64_t time_ns = MIN(limit_ns, accounting_get_unattributed_ns(thread));
    thread->account.attributed_ns += time_ns;
    return time_ns;
}

static void attribute_thread(const struct attribution *attribution, struct target_thread *thread)
{
    struct thread_account *account = &thread->account;
    uint64_t kernel_ns = take_unattributed_ns(thread, account->kernel_ns);
    uint64_t missed_ns = take_unattributed_ns(thread, account->missed_ns);
    account->kernel_ns -= kernel_ns;
    account->missed_ns = 0;
    account->flush_count += account->flush_count < LONG_LIVED_FLUSHES;
    if (thread->recorded.unattributed_samples || thread->is_gone || account->is_unsampled ||
        attribution->is_final)
        attribute_to_samples(attribution, thread, accounting_get_unattributed_ns(thread));
    attribute_to_marker(attribution, thread, missed_ns, MARKER_UNSAMPLED);
    attribute_to_marker(attribution, thread, kernel_ns, MARKER_KERNEL);
    if (thread->is_selected)
        attribution->builder->kernel_ns += kernel_ns;
}

/* On average, an exited thread ran for one period after its last sample. */
static void add_final_interval(struct target_thread *thread, uint64_t period_ns)
{
    const struct target_process *process = thread->process;
    int64_t interval_ns = (int64_t)period_ns;
    if (!process->is_gone)
        interval_ns = MIN(interval_ns, MAX(process->account.unexplained_ns, 0));
    accounting_update_thread(thread, thread->account.run_ns + (uint64_t)interval_ns);
}

/* Adds the exited short-lived threads to `pool`, returning their time to the process's unexplained
 * time, and attributes the time of the others. */
static void attribute_threads(const struct attribution *attribution, struct target_process *process,
                              struct thread_pool *pool)
{
    uint64_t period_ns = attribution->builder->period_ns;
    array_for_each(entry, &process->threads) {
        struct target_thread *thread = *entry;
        bool needs_estimate = process->account.policy.ticks_on_wall_clock && thread->is_gone;
        if (needs_estimate && thread->account.flush_count < LONG_LIVED_FLUSHES &&
            thread->account.run_ns < SHORT_THREAD_PERIODS * period_ns) {
            process->account.unexplained_ns += (int64_t)accounting_get_unattributed_ns(thread);
            pool->sample_count += thread->recorded.unattributed_samples;
            array_push(&pool->threads, thread);
            continue;
        }
        if (needs_estimate && thread->recorded.unattributed_samples)
            add_final_interval(thread, period_ns);
        attribute_thread(attribution, thread);
    }
}

/* Gives each sample of the pool `sample_ns`, empties the pool, and returns the total. */
static int64_t attribute_pool(const struct attribution *attribution, struct thread_pool *pool,
                              uint64_t sample_ns)
{
    array_for_each(thread, &pool->threads)
        attribute_to_samples(attribution, *thread,
                             (*thread)->recorded.unattributed_samples * sample_ns);
    array_deinit(&pool->threads);
    return (int64_t)(pool->sample_count * sample_ns);
}

static uint64_t compute_sample_ns(const struct attribution *attribution,
                                  const struct thread_pool *pool, int64_t total_ns)
{
    uint64_t sample_ns = (uint64_t)MAX(total_ns, 0) / MAX(pool->sample_count, 1);
    return MIN(sample_ns, MAX_TICKS_PER_SAMPLE * attribution->tick_ns);
}

/* The process clock gives the total of its short-lived threads, unless --tid excludes some. */
static void attribute_live_process(const struct attribution *attribution,
                                   struct target_process *process)
{
    struct process_account *account = &process->account;
    struct thread_pool pool = {};
    attribute_threads(attribution, process, &pool);
    bool has_total = !process->target->options->tids.count;
    uint64_t sample_ns = has_total ? compute_sample_ns(attribution, &pool, account->unexplained_ns)
                                   : attribution->tick_ns;
    account->unexplained_ns -= attribute_pool(attribution, &pool, sample_ns);
    if (has_total && process->threads.count &&
        account->unexplained_ns >
            (int64_t)(SHORT_THREAD_PERIODS * attribution->builder->period_ns)) {
        attribute_to_marker(attribution, process->threads.items[0],
                            (uint64_t)account->unexplained_ns, MARKER_UNSAMPLED);
        account->unexplained_ns = 0;
    }
}

/* A process that is sampled on its own CPU clock has no sample for its last partial period, or for
 * its exit. Divides the time that the parents report beyond the attributed time among the exited
 * processes of that kind. */
static void attribute_process_remainders(const struct attribution *attribution,
                                         struct target *target, const struct thread_pool *pool)
{
    AUTO_ARRAY ARRAY(struct target_thread *) threads = {};
    array_for_each(process, &target->processes)
        if ((*process)->is_gone && !(*process)->account.policy.ticks_on_wall_clock &&
            (*process)->threads.count)
            array_push(&threads, (*process)->threads.items[0]);
    struct target_account *totals = &target->account;
    int64_t remainder_ns = totals->reaped_ns - (int64_t)totals->ambiguous_ns -
                           (int64_t)(pool->sample_count * attribution->tick_ns);
    if (!threads.count || remainder_ns < REAPED_ERROR_NS)
        return;
    uint64_t share_ns = (uint64_t)remainder_ns / threads.count;
    array_for_each(thread, &threads)
        attribute_to_marker(attribution, *thread, share_ns, MARKER_UNSAMPLED);
    totals->reaped_ns -= (int64_t)(share_ns * threads.count);
}

/* Parents report the total of exited processes, including those that were never discovered. That
 * excludes orphans and children that are not waited for; each sample then represents one tick. */
static void attribute_exited_processes(const struct attribution *attribution, struct target *target,
                                       struct thread_pool *pool, bool is_consistent)
{
    int64_t *reaped_ns = &target->account.reaped_ns;
    uint64_t sample_ns = compute_sample_ns(attribution, pool, *reaped_ns);
    bool is_plausible = is_consistent && sample_ns >= attribution->tick_ns / 2;
    *reaped_ns -=
        attribute_pool(attribution, pool, is_plausible ? sample_ns : attribution->tick_ns);
    if (!is_consistent || llabs(*reaped_ns) < REAPED_ERROR_NS)
        return;
    struct target_thread *root = target_find_thread(target, target->root_pid);
    if (*reaped_ns > 0 && root)
        attribute_to_marker(attribution, root, (uint64_t)*reaped_ns, MARKER_UNSAMPLED);
    *reaped_ns = 0;
}

static void attribute_thinned_threads(const struct attribution *attribution,
                                      const struct target *target)
{
    struct thread_pool pool = {};
    uint64_t total_ns = 0;
    array_for_each(process, &target->processes)
        array_for_each(entry, &(*process)->threads) {
            struct target_thread *thread = *entry;
            uint64_t cpu_ns = accounting_get_unattributed_ns(thread);
            if (!thread->account.is_thinned || thread->account.missed_ns || !cpu_ns ||
                !(*process)->account.policy.ticks_on_wall_clock)
                continue;
            total_ns += cpu_ns;
            pool.sample_count += thread->recorded.unattributed_samples;
            array_push(&pool.threads, thread);
        }
    if (pool.sample_count >= MIN_POOLED_SAMPLES &&
        pool.sample_count < MAX_POOLED_SAMPLES_PER_THREAD * pool.threads.count)
        attribute_pool(attribution, &pool, total_ns / pool.sample_count);
    array_deinit(&pool.threads);
}

void accounting_attribute_cpu_time(struct target *target, struct profile_builder *builder,
                                   struct attribution_options options)
{
    struct target_account *totals = &target->account;
    struct attribution attribution = {.builder = builder,
                                      .tick_ns = builder->period_ns * MAX(totals->ticks_due, 1) /
                                                 MAX(totals->ticks_taken, 1),
                                      .is_final = options.is_final};
    totals->ticks_due = totals->ticks_taken = 0;
    attribute_thinned_threads(&attribution, target);
    struct thread_pool pool = {};
    array_for_each(entry, &target->processes) {
        struct target_process *process = *entry;
        struct process_account *account = &process->account;
        if (!process->is_gone) {
            attribute_live_process(&attribution, process);
            continue;
        }
        attribute_threads(&attribution, process, &pool);
        totals->reaped_ns +=
            account->unexplained_ns - (int64_t)(account->clock_ns + account->children_ns);
        *account = (struct process_account){.policy = account->policy};
    }
    if (target->options->tids.count)
        totals->reaped_ns = 0;
    attribute_process_remainders(&attribution, target, &pool);
    totals->ambiguous_ns = 0;
    attribute_exited_processes(&attribution, target, &pool, options.has_consistent_readings);
}
