#include "sampler/linux/restart/resume_plans.h"

#include "common/base/byte_reader.h"
#include "common/os/os.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/linux/procfs/signal_state.h"
#include "sampler/linux/restart/fd_info.h"
#include "sampler/linux/restart/vector_resume.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

constexpr size_t IO_EVENT_BYTES = 32;
constexpr uint64_t URING_GET_EVENTS = 1;
constexpr uint64_t URING_EXTENDED_ARGUMENT = 8;
constexpr size_t URING_TIMEOUT_OFFSET = 16;
/* Since Linux 5.11, a terminal read returns at this count even if VMIN is greater. */
constexpr uint64_t MAX_TERMINAL_MIN_BYTES = 64;

static enum resume_plan select_resume_plan(bool is_short)
{
    return is_short ? RESUME_IN_STUB : RESUME_NOT_NEEDED;
}

static int get_fd(const struct interrupted_syscall *interrupted, size_t argument_index)
{
    return (int)interrupted->call.arguments[argument_index];
}

static bool may_have_socket_timed_out(const struct interrupted_syscall *interrupted, int fd,
                                      int option)
{
    uint64_t timeout_ns =
        interrupted->max_sleep_ns ? fd_get_socket_timeout_ns(interrupted->pid, fd, option) : 0;
    return timeout_ns && may_have_timed_out(interrupted->max_sleep_ns, timeout_ns);
}

/* `timeout_addr` is the address of a timespec with fields of `field_size` bytes, or 0. */
static bool may_have_timespec_expired(const struct interrupted_syscall *interrupted,
                                      uint64_t timeout_addr, size_t field_size)
{
    uint8_t timeout[16];
    if (!timeout_addr ||
        !read_target_memory(interrupted->tid, timeout_addr, timeout, 2 * field_size))
        return false;
    struct byte_reader reader = reader_from_bytes(timeout, sizeof timeout);
    uint64_t seconds = reader_read_uint(&reader, field_size);
    /* In a 32-bit program, the upper half of the nanoseconds is padding. */
    return may_have_timed_out(interrupted->max_sleep_ns,
                              seconds * NS_PER_SECOND + reader_read_uint(&reader, 4));
}

/* Subtracts the result so far from `count`. Returns false if either is then 0. */
static bool reduce_count(const struct interrupted_syscall *interrupted, uint64_t *count)
{
    uint64_t done = (uint64_t)interrupted->call.result, requested = MIN(*count, MAX_TRANSFER_BYTES);
    *count = requested - done;
    return done && done < requested;
}

/* `arguments` are the address and the size of a buffer. */
static bool advance_buffer(const struct interrupted_syscall *interrupted,
                           uint64_t arguments[static 2])
{
    arguments[0] += (uint64_t)interrupted->call.result;
    return reduce_count(interrupted, &arguments[1]);
}

static bool has_nowait_flag(const struct interrupted_syscall *interrupted)
{
    return interrupted->traits & TRAIT_HAS_RWF_FLAGS && interrupted->call.arguments[5] & RWF_NOWAIT;
}

/* Returns true if, without a stop, a write to `fd` would have transferred all its bytes. */
static bool is_full_write_expected(const struct interrupted_syscall *interrupted, int fd)
{
    struct fd_info info = fd_read_info(interrupted->tid, fd);
    switch (info.kind) {
    case FD_STREAM_SOCKET:
        return info.is_blocking && !may_have_socket_timed_out(interrupted, fd, SO_SNDTIMEO);
    case FD_PIPE:
    case FD_TERMINAL:
    case FD_TERMINAL_MASTER:
        return info.is_blocking;
    default:
        return info.kind == FD_GENERATOR_DEVICE;
    }
}

/* Sets `flags` for the rest of a send. */
static void adjust_send_flags(const struct interrupted_syscall *interrupted, uint64_t *flags)
{
    *flags &= ~(uint64_t)MSG_FASTOPEN;
    /* A call that has sent data never raises SIGPIPE. A seccomp filter may check the flags. */
    if (!(*flags & MSG_NOSIGNAL) && !proc_is_sandboxed(interrupted->tid))
        *flags |= MSG_NOSIGNAL;
}

/* Completes the plan of a send on a stream socket that returned a short count. */
static enum resume_plan plan_stream_send(const struct interrupted_syscall *interrupted,
                                         uint64_t *flags)
{
    if (*flags & MSG_DONTWAIT || !is_full_write_expected(interrupted, get_fd(interrupted, 0)))
        return RESUME_NOT_NEEDED;
    /* Each zero-copy call queues a numbered notification, so it cannot be split. */
    if (*flags & MSG_ZEROCOPY || (*flags & MSG_FASTOPEN && proc_is_sandboxed(interrupted->tid)))
        return RESUME_IMPOSSIBLE;
    adjust_send_flags(interrupted, flags);
    return RESUME_IN_STUB;
}

/* What a read would have waited for without a stop. */
struct read_goal {
    uint64_t remaining_bytes; /* UINT64_MAX to fill the buffer */
    bool is_resumable;
};

static struct read_goal make_read_threshold(const struct interrupted_syscall *interrupted,
                                            uint64_t min_bytes, bool is_resumable)
{
    return (struct read_goal){subtract_saturating(min_bytes, (uint64_t)interrupted->call.result),
                              is_resumable};
}

/* With VTIME, the timer starts at the first byte of a call, so a new call might never return. */
static struct read_goal get_terminal_read_threshold(const struct interrupted_syscall *interrupted,
                                                    int fd)
{
    struct terminal_read_mode mode = fd_get_terminal_read_mode(interrupted->pid, fd);
    if (mode.timeout_ns && may_have_timed_out(interrupted->max_sleep_ns, mode.timeout_ns))
        return (struct read_goal){};
    return make_read_threshold(interrupted, MIN(mode.min_bytes, MAX_TERMINAL_MIN_BYTES),
                               !mode.timeout_ns);
}

static struct read_goal get_socket_read_threshold(const struct interrupted_syscall *interrupted,
                                                  int fd, uint64_t flags)
{
    struct read_goal goal = {UINT64_MAX, true};
    if (!(flags & MSG_WAITALL))
        goal = make_read_threshold(interrupted, fd_get_low_water_mark(interrupted->pid, fd), true);
    if (goal.remaining_bytes && may_have_socket_timed_out(interrupted, fd, SO_RCVTIMEO))
        return (struct read_goal){};
    /* A peek consumes nothing, so a second one cannot continue the first. */
    goal.is_resumable = !(flags & MSG_PEEK);
    return goal;
}

/* `flags` are those of recv, or 0. */
static struct read_goal get_read_threshold(const struct interrupted_syscall *interrupted,
                                           uint64_t flags)
{
    if (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE) || has_nowait_flag(interrupted))
        return (struct read_goal){};
    int fd = get_fd(interrupted, 0);
    struct fd_info info = fd_read_info(interrupted->tid, fd);
    if (info.kind == FD_GENERATOR_DEVICE)
        return (struct read_goal){UINT64_MAX, true};
    if (info.is_blocking && info.kind == FD_TERMINAL)
        return get_terminal_read_threshold(interrupted, fd);
    if (info.is_blocking && info.kind == FD_STREAM_SOCKET)
        return get_socket_read_threshold(interrupted, fd, flags);
    return (struct read_goal){};
}

static enum resume_plan plan_buffer_read(const struct interrupted_syscall *interrupted,
                                         uint64_t flags, struct rerun *rerun)
{
    if (!advance_buffer(interrupted, &rerun->arguments[1]))
        return RESUME_NOT_NEEDED;
    struct read_goal goal = get_read_threshold(interrupted, flags);
    rerun->arguments[2] = MIN(rerun->arguments[2], goal.remaining_bytes);
    return goal.remaining_bytes && !goal.is_resumable ? RESUME_IMPOSSIBLE
                                                      : select_resume_plan(goal.remaining_bytes);
}

enum resume_plan plan_read(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return plan_buffer_read(interrupted, 0, rerun);
}

enum resume_plan plan_recvfrom(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    /* The first call has stored the sender's address. */
    rerun->arguments[4] = rerun->arguments[5] = 0;
    return plan_buffer_read(interrupted, rerun->arguments[3], rerun);
}

enum resume_plan plan_readv(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    if (resume_vector(interrupted, rerun) == RESUME_NOT_NEEDED)
        return RESUME_NOT_NEEDED;
    struct read_goal goal = get_read_threshold(interrupted, 0);
    if (!goal.remaining_bytes || goal.remaining_bytes == UINT64_MAX)
        return select_resume_plan(goal.remaining_bytes);
    return goal.is_resumable ? resume_vector_prefix(interrupted, goal.remaining_bytes, rerun)
                             : RESUME_IMPOSSIBLE;
}

enum resume_plan plan_recvmsg(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    enum resume_plan plan = resume_message(interrupted, true, rerun);
    if (plan == RESUME_NOT_NEEDED)
        return plan;
    struct read_goal goal = get_read_threshold(interrupted, rerun->arguments[2]);
    if (!goal.remaining_bytes)
        return RESUME_NOT_NEEDED;
    return goal.is_resumable && goal.remaining_bytes == UINT64_MAX ? plan : RESUME_IMPOSSIBLE;
}

enum resume_plan plan_write(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return select_resume_plan(advance_buffer(interrupted, &rerun->arguments[1]) &&
                              is_full_write_expected(interrupted, get_fd(interrupted, 0)));
}

enum resume_plan plan_writev(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return select_resume_plan(!has_nowait_flag(interrupted) &&
                              resume_vector(interrupted, rerun) == RESUME_IN_STUB &&
                              is_full_write_expected(interrupted, get_fd(interrupted, 0)));
}

enum resume_plan plan_sendto(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return advance_buffer(interrupted, &rerun->arguments[1])
               ? plan_stream_send(interrupted, &rerun->arguments[3])
               : RESUME_NOT_NEEDED;
}

enum resume_plan plan_sendmsg(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    if (resume_message(interrupted, false, rerun) == RESUME_NOT_NEEDED)
        return RESUME_NOT_NEEDED;
    enum resume_plan plan = plan_stream_send(interrupted, &rerun->arguments[2]);
    rerun->second_arguments[1] = rerun->arguments[2];
    return plan;
}

enum resume_plan plan_sendmmsg(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    int fd = get_fd(interrupted, 0);
    struct fd_info info = fd_read_info(interrupted->tid, fd);
    if (info.kind == FD_STREAM_SOCKET)
        return resume_stream_batch(interrupted, rerun) == RESUME_IN_STUB
                   ? plan_stream_send(interrupted, &rerun->arguments[3])
                   : RESUME_NOT_NEEDED;
    return select_resume_plan(info.is_blocking && !(rerun->arguments[3] & MSG_DONTWAIT) &&
                              resume_batch(interrupted, rerun) == RESUME_IN_STUB &&
                              !may_have_socket_timed_out(interrupted, fd, SO_SNDTIMEO));
}

enum resume_plan plan_recvmmsg(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    int fd = get_fd(interrupted, 0);
    if (rerun->arguments[3] & (MSG_WAITFORONE | MSG_DONTWAIT) ||
        resume_batch(interrupted, rerun) == RESUME_NOT_NEEDED ||
        !fd_read_info(interrupted->tid, fd).is_blocking ||
        may_have_socket_timed_out(interrupted, fd, SO_RCVTIMEO) ||
        may_have_timespec_expired(interrupted, rerun->arguments[4],
                                  interrupted->call.time_field_size))
        return RESUME_NOT_NEEDED;
    /* The kernel stores the interruption as an error for the socket's next call. */
    fd_clear_socket_error(interrupted->pid, fd);
    return RESUME_IN_STUB;
}

enum resume_plan plan_getrandom(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return select_resume_plan(advance_buffer(interrupted, &rerun->arguments[0]));
}

/* A splice to a pipe transfers only what fits, even without a stop. */
static bool is_full_splice_expected(const struct interrupted_syscall *interrupted, int fd)
{
    enum fd_kind kind = fd_read_info(interrupted->tid, fd).kind;
    return kind == FD_FILE || (kind != FD_PIPE && is_full_write_expected(interrupted, fd));
}

enum resume_plan plan_sendfile(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    return select_resume_plan(reduce_count(interrupted, &rerun->arguments[3]) &&
                              is_full_splice_expected(interrupted, get_fd(interrupted, 0)));
}

enum resume_plan plan_copy_file_range(const struct interrupted_syscall *interrupted,
                                      struct rerun *rerun)
{
    return select_resume_plan(reduce_count(interrupted, &rerun->arguments[4]));
}

/* The call would have moved what the pipe held, without waiting for more. */
enum resume_plan plan_splice(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    if (!reduce_count(interrupted, &rerun->arguments[4]) ||
        !is_full_splice_expected(interrupted, get_fd(interrupted, 2)))
        return RESUME_NOT_NEEDED;
    if (!(rerun->arguments[5] & SPLICE_F_NONBLOCK) && proc_is_sandboxed(interrupted->tid))
        return RESUME_IMPOSSIBLE;
    rerun->arguments[5] |= SPLICE_F_NONBLOCK;
    return RESUME_IN_STUB;
}

enum resume_plan plan_io_getevents(const struct interrupted_syscall *interrupted,
                                   struct rerun *rerun)
{
    rerun->arguments[2] -= (uint64_t)interrupted->call.result;
    rerun->arguments[3] += (uint64_t)interrupted->call.result * IO_EVENT_BYTES;
    return select_resume_plan(reduce_count(interrupted, &rerun->arguments[1]) &&
                              !may_have_timespec_expired(interrupted, rerun->arguments[4],
                                                         interrupted->call.time_field_size));
}

/* It returns the number of submissions even if the wait for completions was interrupted. */
enum resume_plan plan_io_uring_enter(const struct interrupted_syscall *interrupted,
                                     struct rerun *rerun)
{
    uint64_t flags = rerun->arguments[3], timeout_addr = 0;
    rerun->arguments[1] = 0;
    if (!(flags & URING_GET_EVENTS) || !(uint32_t)rerun->arguments[2] ||
        interrupted->call.result != (uint32_t)interrupted->call.arguments[1])
        return RESUME_NOT_NEEDED;
    if (flags & URING_EXTENDED_ARGUMENT &&
        !read_target_memory(interrupted->tid, rerun->arguments[4] + URING_TIMEOUT_OFFSET,
                            &timeout_addr, sizeof timeout_addr))
        return RESUME_NOT_NEEDED;
    return select_resume_plan(
        !may_have_timespec_expired(interrupted, timeout_addr, sizeof(int64_t)));
}
