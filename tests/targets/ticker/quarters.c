/* Splits its CPU time 75/25 between two functions below main, and sleeps for an equal time. */
#include "target.h"

TIMED_FUNCTION(spin_three_quarters)
TIMED_FUNCTION(spin_one_quarter)

static int64_t sleep_between_rounds_ns;

NOINLINE void sleep_between_rounds(int64_t ns)
{
    int64_t start = get_monotonic_ns();
    sleep_ns(ns);
    sleep_between_rounds_ns += get_monotonic_ns() - start;
}

NOINLINE void run_round(void)
{
    for (int iteration = 0; iteration < 10; iteration++) {
        spin_three_quarters(15 * MS);
        spin_one_quarter(5 * MS);
    }
    sleep_between_rounds(200 * MS);
    __asm__ volatile(""); /* not a tail call */
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    /* The amount of work is fixed, so that the sample count does not depend on the load. */
    for (long remaining_ms = (long)(strtod(argv[1], NULL) * 1000); remaining_ms > 0;
         remaining_ms -= 400)
        run_round();
    PRINT_SECONDS(spin_three_quarters);
    PRINT_SECONDS(spin_one_quarter);
    PRINT_SECONDS(sleep_between_rounds);
}
