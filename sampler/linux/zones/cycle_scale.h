/* Converts cycle-counter ticks to monotonic-clock nanoseconds. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_CYCLE_SCALE_H
#define CSAMP_SAMPLER_LINUX_ZONES_CYCLE_SCALE_H

#include <stdint.h>

struct clock_reading {
    uint64_t ticks, ns;
};

struct cycle_scale {
    struct clock_reading origin, now;
    double ns_per_tick;
};

void cycle_scale_init(struct cycle_scale *scale);

/* Sets `now` and refines `ns_per_tick`. Call it at least once after cycle_scale_init. */
void cycle_scale_update(struct cycle_scale *scale);

/* Converts a duration. The result is clamped, so adding it to a timestamp cannot overflow. */
uint64_t cycle_scale_convert_duration(const struct cycle_scale *scale, uint64_t ticks);

/* Converts a recent `tick` to a timestamp, which is never before `origin`. */
uint64_t cycle_scale_convert_timestamp(const struct cycle_scale *scale, uint64_t tick);

#endif
