/* Parsers for /proc. Each takes the NUL-terminated contents of a file, or one line of maps. */
#ifndef CSAMP_SAMPLER_LINUX_PROCFS_PROC_H
#define CSAMP_SAMPLER_LINUX_PROCFS_PROC_H

#include "common/base/array.h"
#include "sampler/record/profile_builder.h"

#include <sys/types.h>

struct schedstat {
    uint64_t run_ns;          /* updated at each context switch and scheduler tick */
    uint64_t queued_ns;       /* updated when it starts to run */
    uint64_t timeslice_count; /* how often it has started to run */
};

static inline bool schedstat_has_run(const struct schedstat *before, const struct schedstat *after)
{
    return before->run_ns != after->run_ns || before->timeslice_count != after->timeslice_count;
}

struct task_stat {
    char name[THREAD_NAME_BYTES];
    char state;
    pid_t parent;
    uint64_t page_faults, children_page_faults; /* minor and major */
    uint64_t user_ticks, system_ticks, children_ticks, start_ticks;
    int cpu, real_time_priority;
    bool may_be_32_bit; /* false if it certainly runs a 64-bit program */
};

struct task_status {
    char name[THREAD_NAME_BYTES];
    pid_t pid, parent, tracer;
    pid_t inner_pid, inner_tid; /* as its own PID namespace numbers them */
    uid_t uid, effective_uid;
    gid_t gid, effective_gid;
    bool no_new_privileges;
};

/* The user-mode position of a thread that is not running. */
struct blocked_call {
    long number; /* -1 outside a system call */
    uint64_t arguments[6];
    uint64_t sp, pc;
};

struct mapping {
    uint64_t start, end, file_offset, inode;
    bool executable, deleted;
    bool borders_other_file; /* set by proc_list_code_mappings */
    /* Set by proc_list_code_mappings: the start of the nearest lower mapping that may be the
     * headers of a PE image, if there is no gap in between; otherwise 0. */
    uint64_t header_addr;
    const char *path; /* without " (deleted)" */
};

bool parse_schedstat(const char *text, struct schedstat *schedstat);
bool parse_task_stat(const char *text, struct task_stat *stat);
bool parse_task_status(const char *text, struct task_status *status);
bool parse_blocked_call(const char *text, struct blocked_call *call); /* false if it is running */
bool parse_mapping(char *line, struct mapping *mapping);              /* `path` points into it */

/* The start of a task's sched file, up to and including se.exec_start, fits in this size. */
constexpr size_t SCHED_TEXT_BYTES = 320;

/* Parses se.exec_start: when the task last started or stopped running, or was last accounted, on
 * the scheduler clock of its CPU. */
bool parse_switch_time(const char *text, uint64_t *switch_ns);

/* Removes " (deleted)" from the end of a mapping's path. Returns true if it was present. */
bool strip_deleted_suffix(char *path);

/* Opens a path under /proc for reading. */
PRINTF_LIKE(1) int proc_open(const char *format, ...);

/* Reads from offset 0, and NUL-terminates `text`. */
bool proc_read(int fd, char *text, size_t size);
PRINTF_LIKE(3) bool proc_read_path(char *text, size_t size, const char *format, ...);

bool proc_read_status(pid_t tid, struct task_status *status);
/* The counters are the sums of all threads of `pid`, including exited ones. */
bool proc_read_process_stat(pid_t pid, struct task_stat *stat);

/* Appends the numeric entry names of `directory` to `ids`. */
void proc_list_ids(const char *directory, id_array *ids);
void proc_list_threads(pid_t pid, id_array *tids);

/* Returns the number in /proc/sys/kernel/`name`, or 0 if there is none. */
long proc_read_kernel_setting(const char *name);

/* Returns the result of `predicate` for the first thread of `pid` that has not exited; the main
 * thread may have. Without such a thread it returns false and sets errno to ESRCH. */
bool proc_test_live_thread(pid_t pid, bool (*predicate)(pid_t tid));

/* Returns a descriptor for proc_read_last_pid, or -1. */
int proc_open_last_pid(void);

/* Returns the last ID that the kernel allocated in this PID namespace, or 0 if it is unknown. */
pid_t proc_read_last_pid(int last_pid_fd);

/* Returns the number of runnable tasks in the system, including the caller. */
unsigned proc_read_runnable_count(int loadavg_fd);

/* Returns the idle time summed over all CPUs, in steps of 10 ms. `uptime_fd` is /proc/uptime. */
uint64_t proc_read_idle_ns(int uptime_fd);

/* Returns what the caller's time namespace adds to the kernel's CLOCK_MONOTONIC. */
int64_t proc_read_monotonic_offset_ns(void);

/* Returns the number of mappings, which is 0 for a thread that has exited. */
typedef void mapping_visitor(void *context, const struct mapping *mapping);
size_t proc_visit_mappings(pid_t tid, mapping_visitor *visit, void *context);

bool read_target_memory(pid_t tid, uint64_t runtime_addr, void *bytes, size_t size);
bool write_target_memory(pid_t tid, uint64_t runtime_addr, const void *bytes, size_t size);

#endif
