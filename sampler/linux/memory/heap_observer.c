#include "sampler/linux/memory/heap_observer.h"

#include "common/base/text.h"
#include "sampler/linux/memory/heap_reader.h"
#include "sampler/linux/memory/heap_tracker.h"
#include "sampler/linux/procfs/resource_limits.h"

#include <errno.h>

/* A program that has the hook has mapped it after the first of these CPU times, and has run its
 * constructor after the second as well. */
constexpr uint64_t MAPPING_CPU_NS = 20 * NS_PER_MS;
constexpr uint64_t STARTUP_CPU_NS = 200 * NS_PER_MS;

struct tracked_source {
    uint64_t id;
    struct heap_tracker tracker;
};

/* The slot of a process. */
struct hook_check {
    uint8_t fingerprint[EXEC_FINGERPRINT_BYTES];
    uint64_t due_clock_ns; /* NEVER once the program has been checked */
    bool has_mapping;
};

struct heap_observer {
    struct observer observer;
    struct target *target;
    struct profile_builder *builder;
    struct heap_server *server;
    struct heap_reader *reader; /* nullptr if it could not be started */
    struct heap_events events;
    TABLE_KEYED_BEFORE(struct tracked_source, tracker) sources;
    bool has_missing_hook_warning;
};

static void add_warning(struct heap_observer *heap, const char *name, pid_t pid,
                        const char *outcome, const char *reason)
{
    name = *name ? name : "a process";
    AUTO_FREE char *summary = string_format("the heap of %s (%d) is %s", name, pid, outcome);
    builder_add_warning(heap->builder, name, summary, reason);
}

static const char *describe_event(enum heap_event_kind kind)
{
    switch (kind) {
    case HEAP_EVENT_LOST_SAMPLES:
        return "samples were lost while csamp was not running, so its bytes are understated";
    case HEAP_EVENT_LOST_FREES:
        return "frees were lost while csamp was not running, so its live bytes are overstated";
    case HEAP_EVENT_DAMAGED_RING:
        return "it overwrote the memory that it shares with csamp";
    default:
        return "its executable defines malloc, or an allocator precedes the hook in LD_PRELOAD, so "
               "only mmap is sampled; load the allocator after the hook, or use --page-faults";
    }
}

static thread_id intern_thread(struct heap_observer *heap, const struct heap_event *event)
{
    const struct thread_identity *identity = &event->thread;
    struct target_thread *thread = target_find_last_thread(heap->target, identity->tid);
    if (thread && thread->recorded.serial == identity->serial) {
        /* The thread may exit before the main thread reads its name. */
        thread_set_name(thread, heap->builder, identity->name, identity->name_time_ns);
        return builder_intern_thread(heap->builder, &thread->recorded);
    }
    struct recorded_thread exited = {
        .pid = (uint32_t)event->pid, .tid = (uint32_t)identity->tid, .serial = identity->serial};
    memcpy(exited.name, identity->name, sizeof identity->name);
    memcpy(exited.process_name, identity->process_name, sizeof identity->process_name);
    return builder_intern_thread(heap->builder, &exited);
}

static void handle_event(struct heap_observer *heap, const struct heap_event *event)
{
    uint32_t index = table_intern(
        &heap->sources, &(struct tracked_source){event->source_id, {.builder = heap->builder}});
    struct heap_tracker *tracker = &heap->sources.items[index].tracker;
    if (event->kind == HEAP_EVENT_END) {
        heap_tracker_end_process(tracker, event->record.time_ns);
        heap_tracker_deinit(tracker);
        table_remove(&heap->sources, index);
    } else if (event->kind != HEAP_EVENT_RECORD) {
        add_warning(heap, event->thread.process_name, event->pid, "not sampled in full",
                    describe_event(event->kind));
    } else if (heap_record_is_sample(&event->record)) {
        struct recorded_stack stack = {heap->events.frames.items + event->first_frame, event->depth,
                                       event->is_truncated};
        heap_tracker_add_record(tracker, &event->record, intern_thread(heap, event),
                                builder_intern_stack(heap->builder, stack));
    } else {
        heap_tracker_add_record(tracker, &event->record, 0, 0);
    }
}

static void handle_queued_events(struct heap_observer *heap)
{
    if (!heap->reader)
        return;
    heap_reader_take_events(heap->reader, &heap->events);
    array_for_each(event, &heap->events.events)
        handle_event(heap, event);
}

static void warn_missing_hook(struct heap_observer *heap, const char *name, pid_t pid)
{
    heap->has_missing_hook_warning = true;
    add_warning(heap, name, pid, "not sampled",
                "the hook cannot load into a static, 32-bit or set-user-ID program, or one that "
                "lost LD_PRELOAD or entered a network namespace; use --page-faults");
}

static bool has_hook_mapping(const struct address_space *space)
{
    array_for_each(region, &space->regions)
        if (strcmp(path_get_basename(region->mapping.path), HEAP_HOOK_FILE_NAME) == 0)
            return true;
    return false;
}

static void check_hook(struct heap_observer *heap, struct target_process *process)
{
    const struct address_space *space = process->address_space;
    uint64_t clock_ns = accounting_get_clock_ns(process);
    if (!space || process->is_gone)
        return;
    if (!process->slots[OWNER_HEAP])
        process->slots[OWNER_HEAP] = allocate(1, sizeof(struct hook_check));
    struct hook_check *check = process->slots[OWNER_HEAP];
    if (!check->due_clock_ns ||
        memcmp(check->fingerprint, space->fingerprint, sizeof check->fingerprint) != 0) {
        memcpy(check->fingerprint, space->fingerprint, sizeof check->fingerprint);
        check->due_clock_ns = clock_ns + MAPPING_CPU_NS;
        check->has_mapping = false;
    }
    pid_t tid = clock_ns >= check->due_clock_ns ? process_find_live_tid(process) : 0;
    space = tid ? address_space_refresh(process, tid, space, nullptr) : nullptr;
    if (!space || memcmp(check->fingerprint, space->fingerprint, sizeof check->fingerprint) != 0)
        return;
    bool is_hooked = has_hook_mapping(space) && heap_server_has_client(heap->server, process->pid);
    bool may_be_starting = !is_hooked && !check->has_mapping && has_hook_mapping(space);
    check->has_mapping = may_be_starting;
    check->due_clock_ns = may_be_starting ? clock_ns + STARTUP_CPU_NS : NEVER;
    if (may_be_starting)
        return;
    /* A process that has just exited has no client either. */
    struct task_status status;
    if (!is_hooked && process_find_live_tid(process) && proc_read_status(process->pid, &status))
        warn_missing_hook(heap, status.name, process->pid);
}

static uint64_t poll_heap(struct observer *observer, uint64_t, bool)
{
    struct heap_observer *heap = (struct heap_observer *)observer;
    handle_queued_events(heap);
    array_for_each(process, &heap->target->processes)
        check_hook(heap, *process);
    return NEVER;
}

static void flush_heap(struct observer *observer, uint64_t)
{
    handle_queued_events((struct heap_observer *)observer);
}

static void stop_heap(struct observer *observer)
{
    struct heap_observer *heap = (struct heap_observer *)observer;
    const struct target *target = heap->target;
    if (heap->reader)
        heap_reader_stop(heap->reader);
    if (!heap->has_missing_hook_warning && !heap_server_was_used(heap->server))
        warn_missing_hook(heap, path_get_basename(target->options->command[0]), target->root_pid);
}

static void destroy_heap(struct observer *observer)
{
    struct heap_observer *heap = (struct heap_observer *)observer;
    if (heap->reader)
        heap_reader_destroy(heap->reader);
    array_for_each(source, &heap->sources)
        heap_tracker_deinit(&source->tracker);
    table_deinit(&heap->sources);
    /* Frees are not recorded between sampling intervals. */
    table_deinit(&heap->builder->live_allocations);
    heap_events_deinit(&heap->events);
    free(heap);
}

struct observer *heap_observer_create(struct target *target, struct profile_builder *builder,
                                      struct heap_server *server)
{
    static const struct observer_ops ops = {
        .poll = poll_heap, .before_flush = flush_heap, .stop = stop_heap, .destroy = destroy_heap};
    struct heap_observer *heap = allocate(1, sizeof *heap);
    *heap = (struct heap_observer){.observer = {&ops},
                                   .target = target,
                                   .builder = builder,
                                   .server = server,
                                   .reader = heap_reader_create(server, target)};
    if (!heap->reader)
        limits_record_failure(errno);
    return &heap->observer;
}
