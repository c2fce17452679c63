/* One thread sleeps while it receives ignored signals, and another computes. Prints the number of
 * times that the sleeper was woken. */
#include "interruptions.h"

#include <sys/resource.h>

TIMED_FUNCTION(spin_in_worker)

static void *run_worker(void *unused)
{
    while (should_continue())
        spin_in_worker(5 * MS);
    return unused;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    pthread_t worker = start_thread(run_worker, NULL);
    start_signal_sender(false);
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    sleep_ns(deadline_ns - get_monotonic_ns());
    getrusage(RUSAGE_THREAD, &after);
    print_metric("wakeups", (double)(after.ru_nvcsw - before.ru_nvcsw));
    join_thread(worker);
}
