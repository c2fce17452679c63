/* Accounts for the CPU time of threads that perf_event samples. Without privilege, the kernel
 * silently drops each sample that falls in kernel mode, so kernel time is the time that nothing
 * else explains. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_CPU_TIME_H
#define CSAMP_SAMPLER_LINUX_PERF_CPU_TIME_H

#include "sampler/linux/perf/events.h"

/* Reports kernel and missed time to the CPU accounting, before a flush. Samples were lost during
 * `lost_ns` of the span. */
void perf_account_cpu_time(const struct perf_events *events, uint64_t lost_ns);

#endif
