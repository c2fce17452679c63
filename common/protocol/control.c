#include "common/protocol/control.h"

#include "common/base/byte_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int OWN_RECORDER_TIMEOUT_MS = 60000;

static const char *const command_names[COMMAND_COUNT] = {"start", "stop", "dump", "status", "quit"};

enum control_command control_find_command(const char *name)
{
    enum control_command command = COMMAND_START;
    while (command < COMMAND_COUNT && strcmp(name, command_names[command]) != 0)
        command++;
    return command;
}

bool control_parse_request(const void *bytes, size_t size, struct control_request *request)
{
    struct byte_reader reader = reader_from_bytes(bytes, size);
    const uint8_t *magic = reader_read_bytes(&reader, strlen(REQUEST_MAGIC));
    const char *name = reader_read_string(&reader), *path = reader_read_string(&reader);
    if (reader.failed || reader_get_remaining(&reader) ||
        memcmp(magic, REQUEST_MAGIC, strlen(REQUEST_MAGIC)) != 0)
        return false;
    request->command = control_find_command(name);
    return request->command < COMMAND_COUNT &&
           (!*path || (*path == '/' && request->command == COMMAND_DUMP)) &&
           memccpy(request->path, path, 0, sizeof request->path);
}

socklen_t control_get_address(pid_t target, struct sockaddr_un *address, pid_t *parent)
{
    char text[1024], start_ticks[24];
    snprintf(text, sizeof text, "/proc/%d/stat", target);
    int fd = open(text, O_RDONLY | O_CLOEXEC), parent_pid;
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size < 0 ? 0 : size] = '\0';
    const char *after_name = strrchr(text, ')');
    /* NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion,cert-err34-c): kernel output */
    if (!after_name ||
        sscanf(after_name,
               ") %*c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %23s",
               &parent_pid, start_ticks) != 2)
        return 0;
    /* NOLINTEND(bugprone-unchecked-string-to-number-conversion,cert-err34-c) */
    if (parent)
        *parent = parent_pid;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          CONTROL_NAME_PREFIX "%d/%s", target, start_ticks);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Any user can bind an abstract name, so check the peer before sending it a path or a descriptor.
 */
static bool is_trusted_peer(int connection, pid_t target)
{
    struct ucred listener;
    struct stat process;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", target);
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &listener, &(socklen_t){sizeof listener}))
        return false;
    return listener.uid == 0 || listener.uid == geteuid() ||
           (geteuid() == 0 && stat(path, &process) == 0 && process.st_uid == listener.uid);
}

int control_connect_to_address(const struct sockaddr_un *address, socklen_t size, pid_t target)
{
    /* Non-blocking, because the server may never call accept. */
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    int reason = connect(fd, (const struct sockaddr *)address, size) == 0 ? 0 : errno;
    if (!reason && is_trusted_peer(fd, target))
        return fd;
    close(fd);
    errno = reason ? reason : EPERM;
    return -1;
}

static int connect_to_recorder(pid_t target, pid_t *parent)
{
    struct sockaddr_un address;
    socklen_t size = control_get_address(target, &address, parent);
    errno = ESRCH;
    return size ? control_connect_to_address(&address, size, target) : -1;
}

int control_connect(pid_t target)
{
    return connect_to_recorder(target, nullptr);
}

static bool send_request(int connection, const struct control_request *request, int fd)
{
    const char *name = command_names[request->command];
    struct iovec parts[] = {{REQUEST_MAGIC, strlen(REQUEST_MAGIC)},
                            {(char *)name, strlen(name) + 1},
                            {(char *)request->path, strlen(request->path) + 1}};
    alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof fd)] = {};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = sizeof parts / sizeof *parts};
    if (fd >= 0) {
        message.msg_control = rights;
        message.msg_controllen = sizeof rights;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

bool control_execute_request(int connection, const struct control_request *request, int fd,
                             int timeout_ms, struct control_reply *reply)
{
    *reply = (struct control_reply){};
    /* A recorder that rejects the client may already have replied and closed the connection. */
    if (!send_request(connection, request, fd) && errno != EPIPE && errno != ECONNRESET)
        return false;
    struct pollfd poll_fd = {.fd = connection, .events = POLLIN};
    int ready = (int)TEMP_FAILURE_RETRY(poll(&poll_fd, 1, timeout_ms));
    ssize_t size = recv(connection, reply, sizeof *reply - 1, 0);
    if (size < 0 && errno == ECONNRESET)
        size = recv(connection, reply, sizeof *reply - 1, 0);
    errno = ready ? ECONNRESET : ETIMEDOUT;
    return size > 0;
}

/* The recorder's working directory differs from the client's. */
static bool make_absolute_path(const char *path, char absolute[PATH_MAX])
{
    size_t length = 0;
    if (*path && *path != '/') {
        if (!getcwd(absolute, PATH_MAX - 1))
            return false;
        length = strnlen(absolute, PATH_MAX - 2);
        absolute[length++] = '/';
    }
    return memccpy(absolute + length, path, 0, PATH_MAX - length) != nullptr;
}

bool control_send_to_own_recorder(enum control_command command, const char *path)
{
    struct control_request request = {.command = command};
    struct control_reply reply;
    if (!make_absolute_path(path ? path : "", request.path))
        return false;
    int connection = -1;
    for (pid_t pid = getpid(), parent; pid > 0 && connection < 0; pid = parent) {
        parent = 0;
        connection = connect_to_recorder(pid, &parent);
    }
    if (connection < 0)
        return false;
    bool has_reply =
        control_execute_request(connection, &request, -1, OWN_RECORDER_TIMEOUT_MS, &reply);
    close(connection);
    return has_reply && reply.succeeded;
}
