/* Records the long waits of every thread, and what can have ended each, within a small CPU budget.
 * It is active in every recording. For a thread with records_waits, waits.c records the waits
 * themselves. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_LONG_WAITS_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_LONG_WAITS_H

#include "sampler/linux/process/observer.h"

/* `ptrace_engine` owns the context-switch log, and `frame_waits` is from waits_create. Both must
 * precede the result among the observers. */
struct observer *long_waits_create(struct target *target, struct profile_builder *builder,
                                   const struct observer *ptrace_engine,
                                   const struct observer *frame_waits);

#endif
