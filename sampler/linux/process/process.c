#include "sampler/linux/process/process.h"

#include "sampler/linux/process/generated_code.h"
#include "sampler/linux/process/registry.h"

#include <unistd.h>

struct target_process *process_create(struct target *target, const struct task_status *status,
                                      clockid_t clock, enum engine_kind engine)
{
    struct target_process *process = allocate(1, sizeof *process);
    *process = (struct target_process){.target = target,
                                       .pid = status->pid,
                                       .inner_pid = status->inner_pid,
                                       .uid = status->uid,
                                       .gid = status->gid,
                                       .clock = clock,
                                       .engine = engine,
                                       .address_space_lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(process->name, status->name, sizeof process->name);
    for (size_t owner = 0; owner < SLOT_OWNER_COUNT; owner++)
        if (target->slot_ops[owner].create_process_state)
            process->slots[owner] = target->slot_ops[owner].create_process_state(process);
    return process;
}

void process_destroy(void *object)
{
    struct target_process *process = object;
    struct target *target = process->target;
    for (size_t owner = 0; owner < SLOT_OWNER_COUNT; owner++)
        if (target->slot_ops[owner].destroy_process_state)
            target->slot_ops[owner].destroy_process_state(process);
        else
            free(process->slots[owner]);
    address_space_destroy(process->address_space);
    if (process->jit)
        binary_cache_release(&target->binaries, process->jit);
    free(process->threads.items);
    free(process);
}

struct target_thread *process_find_inner_thread(struct target_process *process, pid_t inner_tid)
{
    if (process->inner_pid == process->pid) {
        struct target_thread *thread = target_find_thread(process->target, inner_tid);
        return thread && thread->process == process ? thread : nullptr;
    }
    array_for_each(entry, &process->threads) {
        struct target_thread *thread = *entry;
        struct task_status status;
        if (thread->is_gone)
            continue;
        if (!thread->inner_tid && proc_read_status(thread->tid, &status))
            thread->inner_tid = status.inner_tid;
        if (thread->inner_tid == inner_tid)
            return thread;
    }
    return nullptr;
}

pid_t process_find_live_tid(const struct target_process *process)
{
    struct task_stat stat;
    /* An exited main thread stays listed as a zombie, without memory. */
    array_for_each(thread, &process->threads)
        if (thread_read_stat(*thread, &stat) && stat.state != 'Z')
            return (*thread)->tid;
    return 0;
}

bool process_read_clock(const struct target_process *process, uint64_t *clock_ns)
{
    struct timespec time;
    if (clock_gettime(process->clock, &time) != 0)
        return false;
    *clock_ns = timespec_to_ns(time);
    return true;
}

bool process_read_children_time(const struct target_process *process, uint64_t *children_ns)
{
    struct task_stat stat;
    array_for_each(thread, &process->threads)
        if (thread_read_stat(*thread, &stat)) {
            *children_ns = stat.children_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
            return true;
        }
    return false;
}

uid_t process_get_owner(const struct target_process *process, pid_t tid)
{
    /* A service often starts as root and then changes to another user. */
    struct task_status status;
    return process->uid == 0 && proc_read_status(tid, &status) ? status.uid : process->uid;
}

struct binary *process_acquire_jit_binary(struct target_process *process, uid_t owner)
{
    struct binary_cache *binaries = &process->target->binaries;
    LOCK_SCOPE(&process->address_space_lock);
    if (!process->jit)
        process->jit = generated_code_open(binaries, process->pid, process->inner_pid, owner);
    binary_cache_retain(binaries, process->jit);
    return process->jit;
}
