/* 300 sleeping threads, one that spins, and one that computes in 600 us bursts. */
#include "target.h"

TIMED_FUNCTION(spin_continuously)
TIMED_FUNCTION(run_burst)

static void *work_in_bursts(void *unused)
{
    while (should_continue()) {
        run_burst(600 * US);
        sleep_ns(1400 * US);
    }
    return unused;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 300; i++)
        start_thread(sleep_forever, NULL);
    wait_for_start(argc, argv);
    pthread_t worker = start_thread(work_in_bursts, NULL);
    while (should_continue())
        spin_continuously(10 * MS);
    join_thread(worker);
    PRINT_SECONDS(spin_continuously);
    PRINT_SECONDS(run_burst);
}
