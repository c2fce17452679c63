/* Reads the call stack of a thread that is not running, and verifies that the process's address
 * space is still current. Each sampling thread has its own capture. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_STACK_CAPTURE_H
#define CSAMP_SAMPLER_LINUX_PROCESS_STACK_CAPTURE_H

#include "sampler/linux/process/process.h"

constexpr size_t MAX_PREFETCH_PAGES = 48;

/* The pages that a thread's previous walk read, in ascending order. */
struct prefetch_pages {
    uint64_t addresses[MAX_PREFETCH_PAGES];
    size_t count;
    bool reaches_root; /* the walk was complete, so the last page holds the base of the stack */
    bool needs_other_memory; /* some walk has read data outside the stack */
    uint64_t anchored_addr;  /* in the code of an interpreter with anchors that a walk met, or 0 */
    bool needs_registers;    /* some walk has met an interpreter that needs them for each frame */
};

struct capture;

struct capture *capture_create(bool is_flat);
void capture_destroy(struct capture *capture);

/* Copies the thread's stack if `pages` show where that ends and it is small. The thread may then
 * be resumed before the next capture_stack, which uses the copy. Script frames are read now, and
 * if they need each frame's registers, the copy is also unwound now. */
[[nodiscard]] bool capture_copy_stack(struct capture *capture, const struct target_thread *thread,
                                      const struct unwind_registers *registers,
                                      const struct prefetch_pages *pages);

/* *stack is valid until the next call. `pages` are read in one system call, and then updated.
 * Returns false if the process can no longer be read. */
[[nodiscard]] bool capture_stack(struct capture *capture, struct target_thread *thread,
                                 const struct unwind_registers *registers,
                                 struct prefetch_pages *pages, struct recorded_stack *stack);

/* Makes the next capture_stack leave the checks that need no stop to capture_finish, which must
 * follow it. */
void capture_defer_checks(struct capture *capture);

/* Returns false if the stack of the latest capture_stack must be discarded. */
[[nodiscard]] bool capture_finish(struct capture *capture);

#endif
