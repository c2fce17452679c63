/* Calls exec repeatedly from one thread while other threads start, compute and exit. */
#include "target.h"

static char *program_path;

static void *run_short_thread(void *unused)
{
    spin_for_ns(100 * US);
    return unused;
}

static void *create_threads_forever(void *unused)
{
    for (pthread_t thread;;)
        if (pthread_create(&thread, NULL, run_short_thread, NULL) == 0)
            pthread_join(thread, NULL);
    return unused;
}

static void *replace_program(void *unused)
{
    char deadline[32];
    snprintf(deadline, sizeof deadline, "%lld", (long long)deadline_ns);
    spin_for_ns(get_monotonic_ns() % MS);
    CHECK(execl(program_path, program_path, "again", deadline, NULL) == 0);
    return unused;
}

int main(int argc, char **argv)
{
    program_path = argv[0];
    if (argc == 3) {
        calibrate_steps();
        deadline_ns = strtoll(argv[2], NULL, 10);
    } else {
        wait_for_start(argc, argv);
    }
    print_metric("rounds", 1);
    if (!should_continue())
        return 0;
    start_thread(create_threads_forever, NULL);
    if (get_monotonic_ns() / US % 3 == 0)
        replace_program(NULL);
    start_thread(replace_program, NULL);
    create_threads_forever(NULL);
}
