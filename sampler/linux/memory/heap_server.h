/* Gives each process that has the heap hook a ring, and notes when the process exits or calls exec.
 * It has a thread of its own, and outlives the sampling intervals. See common/protocol/heap.h. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_SERVER_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_SERVER_H

#include "common/base/array.h"
#include "common/protocol/heap.h"

#include <sys/types.h>

/* One program that one process runs. */
struct heap_client {
    pid_t pid;
    int pidfd; /* for the server's thread; -1 once end_ns is set */
    struct heap_ring *ring;
    _Atomic uint64_t end_ns; /* when it exited or called exec, or 0 */
    /* For the reader: */
    uint64_t tail;
    struct heap_source *source;
};

typedef ARRAY(struct heap_client *) heap_client_array;

struct heap_server;

[[nodiscard]] struct heap_server *heap_server_create(struct error *error);
/* Accepts nullptr. */
void heap_server_destroy(struct heap_server *server);

/* Returns the hook's environment entry, NAME=VALUE. The caller frees it. */
char *heap_server_format_variable(const struct heap_server *server);

struct heap_control *heap_server_get_control(const struct heap_server *server);

/* Until the first call, a process waits in its handshake, so that none of its samples is missed.
 * While there is a reader, only it removes clients. */
void heap_server_set_reader(struct heap_server *server, bool has_reader);

/* Replaces the contents of `clients`. They are in the order of their connections. */
void heap_server_list_clients(struct heap_server *server, heap_client_array *clients);

/* Frees `client`, whose end_ns is set. */
void heap_server_remove_client(struct heap_server *server, struct heap_client *client);

bool heap_server_has_client(struct heap_server *server, pid_t pid);
/* Returns true if any process has ever connected. */
bool heap_server_was_used(struct heap_server *server);

#endif
