/* ping_pong SECONDS PAIR_COUNT epoll|condition|futex|io_uring: pairs of threads wake each other,
 * with about 60 us of work between wake-ups. Most of them are queued in a blocking call at any
 * time, where they use little CPU time. */
#include "target.h"

#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct endpoint {
    struct endpoint *peer;
    int socket_fd, wait_fd;
    atomic_int has_message;
    pthread_mutex_t lock;
    pthread_cond_t condition;
    struct io_uring_params parameters;
    char *ring;
    struct io_uring_sqe *submissions;
};

struct mechanism {
    const char *name;
    void (*send)(struct endpoint *);
    void (*receive)(struct endpoint *);
};

static const struct mechanism *mechanism;
static atomic_bool is_finished;

static _Atomic int64_t do_work_ns;

NOINLINE void do_work(int64_t ns)
{
    spin_for_ns(ns);
}

/* A reading of the CPU clock is a system call that takes a few percent of the work's time. So it is
 * outside do_work, and its cost is subtracted. */
static void time_work(int64_t ns)
{
    int64_t start_ns = get_thread_cpu_ns();
    do_work(ns);
    int64_t end_ns = get_thread_cpu_ns();
    do_work_ns += end_ns - start_ns - (get_thread_cpu_ns() - end_ns);
}

static void send_byte(struct endpoint *endpoint)
{
    CHECK(write(endpoint->socket_fd, "x", 1) == 1);
}

static void receive_with_epoll(struct endpoint *endpoint)
{
    struct epoll_event event = {.events = EPOLLIN};
    char byte;
    if (!endpoint->wait_fd) {
        endpoint->wait_fd = epoll_create1(0);
        CHECK(epoll_ctl(endpoint->wait_fd, EPOLL_CTL_ADD, endpoint->socket_fd, &event) == 0);
    }
    CHECK(epoll_wait(endpoint->wait_fd, &event, 1, -1) == 1);
    CHECK(read(endpoint->socket_fd, &byte, 1) == 1);
}

static void signal_condition(struct endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->peer->lock);
    endpoint->peer->has_message = 1;
    pthread_mutex_unlock(&endpoint->peer->lock);
    pthread_cond_signal(&endpoint->peer->condition);
}

static void wait_on_condition(struct endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->lock);
    while (!atomic_exchange(&endpoint->has_message, 0))
        pthread_cond_wait(&endpoint->condition, &endpoint->lock);
    pthread_mutex_unlock(&endpoint->lock);
}

static void wake_futex(struct endpoint *endpoint)
{
    endpoint->peer->has_message = 1;
    syscall(SYS_futex, &endpoint->peer->has_message, FUTEX_WAKE_PRIVATE, 1);
}

static void wait_on_futex(struct endpoint *endpoint)
{
    while (!atomic_exchange(&endpoint->has_message, 0))
        syscall(SYS_futex, &endpoint->has_message, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void *map_ring(const struct endpoint *endpoint, off_t offset)
{
    void *ring = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, endpoint->wait_fd, offset);
    CHECK(ring != MAP_FAILED);
    return ring;
}

static void receive_with_io_uring(struct endpoint *endpoint)
{
    struct io_uring_params *parameters = &endpoint->parameters;
    char byte;
    if (!endpoint->wait_fd) {
        endpoint->wait_fd = (int)syscall(SYS_io_uring_setup, 1, parameters);
        endpoint->ring = map_ring(endpoint, IORING_OFF_SQ_RING);
        endpoint->submissions = map_ring(endpoint, IORING_OFF_SQES);
    }
    *endpoint->submissions = (struct io_uring_sqe){
        .opcode = IORING_OP_RECV, .fd = endpoint->socket_fd, .addr = (uintptr_t)&byte, .len = 1};
    ++*(atomic_uint *)(endpoint->ring + parameters->sq_off.tail);
    CHECK(syscall(SYS_io_uring_enter, endpoint->wait_fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) ==
          1);
    atomic_uint *head = (atomic_uint *)(endpoint->ring + parameters->cq_off.head);
    CHECK(*(atomic_uint *)(endpoint->ring + parameters->cq_off.tail) == ++*head);
}

static void *exchange_messages(void *argument)
{
    struct endpoint *endpoint = argument;
    if (endpoint < endpoint->peer)
        mechanism->send(endpoint);
    for (bool is_last = false; !is_last;) {
        mechanism->receive(endpoint);
        time_work(60 * US);
        is_last = is_finished;
        mechanism->send(endpoint);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct mechanism mechanisms[] = {
        {"epoll", send_byte, receive_with_epoll},
        {"condition", signal_condition, wait_on_condition},
        {"futex", wake_futex, wait_on_futex},
        {"io_uring", send_byte, receive_with_io_uring}};
    static struct endpoint endpoints[256];
    static pthread_t threads[COUNT_OF(endpoints)];
    CHECK(argc > 3);
    size_t count = 2 * strtoul(argv[2], NULL, 10);
    for (size_t i = 0; i < COUNT_OF(mechanisms); i++)
        if (strcmp(argv[3], mechanisms[i].name) == 0)
            mechanism = &mechanisms[i];
    CHECK(mechanism && count <= COUNT_OF(endpoints));
    for (size_t i = 0; i < count; i += 2) {
        int fds[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
        endpoints[i] = (struct endpoint){.peer = &endpoints[i + 1], .socket_fd = fds[0]};
        endpoints[i + 1] = (struct endpoint){.peer = &endpoints[i], .socket_fd = fds[1]};
    }
    wait_for_start(argc, argv);
    int64_t start_ns = get_process_cpu_ns();
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(exchange_messages, &endpoints[i]);
    while (should_continue())
        sleep_ns(50 * MS);
    is_finished = true;
    for (size_t i = 0; i < count; i++)
        join_thread(threads[i]);
    PRINT_SECONDS(do_work);
    print_metric("all", (double)(get_process_cpu_ns() - start_ns) / SECOND);
}
