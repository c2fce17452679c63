/* Scales each thread's samples to the CPU time that Windows reports for it. */
#ifndef CSAMP_SAMPLER_WINDOWS_CPU_ACCOUNTING_H
#define CSAMP_SAMPLER_WINDOWS_CPU_ACCOUNTING_H

#include "sampler/windows/target.h"

/* Call it before each flush. `ns_per_tick` is the elapsed time divided by the ticks taken. With
 * `is_final`, also attributes the time of threads that have no samples. */
void attribute_cpu_time(struct target *target, uint64_t ns_per_tick, bool is_final);

#endif
