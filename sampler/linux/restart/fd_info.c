#include "sampler/linux/restart/fd_info.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "sampler/linux/procfs/proc.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

constexpr uint64_t VTIME_UNIT_NS = 100 * NS_PER_MS;

/* The numbers are from the kernel's devices.txt. */
static enum fd_kind classify_device(unsigned major, unsigned minor)
{
    if (major == 1)
        return minor == 5 || (minor >= 7 && minor <= 9) ? FD_GENERATOR_DEVICE : FD_OTHER;
    if (major == 2 || (major == 5 && minor == 2) || (major >= 128 && major <= 135))
        return FD_TERMINAL_MASTER;
    bool is_terminal = (major >= 3 && major <= 5) || (major >= 136 && major <= 143) ||
                       major == 166 || major == 188 || major == 204 || major == 229;
    return is_terminal ? FD_TERMINAL : FD_OTHER;
}

static enum fd_kind classify_socket(const char *path)
{
    char protocol[32] = "";
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    bool is_stream = strstr(protocol, "TCP") || text_ends_with(protocol, "STREAM");
    return is_stream ? FD_STREAM_SOCKET : FD_MESSAGE_SOCKET;
}

struct fd_info fd_read_info(pid_t tid, int fd)
{
    char path[64], text[256];
    struct stat status;
    struct fd_info info = {FD_OTHER, false};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    if (stat(path, &status) != 0)
        return info;
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))
        return (struct fd_info){FD_FILE, true};
    if (S_ISFIFO(status.st_mode))
        info.kind = FD_PIPE;
    else if (S_ISSOCK(status.st_mode))
        info.kind = classify_socket(path);
    else if (S_ISCHR(status.st_mode))
        info.kind = classify_device(major(status.st_rdev), minor(status.st_rdev));
    const char *flags = proc_read_path(text, sizeof text, "%d/fdinfo/%d", tid, fd)
                            ? strstr(text, "flags:")
                            : nullptr;
    info.is_blocking = flags && !(strtoul(flags + strlen("flags:"), nullptr, 8) & O_NONBLOCK);
    return info;
}

/* Returns a descriptor of this process for `fd` of process `pid`, or -1. */
static int duplicate_target_fd(pid_t pid, int fd)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    close(pidfd);
    return copy;
}

static void get_socket_option(pid_t pid, int fd, int option, void *value, socklen_t size)
{
    int copy = duplicate_target_fd(pid, fd);
    if (copy < 0)
        return;
    getsockopt(copy, SOL_SOCKET, option, value, &size);
    close(copy);
}

uint64_t fd_get_socket_timeout_ns(pid_t pid, int fd, int option)
{
    struct timeval timeout = {};
    get_socket_option(pid, fd, option, &timeout, sizeof timeout);
    return timeout.tv_sec * NS_PER_SECOND + timeout.tv_usec * NS_PER_US;
}

uint64_t fd_get_low_water_mark(pid_t pid, int fd)
{
    int mark = 0;
    get_socket_option(pid, fd, SO_RCVLOWAT, &mark, sizeof mark);
    return (uint64_t)mark;
}

void fd_clear_socket_error(pid_t pid, int fd)
{
    int error;
    get_socket_option(pid, fd, SO_ERROR, &error, sizeof error);
}

struct terminal_read_mode fd_get_terminal_read_mode(pid_t pid, int fd)
{
    struct terminal_read_mode mode = {};
    struct termios settings;
    int copy = duplicate_target_fd(pid, fd);
    if (copy < 0)
        return mode;
    if (tcgetattr(copy, &settings) == 0 && !(settings.c_lflag & ICANON))
        mode =
            (struct terminal_read_mode){settings.c_cc[VMIN], settings.c_cc[VTIME] * VTIME_UNIT_NS};
    close(copy);
    return mode;
}
