/* Clocks, and loops that take a known time. */
#ifndef CSAMP_TESTS_TARGETS_GAMES_BUSY_H
#define CSAMP_TESTS_TARGETS_GAMES_BUSY_H

#include <time.h>

#define NOINLINE __attribute__((noinline))
#define UNINSTRUMENTED static inline __attribute__((always_inline, no_instrument_function))
/* Keeps the caller's frame on the stack during the preceding call. */
#define PREVENT_TAIL_CALL() __asm__ volatile("")

UNINSTRUMENTED double read_clock_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

UNINSTRUMENTED double get_monotonic_ms(void)
{
    return 1e3 * read_clock_seconds(CLOCK_MONOTONIC);
}

/* Uses `ms` of CPU time, nearly all of it in the calling function. */
UNINSTRUMENTED void compute_ms(double ms)
{
    double end = read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) + ms / 1e3;
    while (read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 30000; i++)
            __asm__ volatile("");
}

UNINSTRUMENTED void sleep_ms(double ms)
{
    struct timespec length = {0, (long)(ms * 1e6)};
    if (ms > 0)
        nanosleep(&length, NULL);
}

#endif
