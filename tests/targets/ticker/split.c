/* Splits its CPU time 50/30/20, in rounds of random length. clock_locked.c is the periodic case. */
#include "target.h"

TIMED_FUNCTION(spin_half)
TIMED_FUNCTION(spin_three_tenths)
TIMED_FUNCTION(spin_fifth)

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    while (should_continue()) {
        int64_t tenth_ns = MS / 2 + get_random_below(MS);
        spin_half(5 * tenth_ns);
        spin_three_tenths(3 * tenth_ns);
        spin_fifth(2 * tenth_ns);
    }
    PRINT_SECONDS(spin_half);
    PRINT_SECONDS(spin_three_tenths);
    PRINT_SECONDS(spin_fifth);
}
