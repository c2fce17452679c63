/* Interposes mmap, mremap and munmap. A mapping counts as an allocation if it is anonymous and
 * writable, and is not just a reservation of address space. */
#undef _FILE_OFFSET_BITS /* it would rename mmap to mmap64 */
#include "libcsamp/heap_hook/hook.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void *mmap_function(void *address, size_t size, int protection, int flags, int fd,
                            off_t offset);
typedef void *mremap_function(void *old_start, size_t old_size, size_t size, int flags, ...);
typedef int munmap_function(void *start, size_t size);

static struct {
    mmap_function *mmap;
    mremap_function *mremap;
    munmap_function *munmap;
} next;

/* Before this, the hooks make the system calls themselves: an allocator that is initializing itself
 * could not serve dlsym. */
void resolve_mapping_functions(void)
{
    next.mmap = (mmap_function *)dlsym(RTLD_NEXT, "mmap");
    next.mremap = (mremap_function *)dlsym(RTLD_NEXT, "mremap");
    next.munmap = (munmap_function *)dlsym(RTLD_NEXT, "munmap");
}

/* Returns the time for record_unmap, or 0 if no mapping has been sampled. Call it before the range
 * is unmapped, since another thread may then map it again. */
static uint64_t get_unmap_time_ns(void)
{
    const struct process_state *state = process_state;
    return state && state->has_sampled_mappings ? read_clock_ns() : 0;
}

static void record_unmap(const void *start, size_t size, uint64_t time_ns)
{
    struct process_state *state = time_ns && size ? get_active_state() : nullptr;
    if (state)
        write_record(state, (struct heap_record){.kind = HEAP_UNMAP,
                                                 .time_ns = time_ns,
                                                 .key = (uintptr_t)start,
                                                 .size = size});
}

static void count_mapping(void *start, size_t size, uintptr_t caller, uint8_t flags)
{
    /* A gap may be drawn only once the allocator is resolved. */
    if (!skip_sample(size) && resolve_allocator())
        sample_mapping(start, size, caller, flags);
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    uint64_t time_ns = flags & MAP_FIXED ? get_unmap_time_ns() : 0;
    void *start = next.mmap
                      ? next.mmap(address, size, protection, flags, fd, offset)
                      : (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    if (start == MAP_FAILED)
        return start;
    record_unmap(start, size, time_ns);
    if (flags & MAP_ANONYMOUS && protection & PROT_WRITE && !(flags & MAP_NORESERVE))
        count_mapping(start, size, RETURN_ADDRESS, 0);
    return start;
}

EXPORTED __attribute__((alias("mmap"))) void *mmap64(void *address, size_t size, int protection,
                                                     int flags, int fd, off64_t offset);

EXPORTED void *mremap(void *old_start, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *address = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : nullptr;
    va_end(arguments);
    uint64_t time_ns = get_unmap_time_ns();
    void *start = next.mremap
                      ? next.mremap(old_start, old_size, size, flags, address)
                      : (void *)syscall(SYS_mremap, old_start, old_size, size, flags, address);
    if (start == MAP_FAILED)
        return start;
    if (!(flags & MREMAP_DONTUNMAP))
        record_unmap(old_start, old_size, time_ns);
    if (flags & MREMAP_FIXED)
        record_unmap(start, size, time_ns);
    count_mapping(start, size, RETURN_ADDRESS, HEAP_MAY_BE_FILE);
    return start;
}

EXPORTED int munmap(void *start, size_t size)
{
    uint64_t time_ns = get_unmap_time_ns();
    int result = next.munmap ? next.munmap(start, size) : (int)syscall(SYS_munmap, start, size);
    if (result == 0)
        record_unmap(start, size, time_ns);
    return result;
}
