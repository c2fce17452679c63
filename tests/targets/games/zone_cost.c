/* Prints the cost in nanoseconds of two cycle-counter reads and of one zone. Each is the minimum
 * over many short rounds, which excludes interrupted rounds. */
#include "busy.h"
#include "common/protocol/cycle_counter.h"

#include <csamp.h>
#include <stdio.h>

#define ROUNDS 3000
#define REPEATS 2000

static volatile uint64_t sink;

NOINLINE static void read_counter_twice(void)
{
    for (int i = 0; i < REPEATS; i++) {
        uint64_t start = read_ticks();
        sink = read_ticks() - start;
    }
}

NOINLINE static void enter_zones(void)
{
    for (int i = 0; i < REPEATS; i++) {
        CSAMP_ZONE("measured");
        sink = 0;
    }
}

static void time_round(void (*round)(void), double *best_ms)
{
    double start_ms = get_monotonic_ms();
    round();
    double ms = get_monotonic_ms() - start_ms;
    *best_ms = ms < *best_ms ? ms : *best_ms;
}

int main(int argc, char **argv)
{
    (void)argv;
    csamp_stats_enable(argc > 1);
    double reads_ms = 1e9, zones_ms = 1e9;
    for (int i = 0; i < ROUNDS; i++) {
        time_round(read_counter_twice, &reads_ms);
        time_round(enter_zones, &zones_ms);
    }
    printf("%f %f\n", reads_ms * 1e6 / REPEATS, zones_ms * 1e6 / REPEATS);
    return 0;
}
