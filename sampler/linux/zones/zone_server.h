/* Obtains regions from processes that use libcsamp. common/protocol/zones.h has the protocol. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_ZONE_SERVER_H
#define CSAMP_SAMPLER_LINUX_ZONES_ZONE_SERVER_H

#include "common/base/array.h"
#include "common/protocol/zones.h"

#include <sys/types.h>

/* An accepted connection whose message has not arrived. */
struct zone_connection {
    int fd;
    pid_t pid;
    uint64_t since_ns;
};

/* A process whose rendezvous block has been found, but whose region has not been received. */
struct pending_client {
    pid_t pid, tid;
    int memory_fd;
    uint64_t rendezvous_addr;
    uint64_t next_request_ns;
    enum rejection_reason rejection_reason; /* of its latest response to this recorder */
};

struct zone_server {
    pid_t root_pid; /* it and its descendants may connect */
    int listener_fd;
    ARRAY(struct zone_connection) connections;
    ARRAY(struct pending_client) pending_clients;
};

/* Takes ownership of `region`, a mapping of sizeof *region bytes that is sealed against shrinking.
 */
typedef void region_handler(void *context, pid_t pid, struct shared_region *region);

/* If the socket cannot be bound, regions are still obtained through rendezvous blocks. */
void zone_server_init(struct zone_server *server, pid_t root_pid);
void zone_server_deinit(struct zone_server *server);

bool path_is_libcsamp(const char *path);

/* Requests a region from `pid`, if it has loaded the library. `tid` is any live thread of it. */
void zone_server_request_region(struct zone_server *server, pid_t pid, pid_t tid);

void zone_server_poll(struct zone_server *server, uint64_t now_ns, region_handler *handle_region,
                      void *context);

static inline bool zone_server_has_pending_clients(const struct zone_server *server)
{
    return server->connections.count || server->pending_clients.count;
}

#endif
