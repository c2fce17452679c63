#include "sampler/linux/perf/stack_walk.h"

#include "sampler/linux/process/stack_walker.h"

/* The copy is exposed in parts of this size, to measure how much of it a walk reads. */
constexpr uint64_t PART_BYTES = 2048;
constexpr uint64_t CODE_BYTES = 256;
/* An address at a larger offset is not on the same stack. */
constexpr uint64_t MAX_STACK_BYTES = UINT64_C(1) << 20;

struct perf_walker {
    struct stack_walker stack;

    const region_array *regions;
    struct stack_copy copy;
    uint64_t required_bytes;
    uint8_t code[CODE_BYTES];
};

struct perf_walker *perf_walker_create(bool flat)
{
    struct perf_walker *walker = allocate(1, sizeof *walker);
    stack_walker_init(&walker->stack, flat);
    return walker;
}

void perf_walker_destroy(struct perf_walker *walker)
{
    stack_walker_deinit(&walker->stack);
    free(walker);
}

static const struct code_region *find_code(void *context, uint64_t runtime_addr)
{
    const struct perf_walker *walker = context;
    const struct region *region = regions_find(walker->regions, runtime_addr);
    return region ? &region->code : nullptr;
}

static bool find_memory(void *context, uint64_t runtime_addr, struct memory_window *window)
{
    struct perf_walker *walker = context;
    const struct memory_window *copy = &walker->copy.memory;
    uint64_t offset = runtime_addr - copy->start;
    if (offset >= copy->size && find_code(walker, runtime_addr)) {
        /* The thread has run since the copy, so only its code can be read from the process. */
        *window = (struct memory_window){runtime_addr & ~(uint64_t)(CODE_BYTES - 1), CODE_BYTES,
                                         walker->code};
        return read_target_memory(walker->copy.tid, window->start, walker->code, CODE_BYTES);
    }
    if (offset < MAX_STACK_BYTES)
        walker->required_bytes = MAX(walker->required_bytes, offset);
    if (offset >= copy->size)
        return false;
    uint64_t part_end = offset - offset % PART_BYTES + PART_BYTES;
    *window = (struct memory_window){copy->start, MIN(part_end, copy->size), copy->bytes};
    return true;
}

struct recorded_stack perf_walker_unwind_copy(struct perf_walker *walker,
                                              const region_array *regions, struct stack_copy copy)
{
    struct unwind_target target = {
        .find_code = find_code, .find_memory = find_memory, .context = walker};
    walker->regions = regions;
    walker->copy = copy;
    walker->required_bytes = 0;
    stack_walker_unwind(&walker->stack, copy.registers, &target);
    return stack_walker_get_stack(&walker->stack);
}

void perf_walker_mark_interpreters(const struct perf_walker *walker)
{
    array_for_each(frame, &walker->stack.unwound) {
        struct binary *binary = ((const struct region *)frame->region)->binary;
        if (binary->interpreter && !walker->stack.is_flat)
            binary->has_perf_samples = true;
    }
}

struct recorded_stack perf_walker_unwind(struct perf_walker *walker, const struct perf_space *space,
                                         const struct perf_record *sample, uint64_t *required_bytes)
{
    struct recorded_stack stack = perf_walker_unwind_copy(
        walker, &space->regions,
        (struct stack_copy){sample->tid, &sample->sample.registers, sample->sample.stack});
    *required_bytes = walker->required_bytes;
    return stack;
}
