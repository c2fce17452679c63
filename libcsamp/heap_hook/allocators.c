/* Interposes malloc and its relatives. A call that is not sampled ends in a tail call of the next
 * definition. glibc's reallocarray, strdup and the like call these functions. */
#include "libcsamp/heap_hook/hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#pragma weak dladdr1 /* musl lacks it */

#define EACH_FUNCTION(each)                                                                        \
    each(free) each(malloc) each(calloc) each(realloc) each(posix_memalign) each(aligned_alloc)    \
        each(memalign) each(valloc)
#define DECLARE_POINTER(name) typeof(name) *(name);
#define RESOLVE_POINTER(name) next.name = (typeof(name) *)dlsym(RTLD_NEXT, #name);

static struct {
    EACH_FUNCTION(DECLARE_POINTER)
} next;

static uintptr_t allocator_start, allocator_end;

static bool contains_address(const struct dl_phdr_info *object, const ElfW(Phdr) * segment,
                             uintptr_t address)
{
    return segment->p_type == PT_LOAD &&
           address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
}

static int find_allocator_segment(struct dl_phdr_info *object, size_t, void *libc_function)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (!contains_address(object, segment, (uintptr_t)next.malloc))
            continue;
        if (!contains_address(object, segment, (uintptr_t)libc_function)) {
            allocator_start = object->dlpi_addr + segment->p_vaddr;
            allocator_end = allocator_start + segment->p_memsz;
        }
        return 1;
    }
    return 0;
}

/* The first call precedes the creation of any thread, since that allocates. */
bool resolve_allocator(void)
{
    static enum { UNRESOLVED, RESOLVING, RESOLVED } progress;
    if (progress == UNRESOLVED) {
        progress = RESOLVING;
        EACH_FUNCTION(RESOLVE_POINTER)
        /* A sanitizer's dl_iterate_phdr may allocate. */
        progress = RESOLVED;
        dl_iterate_phdr(find_allocator_segment, dlsym(RTLD_NEXT, "getppid"));
    }
    return progress == RESOLVED;
}

bool is_in_allocator(uintptr_t address)
{
    return address >= allocator_start && address < allocator_end;
}

bool has_private_allocator(void)
{
    /* An executable that takes the address of malloc has an undefined symbol with a value. */
    Dl_info definition, hook;
    const ElfW(Sym) *symbol = nullptr;
    return dladdr1 &&
           dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &definition, (void **)&symbol, RTLD_DL_SYMENT) &&
           symbol && symbol->st_shndx != SHN_UNDEF && dladdr(&next, &hook) &&
           definition.dli_fbase != hook.dli_fbase;
}

/* A thread's gap is 0 at first, so its first call takes the slow path, which resolves `next`. The
 * dlsym of glibc before 2.34 allocates, and accepts a failure. */
#define DEFINE_ALLOCATOR(name, parameters, arguments, size)                                        \
    static SLOW_PATH void *sample_##name(UNPACK parameters, uintptr_t caller)                      \
    {                                                                                              \
        return resolve_allocator() ? sample_block(next.name arguments, size, caller) : nullptr;    \
    }                                                                                              \
    EXPORTED void *name parameters                                                                 \
    {                                                                                              \
        return skip_sample(size) ? next.name arguments                                             \
                                 : sample_##name(UNPACK arguments, RETURN_ADDRESS);                \
    }
#define UNPACK(...) __VA_ARGS__

DEFINE_ALLOCATOR(malloc, (size_t size), (size), size)
/* If the product overflows, the call fails and is not recorded. */
DEFINE_ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count * size))
DEFINE_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
DEFINE_ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
DEFINE_ALLOCATOR(valloc, (size_t size), (size), size)

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (skip_sample(size))
        return next.posix_memalign(block, alignment, size);
    if (!resolve_allocator())
        return ENOMEM;
    int result = next.posix_memalign(block, alignment, size);
    sample_block(result == 0 ? *block : nullptr, size, RETURN_ADDRESS);
    return result;
}

static __attribute__((noinline)) void free_checked(void *block)
{
    release_block(block);
    if (next.free || resolve_allocator())
        next.free(block);
}

EXPORTED void free(void *block)
{
    /* The state exists only after `next` has been resolved. */
    if (__builtin_expect(may_be_sampled(block), false))
        free_checked(block);
    else
        next.free(block);
}

/* A reallocation frees the old block and allocates the new size, even if the block stays put. */
static __attribute__((noinline)) void *reallocate_checked(void *block, size_t size,
                                                          uintptr_t caller)
{
    if (!resolve_allocator())
        return nullptr;
    /* Another thread may get the old address before the call returns. */
    uint64_t key = remove_block(block);
    bool is_skipped = skip_sample(size);
    void *new_block = next.realloc(block, size);
    if (key && (new_block || !size || !insert_block(block, key)))
        record_free(key);
    return is_skipped ? new_block : sample_block(new_block, size, caller);
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (may_be_sampled(block) || !skip_sample(size))
        return reallocate_checked(block, size, RETURN_ADDRESS);
    return next.realloc(block, size);
}
