/* A process of the target: its identity, liveness, threads and address space.
 *
 * Sampling threads may use a process under reclaim_read_lock. A member that is neither atomic nor
 * constant belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_H
#define CSAMP_SAMPLER_LINUX_PROCESS_PROCESS_H

#include "sampler/linux/process/address_space.h"
#include "sampler/linux/process/process_title.h"
#include "sampler/linux/process/thread.h"
#include "sampler/record/config.h"

#include <time.h>

/* Why the ptrace engine cannot sample a process correctly or harmlessly. */
enum fallback_reason : uint8_t {
    FALLBACK_NONE,
    FALLBACK_PERMISSION,
    FALLBACK_DEBUGGER,
    FALLBACK_LEAK_CHECKER, /* it can be traced, but LeakSanitizer would then fail */
    FALLBACK_SYSCALL_BIAS,
    FALLBACK_INTERRUPTED_SYSCALL, /* it is still sampled if perf_event is refused */
};

/* Owned by process_scan.c. */
struct process_scan_state {
    int64_t unread_ns; /* growth of the process clock that no thread explains, since a full read */
    uint64_t full_read_cost_ns, next_full_read_ns;
    bool has_run_since_flush, has_run_since_scan;
};

/* Owned by the backend: what it has reported to the observers and to the user. */
struct process_report_state {
    uint32_t address_space_serial;
    enum fallback_reason fallback_reason;
    bool is_announced, has_abi_warning;
};

struct target_process {
    struct target *target;
    pid_t pid, inner_pid;
    uid_t uid;
    gid_t gid;
    clockid_t clock;
    char name[THREAD_NAME_BYTES];
    struct process_title title;
    atomic_bool is_gone;
    ARRAY(struct target_thread *) threads;

    _Atomic(enum engine_kind) engine;
    _Atomic(enum fallback_reason) fallback_reason;
    atomic_bool had_unsupported_abi;

    pthread_mutex_t address_space_lock;
    _Atomic(struct address_space *) address_space; /* nullptr until it is first needed */
    _Atomic(struct binary *) jit;
    /* An address in the code of an interpreter that unwinds its own generated code, or 0. */
    _Atomic uint64_t jit_interpreter_addr;

    struct process_account account;
    struct process_scan_state scan;
    struct process_report_state reported;
    void *slots[SLOT_OWNER_COUNT];
};

struct target_process *process_create(struct target *target, const struct task_status *status,
                                      clockid_t clock, enum engine_kind engine);
void process_destroy(void *process);

/* Returns the live thread that has this ID in the process's own PID namespace, or nullptr. */
struct target_thread *process_find_inner_thread(struct target_process *process, pid_t inner_tid);

/* Returns the ID of a live thread, through which the process's memory can be read, or 0. */
pid_t process_find_live_tid(const struct target_process *process);

/* Reads the CPU time of all its threads, including exited ones. False once it has been reaped. */
[[nodiscard]] bool process_read_clock(const struct target_process *process, uint64_t *clock_ns);

/* Reads the CPU time of the children that it has reaped, with a resolution of 10 ms. */
[[nodiscard]] bool process_read_children_time(const struct target_process *process,
                                              uint64_t *children_ns);

/* Returns the user whose permissions decide which of the process's files csamp may read. */
uid_t process_get_owner(const struct target_process *process, pid_t tid);

/* Returns the binary that represents its code outside ELF files. The caller releases it. */
struct binary *process_acquire_jit_binary(struct target_process *process, uid_t owner);

#endif
