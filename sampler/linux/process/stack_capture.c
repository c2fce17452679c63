#include "sampler/linux/process/stack_capture.h"

#include "sampler/linux/arch/arch.h"
#include "sampler/linux/process/script_capture.h"
#include "sampler/script/runtime.h"

#include <sys/uio.h>

constexpr size_t MAX_DEMAND_PAGES = 32;
constexpr size_t MAX_VERIFIED_LIBRARIES = 16;
/* Copying more than this takes longer than unwinding the stopped thread does. */
constexpr size_t MAX_COPY_BYTES = 32768;
/* An epilogue leaves saved registers below the stack pointer. */
constexpr size_t RED_ZONE_BYTES = 128;
constexpr int MAX_CAPTURE_ATTEMPTS = 8;

struct capture {
    struct stack_walker walker;
    const struct target_thread *thread;
    pid_t tid;
    struct address_space *space;
    uint64_t unmapped_addr; /* the last address at which the walk found no code */
    struct prefetch_pages prefetched, accessed;
    struct memory_window demand_window; /* the latest read of pages that were not prefetched */
    struct memory_window copy;          /* of the stack; its size is 0 if there is none */
    bool is_resumed;                    /* the thread may have run since the copy */
    bool has_missed_copy;
    struct script_capture *scripts; /* nullptr until a stack has an interpreter */
    /* The interpreter whose frames were read with the copy, or nullptr, and its address space. */
    const struct region *early_region;
    const struct address_space *early_space;
    bool is_unwound_early; /* capture_copy_stack has unwound the copy, and read its script frames */
    bool has_begun_scripts, has_unverified_scripts, defers_checks;
    uint8_t copy_bytes[MAX_COPY_BYTES];
    uint8_t prefetched_bytes[MAX_PREFETCH_PAGES][PAGE_BYTES];
    uint8_t demand_bytes[MAX_DEMAND_PAGES][PAGE_BYTES];
};

struct capture *capture_create(bool is_flat)
{
    struct capture *capture = allocate(1, sizeof *capture);
    stack_walker_init(&capture->walker, is_flat);
    return capture;
}

void capture_destroy(struct capture *capture)
{
    stack_walker_deinit(&capture->walker);
    if (capture->scripts)
        script_capture_destroy(capture->scripts);
    free(capture);
}

static uint64_t align_to_page(uint64_t address)
{
    return address & ~(uint64_t)(PAGE_BYTES - 1);
}

static void plan_prefetch(struct capture *capture, uint64_t sp, const struct prefetch_pages *pages)
{
    struct prefetch_pages *plan = &capture->prefetched;
    plan->count = 0;
    if (capture->walker.is_flat || capture->copy.size)
        return;
    plan->addresses[plan->count++] = align_to_page(sp);
    for (size_t i = 0; i < pages->count && plan->count < MAX_PREFETCH_PAGES; i++)
        if (pages->addresses[i] > plan->addresses[plan->count - 1])
            plan->addresses[plan->count++] = pages->addresses[i];
}

/* Reads the exec fingerprint and the planned pages in one call. Returns false if the address space
 * is stale. */
static bool prefetch_stack(struct capture *capture)
{
    struct prefetch_pages *plan = &capture->prefetched;
    uint8_t fingerprint[EXEC_FINGERPRINT_BYTES];
    struct iovec local[] = {{fingerprint, sizeof fingerprint},
                            {capture->prefetched_bytes, plan->count * PAGE_BYTES}};
    struct iovec remote[MAX_PREFETCH_PAGES + 1];
    size_t count = 0;
    remote[count++] = (struct iovec){(void *)capture->space->fingerprint_addr, sizeof fingerprint};
    for (size_t i = 0; i < plan->count; i++) {
        if (i && plan->addresses[i] == plan->addresses[i - 1] + PAGE_BYTES)
            remote[count - 1].iov_len += PAGE_BYTES;
        else
            remote[count++] = (struct iovec){(void *)plan->addresses[i], PAGE_BYTES};
    }
    ssize_t size = process_vm_readv(capture->tid, local, COUNT_OF(local), remote, count, 0);
    if (size < (ssize_t)sizeof fingerprint)
        return false;
    plan->count = (size - sizeof fingerprint) / PAGE_BYTES;
    return memcmp(fingerprint, capture->space->fingerprint, sizeof fingerprint) == 0;
}

static const uint8_t *find_page(struct capture *capture, uint64_t page)
{
    for (size_t i = 0; i < capture->prefetched.count; i++)
        if (capture->prefetched.addresses[i] == page)
            return capture->prefetched_bytes[i];
    struct memory_window *window = &capture->demand_window;
    if (page - window->start >= window->size) {
        bool is_sequential = page == window->start + window->size;
        size_t request_size =
            is_sequential ? MIN(window->size * 4, sizeof capture->demand_bytes) : PAGE_BYTES;
        struct iovec local = {capture->demand_bytes, request_size};
        struct iovec remote = {(void *)page, request_size};
        ssize_t size = process_vm_readv(capture->tid, &local, 1, &remote, 1, 0);
        *window = (struct memory_window){page, MAX(size, 0), capture->demand_bytes[0]};
    }
    return page - window->start < window->size ? window->bytes + (page - window->start) : nullptr;
}

static const struct code_region *find_code(void *context, uint64_t runtime_addr)
{
    struct capture *capture = context;
    const struct region *region =
        address_space_find_region(capture->space, capture->tid, runtime_addr);
    if (!region)
        capture->unmapped_addr = runtime_addr;
    return region ? &region->code : nullptr;
}

static bool find_memory(void *context, uint64_t runtime_addr, struct memory_window *window)
{
    struct capture *capture = context;
    if (runtime_addr - capture->copy.start < capture->copy.size) {
        *window = capture->copy;
        return true;
    }
    if (capture->is_resumed && !find_code(capture, runtime_addr)) {
        capture->has_missed_copy = true;
        return false;
    }
    uint64_t page = align_to_page(runtime_addr);
    *window = (struct memory_window){page, PAGE_BYTES, find_page(capture, page)};
    struct prefetch_pages *accessed = &capture->accessed;
    if (window->bytes && !regions_find(&capture->space->regions, runtime_addr) &&
        accessed->count < MAX_PREFETCH_PAGES &&
        (!accessed->count || accessed->addresses[accessed->count - 1] != page))
        accessed->addresses[accessed->count++] = page;
    return window->bytes;
}

/* Returns false if interpreter memory cannot be read, because the thread is running again. */
static bool begin_script_capture(struct capture *capture)
{
    if (capture->is_resumed) {
        capture->has_missed_copy = true;
        return false;
    }
    if (!capture->scripts)
        capture->scripts = script_capture_create();
    if (!capture->has_begun_scripts)
        script_capture_begin(capture->scripts, capture->thread, capture->space);
    capture->has_begun_scripts = true;
    return true;
}

static bool unwind_generated_code(void *context, struct unwind_registers *registers)
{
    struct capture *capture = context;
    uint64_t interpreter_addr = capture->thread->process->jit_interpreter_addr;
    const struct region *region =
        interpreter_addr ? address_space_find_region(capture->space, capture->tid, interpreter_addr)
                         : nullptr;
    return region && region_has_interpreter(region) && begin_script_capture(capture) &&
           script_capture_unwind_generated_code(capture->scripts, region, registers);
}

/* NEEDS_ANCHORS is for a stack whose only interpreter has anchors. */
enum script_need { NEEDS_NOTHING, NEEDS_ANCHORS, NEEDS_MEMORY, NEEDS_REGISTERS };

/* Returns what the interpreters in the latest walk need to read their frames, and sets *first to
 * the region of the innermost. */
static enum script_need get_script_need(const struct stack_walker *walker,
                                        const struct region **first)
{
    enum script_need need = NEEDS_NOTHING;
    array_for_each(frame, &walker->unwound) {
        const struct region *region = (const struct region *)frame->region;
        if (!region->binary->interpreter || !region_has_interpreter(region) || walker->is_flat)
            continue;
        if (region->binary->interpreter->runtime->needs_registers)
            return NEEDS_REGISTERS;
        if (need == NEEDS_NOTHING)
            *first = region;
        bool is_anchored =
            region->binary->interpreter->runtime->has_anchors && region->binary == (*first)->binary;
        need = is_anchored && need != NEEDS_MEMORY ? NEEDS_ANCHORS : NEEDS_MEMORY;
    }
    return need;
}

static void unwind_once(struct capture *capture, const struct unwind_registers *registers,
                        const struct prefetch_pages *pages)
{
    struct stack_walker *walker = &capture->walker;
    struct unwind_target target = {.find_code = find_code,
                                   .find_memory = find_memory,
                                   .context = capture,
                                   .unwind_generated_code = unwind_generated_code,
                                   .frame_registers =
                                       pages->needs_registers ? &walker->registers : nullptr};
    capture->accessed.count = 0;
    capture->demand_window = (struct memory_window){};
    stack_walker_unwind(walker, registers, &target);
}

/* Fills capture->copy, whose range is set, and prefetches interpreter memory in the same call. */
static bool copy_with_script_memory(struct capture *capture)
{
    capture->has_begun_scripts = false;
    begin_script_capture(capture);
    capture->copy.bytes =
        script_capture_copy_stack(capture->scripts, capture->copy.start, capture->copy.size);
    return capture->copy.bytes;
}

/* Fills capture->copy, and reads the frames of the interpreter at `anchored_addr` if there is one.
 */
static bool copy_for_later_walk(struct capture *capture, uint64_t anchored_addr)
{
    const struct region *region = anchored_addr && capture->space
                                      ? regions_find(&capture->space->regions, anchored_addr)
                                      : nullptr;
    if (!region || !region->binary || !region_has_interpreter(region) ||
        !region->binary->interpreter->runtime->has_anchors)
        return read_target_memory(capture->tid, capture->copy.start, capture->copy_bytes,
                                  capture->copy.size);
    if (!copy_with_script_memory(capture))
        return false;
    script_capture_read_anchored(capture->scripts, region, &capture->copy);
    capture->early_region = region;
    capture->early_space = capture->space;
    return true;
}

/* Fills capture->copy, unwinds it and reads its script frames. The thread is still stopped, so
 * other memory is read on demand. Only the checks of the address space remain. */
static bool copy_and_unwind(struct capture *capture, const struct unwind_registers *registers,
                            const struct prefetch_pages *pages)
{
    if (!capture->space || capture->space->has_unsupported_abi || !copy_with_script_memory(capture))
        return false;
    capture->prefetched.count = 0;
    unwind_once(capture, registers, pages);
    capture->is_unwound_early = capture->walker.end == UNWIND_ROOT;
    if (capture->is_unwound_early)
        script_capture_read_frames(capture->scripts, &capture->walker);
    return capture->is_unwound_early;
}

static bool was_read_early(const struct capture *capture, const struct region *region)
{
    const struct region *early = capture->early_region;
    return early && early->binary == region->binary && early->code.bias == region->code.bias &&
           memcmp(capture->early_space->fingerprint, capture->space->fingerprint,
                  EXEC_FINGERPRINT_BYTES) == 0;
}

/* Returns a region of the latest walk whose library is no longer mapped there, or nullptr. */
static const struct region *find_replaced_library(const struct capture *capture)
{
    const struct region *regions[MAX_VERIFIED_LIBRARIES];
    struct iovec remote[MAX_VERIFIED_LIBRARIES];
    size_t count = 0;
    array_for_each(frame, &capture->walker.unwound) {
        const struct region *region = (const struct region *)frame->region;
        size_t index = 0;
        while (region->head_addr && index < count && regions[index] != region)
            index++;
        if (!region->head_addr || index < count || count == MAX_VERIFIED_LIBRARIES)
            continue;
        remote[count] = (struct iovec){(void *)region->head_addr, region->binary->head_size};
        regions[count++] = region;
    }
    uint8_t heads[MAX_VERIFIED_LIBRARIES * BINARY_HEAD_BYTES];
    struct iovec local = {heads, sizeof heads};
    ssize_t size = count ? process_vm_readv(capture->tid, &local, 1, remote, count, 0) : 0;
    for (size_t i = 0, offset = 0; i < count; offset += remote[i++].iov_len)
        if (size < (ssize_t)(offset + remote[i].iov_len) ||
            memcmp(heads + offset, regions[i]->binary->head, remote[i].iov_len) != 0)
            return regions[i];
    return nullptr;
}

static void select_thread(struct capture *capture, const struct target_thread *thread)
{
    capture->thread = thread;
    capture->tid = thread->tid;
    capture->space = thread->process->address_space;
}

bool capture_copy_stack(struct capture *capture, const struct target_thread *thread,
                        const struct unwind_registers *registers,
                        const struct prefetch_pages *pages)
{
    if (!pages->reaches_root || !pages->count ||
        (pages->needs_other_memory && !pages->needs_registers))
        return false;
    uint64_t start = arch_get_stack_pointer(registers) - RED_ZONE_BYTES;
    uint64_t size = pages->addresses[pages->count - 1] + PAGE_BYTES - start;
    if (size <= RED_ZONE_BYTES || size > MAX_COPY_BYTES)
        return false;
    select_thread(capture, thread);
    capture->copy = (struct memory_window){start, size, capture->copy_bytes};
    capture->is_resumed = pages->needs_registers
                              ? copy_and_unwind(capture, registers, pages)
                              : copy_for_later_walk(capture, pages->anchored_addr);
    if (!capture->is_resumed)
        capture->copy.size = 0;
    return capture->is_resumed;
}

/* Unwinds until the address space is found to be current. Returns false if it never is. */
static bool unwind_and_verify(struct capture *capture, struct target_thread *thread,
                              const struct unwind_registers *registers,
                              const struct prefetch_pages *pages)
{
    struct stack_walker *walker = &capture->walker;
    struct target_process *process = thread->process;
    bool is_current = false, is_updated = false;
    select_thread(capture, thread);
    for (int attempt = 0; attempt < MAX_CAPTURE_ATTEMPTS; attempt++) {
        plan_prefetch(capture, arch_get_stack_pointer(registers), pages);
        if (!capture->space || !prefetch_stack(capture)) {
            capture->space = address_space_refresh(process, thread->tid, capture->space, nullptr);
            if (!capture->space)
                return false;
            continue;
        }
        if (capture->space->has_unsupported_abi)
            return false;
        capture->has_begun_scripts = false;
        unwind_once(capture, registers, pages);
        const struct address_space *space = capture->space;
        const struct region *replaced = find_replaced_library(capture);
        bool may_be_new_code =
            walker->end == UNWIND_NO_CODE && !is_updated &&
            (!walker->unwound.count || get_monotonic_ns() > space->trusted_until_ns);
        is_current = !replaced && !may_be_new_code;
        if (is_current)
            break;
        capture->space =
            address_space_update(process, thread->tid, space, replaced,
                                 replaced ? replaced->code.start : capture->unmapped_addr);
        if (!capture->space)
            return false;
        /* A partial snapshot may still lack the library of an outer frame. */
        is_updated = capture->space == space || !capture->space->is_partial;
    }
    return is_current;
}

/* Each function below returns false if there is no stack, and sets *has_scripts if it has an
 * interpreter. */

/* Checks the address space that capture_copy_stack has unwound with. If it is stale, the next
 * capture updates it. */
static bool verify_early_walk(struct capture *capture, struct prefetch_pages *pages,
                              bool *has_scripts)
{
    *has_scripts = get_script_need(&capture->walker, &(const struct region *){}) != NEEDS_NOTHING;
    pages->reaches_root = prefetch_stack(capture) && !find_replaced_library(capture);
    return pages->reaches_root;
}

static bool walk_stack(struct capture *capture, struct target_thread *thread,
                       const struct unwind_registers *registers, struct prefetch_pages *pages,
                       bool *has_scripts)
{
    capture->has_missed_copy = false;
    bool is_captured = unwind_and_verify(capture, thread, registers, pages);
    const struct region *region = nullptr;
    enum script_need need =
        is_captured ? get_script_need(&capture->walker, &region) : NEEDS_NOTHING;
    if (need == NEEDS_REGISTERS && !pages->needs_registers) {
        pages->needs_registers = true;
        is_captured = unwind_and_verify(capture, thread, registers, pages);
    }
    *has_scripts = is_captured && need != NEEDS_NOTHING;
    if (need == NEEDS_ANCHORS)
        pages->anchored_addr = region->code.start;
    if (need == NEEDS_ANCHORS && capture->is_resumed)
        is_captured &= was_read_early(capture, region);
    else if (*has_scripts)
        is_captured = begin_script_capture(capture);
    if (capture->is_resumed) {
        pages->needs_other_memory = capture->has_missed_copy;
        return is_captured && !capture->has_missed_copy;
    }
    if (is_captured) {
        pages->count = capture->accessed.count;
        pages->reaches_root = capture->walker.end == UNWIND_ROOT;
        pages->needs_other_memory |= need == NEEDS_MEMORY;
        memcpy(pages->addresses, capture->accessed.addresses, pages->count * sizeof(uint64_t));
    }
    return is_captured;
}

bool capture_stack(struct capture *capture, struct target_thread *thread,
                   const struct unwind_registers *registers, struct prefetch_pages *pages,
                   struct recorded_stack *stack)
{
    bool has_scripts;
    bool is_captured = capture->is_unwound_early
                           ? verify_early_walk(capture, pages, &has_scripts)
                           : walk_stack(capture, thread, registers, pages, &has_scripts);
    capture->early_region = nullptr;
    capture->copy.size = 0;
    capture->is_resumed = capture->is_unwound_early = false;
    if (is_captured)
        *stack = stack_walker_get_stack(&capture->walker);
    capture->has_unverified_scripts = is_captured && has_scripts;
    if (capture->has_unverified_scripts)
        script_capture_add_frames(capture->scripts, &capture->walker, stack);
    return is_captured && (capture->defers_checks || capture_finish(capture));
}

void capture_defer_checks(struct capture *capture)
{
    capture->defers_checks = true;
}

bool capture_finish(struct capture *capture)
{
    bool is_valid = !capture->has_unverified_scripts || script_capture_verify(capture->scripts);
    capture->has_unverified_scripts = capture->defers_checks = false;
    return is_valid;
}
