/* The perf engine's slot on each thread. It belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PERF_THREAD_STATE_H
#define CSAMP_SAMPLER_LINUX_PERF_THREAD_STATE_H

#include "sampler/linux/process/thread.h"

enum perf_attachment : uint8_t {
    PERF_DETACHED,
    PERF_PARTIAL, /* it was created while its parent was being attached, and may lack some events */
    PERF_ATTACHED,
    PERF_REFUSED,
};

struct perf_thread_state {
    enum perf_attachment attachment;
    bool has_exited, was_retried;
    int private_event_fd;  /* see perf_events_add_private_event; 0 until it has been tried */
    uint64_t attached_ns;  /* when it got events of its own, or 0 */
    uint64_t event_set_id; /* of the events whose samples count */
    uint64_t cpu_mask;     /* the CPUs that it was sampled on, modulo 64 */
    uint64_t explained_ns; /* the part of its CPU time that is accounted for */
};

static inline struct perf_thread_state *get_perf_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_PERF];
}

#endif
