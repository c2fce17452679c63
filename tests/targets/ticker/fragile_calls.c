/* fragile_calls SECONDS CALL [signals]: repeats a system call that a plain restart or a repeated
 * transfer does not repair. An unexpected result is a disturbance. `fragile_calls --list` prints
 * the values of CALL that csamp can resume. */
#include "interruptions.h"
#include "sockets.h"

#include <pty.h>
#include <semaphore.h>

enum { RECORD_BYTES = 8, MESSAGE_COUNT = 3, PART_BYTES = 40000, PERIOD = 251 };

static int local_fd, peer_fd;
static struct sockaddr_in address;
static sem_t record_request;
static unsigned char stream[PERIOD + MESSAGE_COUNT * 3 * PART_BYTES];

static void *send_records(void *unused)
{
    for (;;) {
        CHECK(sem_wait(&record_request) == 0);
        for (size_t i = 0; i < RECORD_BYTES; i++) {
            CHECK(write(peer_fd, stream + i, 1) == 1);
            sleep_ns(10 * US);
        }
    }
    return unused;
}

static void open_terminal(cc_t timeout_deciseconds)
{
    struct termios settings = {0};
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = RECORD_BYTES;
    settings.c_cc[VTIME] = timeout_deciseconds;
    REQUIRE_OR_SKIP(openpty(&peer_fd, &local_fd, NULL, &settings, NULL) == 0);
    start_thread(send_records, NULL);
}

static void open_plain_terminal(void)
{
    open_terminal(0);
}

static void open_timed_terminal(void)
{
    open_terminal(200);
}

static void open_socket_pair(void)
{
    int fds[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    local_fd = fds[0];
    peer_fd = fds[1];
}

static void open_record_socket(void)
{
    open_socket_pair();
    start_thread(send_records, NULL);
}

/* Requests a record, receives it with `receive`, and then reads any bytes that this missed. */
static bool receive_record(long (*receive)(unsigned char *buffer, size_t size))
{
    unsigned char buffer[4 * RECORD_BYTES];
    spin_for_ns(50 * US);
    sem_post(&record_request);
    long count = receive(buffer, sizeof buffer);
    CHECK(count <= RECORD_BYTES && (count > 0 || errno == EINTR));
    for (long total = count > 0 ? count : 0; total < RECORD_BYTES;)
        total += read(local_fd, buffer + total, 1) == 1;
    CHECK(memcmp(buffer, stream, RECORD_BYTES) == 0);
    return count == RECORD_BYTES;
}

static long receive_with_read(unsigned char *buffer, size_t size)
{
    return read(local_fd, buffer, size);
}

static long receive_with_readv(unsigned char *buffer, size_t size)
{
    struct iovec parts[] = {{buffer, 3}, {buffer + 3, 2}, {buffer + 5, size - 5}};
    return readv(local_fd, parts, COUNT_OF(parts));
}

static long receive_with_control_buffer(unsigned char *buffer, size_t size)
{
    char control[64];
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, RECORD_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    CHECK(size >= RECORD_BYTES);
    return recvmsg(local_fd, &message, MSG_WAITALL);
}

static bool call_read(void)
{
    return receive_record(receive_with_read);
}

static bool call_readv(void)
{
    return receive_record(receive_with_readv);
}

static bool call_recvmsg(void)
{
    return receive_record(receive_with_control_buffer);
}

static bool call_tcdrain(void)
{
    return tcdrain(local_fd) == 0;
}

static void open_memory_file(void)
{
    CHECK((local_fd = memfd_create("allocated", 0)) >= 0);
}

/* The call lasts for several ticks. On Linux 6.1, an interruption undoes it. */
static bool call_fallocate(void)
{
    spin_for_ns(5 * MS); /* A rerun is not sampled, so this provides the samples. */
    bool is_allocated = fallocate(local_fd, 0, 0, 16 << 20) == 0;
    CHECK(is_allocated || errno == EINTR);
    CHECK(ftruncate(local_fd, 0) == 0);
    return is_allocated;
}

/* Fills the backlog of a listener, which then drops each SYN. */
static void open_full_listener(void)
{
    CHECK(listen(listen_on_loopback(&address), 0) == 0);
    CHECK(connect(create_stream_socket(AF_INET), (struct sockaddr *)&address, sizeof address) == 0);
}

static bool call_connect(void)
{
    spin_for_ns(get_random_below(8 * MS));
    int client = create_stream_socket(AF_INET);
    set_socket_timeouts(client, 1 * US);
    bool has_timed_out =
        connect(client, (struct sockaddr *)&address, sizeof address) == -1 && errno == EINPROGRESS;
    CHECK(close(client) == 0);
    return has_timed_out;
}

static void *check_received_stream(void *unused)
{
    unsigned char buffer[4096];
    size_t position = 0;
    for (long count; (count = read(peer_fd, buffer, sizeof buffer)) > 0; position += count)
        CHECK(memcmp(buffer, stream + position % PERIOD, count) == 0);
    return unused;
}

static void open_stream_socket(void)
{
    open_socket_pair();
    set_socket_option(local_fd, SO_SNDBUF, PART_BYTES / 2);
    start_thread(check_received_stream, NULL);
}

/* Each message has several parts. The reader detects a wrong msg_len as a gap or a repetition. */
static bool call_sendmmsg(void)
{
    static size_t position;
    struct iovec parts[MESSAGE_COUNT][3];
    struct mmsghdr messages[MESSAGE_COUNT];
    unsigned char *next = stream + position % PERIOD;
    for (size_t i = 0; i < MESSAGE_COUNT; i++) {
        for (size_t j = 0; j < 3; j++, next += PART_BYTES)
            parts[i][j] = (struct iovec){next, PART_BYTES};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = parts[i], .msg_iovlen = 3}};
    }
    int count = sendmmsg(local_fd, messages, MESSAGE_COUNT, 0);
    CHECK(count <= MESSAGE_COUNT && (count > 0 || errno == EINTR));
    for (int i = 0; i < count; i++) {
        CHECK(i == count - 1 || messages[i].msg_len == 3 * PART_BYTES);
        position += messages[i].msg_len;
    }
    return count == MESSAGE_COUNT && messages[count - 1].msg_len == 3 * PART_BYTES;
}

static const struct call {
    const char *name;
    void (*set_up)(void);
    bool (*invoke)(void); /* returns true for the result that it gets without csamp */
    bool is_resumable;
} calls[] = {
    {"vmin_read", open_plain_terminal, call_read, true},
    {"vmin_readv", open_plain_terminal, call_readv, true},
    {"tcdrain", open_plain_terminal, call_tcdrain, true},
    {"fallocate", open_memory_file, call_fallocate, true},
    {"tcp_connect", open_full_listener, call_connect, true},
    {"vectored_sendmmsg", open_stream_socket, call_sendmmsg, true},
    {"vtime_read", open_timed_terminal, call_read, false},
    {"recvmsg_with_control", open_record_socket, call_recvmsg, false},
};

int main(int argc, char **argv)
{
    const struct call *call = calls;
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (; call < calls + COUNT_OF(calls); call++)
            if (call->is_resumable)
                puts(call->name);
        return 0;
    }
    CHECK(argc > 2 && sem_init(&record_request, 0, 0) == 0);
    while (strcmp(call->name, argv[2]) != 0)
        CHECK(++call < calls + COUNT_OF(calls));
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = i % PERIOD;
    call->set_up();
    wait_for_start(argc, argv);
    if (argc > 3)
        start_signal_sender(true);
    long rounds = 0;
    for (; should_keep_calling(); rounds++) {
        int runs = handler_runs;
        if (!call->invoke())
            count_interruption(runs, -1);
    }
    report_interruptions(rounds);
}
