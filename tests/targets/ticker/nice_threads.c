/* Nine busy threads with different nice values, on two CPUs. */
#include "target.h"

#include <sys/resource.h>

#define EACH_LEVEL(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)

#define DEFINE(level)                                                                              \
    TIMED_FUNCTION(spin_at_nice_##level)                                                           \
    static void *run_thread_##level(void *unused)                                                  \
    {                                                                                              \
        CHECK(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + level) == 0);            \
        while (should_continue())                                                                  \
            spin_at_nice_##level(5 * MS);                                                          \
        return unused;                                                                             \
    }
#define START(level) start_thread(run_thread_##level, NULL),
#define PRINT(level) PRINT_SECONDS(spin_at_nice_##level);

EACH_LEVEL(DEFINE)

static void restrict_to_two_cpus(void)
{
    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&cpus) > 2; cpu--)
        CPU_CLR(cpu, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

int main(int argc, char **argv)
{
    restrict_to_two_cpus();
    wait_for_start(argc, argv);
    pthread_t threads[] = {EACH_LEVEL(START)};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    EACH_LEVEL(PRINT)
}
