/* The ticker threads of the ptrace engine. The pool applies a plan by assigning them to its lanes,
 * and starts a thread only when it has no parked one. It belongs to the main thread. */
#ifndef CSAMP_SAMPLER_LINUX_PTRACE_TICKER_POOL_H
#define CSAMP_SAMPLER_LINUX_PTRACE_TICKER_POOL_H

#include "sampler/linux/ptrace/ticker.h"

struct ticker_pool {
    struct ticker_context context;
    int cpu_count;
    size_t mask_size;
    cpu_set_t *allowed_cpus; /* csamp's own affinity at the start */
    cpu_set_t *server_cpus;  /* the present affinity of the servers */
    ARRAY(struct ticker *) tickers;
};

void pool_init(struct ticker_pool *pool, struct target *target, struct observer *zones);

/* Marks a lane as unusable if no ticker can run on its CPU. Returns false if it did. */
bool pool_apply_plan(struct ticker_pool *pool, const struct plan *plan, uint64_t now_ns);

/* Joins the threads. Their sample queues can still be drained. */
void pool_stop(struct ticker_pool *pool);
void pool_deinit(struct ticker_pool *pool);

#endif
