/* The registry of the target's processes and threads. Any thread may find and add them; only the
 * main thread iterates over them or removes them. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_REGISTRY_H
#define CSAMP_SAMPLER_LINUX_PROCESS_REGISTRY_H

#include "common/base/hash_table.h"
#include "sampler/linux/process/process.h"

struct task_entry {
    pid_t id;
    void *task;
};

struct target {
    const struct options *options;
    pid_t root_pid, own_pid;
    int cpu_count; /* configured CPUs */
    struct reclaimer reclaimer;
    struct binary_cache binaries;
    _Atomic long spare_fds; /* the budget for descriptors that are opened per thread */
    struct slot_ops slot_ops[SLOT_OWNER_COUNT];

    pthread_mutex_t lock; /* guards the next four members */
    TABLE(struct task_entry, sizeof(pid_t)) threads_by_id, processes_by_id;
    ARRAY(struct target_thread *) pending_threads; /* not yet in their process's list */
    uint32_t thread_serial;

    ARRAY(struct target_process *) processes;
    struct target_account account;
    /* When the scan before the latest began. A thread that has been blocked since then has been
     * reported as idle to the observers. */
    _Atomic uint64_t previous_scan_ns;
};

void target_init(struct target *target, const struct options *options, pid_t root_pid);
void target_deinit(struct target *target);

/* Creates the owner's slot in every present and future thread and process. Call it before a
 * sampling thread is started. */
void target_register_slot(struct target *target, enum slot_owner owner, struct slot_ops ops);

/* Each returns the live task with this ID, or nullptr. */
struct target_thread *target_find_thread(struct target *target, pid_t tid);
struct target_process *target_find_process(struct target *target, pid_t pid);

/* As target_find_thread, but the thread may have exited. */
struct target_thread *target_find_last_thread(struct target *target, pid_t tid);

/* Returns the thread `tid`, registered if it is new, or nullptr if it is not part of the target. */
struct target_thread *target_discover_thread(struct target *target, pid_t tid, bool is_preexisting);
struct target_thread *target_add_thread(struct target_process *process, pid_t tid,
                                        bool is_preexisting);

/* For the main thread. Returns the thread that last had these IDs, which are known to belong to the
 * target, registered if it is new. It and its process may have exited; `parent`, which may be
 * nullptr, then supplies the credentials that can no longer be read. */
struct target_thread *target_intern_thread(struct target *target, pid_t pid, pid_t tid,
                                           const struct target_process *parent);

/* Marks the thread as gone, and its process if it is the main thread, so the ID can be reused. */
void target_release_id(struct target_thread *thread);

/* Moves the newly registered threads and processes into the main thread's lists. */
void target_merge_pending(struct target *target);

/* Retires the tasks that are gone, unreferenced and have no CPU time left to attribute. */
void target_retire_exited(struct target *target);

#endif
