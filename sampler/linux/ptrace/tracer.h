/* One ticker's use of ptrace: it seizes a thread, takes the sample when the thread has stopped,
 * restarts an interrupted system call, and detaches. It never waits for one particular thread. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_TRACER_H
#define CSAMP_SAMPLER_LINUX_PTRACE_TRACER_H

#include "sampler/linux/ptrace/sample_queue.h"
#include "sampler/linux/ptrace/strategy.h"
#include "sampler/linux/ptrace/thread_finder.h"

/* The limit on each busy wait: for a handoff and for a stop. */
constexpr uint64_t MAX_SPIN_NS = 60 * NS_PER_US;

struct sample_request {
    struct found_thread found;
    struct tick tick;
    bool has_own_cpu;             /* the tracer does not run on the thread's CPU */
    struct remote_credit *credit; /* of the CPU; nullptr if remote stops are not limited */
};

struct tracee {
    struct sample_request request;
    uint64_t pause_start_ns;
    uint64_t max_sleep_ns; /* an upper bound on the sleep that it may be returning from */
    bool is_displaced;     /* it ran again between its preemption and the interrupt */
};

struct tracer {
    struct target *target;
    struct observer *zones;
    struct capture *capture;
    struct sample_queue queue;
    ARRAY(struct tracee) tracees;
    atomic_bool is_seizing;
};

void tracer_init(struct tracer *tracer, struct target *target, struct observer *zones);
void tracer_deinit(struct tracer *tracer);

/* Samples a blocked thread at once, and interrupts a runnable one. Returns true if a stop will
 * follow. Call it under reclaim_read_lock. */
bool tracer_request_sample(struct tracer *tracer, const struct sample_request *request);

/* Handles one stop or exit of a tracee. With `may_block`, it waits for one or for a signal. Returns
 * false at once if the kernel reports that this thread has no tracee. */
bool tracer_serve_event(struct tracer *tracer, bool may_block);

/* For the handler of a signal that has interrupted the ticker. A seize waits for an exec to finish,
 * and the exec may in turn be waiting for one of this tracer's dead tracees to be reaped. */
void tracer_handle_signal(struct tracer *tracer);

/* Returns true if a tracee is still on its way to a stop, and not in an uninterruptible sleep. */
bool tracer_expects_stop(const struct tracer *tracer);

/* The kernel detaches the tracees when the ticker's thread exits. */
void tracer_clear_tracees(struct tracer *tracer);

#endif
