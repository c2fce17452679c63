#include "sampler/windows/stack_capture.h"

#include "common/os/os.h"
#include "sampler/windows/watchdog.h"

#include <dbghelp.h>

/* The default stack size. */
constexpr size_t MAX_STACK_BYTES = 2U << 20;

void snapshot_deinit(struct snapshot *snapshot)
{
    array_deinit(&snapshot->stack);
    array_deinit(&snapshot->frames);
}

/* Takes the stack bounds from the memory map, which is also correct for a fiber. */
static void copy_stack(struct snapshot *snapshot, struct target_thread *thread)
{
    HANDLE process = thread->process->handle;
    uint64_t top_addr = snapshot->registers.Rsp;
    if (top_addr < thread->stack_low_addr || top_addr >= thread->stack_end_addr) {
        MEMORY_BASIC_INFORMATION region;
        if (!process_query_region(process, top_addr, &region))
            return;
        thread->stack_low_addr = (uint64_t)region.BaseAddress;
        thread->stack_end_addr = thread->stack_low_addr + region.RegionSize;
    }
    size_t size = MIN(thread->stack_end_addr - top_addr, MAX_STACK_BYTES);
    if (process_read_memory(process, top_addr, snapshot->stack.items, size))
        snapshot->stack.count = size;
    else
        thread->stack_end_addr = 0;
}

/* Only system calls run during the pause: no allocation, no DbgHelp, no output. */
bool snapshot_capture_thread(struct snapshot *snapshot, struct target_thread *thread,
                             bool with_stack)
{
    snapshot->stack.count = 0;
    array_reserve(&snapshot->stack, with_stack ? MAX_STACK_BYTES : 1);
    snapshot->registers.ContextFlags =
        CONTEXT_CONTROL | CONTEXT_INTEGER; // NOLINT(misc-redundant-*)
    snapshot->time_ns = get_monotonic_ns();
    watchdog_set_suspended_thread(thread->recorded.tid);
    DWORD earlier_suspensions = SuspendThread(thread->handle);
    /* SuspendThread is asynchronous. GetThreadContext waits for the suspension. */
    bool captured =
        earlier_suspensions == 0 && GetThreadContext(thread->handle, &snapshot->registers);
    if (captured && with_stack)
        copy_stack(snapshot, thread);
    if (earlier_suspensions != (DWORD)-1)
        ResumeThread(thread->handle);
    watchdog_set_suspended_thread(0);
    snapshot->pause_ns = get_monotonic_ns() - snapshot->time_ns;
    return captured;
}

/* DbgHelp passes a pointer to this struct to its callbacks as the process handle. */
struct walk {
    const struct snapshot *snapshot;
    struct images *images;
};

static struct image *find_image(const struct walk *walk, uint64_t runtime_addr)
{
    return images_find_by_address(walk->images, runtime_addr, walk->snapshot->time_ns);
}

static BOOL CALLBACK read_memory(HANDLE context, DWORD64 runtime_addr, void *bytes, DWORD size,
                                 DWORD *size_read)
{
    const struct walk *walk = context;
    const byte_array *stack = &walk->snapshot->stack;
    uint64_t offset = runtime_addr - walk->snapshot->registers.Rsp;
    size_t count = 0;
    if (offset < stack->count) {
        count = MIN(size, stack->count - offset);
        memcpy(bytes, stack->items + offset, count);
    } else {
        struct image *image = find_image(walk, runtime_addr);
        count = image ? image_read_bytes(walk->images, image, runtime_addr, bytes, size) : 0;
    }
    if (size_read)
        *size_read = (DWORD)count;
    return count || !size;
}

static void *CALLBACK find_function(HANDLE context, DWORD64 runtime_addr)
{
    const struct image *image = find_image(context, runtime_addr);
    return image ? (void *)pe_find_function(image->unwind_table.items, image->unwind_table.count,
                                            runtime_addr - image->runtime_base)
                 : nullptr;
}

static DWORD64 CALLBACK find_base(HANDLE context, DWORD64 runtime_addr)
{
    const struct image *image = find_image(context, runtime_addr);
    return image ? image->runtime_base : 0;
}

static struct image *add_frame(struct snapshot *snapshot, struct walk *walk, uint64_t runtime_addr)
{
    struct image *image = find_image(walk, runtime_addr);
    if (image)
        array_push(&snapshot->frames,
                   (struct recorded_frame){&image->recorded,
                                           runtime_addr - image->runtime_base + image->link_base});
    return image;
}

/* Threads and fibers start in ntdll, which has the same address in every process. */
static bool is_root_image(const struct image *image)
{
    return image->runtime_base == (uint64_t)GetModuleHandleW(L"ntdll");
}

/* Returns true if the walk reaches the root. DbgHelp treats code without unwind data as a leaf
 * function, which is valid only for the innermost frame, so the walk stops at any other such frame.
 */
static bool add_callers(struct snapshot *snapshot, struct walk *walk, const struct image *image)
{
    CONTEXT registers = snapshot->registers;
    STACKFRAME64 frame = {.AddrPC = {registers.Rip, 0, AddrModeFlat},
                          .AddrFrame = {registers.Rbp, 0, AddrModeFlat},
                          .AddrStack = {registers.Rsp, 0, AddrModeFlat}};
    bool can_step = image->recorded.row.kind == MODULE_PE;
    while (can_step && snapshot->frames.count < MAX_STACK_DEPTH - 1 &&
           StackWalk64(IMAGE_FILE_MACHINE_AMD64, walk, nullptr, &frame, &registers, read_memory,
                       find_function, find_base, nullptr)) {
        if (!frame.AddrReturn.Offset)
            return is_root_image(image);
        uint64_t call_addr = frame.AddrReturn.Offset - 1;
        image = add_frame(snapshot, walk, call_addr);
        can_step = image && find_function(walk, call_addr);
    }
    return false;
}

struct recorded_stack snapshot_unwind_stack(struct snapshot *snapshot, struct images *images,
                                            bool with_callers)
{
    struct walk walk = {snapshot, images};
    snapshot->frames.count = 0;
    const struct image *image = add_frame(snapshot, &walk, snapshot->registers.Rip);
    bool is_complete = image && (!with_callers || add_callers(snapshot, &walk, image));
    return (struct recorded_stack){snapshot->frames.items, (uint32_t)snapshot->frames.count,
                                   !is_complete};
}
