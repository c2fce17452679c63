/* waits SECONDS CALL [signals|timeout]: blocks repeatedly in the system call CALL. Another thread
 * wakes it at once, so most stops occur on entry to or exit from the call. With "timeout", nothing
 * wakes it, and it prints the duration of a call with a 1 s timeout. `waits --list` prints the
 * values of CALL. */
#include "io_uring.h"
#include "sockets.h"

#include <linux/aio_abi.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/un.h>

/* The event that ends the wait. */
enum source {
    DATA,
    DATAGRAM,
    BUFFER_SPACE,
    CLIENT,
    BACKLOG,
    SEMAPHORE,
    SIGNAL,
    HANDLER,
    AIO,
    RING,
    POLL
};

static int local_fd, peer_fd, epoll_fd, file, splice_pipe[2], semaphores = -1;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size = sizeof address;
static aio_context_t aio;
static sigset_t wake_signal, no_signals;
static pthread_t waiter;
static sem_t wake_request, wake_done;

static int pending_count, timeout_ms;
static struct timespec timeout;
/* Larger than the data sent, so that a read that csamp wrongly resumes would hang. */
static unsigned char receive_buffer[64], next_sent, next_expected;
static struct iovec in[] = {{receive_buffer, 1}, {receive_buffer + 1, sizeof receive_buffer - 1}},
                    out = {"x", 1};
static struct mmsghdr in_messages[] = {{.msg_hdr = {.msg_iov = in, .msg_iovlen = 1}},
                                       {.msg_hdr = {.msg_iov = in + 1, .msg_iovlen = 1}}};
static struct mmsghdr out_message = {.msg_hdr = {.msg_iov = &out, .msg_iovlen = 1}};
static struct epoll_event event;
static struct io_event aio_events[2];
static struct sembuf down = {.sem_op = -1}, up = {.sem_op = 1};

static long check_received(long count)
{
    for (long i = 0; i < count; i++)
        CHECK(receive_buffer[i] == next_expected++);
    return count;
}

static long read_if_ready(long ready)
{
    return ready > 0 ? check_received(recv(local_fd, receive_buffer, 1, MSG_DONTWAIT)) : ready;
}

static long count_success(long result)
{
    return result < 0 ? result : 1;
}

static long close_accepted(int socket_fd)
{
    return socket_fd < 0 ? -1 : count_success(close(socket_fd));
}

static long connect_once(void)
{
    int client = create_stream_socket(AF_UNIX);
    set_socket_timeouts(client, timeout_ms * MS);
    long result = connect(client, (struct sockaddr *)&address, address_size);
    CHECK(close(client) == 0);
    return count_success(result);
}

static long select_local_fd(void)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(local_fd, &set);
    return pselect(local_fd + 1, &set, NULL, NULL, &timeout, NULL);
}

static long splice_in(void)
{
    long transferred = splice(local_fd, NULL, splice_pipe[1], NULL, sizeof receive_buffer, 0);
    return transferred > 0
               ? check_received(read(splice_pipe[0], receive_buffer, sizeof receive_buffer))
               : transferred;
}

static long splice_out(void)
{
    if (poll(&(struct pollfd){.fd = splice_pipe[0], .events = POLLIN}, 1, 0) != 1)
        CHECK(write(splice_pipe[1], "x", 1) == 1);
    return splice(splice_pipe[0], NULL, local_fd, NULL, 1, 0);
}

static long recv_low_water(void)
{
    set_socket_option(local_fd, SO_RCVLOWAT, pending_count);
    return check_received(recv(local_fd, receive_buffer, sizeof receive_buffer, 0));
}

static long recv_messages(void)
{
    long count = recvmmsg(local_fd, in_messages, pending_count, 0, NULL);
    int pending_error; /* An interrupted batch leaves its error for the next call. */
    if (count > 0 && count < pending_count)
        getsockopt(local_fd, SOL_SOCKET, SO_ERROR, &pending_error,
                   &(socklen_t){sizeof pending_error});
    return check_received(count);
}

static volatile sig_atomic_t wake_handler_ran;

static void handle_wake_signal(int number)
{
    wake_handler_ran = number;
}

/* The signal is unblocked only inside the call, so its handler must end the call with EINTR. */
static long wait_for_handler(void)
{
    wake_handler_ran = 0;
    long result = epoll_pwait(epoll_fd, &event, 1, timeout_ms, &no_signals);
    CHECK(!wake_handler_ran || (result == -1 && errno == EINTR));
    return wake_handler_ran ? 1 : result;
}

static long submit_and_wait(void)
{
    static bool in_flight;
    if (!in_flight)
        ring_queue_request((struct io_uring_sqe){
            .opcode = IORING_OP_POLL_ADD, .fd = local_fd, .poll_events = POLLIN});
    long completed = ring_submit_and_wait(!in_flight, 1, timeout_ms * MS);
    in_flight = completed <= 0;
    return read_if_ready(completed);
}

/* A 32-bit C library may make these calls only through socketcall and ipc, or with 32-bit times. */
#ifndef SYS_semtimedop_time64
#define SYS_semtimedop_time64 SYS_semtimedop
#define SYS_rt_sigtimedwait_time64 SYS_rt_sigtimedwait
#endif
#define TIMEOUT_64 ((int64_t[]){timeout.tv_sec, timeout.tv_nsec})
#define LOCAL_POLLFD (&(struct pollfd){.fd = local_fd, .events = POLLIN})
#define AIO_WAIT(number) syscall(number, aio, (long)pending_count, 2L, aio_events, &timeout, NULL)

/* X(name, event source, event count, expression that returns the number of events received). The
 * kernel restarts the last three itself, so csamp must not alter them. */
#define CALLS(X)                                                                                   \
    X(epoll_wait, DATA, 1, read_if_ready(epoll_wait(epoll_fd, &event, 1, timeout_ms)))             \
    X(epoll_pwait, DATA, 1,                                                                        \
      read_if_ready(epoll_pwait(epoll_fd, &event, 1, timeout_ms, &wake_signal)))                   \
    X(epoll_pwait2, DATA, 1,                                                                       \
      read_if_ready(syscall(SYS_epoll_pwait2, epoll_fd, &event, 1, TIMEOUT_64, NULL, 0)))          \
    X(epoll_pwait_for_handler, HANDLER, 1, wait_for_handler())                                     \
    X(sigtimedwait, SIGNAL, 1, count_success(sigtimedwait(&wake_signal, NULL, &timeout)))          \
    X(sigwaitinfo, SIGNAL, 1, count_success(sigwaitinfo(&wake_signal, NULL)))                      \
    X(raw_sigtimedwait, SIGNAL, 1,                                                                 \
      count_success(                                                                               \
          invoke_syscall(SYS_rt_sigtimedwait_time64, (long)&wake_signal, 0, (long)TIMEOUT_64, 8))) \
    X(raw_semtimedop, SEMAPHORE, 1,                                                                \
      count_success(                                                                               \
          invoke_syscall(SYS_semtimedop_time64, semaphores, (long)&down, 1, (long)TIMEOUT_64)))    \
    X(semop, SEMAPHORE, 1, count_success(semop(semaphores, &down, 1)))                             \
    X(semtimedop, SEMAPHORE, 1, count_success(semtimedop(semaphores, &down, 1, &timeout)))         \
    X(io_getevents, AIO, 1, AIO_WAIT(SYS_io_getevents))                                            \
    X(io_getevents_for_two, AIO, 2, AIO_WAIT(SYS_io_getevents))                                    \
    X(io_uring_enter, RING, 1, ring_submit_and_wait(0, pending_count, timeout_ms *MS))             \
    X(io_uring_enter_for_two, RING, 2, ring_submit_and_wait(0, pending_count, timeout_ms *MS))     \
    X(io_uring_submit_and_wait, POLL, 1, submit_and_wait())                                        \
    X(accept, CLIENT, 1, close_accepted(accept(local_fd, NULL, NULL)))                             \
    X(accept4, CLIENT, 1, close_accepted(accept4(local_fd, NULL, NULL, SOCK_CLOEXEC)))             \
    X(connect, BACKLOG, 1, connect_once())                                                         \
    X(read, DATA, 1,                                                                               \
      check_received(                                                                              \
          invoke_syscall(SYS_read, local_fd, (long)receive_buffer, sizeof receive_buffer, 0)))     \
    X(readv, DATA, 1, check_received(readv(local_fd, in, 2)))                                      \
    X(preadv2, DATA, 1, check_received(preadv2(local_fd, in, 2, -1, 0)))                           \
    X(recv, DATA, 1, check_received(recv(local_fd, receive_buffer, sizeof receive_buffer, 0)))     \
    X(recv_low_water, DATA, 2, recv_low_water())                                                   \
    X(recvmsg, DATA, 1, check_received(recvmsg(local_fd, &in_messages[0].msg_hdr, 0)))             \
    X(recvmmsg, DATAGRAM, 1, recv_messages())                                                      \
    X(recvmmsg_for_two, DATAGRAM, 2, recv_messages())                                              \
    X(splice_in, DATA, 1, splice_in())                                                             \
    X(write, BUFFER_SPACE, 1, invoke_syscall(SYS_write, local_fd, (long)"x", 1, 0))                \
    X(writev, BUFFER_SPACE, 1, writev(local_fd, &out, 1))                                          \
    X(pwritev2, BUFFER_SPACE, 1, pwritev2(local_fd, &out, 1, -1, 0))                               \
    X(send, BUFFER_SPACE, 1, send(local_fd, "x", 1, 0))                                            \
    X(sendmsg, BUFFER_SPACE, 1, sendmsg(local_fd, &out_message.msg_hdr, 0))                        \
    X(sendmmsg, BUFFER_SPACE, 1, sendmmsg(local_fd, &out_message, 1, 0))                           \
    X(sendfile, BUFFER_SPACE, 1, sendfile(local_fd, file, &(off_t){0}, 1))                         \
    X(splice_out, BUFFER_SPACE, 1, splice_out())                                                   \
    X(io_pgetevents, AIO, 1, AIO_WAIT(SYS_io_pgetevents))                                          \
    X(poll, DATA, 1, read_if_ready(poll(LOCAL_POLLFD, 1, timeout_ms)))                             \
    X(pselect, DATA, 1, read_if_ready(select_local_fd()))

#define DEFINE(name, source, count, expression)                                                    \
    static long call_##name(void)                                                                  \
    {                                                                                              \
        return expression;                                                                         \
    }
#define ROW(name, source, count, expression) {#name, source, count, call_##name},

CALLS(DEFINE)

static const struct call {
    const char *name;
    enum source source;
    int count;
    long (*invoke)(void);
} calls[] = {CALLS(ROW)}, *call = calls;

static void remove_semaphores(void)
{
    semctl(semaphores, 0, IPC_RMID);
}

static void set_timeout(int64_t ns)
{
    timeout_ms = (int)(ns / MS);
    timeout = make_timespec(ns);
    set_socket_timeouts(local_fd, ns);
}

static void set_up_event_source(void)
{
    int fds[2];
    CHECK(socketpair(AF_UNIX, call->source == DATAGRAM ? SOCK_DGRAM : SOCK_STREAM, 0, fds) == 0);
    local_fd = fds[0];
    peer_fd = fds[1];
    set_socket_option(local_fd, SO_SNDBUF, 1);
    epoll_fd = epoll_create1(0);
    CHECK(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, local_fd, &(struct epoll_event){.events = EPOLLIN}) ==
          0);
    file = memfd_create("byte", 0);
    CHECK(write(file, "x", 1) == 1 && pipe(splice_pipe) == 0);
    sigaddset(&wake_signal, SIGUSR2);
    CHECK(sigprocmask(SIG_BLOCK, &wake_signal, NULL) == 0);
    CHECK(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handle_wake_signal}, NULL) == 0);
    waiter = pthread_self();

    if (call->source == CLIENT || call->source == BACKLOG) {
        local_fd = create_stream_socket(AF_UNIX);
        /* Without a name, the kernel assigns an unused abstract address. */
        CHECK(bind(local_fd, (struct sockaddr *)&address, sizeof address.sun_family) == 0);
        CHECK(getsockname(local_fd, (struct sockaddr *)&address, &address_size) == 0);
        CHECK(listen(local_fd, 0) == 0);
    }
    if (call->source == BACKLOG)
        CHECK(connect_once() == 1);
    if (call->source == SEMAPHORE) {
        REQUIRE_OR_SKIP((semaphores = semget(IPC_PRIVATE, 1, 0600)) >= 0);
        atexit(remove_semaphores);
    }
    if (call->source == AIO)
        REQUIRE_OR_SKIP(syscall(SYS_io_setup, 8, &aio) == 0);
    if (call->source == RING || call->source == POLL)
        ring_init();
}

static void trigger_event(void)
{
    char drained[64];
    struct iocb request = {.aio_fildes = file, .aio_buf = (uintptr_t)drained, .aio_nbytes = 1};
    switch (call->source) {
    case DATA:
    case DATAGRAM:
    case POLL:
        CHECK(send(peer_fd, &next_sent, 1, MSG_DONTWAIT) == 1);
        next_sent++;
        break;
    case BUFFER_SPACE:
        CHECK(recv(peer_fd, drained, sizeof drained, MSG_DONTWAIT) > 0);
        break;
    case CLIENT:
        CHECK(connect_once() == 1);
        break;
    case BACKLOG:
        CHECK(close_accepted(accept(local_fd, NULL, NULL)) == 1);
        break;
    case SEMAPHORE:
        CHECK(semop(semaphores, &up, 1) == 0);
        break;
    case SIGNAL:
    case HANDLER:
        CHECK(pthread_kill(waiter, SIGUSR2) == 0);
        break;
    case AIO:
        CHECK(syscall(SYS_io_submit, aio, 1L, &(struct iocb *){&request}) == 1);
        break;
    case RING:
        ring_queue_request((struct io_uring_sqe){.opcode = IORING_OP_NOP});
        CHECK(ring_submit_and_wait(1, 0, 0) == 0);
        break;
    }
}

static void *run_waker(void *unused)
{
    for (;;) {
        CHECK(sem_wait(&wake_request) == 0);
        spin_for_ns(get_random_below(4 * US));
        trigger_event();
        sem_post(&wake_done);
    }
    return unused;
}

static void fill_send_buffer(void)
{
    while (call->source == BUFFER_SPACE && send(local_fd, "x", 1, MSG_DONTWAIT) == 1)
        continue;
}

static void wait_until_woken(void)
{
    fill_send_buffer();
    if (call->count == 2)
        trigger_event();
    sem_post(&wake_request);
    for (pending_count = call->count; pending_count;) {
        int runs = handler_runs;
        int64_t start = get_monotonic_ns();
        long event_count = call->invoke();
        CHECK(event_count <= pending_count && (event_count >= 0 || errno == EINTR));
        CHECK(event_count > 0 || get_monotonic_ns() - start < timeout_ms * MS / 2);
        if (event_count < pending_count)
            count_interruption(runs, event_count);
        pending_count -= event_count > 0 ? (int)event_count : 0;
    }
    while (sem_wait(&wake_done) != 0)
        CHECK(errno == EINTR);
}

static void measure_timeout(void)
{
    fill_send_buffer();
    pending_count = call->count;
    spin_for_ns(5 * MS);
    int64_t start = get_monotonic_ns();
    long event_count = call->invoke();
    CHECK(event_count == 0 || (event_count < 0 && (errno == EAGAIN || errno == ETIME)));
    print_metric("waited", (double)(get_monotonic_ns() - start) / SECOND);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            puts(calls[i].name);
        return 0;
    }
    CHECK(argc > 2);
    while (strcmp(call->name, argv[2]) != 0)
        CHECK(++call < calls + COUNT_OF(calls));
    const char *mode = argc > 3 ? argv[3] : "";
    bool times_out = strcmp(mode, "timeout") == 0;
    set_up_event_source();
    set_timeout(times_out ? SECOND : 20 * SECOND);
    sem_init(&wake_request, 0, 0);
    sem_init(&wake_done, 0, 0);
    start_thread(run_waker, NULL);
    wait_for_start(argc, argv);
    if (*mode)
        start_signal_sender(!times_out);
    long rounds = 0;
    for (; rounds % 16 || should_keep_calling(); rounds++) {
        if (times_out) {
            measure_timeout();
            break;
        }
        wait_until_woken();
    }
    report_interruptions(rounds);
}
