/* Internal interfaces of libcsamp. The library runs inside the target, including in its signal
 * handlers and allocators, so it never allocates from the heap, prints, or changes errno. */
#ifndef CSAMP_LIBCSAMP_LIBRARY_LIBRARY_H
#define CSAMP_LIBCSAMP_LIBRARY_LIBRARY_H

#include "common/base/memory.h"
#include "common/protocol/cycle_counter.h"
#include "common/protocol/zones.h"
#include "libcsamp/csamp.h"
#include "libcsamp/present.h"

#include <sys/types.h>

#define COLD __attribute__((noinline, cold))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define FAST_TLS thread_local __attribute__((tls_model("initial-exec")))

constexpr unsigned BUCKET_BITS = 18;

/* A key is a function's address, or the hash of a name under one of these kinds. */
constexpr uint64_t KEY_KIND_MASK = UINT64_C(3) << 62;
constexpr uint64_t KEY_SCOPED = UINT64_C(1) << 62;
constexpr uint64_t KEY_EXPLICIT = UINT64_C(2) << 62;
constexpr uint64_t KEY_INTERNAL = UINT64_C(3) << 62;

/* The process-private part of a zone. Recursion creates new nodes, so a node has at most one open
 * call. */
struct CACHE_ALIGNED node {
    uint64_t key;
    struct node *parent; /* nullptr for a thread's root */
    struct node *next_in_bucket;
    struct shared_zone *shared; /* written last */
    uint64_t start_ticks;
    uint32_t index, depth;
    bool is_call_logged; /* the open call is appended to the call ring */
};

struct CACHE_ALIGNED thread_state {
    uint32_t state; /* the value of csamp_state_ for which the other members are valid */
    uint32_t
        ignorable_end_count; /* unmatched ends to ignore: their begins may precede the session */
    uint64_t next_check_ticks;
    struct node *open;
    struct session *session;
    struct shared_thread *shared;
    struct interval_ring *intervals;
    struct node *root;
    uint64_t frame_start_ticks;
    /* Zones past the limits are only counted. While any is open, `open` is `overflow`. */
    struct node *open_before_overflow;
    uint32_t overflow_depth;
    struct node overflow;
};

/* The in-game statistics of one zone. Links are node indexes plus 1. */
struct stats_row {
    uint32_t first_child, last_child, next_sibling;
    uint32_t frames;
    uint64_t previous_calls, previous_ticks;
    float calls, children_share;
    struct share {
        float mean, min[2], max[2]; /* extremes of the current and the previous frame window */
    } shares[2];                    /* by enum csamp_time */
};

struct stats {
    uint32_t row_count;
    uint32_t focus, cursor;
    uint64_t frame_start_ticks;
    const struct thread_state *frame_thread; /* the thread whose frames are measured */
    struct stats_row rows[MAX_ZONES + 1];    /* row 0 is the parent of the threads */
};

/* The connection to a recorder. */
struct connection {
    uint32_t server_id; /* 0 if the session only serves the statistics */
    pid_t recorder_pid; /* 0 if the socket could not be reached */
    uint32_t heartbeat, missed_heartbeats;
    uint64_t checked_ticks;
};

/* A region and its private state. Connecting to or losing a recorder starts a new session. A
 * session is unmapped when it is not current and no thread references it. */
struct session {
    struct shared_region *region;
    struct connection connection;
    uint32_t state, reference_count;
    bool began_late;
    bool has_functions;
    uint32_t thread_count, node_count, name_bytes;
    struct node *buckets[1U << BUCKET_BITS];
    struct thread_state threads[MAX_ZONE_THREADS];
    struct node nodes[MAX_ZONES];
    struct stats stats;
};

/* State that the library restores before it returns. Saving it disables thread cancellation. */
struct caller_state {
    int error_number, cancel_state;
};

struct caller_state caller_state_save(void);
void caller_state_restore(const struct caller_state *caller);

/* session.c */

/* Never nullptr. Its `open` is nullptr while the thread has no session. */
extern FAST_TLS struct thread_state *this_thread;

/* Synchronizes the calling thread with csamp_state_ and the recorder. Returns nullptr if counting
 * is off. */
struct thread_state *thread_refresh(void);

static inline bool thread_is_up_to_date(const struct thread_state *thread, uint64_t now_ticks)
{
    return thread->state == LOAD(csamp_state_) && now_ticks < thread->next_check_ticks;
}

/* Holds the library's only lock, with cancellation disabled. Entering fails on reentry by the same
 * thread. */
struct critical_section {
    struct thread_state *thread;
    struct caller_state caller;
};

[[nodiscard]] bool critical_section_enter(struct critical_section *section);
void critical_section_leave(struct critical_section *section);

/* The caller must hold the lock. */
struct session *session_get_current(void);
void session_set_stats_enabled(bool is_enabled);

/* connection.c: the caller must hold the lock, except for connection_wake_recorder. */

extern struct rendezvous_block rendezvous;
void connection_find_recorder(void);
[[nodiscard]] struct shared_region *connection_create_region(struct connection *connection,
                                                             uint32_t server_id);
bool connection_is_alive(struct connection *connection, struct shared_region *region);
void connection_close_offered_fd(void);
/* Returns false if the recorder has exited, and true if it is alive, even if unresponsive. */
bool connection_wake_recorder(const struct connection *connection);

/* tree.c */

static inline struct node **get_bucket(struct session *session, const struct node *parent,
                                       uint64_t key)
{
    return &session->buckets[((key ^ (uintptr_t)parent << 20) * UINT64_C(0x9e3779b97f4a7c15)) >>
                             (64 - BUCKET_BITS)];
}

static inline struct node *node_find(struct session *session, const struct node *parent,
                                     uint64_t key)
{
    struct node *node = LOAD_ACQUIRE(*get_bucket(session, parent, key));
    while (node && UNLIKELY(node->key != key || node->parent != parent))
        node = node->next_in_bucket;
    return node;
}

/* Each returns nullptr at the node, name or depth limit. `name` is nullptr for a function. */
[[nodiscard]] struct node *node_add_root(struct thread_state *thread);
[[nodiscard]] struct node *node_add(struct thread_state *thread, uint64_t key, const char *name);
[[nodiscard]] struct node *node_get_overflow_child(struct thread_state *thread, uint64_t key,
                                                   const char *name);
void record_zone_error(struct session *session, enum zone_error zone_error,
                       const struct node *node);

static inline void span_append(struct shared_span *ring, uint32_t capacity, uint32_t *count,
                               struct shared_span span)
{
    uint32_t position = FETCH_ADD(*count, 1);
    struct shared_span *slot = &ring[position % capacity];
    slot->start_ticks = span.start_ticks;
    slot->end_ticks = span.end_ticks;
    slot->zone = span.zone;
    STORE_RELEASE(slot->sequence, position + 1);
}

/* zones.c */

/* Ends every open zone inside `outer`. */
void close_nested_zones(struct thread_state *thread, const struct node *outer);

/* stats.c */

void stats_end_frame(const struct thread_state *thread, uint64_t now_ticks);

/* control.c */

/* Waits until the recorder has read the region and the mappings. */
void sync_with_recorder(void);

#endif
