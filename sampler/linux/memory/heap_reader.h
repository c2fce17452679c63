/* The thread that drains the rings of all processes, unwinds their samples and queues them for the
 * main thread. A thread of the target may be waiting for it, so it does nothing else. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_READER_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_READER_H

#include "sampler/linux/memory/heap_stacks.h"

enum heap_event_kind : uint8_t {
    HEAP_EVENT_RECORD,
    HEAP_EVENT_END, /* the last of its source; only record.time_ns is set */
    /* Each of these occurs at most once for a source: */
    HEAP_EVENT_LOST_SAMPLES,
    HEAP_EVENT_LOST_FREES,
    HEAP_EVENT_DAMAGED_RING,
    HEAP_EVENT_PRIVATE_ALLOCATOR,
};

struct heap_event {
    enum heap_event_kind kind;
    pid_t pid;
    uint64_t source_id; /* identifies the client */
    struct heap_record record;
    struct thread_identity thread;
    uint32_t first_frame, depth;
    bool is_truncated;
};

struct heap_events {
    ARRAY(struct heap_event) events;
    ARRAY(struct recorded_frame) frames;
};

struct heap_reader;

/* Returns nullptr, and sets errno, if the thread cannot be started. */
struct heap_reader *heap_reader_create(struct heap_server *server, struct target *target);

/* Drains the rings for the last time, and makes the hooks stop sampling. */
void heap_reader_stop(struct heap_reader *reader);
void heap_reader_destroy(struct heap_reader *reader);

/* Replaces the contents of `events` with the queue. Their frames are valid until the next
 * reclaim_free_expired. */
void heap_reader_take_events(struct heap_reader *reader, struct heap_events *events);
void heap_events_deinit(struct heap_events *events);

#endif
