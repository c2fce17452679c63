/* The perf_event engine. The kernel samples each thread on its own CPU clock, and csamp unwinds the
 * copied stacks a few milliseconds later. It never stops a thread and needs no permission to trace
 * one. It samples every process whose engine is ENGINE_PERF, and opens nothing until there is one.
 */
#ifndef CSAMP_SAMPLER_LINUX_PERF_ENGINE_H
#define CSAMP_SAMPLER_LINUX_PERF_ENGINE_H

#include "sampler/linux/process/observer.h"

/* `zones` supplies the zone of each sample. */
struct observer *perf_create(struct target *target, struct profile_builder *builder,
                             struct observer *zones);

/* Switches `process` and its future children to this engine. On failure it keeps its engine. */
[[nodiscard]] bool perf_adopt_process(struct observer *perf, struct target_process *process,
                                      struct error *error);

#endif
