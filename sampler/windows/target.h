/* The profiled processes and threads. An open handle prevents reuse of the ID. */
#ifndef CSAMP_SAMPLER_WINDOWS_TARGET_H
#define CSAMP_SAMPLER_WINDOWS_TARGET_H

#include "sampler/record/config.h"
#include "sampler/windows/images.h"

struct target_thread {
    HANDLE handle;
    struct target_process *process;
    struct recorded_thread recorded;
    bool has_exited;
    uint64_t stack_low_addr, stack_end_addr;
    /* The thread's CPU clock, in the units of activity.h. */
    uint64_t clock, attributed_clock;
    uint64_t clock_advanced_ns, seen_running_ns, next_poll_ns;
};

struct thread_entry {
    uint32_t tid;
    struct target_thread *thread;
};

struct target_process {
    HANDLE handle;
    DWORD pid;
    char name[THREAD_NAME_BYTES];
    bool sampled; /* if false, its children may still be sampled */
    bool has_exited;
    uint64_t attributed_clock; /* the sum over its threads */
    TABLE(struct thread_entry, sizeof(uint32_t)) threads;
    struct images images;
};

struct target {
    const struct options *options;
    struct profile_builder *builder;
    ARRAY(struct target_process *) processes; /* the root is first */
    uint32_t thread_count;
    uint64_t started_unix_ns; /* CPU time before this is excluded */
    uint64_t threads_due_ns, children_due_ns;
};

/* Fails unless `process` is x64. `name` identifies it in the error. */
[[nodiscard]] bool check_architecture(HANDLE process, const char *name, struct error *error);

/* Returns a handle with the access rights for sampling, or nullptr if csamp cannot sample process
 * `pid`. */
HANDLE process_open(DWORD pid, struct error *error);

/* Returns the file name of the executable. The caller frees it. */
char *process_get_name(HANDLE process);

/* The caller keeps ownership of `root`. With `is_preexisting`, its past CPU time is excluded. */
void target_init(struct target *target, const struct options *options,
                 struct profile_builder *builder, HANDLE root, bool is_preexisting);
void target_deinit(struct target *target);

/* Scans for new and exited threads and child processes, if a scan is due. */
void target_scan_processes(struct target *target, uint64_t now_ns);

/* Removes exited threads and processes. Attribute their CPU time first. */
void target_remove_exited(struct target *target);

#endif
