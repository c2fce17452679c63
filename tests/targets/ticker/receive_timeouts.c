/* Lets recv time out repeatedly on a Unix stream socket, and counts the calls that slept twice.
 * That shows in the thread's voluntary context switches, whatever the machine's load. */
#include "target.h"

#include <sys/resource.h>
#include <sys/socket.h>

enum { TIMEOUT_MS = 60, THREAD_COUNT = 16 };

static atomic_int call_count, repeated_count;

static long count_sleeps(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static void *receive_until_timeout(void *unused)
{
    int fds[2];
    char byte;
    struct timeval timeout = {.tv_usec = TIMEOUT_MS * 1000L};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    CHECK(setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    while (should_continue()) {
        spin_for_ns(200 * US);
        long sleep_count = count_sleeps();
        int64_t start_ns = get_monotonic_ns();
        CHECK(recv(fds[0], &byte, 1, 0) < 0 && errno == EAGAIN);
        /* A restarted call has two sleeps, with the stop between them. */
        repeated_count += get_monotonic_ns() - start_ns > 2 * MS * TIMEOUT_MS - 5 * MS &&
                          count_sleeps() - sleep_count >= 3;
        call_count++;
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREAD_COUNT];
    wait_for_start(argc, argv);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        threads[i] = start_thread(receive_until_timeout, NULL);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        join_thread(threads[i]);
    print_metric("calls", call_count);
    print_metric("repeated", repeated_count);
}
