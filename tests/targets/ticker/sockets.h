/* Socket set-up for the targets. */
#pragma once

#include "target.h"

#include <netinet/in.h>
#include <sys/socket.h>

static inline void set_socket_timeouts(int socket_fd, int64_t ns)
{
    struct timeval timeout = {.tv_sec = ns / SECOND, .tv_usec = ns % SECOND / US};
    CHECK(setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    CHECK(setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0);
}

static inline void set_socket_option(int socket_fd, int option, int value)
{
    CHECK(setsockopt(socket_fd, SOL_SOCKET, option, &value, sizeof value) == 0);
}

static inline int create_stream_socket(int domain)
{
    int socket_fd = socket(domain, SOCK_STREAM, 0);
    CHECK(socket_fd >= 0);
    return socket_fd;
}

static inline int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int listener = create_stream_socket(AF_INET);
    CHECK(bind(listener, (struct sockaddr *)address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)address, &size) == 0);
    return listener;
}

static inline void create_tcp_pair(int fds[2])
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    fds[0] = create_stream_socket(AF_INET);
    CHECK(connect(fds[0], (struct sockaddr *)&address, sizeof address) == 0);
    CHECK((fds[1] = accept(listener, NULL, NULL)) >= 0);
    close(listener);
}
