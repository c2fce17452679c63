/* Records the time that each thread with records_waits spends blocked or in the run queue. It never
 * stops a thread: /proc gives the system call, SP and PC of a blocked one. */
#ifndef CSAMP_SAMPLER_LINUX_OFFCPU_WAITS_H
#define CSAMP_SAMPLER_LINUX_OFFCPU_WAITS_H

#include "sampler/linux/process/observer.h"

/* `zones` supplies the zone of each wait. `ptrace_engine` owns the context-switch log. */
struct observer *waits_create(struct target *target, struct profile_builder *builder,
                              struct observer *zones, const struct observer *ptrace_engine);

/* Returns true if the latest round of polls found a thread blocked. */
bool waits_has_sleeping_thread(const struct observer *observer);

#endif
