/* named_threads SECONDS NAME...: one thread for each NAME computes in `spin_in_worker`, and the
 * main thread in `spin_in_main`. Prints the TID of each worker before the PID. */
#include "target.h"

#include <sys/prctl.h>

TIMED_FUNCTION(spin_in_worker)
TIMED_FUNCTION(spin_in_main)

static pthread_barrier_t start_barrier;
static atomic_int latest_tid;
static int worker_count;

static void sleep_within_deadline(int64_t ns)
{
    int64_t remaining_ns = deadline_ns - get_monotonic_ns();
    if (ns > 0 && remaining_ns > 0)
        sleep_ns(ns < remaining_ns ? ns : remaining_ns);
}

static void *run_worker(void *name)
{
    CHECK(prctl(PR_SET_NAME, name) == 0);
    latest_tid = gettid();
    pthread_barrier_wait(&start_barrier);
    /* Over 100 workers run in turn, so that they do not overload the machine. */
    int64_t idle_ns = worker_count > 100 ? 4 * MS * worker_count : 0;
    for (sleep_within_deadline(gettid() % worker_count * idle_ns / worker_count); should_continue();
         sleep_within_deadline(idle_ns))
        spin_in_worker(MS);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[2000];
    CHECK(argc < (int)COUNT_OF(threads));
    worker_count = argc - 2;
    pthread_barrier_init(&start_barrier, NULL, argc - 1);
    for (int i = 2; i < argc; i++) {
        threads[i] = start_thread(run_worker, argv[i]);
        while (!latest_tid)
            sleep_ns(10 * US);
        print_metric("pid", atomic_exchange(&latest_tid, 0));
    }
    wait_for_start(argc, argv);
    pthread_barrier_wait(&start_barrier);
    /* The main thread's CPU time must dominate the cost of creating the workers, under any load. */
    int64_t min_ns = worker_count > 100 ? 8 * get_thread_cpu_ns() : 0;
    while (should_continue() || spin_in_main_ns < min_ns)
        spin_in_main(MS);
    for (int i = 2; i < argc; i++)
        join_thread(threads[i]);
    PRINT_SECONDS(spin_in_worker);
    PRINT_SECONDS(spin_in_main);
}
