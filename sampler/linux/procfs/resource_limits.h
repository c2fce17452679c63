/* csamp's own resource limits: adapts to them, and names the one that made a call fail. */
#ifndef CSAMP_SAMPLER_LINUX_PROCFS_RESOURCE_LIMITS_H
#define CSAMP_SAMPLER_LINUX_PROCFS_RESOURCE_LIMITS_H

#include "common/base/error.h"

/* The highest descriptors are kept free for files that are open only briefly. */
constexpr int TRANSIENT_FD_COUNT = 16;

/* Raises the soft limits on descriptors and on the stack, and sets the stack size of new threads.
 * Fails if a hard limit is too low to record. Call it first. */
[[nodiscard]] bool limits_init(struct error *error);

/* Restores the original limits, in a process that is about to execute the user's command. */
void limits_restore(void);

/* Fails unless there is room for the command and the first sampling threads. */
[[nodiscard]] bool limits_check_tasks(struct error *error);

/* Returns advice for a failure of fork, pthread_create, mmap or open with `error_number`. */
const char *limits_get_advice(int error_number);

/* Remembers that the recording lacks data because a call failed with `error_number`. Ignores
 * errors other than EMFILE, EAGAIN and ENOMEM. Thread-safe, and preserves errno. */
void limits_record_failure(int error_number);

/* Returns each recorded error number once, and then 0. */
int limits_take_failure(void);

#endif
