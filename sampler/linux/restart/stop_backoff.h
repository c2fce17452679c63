/* Suspends the stops of a thread that they would harm. restart_allows_stop reads this state. Only
 * the tracer that has stopped the thread may call these functions. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_STOP_BACKOFF_H
#define CSAMP_SAMPLER_LINUX_RESTART_STOP_BACKOFF_H

#include "sampler/linux/process/registry.h"

/* Suspends stops until the stub overwrites RERUN_WHOLE_CALL at `marker_addr`, which it does when
 * the call returns. A timeout covers a signal handler that never returns to the stub. */
void backoff_wait_for_rerun(struct target_thread *thread, uint64_t marker_addr);

/* For a rerun that was interrupted after that timeout: waits again, with twice the timeout. */
void backoff_extend_rerun_wait(struct target_thread *thread);

/* For a stop whose effect could not be undone. Repeated failures lengthen the backoff. */
void backoff_count_failure(struct target_thread *thread);

#endif
