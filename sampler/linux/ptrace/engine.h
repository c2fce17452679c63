/* The ptrace engine. It samples every process whose engine is ENGINE_PTRACE, with ticker threads
 * that it starts, moves and parks as the target's threads run and sleep. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_ENGINE_H
#define CSAMP_SAMPLER_LINUX_PTRACE_ENGINE_H

#include "sampler/linux/perf/switch_log.h"
#include "sampler/linux/process/observer.h"

/* `zones` supplies the zone of each sample. */
struct observer *ptrace_engine_create(struct target *target, struct profile_builder *builder,
                                      struct observer *zones);

/* Starts the tickers without waiting for a scan. */
void ptrace_engine_start(struct observer *observer);

/* Returns the context-switch log, which covers the threads of both engines, or nullptr if it is not
 * open. */
const struct switch_log *ptrace_engine_get_switch_log(const struct observer *observer);

#endif
