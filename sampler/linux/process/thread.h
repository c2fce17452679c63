/* A thread of the target: its identity, liveness and /proc files.
 *
 * Sampling threads may use a thread under reclaim_read_lock. A member that is neither atomic nor
 * constant belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_THREAD_H
#define CSAMP_SAMPLER_LINUX_PROCESS_THREAD_H

#include "sampler/linux/process/cpu_accounting.h"
#include "sampler/linux/process/slot.h"
#include "sampler/linux/procfs/proc.h"

#include <stdatomic.h>

enum thread_file { FILE_SCHEDSTAT, FILE_STAT, FILE_SYSCALL, FILE_SCHED, THREAD_FILE_COUNT };

struct target_thread {
    struct target_process *process;
    pid_t tid;
    bool is_selected; /* by --tid */
    atomic_bool is_gone;
    atomic_bool is_seized;        /* by a tracer; this prevents its retirement */
    unsigned pin_count;           /* lists that point to it; they also prevent its retirement */
    _Atomic uint64_t last_run_ns; /* when it was last seen to have run */
    pid_t inner_tid;              /* 0 until process_find_inner_thread reads it */
    bool records_waits;           /* set it to record the thread's off-CPU time */
    struct recorded_thread recorded;
    uint64_t name_time_ns; /* when the name in `recorded` was valid */
    struct thread_account account;
    void *slots[SLOT_OWNER_COUNT];

    _Atomic int files[THREAD_FILE_COUNT]; /* cached descriptors, or 0 */
    _Atomic unsigned read_count;
};

/* A thread that is `is_preexisting` starts with all of its past CPU time attributed. */
struct target_thread *thread_create(struct target_process *process, pid_t tid, bool is_preexisting);
void thread_destroy(void *thread);

/* True if the thread ran in the second before `now_ns`. */
static inline bool thread_is_active(const struct target_thread *thread, uint64_t now_ns)
{
    return thread->last_run_ns + NS_PER_SECOND > now_ns;
}

/* Sets the name that the thread had at `time_ns`, unless a later name is known. */
void thread_set_name(struct target_thread *thread, struct profile_builder *builder,
                     const char *name, uint64_t time_ns);

/* Reads the thread's name. One that has exited without a name takes the name of its process. */
void thread_refresh_name(struct target_thread *thread, struct profile_builder *builder);

/* Each returns false, and sets `is_gone`, once the thread has exited. */
[[nodiscard]] bool thread_read_schedstat(struct target_thread *thread, struct schedstat *schedstat);
[[nodiscard]] bool thread_read_stat(struct target_thread *thread, struct task_stat *stat);
[[nodiscard]] bool thread_read_switch_time(struct target_thread *thread, uint64_t *switch_ns);
[[nodiscard]] bool thread_read_blocked_call(struct target_thread *thread,
                                            struct blocked_call *call);

#endif
