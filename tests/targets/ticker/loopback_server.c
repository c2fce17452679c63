/* An epoll server on loopback, and its clients. As in many real programs, EINTR or a short blocking
 * transfer is fatal. Prints a checksum of all replies. */
#include "sockets.h"

#include <sys/epoll.h>

enum { CLIENTS = 4, REQUESTS = 400, MAX_REPLY_SIZE = 400000 };

static int client_fds[CLIENTS];
static unsigned char content[MAX_REPLY_SIZE];
static atomic_uint checksum;

static void *run_client(void *socket_fd)
{
    int server = *(int *)socket_fd;
    unsigned char *reply = malloc(MAX_REPLY_SIZE);
    for (int i = 0; i < REQUESTS; i++) {
        int size = 1 + (int)get_random_below(MAX_REPLY_SIZE);
        CHECK(write(server, &size, sizeof size) == sizeof size);
        CHECK(recv(server, reply, size, MSG_WAITALL) == size);
        for (int offset = 0; offset < size; offset += 61)
            checksum += reply[offset];
    }
    free(reply);
    close(server);
    return NULL;
}

int main(int argc, char **argv)
{
    wait_for_start(argc, argv);
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = get_random_below(256);
    int epoll_fd = epoll_create1(0);
    pthread_t clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        int fds[2];
        create_tcp_pair(fds);
        client_fds[i] = fds[0];
        set_socket_timeouts(fds[0], 20 * SECOND);
        struct epoll_event interest = {.events = EPOLLIN, .data.fd = fds[1]};
        CHECK(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fds[1], &interest) == 0);
        clients[i] = start_thread(run_client, &client_fds[i]);
    }
    for (int open_count = CLIENTS, size; open_count;) {
        struct epoll_event event;
        CHECK(epoll_wait(epoll_fd, &event, 1, 20000) == 1);
        if (read(event.data.fd, &size, sizeof size) == sizeof size)
            CHECK(write(event.data.fd, content, size) == size);
        else
            open_count -= close(event.data.fd) == 0;
    }
    for (int i = 0; i < CLIENTS; i++)
        join_thread(clients[i]);
    print_metric("checksum", checksum % 1000000000);
}
