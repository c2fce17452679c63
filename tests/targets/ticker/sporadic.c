/* sporadic SECONDS sleeps|pool|children: bursts that end before an idle profiler detects them. */
#include "target.h"

#include <semaphore.h>
#include <sys/resource.h>

#define POOL_SIZE 200

TIMED_FUNCTION(parse_request)
TIMED_FUNCTION(render_response)

/* No profiler can predict the first burst, so it is not measured. */
static void run_after_long_sleeps(void)
{
    sleep_ns(1100 * MS);
    spin_for_ns(16 * MS);
    while (should_continue()) {
        sleep_ns(1100 * MS);
        parse_request(8 * MS);
        render_response(8 * MS);
    }
}

static void *serve_requests(void *request)
{
    while (sem_wait(request) == 0)
        parse_request(3 * MS);
    return NULL;
}

static void *render_once(void *unused)
{
    render_response(4 * MS);
    return unused;
}

/* Each pool thread runs once. One more thread runs just before the process exits. */
static void run_in_pool(void)
{
    static sem_t requests[POOL_SIZE];
    for (size_t i = 0; i < POOL_SIZE; i++) {
        sem_init(&requests[i], 0, 0);
        start_thread(serve_requests, &requests[i]);
    }
    sleep_ns(2 * SECOND);
    for (size_t i = 0; i < POOL_SIZE; i++) {
        sem_post(&requests[i]);
        sleep_ns(10 * MS);
    }
    sleep_ns(SECOND);
    join_thread(start_thread(render_once, NULL));
}

static void run_in_children(void)
{
    while (should_continue()) {
        pid_t child = fork();
        if (child == 0) {
            CHECK(pthread_setname_np(pthread_self(), "helper") == 0);
            parse_request(3 * MS);
            _exit(0);
        }
        expect_exit(child, 0);
    }
}

static double get_cpu_seconds(int who)
{
    struct rusage usage;
    CHECK(getrusage(who, &usage) == 0);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    wait_for_start(argc, argv);
    if (strcmp(argv[2], "sleeps") == 0)
        run_after_long_sleeps();
    else if (strcmp(argv[2], "pool") == 0)
        run_in_pool();
    else
        run_in_children();
    PRINT_SECONDS(parse_request);
    PRINT_SECONDS(render_response);
    print_metric("all", get_cpu_seconds(RUSAGE_SELF) + get_cpu_seconds(RUSAGE_CHILDREN));
}
