#include "sampler/linux/memory/heap_stacks.h"

#include "sampler/linux/arch/arch.h"
#include "sampler/linux/process/script_capture.h"

/* After this many consecutive refreshes that lengthen no stack, each is followed by
 * REFRESH_COST_RATIO times its cost without another. */
constexpr unsigned MAX_FUTILE_REFRESHES = 8;
constexpr uint64_t REFRESH_COST_RATIO = 50;
constexpr size_t MAX_KNOWN_THREADS = 65536;

void heap_unwinder_init(struct heap_unwinder *unwinder, struct target *target)
{
    /* Even --flat needs a walk, to leave the hook. */
    *unwinder = (struct heap_unwinder){
        .target = target, .walker = perf_walker_create(false), .capture = capture_create(false)};
}

void heap_unwinder_deinit(struct heap_unwinder *unwinder)
{
    perf_walker_destroy(unwinder->walker);
    capture_destroy(unwinder->capture);
}

static void release_regions(struct heap_program *program, struct target *target)
{
    array_for_each(region, &program->regions)
        binary_cache_release(&target->binaries, region->binary);
    array_deinit(&program->regions);
}

void heap_program_deinit(struct heap_program *program, struct target *target)
{
    release_regions(program, target);
    table_deinit(&program->threads);
}

/* `inner_tid` comes from the ring, so it must be shown to belong to process `pid`. */
static pid_t find_outer_tid(pid_t pid, uint32_t inner_tid, struct task_status *status)
{
    if (proc_read_status((pid_t)inner_tid, status) && status->pid == pid &&
        status->inner_tid == (pid_t)inner_tid)
        return (pid_t)inner_tid;
    AUTO_ARRAY id_array tids = {};
    if (proc_read_status(pid, status) && status->inner_pid != pid)
        proc_list_threads(pid, &tids);
    array_for_each(tid, &tids)
        if (proc_read_status((pid_t)*tid, status) && status->inner_tid == (pid_t)inner_tid)
            return (pid_t)*tid;
    return 0;
}

/* Registers the ancestors too, since the registry accepts only a child of a known process. */
static void discover_process(struct target *target, pid_t pid, unsigned depth)
{
    constexpr unsigned MAX_DEPTH = 64;
    struct task_status status;
    if (target_discover_thread(target, pid, false) || depth == MAX_DEPTH ||
        !proc_read_status(pid, &status) || status.parent == target->own_pid)
        return;
    discover_process(target, status.parent, depth + 1);
    target_discover_thread(target, pid, false);
}

static struct thread_identity read_identity(struct target *target, pid_t pid, uint32_t inner_tid)
{
    struct thread_identity identity = {.tid = pid, .name_time_ns = get_monotonic_ns()};
    struct task_status status;
    if (!proc_read_status(pid, &status))
        return identity;
    memcpy(identity.process_name, status.name, KERNEL_NAME_BYTES - 1);
    memcpy(identity.name, status.name, KERNEL_NAME_BYTES - 1);
    pid_t tid = find_outer_tid(pid, inner_tid, &status);
    if (!tid)
        return identity;
    memcpy(identity.name, status.name, KERNEL_NAME_BYTES - 1);
    discover_process(target, pid, 0);
    const struct target_thread *thread = target_discover_thread(target, tid, false);
    identity.tid = tid;
    identity.serial = thread ? thread->recorded.serial : 0;
    return identity;
}

struct thread_identity heap_identify_thread(struct target *target, struct heap_program *program,
                                            const struct heap_client *client, uint32_t inner_tid)
{
    uint32_t index = table_find(&program->threads, &inner_tid);
    if (index != NOT_FOUND) {
        struct thread_identity *known = &program->threads.items[index].identity;
        const struct target_thread *thread = target_find_thread(target, known->tid);
        bool is_reused = thread && known->serial && thread->recorded.serial != known->serial;
        if (is_reused && thread->process->pid == client->pid)
            *known = read_identity(target, client->pid, inner_tid);
        return *known;
    }
    if (program->threads.count == MAX_KNOWN_THREADS)
        table_deinit(&program->threads);
    struct known_thread known = {inner_tid, read_identity(target, client->pid, inner_tid)};
    table_intern(&program->threads, &known);
    return known.identity;
}

/* Reads the mappings through `thread`, unless the process has called exec since the first time. */
static void refresh_regions(struct heap_program *program, const struct target_thread *thread)
{
    struct target_process *process = thread->process;
    struct address_space *space =
        address_space_refresh(process, thread->tid, process->address_space, nullptr);
    if (!space || (program->regions.count &&
                   memcmp(program->fingerprint, space->fingerprint, EXEC_FINGERPRINT_BYTES) != 0))
        return;
    region_array regions = {};
    program->has_interpreter = program->is_stale = false;
    array_for_each(each, &space->regions) {
        /* [vsyscall] is in the kernel's half. */
        const struct region *region =
            each->mapping.start <= INT64_MAX
                ? address_space_find_region(space, thread->tid, each->mapping.start)
                : nullptr;
        if (!region)
            continue;
        binary_cache_retain(space->binaries, region->binary);
        array_push(&regions, (struct region){.code = region->code, .binary = region->binary});
        program->has_interpreter |= region_has_interpreter(region);
    }
    release_regions(program, process->target);
    program->regions = regions;
    memcpy(program->fingerprint, space->fingerprint, EXEC_FINGERPRINT_BYTES);
}

static struct unwind_registers convert_registers(const struct heap_registers *saved)
{
    struct unwind_registers registers =
        arch_make_blocked_registers(arch_get_cpu_kind(false), saved->sp, saved->pc);
    uint32_t added = (uint32_t)saved->known & ~registers.known;
    for (unsigned number = 0; number < HEAP_REGISTER_COUNT; number++)
        if (added >> number & 1)
            registers.value[number] = saved->value[number];
    registers.known |= added;
    return registers;
}

/* `thread` is nullptr if it has exited. */
static struct recorded_stack unwind_copy(struct heap_unwinder *unwinder,
                                         struct heap_program *program, pid_t pid,
                                         const struct target_thread *thread,
                                         const struct ring_entry *entry)
{
    struct unwind_registers registers = convert_registers(&entry->registers);
    struct stack_copy copy = {
        .tid = thread ? thread->tid : pid,
        .registers = &registers,
        .memory = {entry->registers.sp, entry->record.stack_bytes, entry->stack}};
    struct recorded_stack stack =
        perf_walker_unwind_copy(unwinder->walker, &program->regions, copy);
    uint64_t start_ns = stack.truncated ? get_monotonic_ns() : 0;
    if (!stack.truncated || !thread || start_ns < program->refresh_due_ns)
        return stack;
    /* It may be in a library that has just been loaded. */
    uint32_t depth = stack.depth;
    refresh_regions(program, thread);
    stack = perf_walker_unwind_copy(unwinder->walker, &program->regions, copy);
    program->futile_count = stack.depth > depth ? 0 : program->futile_count + 1;
    if (program->futile_count >= MAX_FUTILE_REFRESHES)
        program->refresh_due_ns = start_ns + (get_monotonic_ns() - start_ns) * REFRESH_COST_RATIO;
    return stack;
}

static bool unwind_waiting_thread(struct heap_unwinder *unwinder, const struct heap_client *client,
                                  struct target_thread *thread, const struct ring_entry *entry,
                                  struct recorded_stack *stack)
{
    if (unwinder->pages_tid != thread->tid)
        unwinder->pages = (struct prefetch_pages){};
    unwinder->pages_tid = thread->tid;
    struct unwind_registers registers = convert_registers(&entry->registers);
    return capture_stack(unwinder->capture, thread, &registers, &unwinder->pages, stack) &&
           client->ring->timeout_count == entry->record.timeout_count;
}

struct recorded_stack heap_unwind_sample(struct heap_unwinder *unwinder,
                                         struct heap_program *program,
                                         const struct heap_client *client,
                                         const struct ring_entry *entry,
                                         const struct thread_identity *identity)
{
    struct target_thread *thread = target_find_thread(unwinder->target, identity->tid);
    if (thread && thread->process->pid != client->pid)
        thread = nullptr;
    if (thread && (!program->regions.count || program->is_stale))
        refresh_regions(program, thread);
    bool reads_process = thread && entry->record.flags & HEAP_THREAD_WAITS &&
                         (program->has_interpreter || !entry->record.stack_bytes);
    struct recorded_stack stack;
    if (!reads_process || !unwind_waiting_thread(unwinder, client, thread, entry, &stack))
        stack = unwind_copy(unwinder, program, client->pid, thread, entry);
    client->ring->needs_wait = program->has_interpreter;

    const struct recorded_module *hook = stack.depth ? stack.frames->module : nullptr;
    for (; stack.depth && stack.frames->module == hook; stack.depth--)
        stack.frames++;
    if (unwinder->target->options->flat && stack.depth)
        stack = (struct recorded_stack){.frames = stack.frames, .depth = 1};
    return stack;
}
