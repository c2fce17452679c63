#include "sampler/linux/memory/heap_server.h"

#include "sampler/linux/process/reclaim.h"
#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

constexpr int MAX_ANCESTORS = 256;
constexpr useconds_t ACCEPT_RETRY_US = 10000;

struct heap_server {
    int listener_fd, control_fd, stop_fd, epoll_fd;
    struct sockaddr_un address;
    struct heap_control *control;
    pthread_t thread;
    bool has_thread, is_accepting;

    pthread_mutex_t lock; /* guards the members below */
    heap_client_array clients;
    bool has_reader, was_used;
};

/* Returns a mapping that the target cannot shrink, or nullptr. The caller closes *fd. */
static void *create_shared_memory(size_t size, int *fd)
{
    *fd = memfd_create("csamp-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, (off_t)size) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return nullptr;
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    return memory == MAP_FAILED ? nullptr : memory;
}

static void destroy_client(struct heap_client *client)
{
    if (client->pidfd >= 0)
        close(client->pidfd);
    if (client->ring)
        munmap(client->ring, sizeof *client->ring);
    free(client);
}

/* The caller holds the lock. */
static void remove_client(struct heap_server *server, struct heap_client *client)
{
    size_t kept_count = 0;
    array_for_each(entry, &server->clients)
        if (*entry != client)
            server->clients.items[kept_count++] = *entry;
    server->clients.count = kept_count;
    destroy_client(client);
}

/* The caller holds the lock. */
static struct heap_client *find_client(const struct heap_server *server, pid_t pid)
{
    array_for_each(entry, &server->clients)
        if ((*entry)->pid == pid && !(*entry)->end_ns)
            return *entry;
    return nullptr;
}

static void end_client(struct heap_server *server, pid_t pid)
{
    LOCK_SCOPE(&server->lock);
    struct heap_client *client = find_client(server, pid);
    if (!client)
        return;
    /* A forked job may still share the descriptor, so close would not remove it. */
    epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, client->pidfd, nullptr);
    close(client->pidfd);
    client->pidfd = -1;
    client->end_ns = get_monotonic_ns();
    if (!server->has_reader)
        remove_client(server, client);
}

/* `tag` is the PID for a pidfd, and the negated descriptor for any other. */
static bool watch_descriptor(const struct heap_server *server, int fd, int tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = tag};
    return epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* This process adopts the target's orphans, so it is an ancestor of the entire target. */
static bool is_descendant(pid_t pid)
{
    struct task_status status = {.parent = pid};
    for (int i = 0; i < MAX_ANCESTORS && proc_read_status(status.parent, &status); i++)
        if (status.parent == getpid())
            return true;
    return false;
}

static void send_descriptors(int connection, int control_fd, int ring_fd)
{
    int fds[HEAP_FD_COUNT] = {[HEAP_CONTROL_FD] = control_fd, [HEAP_RING_FD] = ring_fd};
    struct heap_message message;
    heap_message_init(&message);
    message.version = HEAP_PROTOCOL_VERSION;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, sizeof fds);
    sendmsg(connection, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void add_client(struct heap_server *server, int connection, pid_t pid)
{
    end_client(server, pid);
    int ring_fd = -1;
    struct heap_client *client = allocate(1, sizeof *client);
    client->pid = pid;
    client->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (client->pidfd >= 0)
        client->ring = create_shared_memory(sizeof *client->ring, &ring_fd);
    if (client->ring && watch_descriptor(server, client->pidfd, pid)) {
        pthread_mutex_lock(&server->lock);
        array_push(&server->clients, client);
        server->was_used = true;
        pthread_mutex_unlock(&server->lock);
        send_descriptors(connection, server->control_fd, ring_fd);
    } else {
        limits_record_failure(errno);
        destroy_client(client);
    }
    if (ring_fd >= 0)
        close(ring_fd);
}

static void accept_client(struct heap_server *server)
{
    int connection = accept4(server->listener_fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0) {
        limits_record_failure(errno == EAGAIN ? 0 : errno);
        usleep(ACCEPT_RETRY_US);
        return;
    }
    struct ucred peer;
    /* A parent that exits during the first walk makes it fail. */
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        for (int attempt = 0; attempt < 2; attempt++)
            if (is_descendant(peer.pid)) {
                add_client(server, connection, peer.pid);
                break;
            }
    close(connection);
}

static void *run_server(void *argument)
{
    struct heap_server *server = argument;
    request_short_slice(MIN_SLICE_NS);
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(server->epoll_fd, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == -server->stop_fd)
            return nullptr;
        if (event.data.fd == -server->listener_fd)
            accept_client(server);
        else
            end_client(server, event.data.fd);
    }
}

static bool open_descriptors(struct heap_server *server)
{
    /* With only the family, bind chooses an unused abstract name of five hexadecimal digits. */
    struct sockaddr *address = (struct sockaddr *)&server->address;
    server->address.sun_family = AF_UNIX;
    server->listener_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    server->stop_fd = eventfd(0, EFD_CLOEXEC);
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    server->control = create_shared_memory(sizeof *server->control, &server->control_fd);
    return server->listener_fd >= 0 && server->stop_fd >= 0 && server->epoll_fd >= 0 &&
           server->control && bind(server->listener_fd, address, sizeof(sa_family_t)) == 0 &&
           getsockname(server->listener_fd, address, &(socklen_t){sizeof server->address}) == 0 &&
           listen(server->listener_fd, SOMAXCONN) == 0 &&
           watch_descriptor(server, server->stop_fd, -server->stop_fd);
}

struct heap_server *heap_server_create(struct error *error)
{
    struct rlimit file_limit;
    if (getrlimit(RLIMIT_FSIZE, &file_limit) == 0 &&
        file_limit.rlim_cur < sizeof(struct heap_ring)) {
        error_set(error, "--heap needs a shared memory file of over 2 MiB; raise `ulimit -f`");
        return nullptr;
    }
    struct heap_server *server = allocate(1, sizeof *server);
    server->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    int error_number =
        open_descriptors(server) ? start_helper_thread(&server->thread, run_server, server) : errno;
    server->has_thread = !error_number;
    if (server->has_thread)
        return server;
    error_set(error, "cannot listen for the heap hook: %s; %s", strerror(error_number),
              limits_get_advice(error_number));
    heap_server_destroy(server);
    return nullptr;
}

void heap_server_destroy(struct heap_server *server)
{
    if (!server)
        return;
    if (server->has_thread && eventfd_write(server->stop_fd, 1) == 0)
        pthread_join(server->thread, nullptr);
    int fds[] = {server->listener_fd, server->control_fd, server->stop_fd, server->epoll_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    if (server->control)
        munmap(server->control, sizeof *server->control);
    array_for_each(client, &server->clients)
        destroy_client(*client);
    array_deinit(&server->clients);
    free(server);
}

char *heap_server_format_variable(const struct heap_server *server)
{
    return string_format(HEAP_SOCKET_VARIABLE "=%u:%s", geteuid(), server->address.sun_path + 1);
}

struct heap_control *heap_server_get_control(const struct heap_server *server)
{
    return server->control;
}

void heap_server_set_reader(struct heap_server *server, bool has_reader)
{
    LOCK_SCOPE(&server->lock);
    server->has_reader = has_reader;
    if (!server->is_accepting)
        server->is_accepting = watch_descriptor(server, server->listener_fd, -server->listener_fd);
}

void heap_server_list_clients(struct heap_server *server, heap_client_array *clients)
{
    LOCK_SCOPE(&server->lock);
    clients->count = 0;
    array_append(clients, server->clients.items, server->clients.count);
}

void heap_server_remove_client(struct heap_server *server, struct heap_client *client)
{
    LOCK_SCOPE(&server->lock);
    remove_client(server, client);
}

bool heap_server_has_client(struct heap_server *server, pid_t pid)
{
    LOCK_SCOPE(&server->lock);
    return find_client(server, pid);
}

bool heap_server_was_used(struct heap_server *server)
{
    LOCK_SCOPE(&server->lock);
    return server->was_used;
}
