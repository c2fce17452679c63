/* Finds the recorder, sends it a region, and detects its exit. */
#include "common/protocol/control.h"
#include "libcsamp/library/library.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int MAX_ANCESTORS = 64;
constexpr uint32_t HEARTBEAT_INTERVAL_MS = 100;
/* Counted in heartbeats rather than elapsed time, because a system suspend also stops the recorder.
 */
constexpr uint32_t MAX_MISSED_HEARTBEATS = 20;

struct rendezvous_block rendezvous = {.magic = RENDEZVOUS_MAGIC,
                                      .version = PROTOCOL_VERSION,
                                      .self = {&rendezvous},
                                      .state = {&csamp_state_},
                                      .offered_fd = -1};

/* The program may close the offered descriptor and reuse its number. */
static struct stat offered_file;

/* Returns a socket connected to a recorder that may read this process, or -1. Any user can bind an
 * abstract name, so the peer's UID is checked. */
static int connect_to_recorder(uint32_t server_id, pid_t *recorder_pid)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_un address;
    socklen_t address_size = zone_server_get_address(server_id, &address);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (connect(fd, (struct sockaddr *)&address, address_size) == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        *recorder_pid = peer.pid;
        if (peer.uid == 0 || (peer.uid == geteuid() && !getauxval(AT_SECURE)))
            return fd;
        errno = EACCES;
    }
    int saved_errno = errno;
    close(fd);
    errno = saved_errno;
    return -1;
}

static uint32_t read_parent_pid(uint32_t pid)
{
    struct sockaddr_un unused;
    pid_t parent = 0;
    control_get_address((pid_t)pid, &unused, &parent);
    return (uint32_t)parent;
}

/* Searches the ancestors' socket names. An environment variable would be visible to the program,
 * which could also clear it. */
void connection_find_recorder(void)
{
    uint32_t pid = (uint32_t)getpid();
    for (int generation = 0; pid && generation < MAX_ANCESTORS; generation++) {
        pid_t recorder_pid;
        int fd = connect_to_recorder(pid, &recorder_pid);
        if (fd >= 0) {
            close(fd);
            STORE(rendezvous.requester_pid, pid);
            return;
        }
        pid = generation ? read_parent_pid(pid) : (uint32_t)getppid();
    }
}

static bool send_descriptor(int socket_fd, int fd)
{
    struct descriptor_message message;
    descriptor_message_init(&message);
    struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    return sendmsg(socket_fd, &message.header, MSG_NOSIGNAL) == 1;
}

static void transfer_region_fd(struct connection *connection, int fd)
{
    int socket_fd = connect_to_recorder(connection->server_id, &connection->recorder_pid);
    if (socket_fd >= 0 && send_descriptor(socket_fd, fd)) {
        close(fd);
    } else {
        connection->recorder_pid = 0;
        fstat(fd, &offered_file);
        STORE_RELEASE(rendezvous.offered_fd, fd);
    }
    if (socket_fd >= 0)
        close(socket_fd);
}

struct shared_region *connection_create_region(struct connection *connection, uint32_t server_id)
{
    /* Growing a file past this limit raises SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(struct shared_region))
        return nullptr;
    int fd = memfd_create("csamp", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return nullptr;
    struct shared_region *region = MAP_FAILED;
    if (ftruncate(fd, sizeof *region) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        region = mmap(nullptr, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (region == MAP_FAILED) {
        close(fd);
        return nullptr;
    }
    madvise(region, sizeof *region, MADV_DONTDUMP);
    region->magic = REGION_MAGIC;
    region->version = PROTOCOL_VERSION;
    region->pid = (uint32_t)getpid();
    region->call_limit = CALL_QUOTA;
    region->needs_intervals = true;
    *connection = (struct connection){.server_id = server_id, .checked_ticks = read_ticks()};
    transfer_region_fd(connection, fd);
    return region;
}

void connection_close_offered_fd(void)
{
    int fd = rendezvous.offered_fd;
    struct stat file;
    STORE(rendezvous.offered_fd, -1);
    if (fd >= 0 && fstat(fd, &file) == 0 && file.st_dev == offered_file.st_dev &&
        file.st_ino == offered_file.st_ino)
        close(fd);
}

bool connection_wake_recorder(const struct connection *connection)
{
    pid_t pid = 0;
    int fd = connect_to_recorder(connection->server_id, &pid);
    if (fd < 0)
        return errno == EAGAIN || errno == EMFILE;
    close(fd);
    return pid == connection->recorder_pid;
}

bool connection_is_alive(struct connection *connection, struct shared_region *region)
{
    if (LOAD(region->recorder_detached))
        return false;
    uint32_t heartbeat = LOAD(region->heartbeat);
    uint64_t now_ticks = read_ticks();
    bool has_new_request = LOAD(rendezvous.requester_pid) && connection->recorder_pid;
    if (heartbeat)
        connection_close_offered_fd();
    if (!has_new_request &&
        now_ticks - connection->checked_ticks < HEARTBEAT_INTERVAL_MS * APPROXIMATE_TICKS_PER_MS)
        return true;
    connection->checked_ticks = now_ticks;
    connection->missed_heartbeats =
        heartbeat == connection->heartbeat ? connection->missed_heartbeats + 1 : 0;
    connection->heartbeat = heartbeat;
    if (!connection->missed_heartbeats && !has_new_request)
        return true;
    if (connection->recorder_pid ? connection_wake_recorder(connection)
                                 : connection->missed_heartbeats < MAX_MISSED_HEARTBEATS)
        return true;
    STORE(region->abandoned, 1);
    return false;
}
