#include "sampler/linux/zones/zone_server.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint32_t MAX_CONNECTIONS = 64;
constexpr int ACCEPTS_PER_POLL = 1024;
constexpr uint64_t CONNECTION_TIMEOUT_NS = 5 * NS_PER_SECOND;
constexpr int MAX_ANCESTORS = 256;
constexpr uint32_t MAX_DATA_BYTES = 1U << 17;
constexpr uint32_t MAX_DATA_SEGMENTS = 4;
constexpr uint64_t REQUEST_INTERVAL_NS = 100 * NS_PER_MS;

void zone_server_init(struct zone_server *server, pid_t root_pid)
{
    *server = (struct zone_server){.root_pid = root_pid};
    struct sockaddr_un address;
    socklen_t size = zone_server_get_address((uint32_t)root_pid, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0)) {
        close(fd);
        fd = -1;
    }
    server->listener_fd = fd;
}

/* Uses cached attributes, because the target may be the server of the file system. */
static bool get_cached_status(int fd, struct statx *status)
{
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, status) == 0;
}

/* Accepts only ordinary memfds. Other shared memory, such as huge pages, can raise SIGBUS even when
 * sealed. */
static bool is_region_file(int fd)
{
    struct statx file, own;
    int own_fd = memfd_create("csamp", MFD_CLOEXEC);
    bool is_valid = get_cached_status(fd, &file) && get_cached_status(own_fd, &own) &&
                    file.stx_dev_major == own.stx_dev_major &&
                    file.stx_dev_minor == own.stx_dev_minor &&
                    file.stx_size == sizeof(struct shared_region);
    close(own_fd);
    return is_valid;
}

/* Closes `fd`. Returns nullptr unless it is a valid region that no recorder has claimed. */
static struct shared_region *map_region(int fd)
{
    struct shared_region *region = MAP_FAILED;
    /* Check the seals first: the size can change until the file is sealed. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals >= 0 && seals & F_SEAL_SHRINK && is_region_file(fd)) {
        region = mmap(nullptr, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (region == MAP_FAILED)
            limits_record_failure(errno);
    }
    close(fd);
    if (region == MAP_FAILED)
        return nullptr;
    uint32_t unclaimed = 0;
    if (region->magic == REGION_MAGIC && region->version == PROTOCOL_VERSION &&
        __atomic_compare_exchange_n(&region->heartbeat, &unclaimed, 1, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        return region;
    munmap(region, sizeof *region);
    return nullptr;
}

/* Accepts root_pid and its descendants, including orphans, which this process adopts. A process may
 * exit before its connection is accepted; its UID is then checked instead. */
static bool is_authorized_peer(const struct zone_server *server, const struct ucred *peer)
{
    struct task_status status = {.parent = peer->pid};
    for (int i = 0; status.parent > 0 && i < MAX_ANCESTORS; i++) {
        if (status.parent == server->root_pid || status.parent == getpid())
            return true;
        if (!proc_read_status(status.parent, &status))
            return peer->uid == geteuid() ||
                   (proc_read_status(server->root_pid, &status) && peer->uid == status.uid);
    }
    return false;
}

/* memory_fd refers to the address space at the time of open, so no write can reach a privileged
 * program after an exec. */
static bool read_rendezvous_block(const struct pending_client *client,
                                  struct rendezvous_block *rendezvous)
{
    return pread(client->memory_fd, rendezvous, sizeof *rendezvous,
                 (off_t)client->rendezvous_addr) == sizeof *rendezvous &&
           rendezvous->magic == RENDEZVOUS_MAGIC;
}

static bool write_word(const struct pending_client *client, uint64_t runtime_addr, uint32_t word)
{
    return pwrite(client->memory_fd, &word, sizeof word, (off_t)runtime_addr) == sizeof word;
}

static void remove_pending_client(struct zone_server *server, size_t index, bool has_region)
{
    const struct pending_client *client = &server->pending_clients.items[index];
    if (!has_region && client->rejection_reason)
        log_message("the zones and frames of process %d were not recorded: %s", client->pid,
                    client->rejection_reason == REJECTION_BUSY
                        ? "another csamp is recording them; stop it first"
                        : "it cannot create the shared memory; raise its ulimit -f, -n or -v");
    struct rendezvous_block rendezvous;
    if (read_rendezvous_block(client, &rendezvous) &&
        rendezvous.requester_pid == (uint32_t)server->root_pid)
        write_word(client,
                   client->rendezvous_addr + offsetof(struct rendezvous_block, requester_pid), 0);
    close(client->memory_fd);
    array_remove(&server->pending_clients, index);
}

/* Returns false while the message may still arrive. A wake-up connection has no message. */
static bool receive_region(struct zone_server *server, const struct zone_connection *connection,
                           region_handler *handle_region, void *context)
{
    struct descriptor_message message;
    descriptor_message_init(&message);
    ssize_t size = recvmsg(connection->fd, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN)
        return false;
    const struct cmsghdr *control = size >= 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
    int fd;
    if (!control || control->cmsg_type != SCM_RIGHTS || control->cmsg_len != CMSG_LEN(sizeof fd))
        return true;
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
    struct shared_region *region = map_region(fd);
    for (size_t i = server->pending_clients.count; region && i--;)
        if (server->pending_clients.items[i].pid == connection->pid)
            remove_pending_client(server, i, true);
    if (region)
        handle_region(context, connection->pid, region);
    return true;
}

static void serve_connections(struct zone_server *server, uint64_t now_ns,
                              region_handler *handle_region, void *context)
{
    for (size_t i = server->connections.count; i--;) {
        struct zone_connection connection = server->connections.items[i];
        if (receive_region(server, &connection, handle_region, context) ||
            now_ns - connection.since_ns > CONNECTION_TIMEOUT_NS) {
            close(connection.fd);
            array_remove(&server->connections, i);
        }
    }
    for (int i = 0; i < ACCEPTS_PER_POLL; i++) {
        int fd = accept4(server->listener_fd, nullptr, nullptr, SOCK_CLOEXEC);
        if (fd < 0)
            return;
        struct ucred peer = {};
        socklen_t size = sizeof peer;
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
        struct zone_connection connection = {fd, peer.pid, now_ns};
        if (is_authorized_peer(server, &peer) &&
            !receive_region(server, &connection, handle_region, context) &&
            server->connections.count < MAX_CONNECTIONS)
            array_push(&server->connections, connection);
        else
            close(fd);
    }
}

bool path_is_libcsamp(const char *path)
{
    /* The frame hook contains the library. */
    const char *name = path_get_basename(path);
    return text_starts_with(name, "libcsamp.so") || strcmp(name, "libcsamp-frames.so") == 0;
}

struct rendezvous_search {
    struct pending_client client;
    unsigned segments;
};

/* Two mappings may contain the same file page, but only the relocated block holds its own address.
 */
static void search_mapping(void *context, const struct mapping *mapping)
{
    struct rendezvous_search *search = context;
    size_t size = mapping->end - mapping->start;
    if (mapping->executable || !mapping->file_offset || size > MAX_DATA_BYTES ||
        !path_is_libcsamp(mapping->path) || search->segments++ >= MAX_DATA_SEGMENTS)
        return;
    AUTO_FREE char *data = allocate(size, 1);
    if (!read_target_memory(search->client.tid, mapping->start, data, size))
        return;
    struct rendezvous_block rendezvous;
    for (size_t offset = 0; offset + sizeof rendezvous <= size;
         offset += _Alignof(struct rendezvous_block)) {
        memcpy(&rendezvous, data + offset, sizeof rendezvous);
        if (rendezvous.magic == RENDEZVOUS_MAGIC && rendezvous.version == PROTOCOL_VERSION &&
            rendezvous.self.runtime_addr == mapping->start + offset)
            search->client.rendezvous_addr = mapping->start + offset;
    }
}

/* Maps the region that the process offers as `offered_fd` when it cannot connect to the socket. */
static struct shared_region *map_offered_region(const struct pending_client *client, int offered_fd)
{
    AUTO_FREE char *path = string_format("/proc/%d/fd/%d", client->tid, offered_fd);
    int path_fd = open(path, O_PATH | O_CLOEXEC), fd = -1;
    if (path_fd < 0)
        return nullptr;
    AUTO_FREE char *own_path = string_format("/proc/self/fd/%d", path_fd);
    if (is_region_file(path_fd))
        fd = open(own_path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    close(path_fd);
    return fd < 0 ? nullptr : map_region(fd);
}

/* Returns false when the request is finished: the process has exited, or `*region` is set. */
static bool request_region(const struct zone_server *server, struct pending_client *client,
                           uint64_t now_ns, struct shared_region **region)
{
    struct rendezvous_block rendezvous;
    if (!read_rendezvous_block(client, &rendezvous))
        return false;
    if (rendezvous.offered_fd >= 0 && (*region = map_offered_region(client, rendezvous.offered_fd)))
        return false;
    if (client->next_request_ns && !rendezvous.requester_pid)
        client->rejection_reason = rendezvous.rejection_reason;
    /* Repeat the request: another recorder may own the region, or the library may overwrite the
     * request. */
    if (now_ns >= client->next_request_ns) {
        client->next_request_ns = now_ns + REQUEST_INTERVAL_NS;
        write_word(client,
                   client->rendezvous_addr + offsetof(struct rendezvous_block, requester_pid),
                   (uint32_t)server->root_pid);
        write_word(client, rendezvous.state.runtime_addr, LIBRARY_NEEDS_REFRESH);
    }
    return true;
}

void zone_server_request_region(struct zone_server *server, pid_t pid, pid_t tid)
{
    struct rendezvous_block rendezvous;
    array_for_each(client, &server->pending_clients)
        if (client->pid == pid && read_rendezvous_block(client, &rendezvous))
            return;
    struct rendezvous_search search = {.client = {.pid = pid, .tid = tid}};
    proc_visit_mappings(tid, search_mapping, &search);
    AUTO_FREE char *path = string_format("/proc/%d/mem", tid);
    if (search.client.rendezvous_addr &&
        (search.client.memory_fd = open(path, O_RDWR | O_CLOEXEC)) >= 0)
        array_push(&server->pending_clients, search.client);
}

void zone_server_poll(struct zone_server *server, uint64_t now_ns, region_handler *handle_region,
                      void *context)
{
    serve_connections(server, now_ns, handle_region, context);
    for (size_t i = server->pending_clients.count; i--;) {
        struct shared_region *region = nullptr;
        pid_t pid = server->pending_clients.items[i].pid;
        if (!request_region(server, &server->pending_clients.items[i], now_ns, &region))
            remove_pending_client(server, i, region != nullptr);
        if (region)
            handle_region(context, pid, region);
    }
}

void zone_server_deinit(struct zone_server *server)
{
    if (server->listener_fd >= 0)
        close(server->listener_fd);
    array_for_each(connection, &server->connections)
        close(connection->fd);
    while (server->pending_clients.count)
        remove_pending_client(server, 0, false);
    array_deinit(&server->connections);
    array_deinit(&server->pending_clients);
}
