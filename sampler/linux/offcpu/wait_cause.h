/* Derives from a blocked thread's system call what can end its wait. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_WAIT_CAUSE_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_WAIT_CAUSE_H

#include "sampler/linux/restart/blocked_stack.h"

struct wait_cause {
    enum wakeup_source source;   /* unless the wait times out */
    uint64_t deadline_ns;        /* NEVER if it has no known timeout */
    uint32_t resource;           /* see struct wakeup */
    struct target_thread *owner; /* for WAKEUP_OWNER */
    bool is_mutex;               /* `owner` holds a mutex; otherwise it is being joined */
};

/* `thread` has been blocked since `start_ns`. Neither function uses `blocked->stack`. */
struct wait_cause read_wait_cause(struct target_thread *thread, const struct blocked_stack *blocked,
                                  uint64_t start_ns);

/* Returns the owner of the mutex that `thread` is blocked on, or nullptr. */
struct target_thread *find_lock_holder(struct target_thread *thread,
                                       const struct blocked_stack *blocked);

#endif
