/* The perf ring buffers, one for each CPU, and a thread that drains them into memory so that they
 * do not fill while the main thread is busy. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_RING_BUFFER_H
#define CSAMP_SAMPLER_LINUX_PERF_RING_BUFFER_H

#include "sampler/linux/perf/record.h"

typedef ARRAY(struct perf_record *) perf_records;

struct perf_rings;

[[nodiscard]] struct perf_rings *perf_rings_create(uint64_t period_ns, struct error *error);
void perf_rings_destroy(struct perf_rings *rings);

/* Returns the event that owns the CPU's ring, or -1 if the CPU is offline. */
int perf_rings_get_fd(const struct perf_rings *rings, int cpu);

/* Appends the records written so far, oldest first; the caller frees them. Returns the time for
 * which samples were dropped since the last call, summed over the CPUs. */
uint64_t perf_rings_take_records(struct perf_rings *rings, perf_records *records);

#endif
