/* timed_socket SECONDS idle|stalled: long writes to a socket with a send timeout. With "idle", each
 * write follows a sleep as long as the timeout, and must complete. With "stalled", there is no
 * reader, and a write that blocks for twice the timeout is a disturbance. Threads run in parallel
 * to save time. */
#include "sockets.h"

#define THREADS 12
#define TIMEOUT_NS (400 * MS)

static char bytes[4 << 20];
static atomic_int rounds, disturbances;

static void *drain_socket(void *socket_fd)
{
    for (char buffer[65536]; read(*(int *)socket_fd, buffer, sizeof buffer) > 0;)
        continue;
    return NULL;
}

static void *run_writer(void *mode)
{
    static atomic_int started;
    bool is_idle_mode = strcmp(mode, "idle") == 0;
    sleep_ns(started++ * TIMEOUT_NS / THREADS);
    for (; should_continue(); rounds++) {
        int fds[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
        set_socket_timeouts(fds[0], TIMEOUT_NS);
        pthread_t reader = is_idle_mode ? start_thread(drain_socket, &fds[1]) : 0;
        if (is_idle_mode)
            sleep_ns(TIMEOUT_NS);
        int64_t start = get_monotonic_ns();
        long sent = write(fds[0], bytes, sizeof bytes);
        int64_t elapsed_ns = get_monotonic_ns() - start;
        CHECK(sent > 0);
        disturbances += elapsed_ns >= 2 * TIMEOUT_NS && !is_idle_mode;
        disturbances += elapsed_ns < TIMEOUT_NS && sent < (long)sizeof bytes;
        close(fds[0]);
        if (is_idle_mode)
            join_thread(reader);
        close(fds[1]);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    CHECK(argc > 2);
    wait_for_start(argc, argv);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(run_writer, argv[2]);
    /* Keep the CPU busy, so that a thread whose write timed out is sampled before it returns. */
    while (should_continue())
        spin_for_ns(MS);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    print_metric("rounds", rounds);
    print_metric("disturbances", disturbances);
}
