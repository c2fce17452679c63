#include "sampler/linux/offcpu/run_history.h"

void run_history_deinit(struct run_history *history)
{
    free(history->runs.items);
    free(history->buffer);
}

static void load_cpu(struct run_history *history, const struct switch_log *log, int cpu)
{
    const struct context_switch *switches = history->buffer;
    size_t count =
        switch_log_read_since(log, cpu, history->since_ns, history->buffer, MAX_LOGGED_SWITCHES);
    if (!count)
        return;
    /* Duplicate records can take half of the ring. */
    if (count >= switch_log_get_capacity(log) / 3)
        history->complete_ns = MAX(history->complete_ns, switches[count - 1].time_ns);
    for (size_t i = 0; i < count; i++) {
        if (switches[i].is_out)
            continue;
        const struct context_switch *end = i ? &switches[i - 1] : nullptr;
        struct run_interval run = {switches[i].time_ns, NEVER, switches[i].tid, false};
        /* An exiting thread writes no record, so the next one may be another thread's. */
        if (end && end->tid == run.tid) {
            run.to_ns = end->time_ns;
            run.has_blocked = !end->is_preemption;
        } else if (end) {
            run.to_ns = end->time_ns;
        }
        array_push(&history->runs, run);
    }
    /* A thread that was running when it was attached has no earlier record. */
    const struct context_switch *oldest = &switches[count - 1];
    if (oldest->is_out && oldest->time_ns >= history->since_ns)
        array_push(&history->runs, (struct run_interval){oldest->time_ns - 1, oldest->time_ns,
                                                         oldest->tid, !oldest->is_preemption});
}

void run_history_load(struct run_history *history, const struct switch_log *log, int cpu_count,
                      uint64_t since_ns)
{
    if (!log || (history->since_ns && history->since_ns <= since_ns))
        return;
    if (!history->buffer)
        history->buffer = allocate(MAX_LOGGED_SWITCHES, sizeof *history->buffer);
    history->runs.count = history->complete_ns = 0;
    history->since_ns = since_ns;
    for (int cpu = 0; cpu < cpu_count; cpu++)
        load_cpu(history, log, cpu);
}

const struct run_interval *run_history_find_previous(const struct run_history *history, pid_t tid,
                                                     uint64_t time_ns)
{
    const struct run_interval *found = nullptr;
    array_for_each(run, &history->runs)
        if (run->tid == tid && run->from_ns < time_ns && (!found || run->from_ns > found->from_ns))
            found = run;
    return found;
}

const struct run_interval *run_history_find_next(const struct run_history *history, pid_t tid,
                                                 uint64_t time_ns)
{
    const struct run_interval *found = nullptr;
    array_for_each(run, &history->runs)
        if (run->tid == tid && run->from_ns > time_ns && (!found || run->from_ns < found->from_ns))
            found = run;
    return found;
}
