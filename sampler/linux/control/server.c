#include "sampler/linux/control/server.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

void control_server_init(struct control_server *server)
{
    *server = (struct control_server){
        .fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

void control_server_bind(struct control_server *server, pid_t target)
{
    struct sockaddr_un address;
    socklen_t size = control_get_address(target, &address, nullptr);
    if (size && server->fd >= 0 && bind(server->fd, (struct sockaddr *)&address, size) == 0)
        listen(server->fd, SOMAXCONN);
}

bool control_server_check_listening(struct control_server *server, pid_t target)
{
    int is_listening = 0;
    server->target = target;
    getsockopt(server->fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening,
               &(socklen_t){sizeof is_listening});
    if (!is_listening)
        control_server_close_socket(server);
    return is_listening;
}

size_t control_server_get_poll_fds(const struct control_server *server,
                                   struct pollfd poll_fds[CONTROL_SERVER_POLL_FD_COUNT])
{
    size_t count = 0;
    poll_fds[count++] = (struct pollfd){.fd = server->fd, .events = POLLIN};
    /* For CLIENT_WAITING clients, poll only for POLLHUP. */
    array_for_each(client, &server->clients)
        poll_fds[count++] = (struct pollfd){
            .fd = (*client)->connection, .events = (*client)->state == CLIENT_WAITING ? 0 : POLLIN};
    return count;
}

void client_send_reply(const struct client *client, bool succeeded, const char *format, ...)
{
    struct control_reply reply = {.succeeded = succeeded};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reply.text, sizeof reply.text, format, arguments);
    va_end(arguments);
    send(client->connection, &reply, offsetof(struct control_reply, text) + strlen(reply.text),
         MSG_NOSIGNAL);
}

void control_server_disconnect_client(struct control_server *server, struct client *client)
{
    size_t kept = 0;
    array_for_each(item, &server->clients)
        if (*item != client)
            server->clients.items[kept++] = *item;
    server->clients.count = kept;
    close(client->connection);
    if (client->file_fd >= 0)
        close(client->file_fd);
    free(client->groups.items);
    free(client);
}

/* Evicts a client that is unprivileged or has sent no request, so that these cannot exhaust the
 * slots. Returns whether a slot is free. */
static bool reserve_client_slot(struct control_server *server)
{
    for (size_t i = 0; server->clients.count == MAX_CLIENTS && i < MAX_CLIENTS; i++) {
        struct client *client = server->clients.items[i];
        if (client->state == CLIENT_CONNECTED ||
            (client->state == CLIENT_WAITING && client->is_unprivileged))
            control_server_disconnect_client(server, client);
    }
    return server->clients.count < MAX_CLIENTS;
}

static void read_groups(struct client *client)
{
    socklen_t size = 0;
    /* With a zero size, this only stores the required size. */
    getsockopt(client->connection, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){}, &size);
    array_reserve(&client->groups, size / sizeof(gid_t));
    if (getsockopt(client->connection, SOL_SOCKET, SO_PEERGROUPS, client->groups.items, &size) == 0)
        client->groups.count = size / sizeof(gid_t);
}

static void accept_client(struct control_server *server)
{
    struct client client = {.connection =
                                accept4(server->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
                            .file_fd = -1,
                            .credentials.uid = (uid_t)-1};
    if (client.connection < 0)
        return;
    struct ucred *peer = &client.credentials;
    getsockopt(client.connection, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer});
    client.is_unprivileged = peer->uid != 0 && peer->uid != geteuid();
    if (client.is_unprivileged && peer->pid != server->target) {
        client_send_reply(
            &client, false,
            "permission denied: the recorder of process %d accepts commands only from its "
            "own user (%u) and root",
            server->target, geteuid());
    } else if (!reserve_client_slot(server)) {
        client_send_reply(&client, false, "the recorder has %d pending commands; try again",
                          MAX_CLIENTS);
    } else {
        if (client.is_unprivileged)
            read_groups(&client);
        array_push(&server->clients, memcpy(allocate(1, sizeof client), &client, sizeof client));
        return;
    }
    close(client.connection);
}

/* Returns false if `client` must be disconnected. */
static bool read_request(struct client *client)
{
    char bytes[MAX_REQUEST_BYTES];
    alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    /* The control buffer holds one descriptor; the kernel discards any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = rights,
                             .msg_controllen = client->is_unprivileged ? 0 : CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(client->connection, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&client->file_fd, CMSG_DATA(header), sizeof(int));
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ||
        !control_parse_request(bytes, (size_t)size, &client->request)) {
        client_send_reply(client, false,
                          "malformed request; use the same csamp version as the recorder");
        return false;
    }
    client->state = CLIENT_WAITING;
    return true;
}

static bool is_disconnected(const struct client *client)
{
    return poll(&(struct pollfd){.fd = client->connection}, 1, 0) > 0;
}

void control_server_receive_requests(struct control_server *server)
{
    if (server->fd >= 0)
        accept_client(server);
    for (size_t i = server->clients.count; i-- > 0;) {
        struct client *client = server->clients.items[i];
        if ((client->state == CLIENT_CONNECTED && !read_request(client)) ||
            (client->state == CLIENT_WAITING && is_disconnected(client)))
            control_server_disconnect_client(server, client);
    }
}

void control_server_close_socket(struct control_server *server)
{
    if (server->fd >= 0)
        close(server->fd);
    server->fd = -1;
}

void control_server_deinit(struct control_server *server)
{
    control_server_close_socket(server);
    while (server->clients.count)
        control_server_disconnect_client(server, array_get_last(&server->clients));
    array_deinit(&server->clients);
}
