#include "sampler/linux/process/script_capture.h"

#include "sampler/linux/process/registry.h"
#include "sampler/script/runtime.h"

#include <sys/uio.h>

constexpr size_t THREAD_SLOT_COUNT = 251;
constexpr size_t MAX_INTERPRETERS = 4; /* in one stack */

/* What the previous walks of a thread have learned. */
struct thread_history {
    pid_t tid;
    uint64_t hints[SCRIPT_HINT_COUNT];
    struct memory_plan stop_plan, verification_plan;
};

struct runtime_cache {
    const struct script_runtime *runtime;
    void *cache;
};

struct script_capture {
    struct script_walk walk;
    struct thread_history *history;                      /* of the current thread */
    struct thread_history *histories[THREAD_SLOT_COUNT]; /* direct-mapped by thread ID */
    ARRAY(struct runtime_cache) caches;
    const struct region *regions[MAX_INTERPRETERS]; /* of the interpreters in the latest stack */
    size_t region_count;
    size_t read_count; /* the leading regions whose frames have been read */
    /* The frames of regions[i] are those from frame_indexes[i] up to frame_indexes[i + 1]. */
    size_t frame_indexes[MAX_INTERPRETERS + 1];
    struct unwind_frame stack_bounds[2];
    ARRAY(struct recorded_frame) frames;
};

struct script_capture *script_capture_create(void)
{
    struct script_capture *capture = allocate(1, sizeof *capture);
    capture->walk.memory = memory_cache_create();
    capture->walk.functions = function_table_create();
    return capture;
}

static void destroy_runtime_caches(struct script_capture *capture)
{
    array_for_each(entry, &capture->caches)
        if (entry->cache)
            entry->runtime->destroy_cache(entry->cache);
    array_deinit(&capture->caches);
}

void script_capture_destroy(struct script_capture *capture)
{
    destroy_runtime_caches(capture);
    for (size_t i = 0; i < THREAD_SLOT_COUNT; i++)
        free(capture->histories[i]);
    memory_cache_destroy(capture->walk.memory);
    function_table_destroy(capture->walk.functions);
    array_deinit(&capture->walk.frames);
    array_deinit(&capture->frames);
    free(capture);
}

bool region_has_interpreter(const struct region *region)
{
    const struct interpreter *interpreter = region->binary->interpreter;
    return interpreter && !interpreter->unsupported_reason;
}

static size_t read_ranges(void *context, const struct memory_range *ranges, size_t count,
                          uint8_t *bytes)
{
    const struct thread_history *history = context;
    struct iovec local = {.iov_base = bytes}, remote[MAX_PLANNED_RANGES + 1];
    for (size_t i = 0; i < count; i++) {
        remote[i] = (struct iovec){(void *)ranges[i].start, ranges[i].size};
        local.iov_len += ranges[i].size;
    }
    ssize_t size = process_vm_readv(history->tid, &local, 1, remote, count, 0);
    return (size_t)MAX(size, 0);
}

static void begin_reads(struct script_capture *capture, struct memory_plan *plan)
{
    memory_cache_begin_walk(capture->walk.memory,
                            (struct memory_source){read_ranges, capture->history}, plan);
}

void script_capture_begin(struct script_capture *capture, const struct target_thread *thread,
                          const struct address_space *space)
{
    struct script_walk *walk = &capture->walk;
    if (function_table_is_full(walk->functions)) {
        destroy_runtime_caches(capture);
        /* Queued samples still point to its functions. */
        reclaim_retire(&thread->process->target->reclaimer, function_table_destroy,
                       walk->functions);
        walk->functions = function_table_create();
    }
    struct thread_history **slot = &capture->histories[thread->tid % THREAD_SLOT_COUNT];
    if (!*slot)
        *slot = allocate(1, sizeof **slot);
    if ((*slot)->tid != thread->tid)
        **slot = (struct thread_history){.tid = thread->tid};
    capture->history = *slot;
    capture->region_count = capture->read_count = 0;
    /* A fork keeps the fingerprint, and an exec keeps the process ID. */
    memcpy(&walk->process_key, space->fingerprint, sizeof walk->process_key);
    walk->process_key ^= (uint64_t)thread->process->pid;
    walk->hints = capture->history->hints;
    walk->native_count = walk->frames.count = 0;
    walk->is_truncated = walk->defers_checks = false;
    begin_reads(capture, &capture->history->stop_plan);
}

static void **get_runtime_cache(struct script_capture *capture,
                                const struct script_runtime *runtime)
{
    array_for_each(entry, &capture->caches)
        if (entry->runtime == runtime)
            return &entry->cache;
    array_push(&capture->caches, (struct runtime_cache){.runtime = runtime});
    return &array_get_last(&capture->caches).cache;
}

/* Directs the walk to the interpreter in `region`, and returns its runtime. */
static const struct script_runtime *select_interpreter(struct script_capture *capture,
                                                       const struct region *region)
{
    struct script_walk *walk = &capture->walk;
    walk->interpreter = region->binary->interpreter;
    walk->bias = region->code.bias;
    walk->table = region->code.table;
    walk->cache = get_runtime_cache(capture, walk->interpreter->runtime);
    return walk->interpreter->runtime;
}

bool script_capture_unwind_generated_code(struct script_capture *capture,
                                          const struct region *region,
                                          struct unwind_registers *registers)
{
    const struct script_runtime *runtime = select_interpreter(capture, region);
    return runtime->unwind_generated_code &&
           runtime->unwind_generated_code(&capture->walk, registers);
}

static void add_interpreter_region(struct script_capture *capture, const struct region *region)
{
    for (size_t i = 0; i < capture->region_count; i++)
        if (capture->regions[i]->binary == region->binary)
            return;
    if (capture->region_count < MAX_INTERPRETERS)
        capture->regions[capture->region_count++] = region;
}

const uint8_t *script_capture_copy_stack(struct script_capture *capture, uint64_t start,
                                         uint64_t size)
{
    capture->walk.defers_checks = true;
    return memory_cache_fetch_with_stack(capture->walk.memory, (struct memory_range){start, size});
}

static void read_remaining_interpreters(struct script_capture *capture)
{
    while (capture->read_count < capture->region_count) {
        const struct region *region = capture->regions[capture->read_count++];
        select_interpreter(capture, region)->read_stack(&capture->walk);
        capture->frame_indexes[capture->read_count] = capture->walk.frames.count;
    }
}

void script_capture_read_anchored(struct script_capture *capture, const struct region *region,
                                  const struct memory_window *copy)
{
    capture->stack_bounds[0].sp = copy->start;
    capture->stack_bounds[1].sp = copy->start + copy->size;
    capture->walk.native_frames = capture->stack_bounds;
    capture->walk.native_count = COUNT_OF(capture->stack_bounds);
    add_interpreter_region(capture, region);
    read_remaining_interpreters(capture);
}

void script_capture_read_frames(struct script_capture *capture, const struct stack_walker *walker)
{
    struct script_walk *walk = &capture->walk;
    array_for_each(frame, &walker->unwound)
        if (region_has_interpreter((const struct region *)frame->region))
            add_interpreter_region(capture, (const struct region *)frame->region);
    walk->native_frames = walker->unwound.items;
    walk->native_count = walker->unwound.count;
    walk->native_registers = walker->registers.items;
    read_remaining_interpreters(capture);
}

/* Sets the native indexes of the frames from `first` up to `end`. */
static void resolve_anchors(struct script_walk *walk, size_t first, size_t end)
{
    size_t index = 0;
    for (size_t i = first; i < end; i++) {
        /* The native stack may be truncated. */
        if (!script_find_native_frame(walk, walk->frames.items[i].anchor, &index))
            index = walk->native_count - 1;
        walk->frames.items[i].native_index = (uint32_t)index;
    }
}

void script_capture_add_frames(struct script_capture *capture, const struct stack_walker *walker,
                               struct recorded_stack *stack)
{
    struct script_walk *walk = &capture->walk;
    script_capture_read_frames(capture, walker);
    size_t next[MAX_INTERPRETERS] = {};
    const size_t *end = capture->frame_indexes + 1;
    for (size_t i = 0; i < capture->region_count; i++) {
        next[i] = capture->frame_indexes[i];
        if (capture->regions[i]->binary->interpreter->runtime->has_anchors)
            resolve_anchors(walk, next[i], end[i]);
    }

    capture->frames.count = 0;
    for (uint32_t index = 0; index < stack->depth; index++) {
        array_push(&capture->frames, stack->frames[index]);
        for (size_t i = 0; i < capture->region_count; i++)
            for (; next[i] < end[i] && walk->frames.items[next[i]].native_index <= index;
                 next[i]++) {
                const struct script_frame *frame = &walk->frames.items[next[i]];
                array_push(&capture->frames,
                           (struct recorded_frame){&frame->function->module, frame->line});
            }
    }
    stack->frames = capture->frames.items;
    stack->depth = (uint32_t)MIN(capture->frames.count, MAX_STACK_DEPTH - 1);
    stack->truncated |= walk->is_truncated || stack->depth < capture->frames.count;
}

bool script_capture_verify(struct script_capture *capture)
{
    bool is_valid = true;
    memory_cache_end_walk(capture->walk.memory);
    begin_reads(capture, &capture->history->verification_plan);
    for (size_t i = 0; i < capture->region_count; i++) {
        const struct script_runtime *runtime = select_interpreter(capture, capture->regions[i]);
        is_valid &= !runtime->verify_stack || runtime->verify_stack(&capture->walk);
    }
    memory_cache_end_walk(capture->walk.memory);
    return is_valid;
}
