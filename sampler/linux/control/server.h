/* The server side of the control socket. No client can make it block. */
#ifndef CSAMP_SAMPLER_LINUX_CONTROL_SERVER_H
#define CSAMP_SAMPLER_LINUX_CONTROL_SERVER_H

#include "common/base/array.h"
#include "common/protocol/control.h"

#include <poll.h>

constexpr int MAX_CLIENTS = 16;
constexpr size_t CONTROL_SERVER_POLL_FD_COUNT = 1 + MAX_CLIENTS;

enum client_state { CLIENT_CONNECTED, CLIENT_WAITING, CLIENT_EXECUTING };

struct client {
    int connection;
    int file_fd; /* received with the request, or -1 */
    struct ucred credentials;
    bool is_unprivileged; /* the target itself, when its UID is neither root nor the recorder's */
    ARRAY(gid_t) groups;  /* of an unprivileged client */
    enum client_state state;
    struct control_request request;
};

struct control_server {
    int fd; /* -1 if it does not listen */
    pid_t target;
    ARRAY(struct client *) clients; /* in order of connection */
};

/* Creating and binding are separate, so that a launched command's process can bind the socket just
 * before exec. The socket then exists for the command's whole lifetime. */
void control_server_init(struct control_server *server);
void control_server_bind(struct control_server *server, pid_t target);

/* Returns whether the socket is listening. If not, closes it. */
bool control_server_check_listening(struct control_server *server, pid_t target);

/* Fills `poll_fds` with the descriptors to poll, and returns their count. */
size_t control_server_get_poll_fds(const struct control_server *server,
                                   struct pollfd poll_fds[CONTROL_SERVER_POLL_FD_COUNT]);

/* Accepts at most one connection, and reads the pending requests. */
void control_server_receive_requests(struct control_server *server);

PRINTF_LIKE(3)
void client_send_reply(const struct client *client, bool succeeded, const char *format, ...);
void control_server_disconnect_client(struct control_server *server, struct client *client);

/* Releases the socket name for the next recorder. Connected clients can still receive replies. */
void control_server_close_socket(struct control_server *server);
void control_server_deinit(struct control_server *server);

#endif
