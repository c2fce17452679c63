/* transfers SECONDS CALL [signals]: transfers large buffers with the system call CALL, and checks
 * each count and every byte. A short count is a disturbance; an incorrect count is a failure.
 * `transfers --list` prints the values of CALL. */
#include "interruptions.h"
#include "sockets.h"

#include <pty.h>
#include <sys/sendfile.h>

enum { SIZE = 256 * 1024, PERIOD = 65521, POISON = 0xa5 };
enum channel { PIPE, UNIX, TIMED_UNIX, TCP, TERMINAL, REGULAR_FILE, ZERO, FULL, URANDOM, RANDOM };

/* The stream repeats every PERIOD bytes, so any SIZE bytes of it are contiguous in `stream`. */
static unsigned char stream[PERIOD + SIZE], receive_buffer[SIZE + 8], poisoned[SIZE + 8],
    zeros[SIZE];
static int local_fd, peer_fd, stream_file, splice_pipe[2];
static uint64_t position, peer_position;

static unsigned char *bytes;
static struct iovec parts[3];
static struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};

static long transfer_from_file(long (*copy)(off64_t *offset))
{
    off64_t start = (off64_t)(position % PERIOD), offset = start;
    long transferred = copy(&offset);
    CHECK(offset == start + (transferred > 0 ? transferred : 0));
    return transferred;
}

static long transfer_with_sendfile(off64_t *offset)
{
    return sendfile64(local_fd, stream_file, offset, SIZE);
}

static long transfer_with_copy_file_range(off64_t *offset)
{
    return copy_file_range(stream_file, offset, local_fd, NULL, SIZE, 0);
}

static long transfer_with_splice(void)
{
    for (long written = 0, count; written < SIZE; written += count)
        CHECK((count = write(splice_pipe[1], bytes + written, SIZE - written)) > 0);
    long transferred = splice(splice_pipe[0], NULL, local_fd, NULL, SIZE, 0);
    if (transferred < SIZE)
        CHECK(read(splice_pipe[0], receive_buffer, SIZE) ==
              SIZE - (transferred > 0 ? transferred : 0));
    return transferred;
}

static long transfer_with_sendmmsg(void)
{
    struct mmsghdr messages[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = parts + i, .msg_iovlen = 1}};
    long sent = sendmmsg(local_fd, messages, COUNT_OF(messages), 0), transferred = 0;
    for (long i = 0; i < sent; i++)
        transferred += messages[i].msg_len;
    return sent < 0 ? sent : transferred;
}

#define CALL_WITH_BUFFER(number) invoke_syscall(number, local_fd, (long)bytes, SIZE, 0)
#define CALL_WITH_IOVEC(number) invoke_syscall(number, local_fd, (long)parts, COUNT_OF(parts), 0)

/* X(name, channel, whether the call writes, call expression) */
#define CALLS(X)                                                                                   \
    X(pipe_write, PIPE, true, CALL_WITH_BUFFER(SYS_write))                                         \
    X(pipe_writev, PIPE, true, CALL_WITH_IOVEC(SYS_writev))                                        \
    X(pipe_pwritev2, PIPE, true, pwritev2(local_fd, parts, COUNT_OF(parts), -1, 0))                \
    X(unix_write, UNIX, true, CALL_WITH_BUFFER(SYS_write))                                         \
    X(unix_write_with_timeout, TIMED_UNIX, true, CALL_WITH_BUFFER(SYS_write))                      \
    X(unix_sendmsg, UNIX, true, sendmsg(local_fd, &message, 0))                                    \
    X(unix_raw_sendmsg, UNIX, true, invoke_syscall(SYS_sendmsg, local_fd, (long)&message, 0, 0))   \
    X(unix_sendmmsg, UNIX, true, transfer_with_sendmmsg())                                         \
    X(unix_sendfile, UNIX, true, transfer_from_file(transfer_with_sendfile))                       \
    X(unix_splice, UNIX, true, transfer_with_splice())                                             \
    X(unix_recv_waitall, UNIX, false, recv(local_fd, bytes, SIZE, MSG_WAITALL))                    \
    X(unix_recvmsg_waitall, UNIX, false, recvmsg(local_fd, &message, MSG_WAITALL))                 \
    X(tcp_send, TCP, true, send(local_fd, bytes, SIZE, 0))                                         \
    X(tcp_writev, TCP, true, CALL_WITH_IOVEC(SYS_writev))                                          \
    X(tcp_sendfile, TCP, true, transfer_from_file(transfer_with_sendfile))                         \
    X(tcp_recv_waitall, TCP, false, recv(local_fd, bytes, SIZE, MSG_WAITALL))                      \
    X(terminal_write, TERMINAL, true, CALL_WITH_BUFFER(SYS_write))                                 \
    X(terminal_writev, TERMINAL, true, CALL_WITH_IOVEC(SYS_writev))                                \
    X(file_write, REGULAR_FILE, true, CALL_WITH_BUFFER(SYS_write))                                 \
    X(file_sendfile, REGULAR_FILE, true, transfer_from_file(transfer_with_sendfile))               \
    X(file_copy_file_range, REGULAR_FILE, true, transfer_from_file(transfer_with_copy_file_range)) \
    X(zero_read, ZERO, false, CALL_WITH_BUFFER(SYS_read))                                          \
    X(zero_readv, ZERO, false, CALL_WITH_IOVEC(SYS_readv))                                         \
    X(zero_pread, ZERO, false, pread(local_fd, bytes, SIZE, 0))                                    \
    X(zero_preadv, ZERO, false, preadv(local_fd, parts, COUNT_OF(parts), 0))                       \
    X(full_read, FULL, false, CALL_WITH_BUFFER(SYS_read))                                          \
    X(urandom_read, URANDOM, false, CALL_WITH_BUFFER(SYS_read))                                    \
    X(random_read, RANDOM, false, CALL_WITH_BUFFER(SYS_read))                                      \
    X(getrandom, URANDOM, false, invoke_syscall(SYS_getrandom, (long)bytes, SIZE, 0, 0))

#define DEFINE(name, channel, is_write, expression)                                                \
    static long call_##name(void)                                                                  \
    {                                                                                              \
        return expression;                                                                         \
    }
#define ROW(name, channel, is_write, expression) {#name, channel, is_write, call_##name},

CALLS(DEFINE)

static const struct call {
    const char *name;
    enum channel channel;
    bool is_write;
    long (*invoke)(void);
} calls[] = {CALLS(ROW)}, *call = calls;

static void open_channel(void)
{
    static const char *const devices[] = {[ZERO] = "/dev/zero",
                                          [FULL] = "/dev/full",
                                          [URANDOM] = "/dev/urandom",
                                          [RANDOM] = "/dev/random"};
    int fds[2] = {-1, -1};
    struct termios raw = {0};
    cfmakeraw(&raw);
    if (call->channel == PIPE)
        CHECK(pipe(fds) == 0);
    else if (call->channel == UNIX || call->channel == TIMED_UNIX)
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    else if (call->channel == TCP)
        create_tcp_pair(fds);
    else if (call->channel == TERMINAL)
        REQUIRE_OR_SKIP(openpty(&fds[0], &fds[1], NULL, &raw, NULL) == 0);
    else if (call->channel == REGULAR_FILE)
        fds[1] = memfd_create("copy", 0);
    else
        REQUIRE_OR_SKIP((fds[1] = open(devices[call->channel], O_RDONLY)) >= 0);
    peer_fd = fds[0];
    local_fd = fds[1];
    if (call->channel == UNIX || call->channel == TIMED_UNIX || call->channel == TCP)
        set_socket_option(local_fd, SO_SNDBUF, SIZE / 4);
    if (call->channel == TIMED_UNIX)
        set_socket_timeouts(local_fd, 20 * SECOND);
}

static void *check_received_stream(void *unused)
{
    static unsigned char buffer[PERIOD];
    for (long count; (count = read(peer_fd, buffer, sizeof buffer)) > 0; peer_position += count)
        CHECK(memcmp(buffer, stream + peer_position % PERIOD, count) == 0);
    return unused;
}

static void *send_stream(void *unused)
{
    for (long count;
         (count = send(peer_fd, stream + peer_position % PERIOD, 16384, MSG_NOSIGNAL)) > 0;)
        peer_position += count;
    return unused;
}

static void check_receive_buffer(size_t count)
{
    CHECK(memcmp(receive_buffer + count, poisoned, sizeof receive_buffer - count) == 0);
    if (call->channel == URANDOM || call->channel == RANDOM)
        CHECK(!memmem(receive_buffer, count, poisoned, 16));
    else
        CHECK(memcmp(receive_buffer, peer_fd < 0 ? zeros : stream + position % PERIOD, count) == 0);
    memset(receive_buffer, POISON, count);
}

static void check_file(long count)
{
    CHECK(lseek(local_fd, 0, SEEK_CUR) == count &&
          pread(local_fd, receive_buffer, SIZE, 0) == count);
    CHECK(memcmp(receive_buffer, bytes, count) == 0);
    CHECK(lseek(local_fd, 0, SEEK_SET) == 0 && ftruncate(local_fd, 0) == 0);
}

static void run_transfer(void)
{
    bytes = call->is_write ? stream + position % PERIOD : receive_buffer;
    size_t split_offset = 1 + get_random_below(SIZE / 2);
    const struct iovec expected_parts[] = {{bytes, split_offset},
                                           {bytes + split_offset, 7},
                                           {bytes + split_offset + 7, SIZE - split_offset - 7}};
    memcpy(parts, expected_parts, sizeof parts);

    int runs = handler_runs;
    long transferred = call->invoke();
    CHECK(transferred <= SIZE && (transferred > 0 || errno == EINTR));
    CHECK(memcmp(parts, expected_parts, sizeof parts) == 0);
    CHECK(message.msg_iov == parts && message.msg_iovlen == COUNT_OF(parts));
    if (transferred < SIZE)
        count_interruption(runs, transferred);
    transferred = transferred > 0 ? transferred : 0;
    if (!call->is_write)
        check_receive_buffer(transferred);
    if (call->channel == REGULAR_FILE)
        check_file(transferred);
    position += transferred;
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
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = i < PERIOD ? get_random_below(256) : stream[i - PERIOD];
    memset(receive_buffer, POISON, sizeof receive_buffer);
    memset(poisoned, POISON, sizeof poisoned);
    stream_file = memfd_create("stream", 0);
    CHECK(write(stream_file, stream, sizeof stream) == sizeof stream);
    CHECK(pipe(splice_pipe) == 0 && fcntl(splice_pipe[0], F_SETPIPE_SZ, SIZE) >= SIZE);
    open_channel();
    pthread_t peer =
        peer_fd < 0 ? 0 : start_thread(call->is_write ? check_received_stream : send_stream, NULL);

    wait_for_start(argc, argv);
    if (argc > 3)
        start_signal_sender(true);
    long rounds = 0;
    for (; should_keep_calling(); rounds++)
        run_transfer();
    close(local_fd);
    if (peer && call->is_write) {
        join_thread(peer);
        CHECK(peer_position == position);
    }
    report_interruptions(rounds);
}
