#include "sampler/linux/process/process_scan.h"

#include "sampler/linux/process/sched_policy.h"

#include <unistd.h>

/* A scan is followed by this many times its own cost, and so is a read of all threads. */
constexpr uint64_t SCAN_COST_RATIO = 150;
constexpr uint64_t FULL_READ_COST_RATIO = 40;
constexpr pid_t MAX_PROBED_IDS = 4096;

static void add_listed_threads(struct target_process *process, bool is_preexisting)
{
    AUTO_ARRAY id_array tids = {};
    proc_list_threads(process->pid, &tids);
    array_for_each(tid, &tids)
        target_add_thread(process, (pid_t)*tid, is_preexisting);
    target_merge_pending(process->target);
}

static void add_listed_descendants(struct target *target, bool is_preexisting)
{
    AUTO_ARRAY id_array pids = {};
    proc_list_ids("/proc", &pids);
    /* IDs wrap around, so a child may be listed before its parent. */
    for (size_t known_count = SIZE_MAX; known_count != target->processes.count;) {
        known_count = target->processes.count;
        array_for_each(pid, &pids)
            target_discover_thread(target, (pid_t)*pid, is_preexisting);
        target_merge_pending(target);
    }
}

static void skip_history(struct target_process *process)
{
    struct schedstat schedstat;
    uint64_t clock_ns, children_ns;
    /* Its threads may have run since they were registered. */
    array_for_each(thread, &process->threads)
        if (thread_read_schedstat(*thread, &schedstat))
            accounting_skip_thread_history(*thread, schedstat.run_ns);
    if (process_read_clock(process, &clock_ns) && process_read_children_time(process, &children_ns))
        accounting_skip_process_history(process, clock_ns, children_ns);
}

void process_scan_init(struct process_scan *scan, struct target *target,
                       const observer_array *observers, bool is_preexisting)
{
    *scan = (struct process_scan){
        .target = target, .observers = observers, .last_pid_fd = proc_open_last_pid()};
    scan->last_id = is_preexisting ? proc_read_last_pid(scan->last_pid_fd) : target->root_pid;
    scan->retry_from_id = scan->last_id;
    target_discover_thread(target, target->root_pid, is_preexisting);
    target_merge_pending(target);
    if (!is_preexisting)
        return;
    add_listed_descendants(target, true);
    for (size_t i = 0; i < target->processes.count; i++) {
        add_listed_threads(target->processes.items[i], true);
        skip_history(target->processes.items[i]);
    }
}

void process_scan_deinit(struct process_scan *scan)
{
    close(scan->last_pid_fd);
}

/* The kernel allocates an ID shortly before /proc shows it, so each is probed in two scans. */
static void discover_new_tasks(struct process_scan *scan)
{
    pid_t last_id = proc_read_last_pid(scan->last_pid_fd), from_id = scan->retry_from_id;
    if (!last_id || last_id < from_id || last_id - from_id > MAX_PROBED_IDS) {
        add_listed_descendants(scan->target, false);
        scan->last_id = last_id;
    } else {
        for (pid_t id = from_id + 1; id <= last_id; id++)
            target_discover_thread(scan->target, id, false);
    }
    scan->retry_from_id = scan->last_id;
    scan->last_id = last_id;
    target_merge_pending(scan->target);
}

static void read_thread_time(const struct process_scan *scan, struct target_thread *thread)
{
    struct schedstat schedstat = {};
    uint64_t run_ns = thread_read_schedstat(thread, &schedstat)
                          ? accounting_update_thread(thread, schedstat.run_ns)
                          : 0;
    thread->process->scan.unread_ns -= (int64_t)run_ns;
    NOTIFY_OBSERVERS(scan->observers, thread_scanned, thread, &schedstat, run_ns, scan->started_ns);
    if (run_ns)
        thread->last_run_ns = scan->started_ns;
}

static void read_all_thread_times(const struct process_scan *scan, struct target_process *process)
{
    struct process_scan_state *state = &process->scan;
    uint64_t start_ns = get_monotonic_ns();
    array_for_each(thread, &process->threads)
        read_thread_time(scan, *thread);
    if (state->unread_ns > (int64_t)NS_PER_MS && !process->is_gone) {
        size_t known_count = process->threads.count;
        add_listed_threads(process, false);
        for (size_t i = known_count; i < process->threads.count; i++)
            read_thread_time(scan, process->threads.items[i]);
    }
    state->unread_ns = 0;
    state->full_read_cost_ns = get_monotonic_ns() - start_ns;
    state->next_full_read_ns = start_ns + state->full_read_cost_ns * FULL_READ_COST_RATIO;
}

/* Returns the time that it spent on a read of all threads. */
static uint64_t read_process_times(const struct process_scan *scan, struct target_process *process,
                                   bool reads_all)
{
    struct process_scan_state *state = &process->scan;
    uint64_t clock_ns;
    if (process->is_gone || !process_read_clock(process, &clock_ns) ||
        clock_ns < accounting_get_clock_ns(process)) {
        process->is_gone = true;
        array_for_each(thread, &process->threads) {
            (*thread)->is_gone = true;
            read_thread_time(scan, *thread);
        }
        return 0;
    }
    uint64_t run_ns = accounting_update_process(process, clock_ns);
    /* The scan after the last activity shows the observers which threads have blocked. */
    bool reads_active = !reads_all && (run_ns || state->has_run_since_scan);
    state->has_run_since_scan = run_ns;
    state->has_run_since_flush |= state->has_run_since_scan;
    state->unread_ns += (int64_t)run_ns;
    if (reads_active)
        array_for_each(thread, &process->threads)
            if (thread_is_active(*thread, scan->started_ns))
                read_thread_time(scan, *thread);
    /* Time that the active threads do not explain means that an inactive one has woken. */
    bool is_full_read_due = state->unread_ns > (int64_t)state->full_read_cost_ns &&
                            scan->started_ns >= state->next_full_read_ns;
    if (reads_all ? !state->has_run_since_flush : !is_full_read_due)
        return 0;
    read_all_thread_times(scan, process);
    return state->full_read_cost_ns;
}

void process_scan_run(struct process_scan *scan, uint64_t now_ns, bool reads_all)
{
    struct target *target = scan->target;
    uint64_t previous_ns = scan->started_ns, full_reads_ns = 0;
    scan->started_ns = now_ns;
    discover_new_tasks(scan);
    /* On a busy machine, the wall clock would make any scan look expensive. */
    uint64_t start_cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < target->processes.count; i++)
        full_reads_ns += read_process_times(scan, target->processes.items[i], reads_all);
    target->previous_scan_ns = previous_ns;
    uint64_t cost_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    cost_ns -= MIN(cost_ns, full_reads_ns);
    scan->due_ns = now_ns + MAX(SCAN_INTERVAL_NS, cost_ns * SCAN_COST_RATIO);
}

static void refresh_thread_names(struct target_process *process, struct profile_builder *builder)
{
    array_for_each(entry, &process->threads) {
        struct target_thread *thread = *entry;
        /* An idle thread can keep unattributed time until the end, but its name is already known.
         */
        bool has_new_time = accounting_get_unattributed_ns(thread) &&
                            thread_is_active(thread, thread->name_time_ns);
        /* The first thread also gets the CPU time that belongs to no known thread. */
        bool is_in_span = (entry == process->threads.items && process->scan.has_run_since_flush) ||
                          thread->recorded.unattributed_samples || has_new_time;
        if (thread->is_selected && is_in_span)
            thread_refresh_name(thread, builder);
    }
}

bool process_scan_prepare_flush(struct process_scan *scan, struct profile_builder *builder)
{
    struct target *target = scan->target;
    uint64_t time_ns;
    array_for_each(entry, &target->processes) {
        struct target_process *process = *entry;
        refresh_thread_names(process, builder);
        if (process->scan.has_run_since_flush && !process->is_gone &&
            process_read_children_time(process, &time_ns))
            accounting_update_children(process, time_ns);
        process->scan.has_run_since_flush = false;
    }
    bool is_consistent = true;
    array_for_each(process, &target->processes) {
        if ((*process)->is_gone)
            continue;
        if (process_read_clock(*process, &time_ns)) {
            accounting_correct_exec(*process, time_ns);
        } else {
            accounting_add_ambiguous_process(*process);
            is_consistent = false;
        }
    }
    return is_consistent;
}
