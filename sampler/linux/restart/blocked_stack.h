/* Reads the stack of a blocked thread without stopping it. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_BLOCKED_STACK_H
#define CSAMP_SAMPLER_LINUX_RESTART_BLOCKED_STACK_H

#include "sampler/linux/process/stack_capture.h"

struct blocked_stack {
    struct blocked_call call;
    const char *call_name;
    struct recorded_stack stack; /* valid until the next use of the capture */
};

/* Returns false if the thread is not blocked. The result is valid only if the caller then finds
 * that the thread has not run meanwhile. */
[[nodiscard]] bool capture_blocked_stack(struct capture *capture, struct target_thread *thread,
                                         struct prefetch_pages *pages,
                                         struct blocked_stack *blocked);

#endif
