#include "sampler/linux/perf/cpu_time.h"

#include "sampler/linux/perf/thread_state.h"

/* Samples may lead a reading of CPU time by this much. A larger lead is hypervisor steal time,
 * which the event counts and the scheduler does not. */
constexpr uint64_t MAX_LEAD_NS = 20 * NS_PER_MS;
/* The remaining samples are not scaled up to cover a longer loss. */
constexpr uint64_t MAX_SCALED_LOSS_NS = 100 * NS_PER_MS;

/* The scan cannot read a thread's final interval, and never discovers the shortest threads. */
static void finalize_exited_thread(struct target_thread *thread, uint64_t period_ns)
{
    struct schedstat schedstat;
    if (thread->is_gone || (get_perf_state(thread)->has_exited &&
                            !thread_read_schedstat(thread, &schedstat) && thread->is_gone))
        accounting_finalize_thread(thread, period_ns);
}

/* Each CPU's event may have a partly elapsed period. */
static uint64_t compute_unexplained_ns(const struct target_thread *thread, uint64_t period_ns)
{
    const struct perf_thread_state *state = get_perf_state(thread);
    uint64_t clocks = 1 + (uint64_t)__builtin_popcountll(state->cpu_mask);
    uint64_t run_ns = accounting_get_run_ns(thread);
    if (state->attachment != PERF_ATTACHED || run_ns < state->explained_ns + clocks * period_ns)
        return 0;
    return run_ns - state->explained_ns - clocks * period_ns / 2;
}

void perf_account_cpu_time(const struct perf_events *events, uint64_t lost_ns)
{
    AUTO_ARRAY ARRAY(struct target_thread *) threads = {};
    uint64_t total_ns = 0;
    array_for_each(process, &events->target->processes)
        if ((*process)->engine == ENGINE_PERF)
            array_append(&threads, (*process)->threads.items, (*process)->threads.count);
    array_for_each(thread, &threads) {
        finalize_exited_thread(*thread, events->period_ns);
        total_ns += compute_unexplained_ns(*thread, events->period_ns);
    }
    /* The kernel does not report whose samples it lost, so the loss is shared proportionally. */
    double kernel_share = 0;
    if (!events->samples_kernel && total_ns > lost_ns)
        kernel_share = (double)(total_ns - lost_ns) / (double)total_ns;
    double missed_share = 0;
    if (lost_ns > MAX_SCALED_LOSS_NS && total_ns)
        missed_share = (double)MIN(lost_ns, total_ns) / (double)total_ns;
    array_for_each(entry, &threads) {
        struct target_thread *thread = *entry;
        uint64_t own_ns = compute_unexplained_ns(thread, events->period_ns);
        accounting_add_kernel_time(thread, (uint64_t)((double)own_ns * kernel_share));
        accounting_add_missed_time(thread, (uint64_t)((double)own_ns * missed_share));
        get_perf_state(thread)->explained_ns = MIN(get_perf_state(thread)->explained_ns + own_ns,
                                                   accounting_get_run_ns(thread) + MAX_LEAD_NS);
    }
}
