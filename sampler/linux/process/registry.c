#include "sampler/linux/process/registry.h"

#include "common/os/os.h"
#include "sampler/linux/process/listed_processes.h"
#include "sampler/linux/process/reaper.h"

#include <sys/sysinfo.h>
#include <unistd.h>

/* Reserved for binaries, the output and each ticker's own files. */
constexpr long RESERVED_FDS = 640;
constexpr long MAX_CACHED_FDS = 16384;

/* Returns the number of descriptors that may be opened per thread, in all. */
static long get_descriptor_budget(void)
{
    return MIN(getdtablesize(), MAX_CACHED_FDS) - RESERVED_FDS;
}

void target_init(struct target *target, const struct options *options, pid_t root_pid)
{
    *target = (struct target){.options = options,
                              .root_pid = root_pid,
                              .own_pid = getpid(),
                              .cpu_count = get_nprocs_conf(),
                              .binaries.lock = PTHREAD_MUTEX_INITIALIZER,
                              .spare_fds = get_descriptor_budget(),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    reclaim_init(&target->reclaimer);
}

void target_deinit(struct target *target)
{
    target_merge_pending(target);
    /* A retired thread may still point to a listed process. */
    reclaim_free_expired(&target->reclaimer, target->reclaimer.retired.count);
    array_for_each(process, &target->processes) {
        array_for_each(thread, &(*process)->threads)
            thread_destroy(*thread);
        process_destroy(*process);
    }
    reclaim_deinit(&target->reclaimer);
    binary_cache_deinit(&target->binaries);
    table_deinit(&target->threads_by_id);
    table_deinit(&target->processes_by_id);
    array_deinit(&target->pending_threads);
    array_deinit(&target->processes);
}

void target_register_slot(struct target *target, enum slot_owner owner, struct slot_ops ops)
{
    target->slot_ops[owner] = ops;
    target_merge_pending(target);
    array_for_each(process, &target->processes) {
        if (ops.create_process_state)
            (*process)->slots[owner] = ops.create_process_state(*process);
        if (ops.create_thread_state)
            array_for_each(thread, &(*process)->threads)
                (*thread)->slots[owner] = ops.create_thread_state(*thread);
    }
}

static struct target_thread *find_live_thread(const struct target *target, pid_t tid)
{
    uint32_t id = table_find(&target->threads_by_id, &tid);
    struct target_thread *thread = id == NOT_FOUND ? nullptr : target->threads_by_id.items[id].task;
    return thread && !thread->is_gone ? thread : nullptr;
}

static struct target_process *find_live_process(const struct target *target, pid_t pid)
{
    uint32_t id = table_find(&target->processes_by_id, &pid);
    struct target_process *found =
        id == NOT_FOUND ? nullptr : target->processes_by_id.items[id].task;
    return found && !found->is_gone ? found : nullptr;
}

struct target_thread *target_find_thread(struct target *target, pid_t tid)
{
    LOCK_SCOPE(&target->lock);
    return find_live_thread(target, tid);
}

struct target_thread *target_find_last_thread(struct target *target, pid_t tid)
{
    LOCK_SCOPE(&target->lock);
    uint32_t id = table_find(&target->threads_by_id, &tid);
    return id == NOT_FOUND ? nullptr : target->threads_by_id.items[id].task;
}

struct target_process *target_find_process(struct target *target, pid_t pid)
{
    LOCK_SCOPE(&target->lock);
    return find_live_process(target, pid);
}

/* The caller holds the lock. */
static void insert_thread(struct target_thread *thread)
{
    struct target *target = thread->process->target;
    thread->recorded.serial = ++target->thread_serial;
    table_intern_row(&target->threads_by_id, &(struct task_entry){.id = thread->tid})->task =
        thread;
    array_push(&target->pending_threads, thread);
}

/* Returns `thread`, or destroys it and returns the thread that was registered with its ID
 * concurrently. The caller holds the lock. */
static struct target_thread *register_thread(struct target_thread *thread)
{
    struct target *target = thread->process->target;
    struct target_thread *known = find_live_thread(target, thread->tid);
    if (known || thread->process->is_gone) {
        thread_destroy(thread);
        return known;
    }
    insert_thread(thread);
    return thread;
}

struct target_thread *target_add_thread(struct target_process *process, pid_t tid,
                                        bool is_preexisting)
{
    struct target_thread *thread = target_find_thread(process->target, tid);
    if (thread)
        return thread;
    thread = thread_create(process, tid, is_preexisting);
    LOCK_SCOPE(&process->target->lock);
    return register_thread(thread);
}

/* Orphans are reparented to this process, whose other children are csamp's own programs. */
static bool is_descendant(const struct target *target, const struct task_status *status)
{
    if (status->pid == target->own_pid)
        return false;
    /* The recording can outlast a launched command, whose ID may then be reused. */
    bool is_root = status->pid == target->root_pid &&
                   (!target->options->command || status->parent == target->own_pid);
    if (target->options->pids.count > 1)
        is_root = listed_processes_is_running(status->pid);
    if (is_root || find_live_process(target, status->parent))
        return true;
    return target->options->command && status->parent == target->own_pid &&
           !is_own_program(status->name);
}

/* Also registers the main thread. The caller holds the lock. */
static struct target_process *add_process(struct target *target, const struct task_status *status,
                                          clockid_t clock, bool is_preexisting)
{
    /* A child inherits perf events. */
    const struct target_process *parent = find_live_process(target, status->parent);
    bool inherits_events = parent && parent->engine == ENGINE_PERF;
    struct target_process *process = process_create(
        target, status, clock, inherits_events ? ENGINE_PERF : target->options->engine);
    table_intern_row(&target->processes_by_id, &(struct task_entry){.id = process->pid})->task =
        process;
    /* A thread of an earlier process may still have the ID. */
    struct target_thread *stale_thread = find_live_thread(target, process->pid);
    if (stale_thread)
        stale_thread->is_gone = true;
    register_thread(thread_create(process, process->pid, is_preexisting));
    return process;
}

struct target_thread *target_discover_thread(struct target *target, pid_t tid, bool is_preexisting)
{
    struct target_thread *known = target_find_thread(target, tid);
    struct task_status status;
    if (known || !proc_read_status(tid, &status))
        return known;
    pthread_mutex_lock(&target->lock);
    struct target_process *process = find_live_process(target, status.pid);
    clockid_t clock;
    if (!process && is_descendant(target, &status) && clock_getcpuclockid(status.pid, &clock) == 0)
        process = add_process(target, &status, clock, is_preexisting);
    pthread_mutex_unlock(&target->lock);
    return process ? target_add_thread(process, tid, is_preexisting) : nullptr;
}

static struct target_process *intern_process(struct target *target, pid_t pid,
                                             const struct target_process *parent)
{
    uint32_t id = table_find(&target->processes_by_id, &pid);
    if (id != NOT_FOUND)
        return target->processes_by_id.items[id].task;
    struct task_status status;
    clockid_t clock = 0;
    if (proc_read_status(pid, &status) && clock_getcpuclockid(pid, &clock) == 0)
        return add_process(target, &status, clock, false);
    status = (struct task_status){.pid = pid,
                                  .inner_pid = pid,
                                  .uid = parent ? parent->uid : getuid(),
                                  .gid = parent ? parent->gid : getgid()};
    struct target_process *process = add_process(target, &status, clock, false);
    process->is_gone = true;
    return process;
}

struct target_thread *target_intern_thread(struct target *target, pid_t pid, pid_t tid,
                                           const struct target_process *parent)
{
    LOCK_SCOPE(&target->lock);
    struct target_process *process = intern_process(target, pid, parent);
    uint32_t id = table_find(&target->threads_by_id, &tid);
    struct target_thread *thread = id == NOT_FOUND ? nullptr : target->threads_by_id.items[id].task;
    if (!thread || thread->process != process)
        insert_thread(thread = thread_create(process, tid, false));
    if (process->is_gone)
        thread->is_gone = true;
    return thread;
}

static void merge_pending_locked(struct target *target)
{
    array_for_each(thread, &target->pending_threads) {
        struct target_process *process = (*thread)->process;
        if (!process->threads.items)
            array_push(&target->processes, process);
        array_push(&process->threads, *thread);
    }
    target->pending_threads.count = 0;
}

void target_merge_pending(struct target *target)
{
    LOCK_SCOPE(&target->lock);
    merge_pending_locked(target);
}

#define REMOVE_TASK_ENTRY(table, key, object)                                                      \
    do {                                                                                           \
        uint32_t entry_id_ = table_find(table, key);                                               \
        if (entry_id_ != NOT_FOUND && (table)->items[entry_id_].task == (object))                  \
            table_remove(table, entry_id_);                                                        \
    } while (0)

void target_release_id(struct target_thread *thread)
{
    struct target_process *process = thread->process;
    struct target *target = process->target;
    LOCK_SCOPE(&target->lock);
    thread->is_gone = true;
    REMOVE_TASK_ENTRY(&target->threads_by_id, &thread->tid, thread);
    if (thread->tid == process->pid) {
        process->is_gone = true;
        REMOVE_TASK_ENTRY(&target->processes_by_id, &process->pid, process);
    }
}

static void retire_exited_threads(struct target_process *process)
{
    struct target *target = process->target;
    for (size_t i = process->threads.count; i-- > 0;) {
        struct target_thread *thread = process->threads.items[i];
        /* Setting is_seized keeps every tracer from seizing it from now on. */
        if (!thread->is_gone || thread->pin_count || accounting_get_unattributed_ns(thread) ||
            atomic_exchange(&thread->is_seized, true))
            continue;
        REMOVE_TASK_ENTRY(&target->threads_by_id, &thread->tid, thread);
        array_remove(&process->threads, i);
        reclaim_retire(&target->reclaimer, thread_destroy, thread);
    }
}

void target_retire_exited(struct target *target)
{
    LOCK_SCOPE(&target->lock);
    merge_pending_locked(target);
    for (size_t i = target->processes.count; i-- > 0;) {
        struct target_process *process = target->processes.items[i];
        retire_exited_threads(process);
        if (!process->is_gone || process->threads.count)
            continue;
        REMOVE_TASK_ENTRY(&target->processes_by_id, &process->pid, process);
        array_remove(&target->processes, i);
        reclaim_retire(&target->reclaimer, process_destroy, process);
    }
}
