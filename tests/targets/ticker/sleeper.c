/* Alternates a 30 ms sleep with 1 ms of computation 50 times, and prints the wall-clock times. */
#include "target.h"

TIMED_FUNCTION(spin_between_sleeps)

NOINLINE int sleep_30_ms(void)
{
    return nanosleep(&(struct timespec){.tv_nsec = 30 * MS}, NULL) == 0;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    int64_t start = get_monotonic_ns(), sleep_30_ms_ns = 0;
    for (int i = 0; i < 50; i++) {
        int64_t before = get_monotonic_ns();
        CHECK(sleep_30_ms());
        sleep_30_ms_ns += get_monotonic_ns() - before;
        spin_between_sleeps(MS);
    }
    int64_t main_ns = get_monotonic_ns() - start;
    PRINT_SECONDS(sleep_30_ms);
    PRINT_SECONDS(main);
}
