/* A frame function whose loop is in the same 64 bytes as its entry. It runs until it is about as
 * fast as an identical function, within limits. Prints the CPU time of a call of each, in
 * microseconds. */
#include "busy.h"

#include <stdio.h>

enum {
    ITERATION_COUNT = 1000000,
    CALLS_PER_ROUND = 10,
    MIN_DURATION_MS = 400,
    MAX_DURATION_MS = 5000
};

#define DEFINE_LOOP(name, result)                                                                  \
    NOINLINE __attribute__((aligned(64))) static int name(void)                                    \
    {                                                                                              \
        for (int i = 0; i < ITERATION_COUNT; i++)                                                  \
            __asm__ volatile("");                                                                  \
        return result;                                                                             \
    }

/* The results differ so that the compiler does not merge the functions. */
DEFINE_LOOP(run_frame, 1)
DEFINE_LOOP(run_reference, 2)

static double measure_us(int (*volatile function)(void))
{
    double start_seconds = read_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    function();
    return 1e6 * (read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_seconds);
}

int main(void)
{
    double frame_us = 0, reference_us = 0;
    for (double total_us = 0; total_us < 1e3 * MAX_DURATION_MS;) {
        frame_us = reference_us = 1e9;
        for (int i = 0; i < CALLS_PER_ROUND; i++) {
            double us = measure_us(run_frame);
            total_us += us;
            frame_us = us < frame_us ? us : frame_us;
            us = measure_us(run_reference);
            reference_us = us < reference_us ? us : reference_us;
        }
        if (total_us > 1e3 * MIN_DURATION_MS && frame_us < 2 * reference_us)
            break;
    }
    printf("%f %f\n", frame_us, reference_us);
    return 0;
}
