#include "sampler/linux/memory/heap_reader.h"

#include "sampler/linux/process/sched_policy.h"
#include "sampler/linux/procfs/mappings.h"

#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr long POLL_INTERVAL_NS = 10 * NS_PER_MS;
constexpr uint64_t MIN_DEFERRED_AGE_NS = NS_PER_MS;
/* Reached only while the main thread is blocked. The rings then fill. */
constexpr size_t MAX_QUEUED_BYTES = 64U << 20;

/* The reader's state for one client. */
struct heap_source {
    uint64_t id;
    struct heap_program program;
    unsigned reported_kinds; /* a bit for each enum heap_event_kind */
};

struct heap_reader {
    struct heap_server *server;
    struct heap_control *control;
    struct target *target;
    pthread_t thread;
    sem_t has_started;
    atomic_bool is_stopping;
    uint64_t start_ns;

    /* For the reader's thread: */
    struct heap_unwinder unwinder;
    heap_client_array clients;
    uint64_t source_count;
    struct robust_list_head robust_head;
    struct robust_list robust_entry;
    struct ring_entry entry;

    pthread_mutex_t lock; /* guards the queue */
    struct heap_events queue;
    atomic_bool is_queue_full;
};

static void queue_event(struct heap_reader *reader, const struct heap_client *client,
                        struct heap_event event, struct recorded_stack stack)
{
    struct heap_events *queue = &reader->queue;
    LOCK_SCOPE(&reader->lock);
    event.pid = client->pid;
    event.source_id = client->source->id;
    event.first_frame = (uint32_t)queue->frames.count;
    event.depth = stack.depth;
    event.is_truncated = stack.truncated;
    array_push(&queue->events, event);
    array_append(&queue->frames, stack.frames, stack.depth);
    reader->is_queue_full =
        queue->events.count * sizeof event + queue->frames.count * sizeof *stack.frames >
        MAX_QUEUED_BYTES;
}

static void queue_warning(struct heap_reader *reader, const struct heap_client *client,
                          enum heap_event_kind kind)
{
    struct heap_source *source = client->source;
    if (source->reported_kinds & 1U << kind)
        return;
    source->reported_kinds |= 1U << kind;
    struct heap_event event = {
        .kind = kind,
        .thread = heap_identify_thread(reader->target, &source->program, client, client->pid)};
    queue_event(reader, client, event, (struct recorded_stack){});
}

static bool is_file_mapping(pid_t tid, uint64_t address)
{
    CLEANUP(mapping_deinit) struct mapping mapping = {};
    return !proc_find_mapping(tid, address, &mapping) || mapping.inode;
}

static void handle_entry(struct heap_reader *reader, const struct heap_client *client)
{
    struct heap_program *program = &client->source->program;
    struct heap_event event = {.record = reader->entry.record};
    struct recorded_stack stack = {};
    program->is_stale |= event.record.flags & HEAP_CODE_UNLOADED;
    if (event.record.kind == HEAP_SYNC)
        return;
    /* A time namespace, or the program, can make the time wrong. HEAP_SKIPPED has none. */
    uint64_t now_ns = get_monotonic_ns();
    if (event.record.time_ns > now_ns || event.record.time_ns < reader->start_ns)
        event.record.time_ns = now_ns;
    if (heap_record_is_sample(&event.record)) {
        event.thread = heap_identify_thread(reader->target, program, client, event.record.tid);
        if (event.record.flags & HEAP_MAY_BE_FILE &&
            is_file_mapping(event.thread.tid, event.record.key))
            return;
        stack =
            heap_unwind_sample(&reader->unwinder, program, client, &reader->entry, &event.thread);
    }
    queue_event(reader, client, event, stack);
}

/* Returns false if it left records in the ring. It reads one ring's worth at most, so that no
 * process starves the others. */
static bool drain_ring(struct heap_reader *reader, struct heap_client *client)
{
    const struct heap_record *record = &reader->entry.record;
    enum ring_status status = RING_HAS_ENTRY;
    uint64_t start = client->tail;
    while (client->tail - start <= HEAP_RING_BYTES && !reader->is_queue_full) {
        status = heap_ring_read(client->ring, client->tail, &reader->entry);
        if (status != RING_HAS_ENTRY)
            break;
        handle_entry(reader, client);
        heap_ring_consume(client->ring, &client->tail, record);
        if (record->flags & HEAP_THREAD_WAITS)
            heap_ring_wake_writers(client->ring);
    }
    if (client->tail != start && !(record->flags & HEAP_THREAD_WAITS))
        heap_ring_wake_writers(client->ring);
    if (status == RING_IS_DAMAGED)
        queue_warning(reader, client, HEAP_EVENT_DAMAGED_RING);
    return status != RING_HAS_ENTRY;
}

/* Queues the bytes of skipped samples, and those of their blocks that are still live. */
static void take_skipped_samples(struct heap_reader *reader, struct heap_client *client,
                                 bool is_final)
{
    uint64_t latest_ns = is_final ? NEVER : get_monotonic_ns() - MIN_DEFERRED_AGE_NS;
    for (size_t i = 0; i < HEAP_DEFERRED_COUNT && (is_final || !reader->is_queue_full); i++)
        if (heap_ring_take_deferred(client->ring, i, latest_ns, &reader->entry.record))
            handle_entry(reader, client);
    if (reader->is_queue_full || !atomic_exchange(&client->ring->has_skipped_bytes, false))
        return;
    for (uint32_t i = 0; i < HEAP_SITE_COUNT; i++)
        if (heap_ring_take_skipped(client->ring, i, &reader->entry.record))
            handle_entry(reader, client);
}

static void destroy_source(struct heap_reader *reader, struct heap_client *client)
{
    if (client->source)
        heap_program_deinit(&client->source->program, reader->target);
    free(client->source);
    client->source = nullptr;
}

static void serve_client(struct heap_reader *reader, struct heap_client *client)
{
    if (!client->source) {
        client->source = allocate(1, sizeof *client->source);
        client->source->id = ++reader->source_count;
    }
    uint64_t end_ns = client->end_ns;
    bool is_drained = drain_ring(reader, client);
    /* After the records, which have the stacks of the call sites. */
    if (client->tail)
        take_skipped_samples(reader, client, end_ns || reader->is_stopping);
    if (client->ring->lost_sample_count)
        queue_warning(reader, client, HEAP_EVENT_LOST_SAMPLES);
    if (client->ring->lost_free_count)
        queue_warning(reader, client, HEAP_EVENT_LOST_FREES);
    if (client->ring->has_private_allocator)
        queue_warning(reader, client, HEAP_EVENT_PRIVATE_ALLOCATOR);
    if (!end_ns || !is_drained)
        return;
    queue_event(reader, client, (struct heap_event){HEAP_EVENT_END, .record.time_ns = end_ns},
                (struct recorded_stack){});
    destroy_source(reader, client);
    heap_server_remove_client(reader->server, client);
}

static void serve_all_clients(struct heap_reader *reader)
{
    heap_server_list_clients(reader->server, &reader->clients);
    array_for_each(client, &reader->clients) {
        reclaim_read_lock(&reader->target->reclaimer);
        serve_client(reader, *client);
        reclaim_read_unlock(&reader->target->reclaimer);
    }
}

/* Makes the kernel clear control->reader_tid if this thread dies. A robust pthread mutex would keep
 * list pointers in the shared memory, where the target could change them. */
static void announce_reader(struct heap_reader *reader)
{
    reader->robust_entry.next = &reader->robust_head.list;
    reader->robust_head =
        (struct robust_list_head){.list.next = &reader->robust_entry,
                                  .futex_offset = (long)((uintptr_t)&reader->control->reader_tid -
                                                         (uintptr_t)&reader->robust_entry)};
    syscall(SYS_set_robust_list, &reader->robust_head, sizeof reader->robust_head);
    reader->control->reader_tid = (uint32_t)gettid();
    heap_server_set_reader(reader->server, true);
    sem_post(&reader->has_started);
}

static void *run_reader(void *argument)
{
    struct heap_reader *reader = argument;
    struct heap_control *control = reader->control;
    request_short_slice(MIN_SLICE_NS);
    announce_reader(reader);
    while (!reader->is_stopping) {
        uint32_t wake_count = control->wake_count;
        serve_all_clients(reader);
        struct timespec timeout = {.tv_nsec = POLL_INTERVAL_NS};
        syscall(SYS_futex, &control->wake_count, FUTEX_WAIT, wake_count, &timeout, nullptr, 0);
    }
    serve_all_clients(reader);
    control->reader_tid = 0;
    heap_server_list_clients(reader->server, &reader->clients);
    array_for_each(client, &reader->clients) {
        heap_ring_wake_writers((*client)->ring);
        destroy_source(reader, *client);
    }
    return nullptr;
}

struct heap_reader *heap_reader_create(struct heap_server *server, struct target *target)
{
    struct heap_reader *reader = allocate(1, sizeof *reader);
    reader->server = server;
    reader->control = heap_server_get_control(server);
    reader->target = target;
    reader->start_ns = get_monotonic_ns();
    reader->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    sem_init(&reader->has_started, false, 0);
    heap_unwinder_init(&reader->unwinder, target);
    int error_number = start_helper_thread(&reader->thread, run_reader, reader);
    if (!error_number) {
        TEMP_FAILURE_RETRY(sem_wait(&reader->has_started));
        return reader;
    }
    heap_server_set_reader(server, false);
    heap_reader_destroy(reader);
    errno = error_number;
    return nullptr;
}

void heap_reader_stop(struct heap_reader *reader)
{
    reader->is_stopping = true;
    reader->control->wake_count++;
    syscall(SYS_futex, &reader->control->wake_count, FUTEX_WAKE, 1, nullptr, nullptr, 0);
    pthread_join(reader->thread, nullptr);
    heap_server_set_reader(reader->server, false);
}

void heap_reader_destroy(struct heap_reader *reader)
{
    heap_unwinder_deinit(&reader->unwinder);
    heap_events_deinit(&reader->queue);
    array_deinit(&reader->clients);
    sem_destroy(&reader->has_started);
    free(reader);
}

void heap_reader_take_events(struct heap_reader *reader, struct heap_events *events)
{
    struct heap_events empty = *events;
    empty.events.count = empty.frames.count = 0;
    LOCK_SCOPE(&reader->lock);
    *events = reader->queue;
    reader->queue = empty;
    reader->is_queue_full = false;
}

void heap_events_deinit(struct heap_events *events)
{
    array_deinit(&events->events);
    array_deinit(&events->frames);
}
