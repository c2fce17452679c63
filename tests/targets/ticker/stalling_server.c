/* An event loop with a process title, in which each of argv[1] requests sleeps for 400 ms. Prints
 * the start time and the length of the last one. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double read_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

[[gnu::noinline]] static double load_from_disk(void)
{
    double start = read_seconds(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){.tv_nsec = 400000000}, NULL);
    return read_seconds(CLOCK_MONOTONIC) - start;
}

[[gnu::noinline]] static void serve_brief_requests(void)
{
    for (int i = 0; i < 15; i++) {
        poll(NULL, 0, 25);
        double end = read_seconds(CLOCK_THREAD_CPUTIME_ID) + 0.001;
        while (read_seconds(CLOCK_THREAD_CPUTIME_ID) < end)
            continue;
    }
}

[[gnu::noinline]] static double serve_slow_request(void)
{
    return load_from_disk() * 1000;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    long slow_count = strtol(argv[1], NULL, 10);
    strncpy(argv[0], "server: ready", (size_t)(argv[1] - argv[0]) + strlen(argv[1]));
    double start = 0, ms = 0;
    for (long i = 0; i <= slow_count; i++) {
        serve_brief_requests();
        if (i < slow_count) {
            start = read_seconds(CLOCK_REALTIME);
            ms = serve_slow_request();
        }
    }
    printf("start %.6f\nms %.3f\n", start, ms);
    return EXIT_SUCCESS;
}
