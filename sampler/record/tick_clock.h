/* The randomized schedule of sampling ticks. */
#ifndef CSAMP_SAMPLER_RECORD_TICK_CLOCK_H
#define CSAMP_SAMPLER_RECORD_TICK_CLOCK_H

#include <stdint.h>

constexpr unsigned MAX_BLOCK_TICKS = 32;

/* Time is divided into blocks of `block_ticks` periods. Each block has that many ticks at random
 * offsets, so a periodic target cannot alias with them. Clocks with equal parameters give equal
 * times. Each thread needs its own copy.
 *
 * Long blocks make the next tick equally likely at any time. This matters because on a busy CPU a
 * sample also affects when the thread runs: with one tick per period, the shares of a thread driven
 * by the wall clock were off by 14 percentage points. */
struct tick_clock {
    uint64_t period_ns, seed;
    unsigned block_ticks;
    uint64_t cached_block; /* block index plus 1; 0 if none is cached */
    uint64_t cached_due_ns[MAX_BLOCK_TICKS];
};

uint64_t tick_clock_get_due_ns(struct tick_clock *clock, uint64_t index);

/* Returns the index of the first tick that is due after `now_ns`. */
uint64_t tick_clock_find_next(struct tick_clock *clock, uint64_t now_ns);

#endif
