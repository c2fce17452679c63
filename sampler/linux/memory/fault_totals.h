/* Compares the page-fault samples with the kernel's counters, and records the difference as
 * [unsampled]. It has the faults of system calls and of MAP_POPULATE, those of processes that exit
 * within one sampling period, and those of lost samples. It belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_FAULT_TOTALS_H
#define CSAMP_SAMPLER_LINUX_MEMORY_FAULT_TOTALS_H

#include "sampler/linux/process/registry.h"

struct fault_totals {
    struct target *target;
    struct profile_builder *builder;
    /* The faults of reaped processes that are in no row. It is negative while a process has exited
     * and its parent's counter does not include it. */
    int64_t reaped_count;
};

/* Excludes the faults that the target's processes have had so far. */
void fault_totals_init(struct fault_totals *totals, struct target *target,
                       struct profile_builder *builder);

/* Notes that a sample of `process` represents `fault_count` faults. */
void fault_totals_count_sample(struct target_process *process, uint64_t fault_count);

/* At each flush, call fault_totals_read, then count the pending samples, then call
 * fault_totals_flush. In that order, no fault is counted twice. */
void fault_totals_read(struct fault_totals *totals);
void fault_totals_flush(struct fault_totals *totals, uint64_t now_ns);

#endif
