/* Queries about a file descriptor of the target. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_FD_INFO_H
#define CSAMP_SAMPLER_LINUX_RESTART_FD_INFO_H

#include <stdint.h>
#include <sys/types.h>

enum fd_kind : uint8_t {
    FD_OTHER,
    FD_FILE,
    FD_PIPE,
    FD_TERMINAL,
    FD_TERMINAL_MASTER,
    FD_STREAM_SOCKET,
    FD_MESSAGE_SOCKET,
    FD_GENERATOR_DEVICE, /* /dev/zero, /dev/full, /dev/random, /dev/urandom */
};

struct fd_info {
    enum fd_kind kind;
    bool is_blocking;
};

struct fd_info fd_read_info(pid_t tid, int fd);

/* VMIN and VTIME of a terminal. Both are 0 in canonical mode. */
struct terminal_read_mode {
    uint64_t min_bytes, timeout_ns;
};

/* These need pidfd_getfd. Where it fails, they return 0 and have no effect. */
uint64_t fd_get_socket_timeout_ns(pid_t pid, int fd, int option);
uint64_t fd_get_low_water_mark(pid_t pid, int fd);
void fd_clear_socket_error(pid_t pid, int fd);
struct terminal_read_mode fd_get_terminal_read_mode(pid_t pid, int fd);

#endif
