/* Splits its CPU time 50/30/20 between three functions and prints the measured fractions. The third
 * is a static function in other.c with the same name as the second. */
#include "mix.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEPT __attribute__((noinline, used))
#define TIMES_8(code) code code code code code code code code

volatile uint64_t sink, unit = 200000;

#ifdef WITH_DEAD_CODE
/* --gc-sections discards this function; its DWARF range then starts at 0 and overlaps live code. */
void run_dead_code(void)
{
    TIMES_8(TIMES_8(TIMES_8(sink = mix_value(sink, unit);)))
}
#endif

KEPT uint64_t run_long_loop(uint64_t rounds)
{
    return mix_value(sink, rounds); /* call in global function */
}

KEPT static uint64_t run_static_loop(uint64_t rounds)
{
    return mix_value(sink + 1, rounds); /* call in static function */
}

static double get_cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    double duration = argc > 1 ? strtod(argv[1], NULL) : 0.3, spent[3] = {0}, total = 0;
    while (total < duration) {
        double start = get_cpu_seconds();
        sink = run_long_loop(5 * unit);
        double second = get_cpu_seconds();
        sink = run_static_loop(3 * unit);
        double third = get_cpu_seconds();
        sink = run_other_unit(2 * unit);
        double end = get_cpu_seconds();
        spent[0] += second - start;
        spent[1] += third - second;
        spent[2] += end - third;
        total += end - start;
    }
    printf("%f %f %f\n", spent[0] / total, spent[1] / total, spent[2] / total);
}
