/* The control protocol. It depends only on libc, so that libcsamp can link it.
 *
 * A recorder listens on an abstract SOCK_SEQPACKET socket whose name holds the target's PID and
 * start time. The name is released when the recorder exits. A connection carries one request and
 * one reply. */
#ifndef CSAMP_COMMON_PROTOCOL_CONTROL_H
#define CSAMP_COMMON_PROTOCOL_CONTROL_H

#include <limits.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

enum control_command {
    COMMAND_START,
    COMMAND_STOP,
    COMMAND_DUMP,
    COMMAND_STATUS,
    COMMAND_QUIT,
    COMMAND_COUNT
};

/* Returns COMMAND_COUNT if no command has this `name`. */
enum control_command control_find_command(const char *name);

/* A request is REQUEST_MAGIC, the command name, a NUL, a path and a NUL. */
#define CONTROL_NAME_PREFIX "csamp/control/"
#define REQUEST_MAGIC "csamp1 "
constexpr size_t MAX_REQUEST_BYTES = PATH_MAX + 32;

/* A dump is written to the descriptor sent with the request, else to the request's path, else to
 * the recorder's output path. After a dump to a descriptor, the recorder keeps the samples until
 * the client has published the file and sent this byte. It then closes the connection. */
constexpr char DUMP_ACK = 'r';

struct control_request {
    enum control_command command;
    char path[PATH_MAX]; /* absolute, or empty */
};

/* On the wire, a reply ends after the last character of `text`. */
struct control_reply {
    unsigned char succeeded;
    char text[2047];
};

[[nodiscard]] bool control_parse_request(const void *bytes, size_t size,
                                         struct control_request *request);

/* Fills `address` for the recorder of `target`, and `parent` unless it is nullptr. Returns the
 * address size, or 0 if `target` does not exist. */
socklen_t control_get_address(pid_t target, struct sockaddr_un *address, pid_t *parent);

/* Returns a socket connected to the recorder of `target`, or -1 with errno set: ESRCH if `target`
 * does not exist, ECONNREFUSED if it has no recorder, EPERM if the listening user is not trusted.
 */
[[nodiscard]] int control_connect(pid_t target);
[[nodiscard]] int control_connect_to_address(const struct sockaddr_un *address, socklen_t size,
                                             pid_t target);

/* Sends `request`, with `fd` unless it is -1, and waits up to `timeout_ms` (negative: no limit) for
 * `reply`. Returns false with errno set if no reply arrives. */
[[nodiscard]] bool control_execute_request(int connection, const struct control_request *request,
                                           int fd, int timeout_ms, struct control_reply *reply);

/* Sends `command` to the recorder of this process or of its nearest recorded ancestor. `path` is
 * the destination of a dump, and may be relative or nullptr. Allocates no memory and raises no
 * signal. */
[[nodiscard]] bool control_send_to_own_recorder(enum control_command command, const char *path);

#endif
