/* Limits what the breakpoint of --frames-at costs a thread. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_COST_LIMIT_H
#define CSAMP_SAMPLER_LINUX_ZONES_COST_LIMIT_H

#include <stdint.h>

constexpr unsigned MAX_COST_PERCENT = 5;

/* A leaky bucket, which each event fills by its cost and time drains at MAX_COST_PERCENT. A zeroed
 * bucket is empty. */
struct cost_bucket {
    uint64_t excess_ns, updated_ns;
    uint64_t start_ns, event_count; /* since it was last empty */
};

/* Adds an event, and returns the cost in excess of MAX_COST_PERCENT. `time_ns` must not decrease.
 */
uint64_t cost_bucket_add(struct cost_bucket *bucket, uint64_t time_ns, uint64_t cost_ns);

/* Returns the rate of the events since the bucket was last empty. */
double cost_bucket_get_rate_hz(const struct cost_bucket *bucket);

#endif
