/* Private state that a module attaches to every thread and process of the target. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_SLOT_H
#define CSAMP_SAMPLER_LINUX_PROCESS_SLOT_H

#include <stdint.h>

struct target_process;
struct target_thread;

/* The index into `slots`. Only the owner knows the type of its slot. */
enum slot_owner : uint8_t {
    OWNER_RESTART,
    OWNER_PERF,
    OWNER_PTRACE,
    OWNER_OFFCPU,
    OWNER_LONG_WAITS,
    OWNER_ZONES,
    OWNER_BREAKPOINTS,
    OWNER_HEAP,
    OWNER_PAGE_FAULTS,
    SLOT_OWNER_COUNT,
};

/* A create hook returns the value of the slot. It runs on the thread that discovers the task,
 * before any other can find it, and possibly under the registry's lock. A destroy hook runs on the
 * main thread, possibly after the owner has been destroyed. Without a create hook the slot starts
 * as nullptr; without a destroy hook it is passed to free. */
struct slot_ops {
    void *(*create_thread_state)(struct target_thread *thread);
    void (*destroy_thread_state)(struct target_thread *thread);
    void *(*create_process_state)(struct target_process *process);
    void (*destroy_process_state)(struct target_process *process);
};

#endif
