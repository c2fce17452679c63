/* Hardware execute breakpoints, which report each entry to a function without modifying its code or
 * signalling the target. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_BREAKPOINT_H
#define CSAMP_SAMPLER_LINUX_PERF_BREAKPOINT_H

#include "sampler/linux/perf/events.h"

/* Returns an event that writes a sample without a stack each time that `runtime_addr` is executed.
 * New threads inherit it, new processes do not, and an exec removes it. */
struct perf_event_attr breakpoint_make_attributes(uint64_t runtime_addr);

/* AMD CPUs run all code in the same aligned block of this size as a breakpoint several times
 * slower. */
enum { BREAKPOINT_LINE_BYTES = 64 };

struct breakpoint_cost {
    uint64_t hit_ns; /* the time that one hit costs a thread */
    bool slows_line; /* see BREAKPOINT_LINE_BYTES */
};

/* Fails if this user cannot set a breakpoint. */
[[nodiscard]] bool breakpoint_measure_cost(struct breakpoint_cost *cost, struct error *error);

/* As perf_explain_refusal, for a breakpoint. */
bool breakpoint_explain_refusal(pid_t pid, int error_number, struct error *error);

#endif
