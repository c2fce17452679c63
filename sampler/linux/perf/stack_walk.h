/* Unwinds the registers and copied stack of a perf sample or a heap sample. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_STACK_WALK_H
#define CSAMP_SAMPLER_LINUX_PERF_STACK_WALK_H

#include "sampler/linux/perf/mapping_history.h"

struct perf_walker;

struct perf_walker *perf_walker_create(bool flat);
void perf_walker_destroy(struct perf_walker *walker);

struct stack_copy {
    pid_t tid; /* through which generated code is read */
    const struct unwind_registers *registers;
    struct memory_window memory; /* from the stack pointer up */
};

/* The stack is valid until the next call. */
struct recorded_stack perf_walker_unwind_copy(struct perf_walker *walker,
                                              const region_array *regions, struct stack_copy copy);

/* The stack is valid until the next call. *required_bytes is approximately the largest offset from
 * the stack pointer that the walk tried to read. */
struct recorded_stack perf_walker_unwind(struct perf_walker *walker, const struct perf_space *space,
                                         const struct perf_record *sample,
                                         uint64_t *required_bytes);

/* Sets has_perf_samples on each interpreter in the latest stack. */
void perf_walker_mark_interpreters(const struct perf_walker *walker);

#endif
