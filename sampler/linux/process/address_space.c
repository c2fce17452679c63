#include "sampler/linux/process/address_space.h"

#include "common/base/search.h"
#include "common/base/text.h"
#include "common/os/os.h"
#include "sampler/linux/arch/arch.h"
#include "sampler/linux/process/moved_code.h"
#include "sampler/linux/process/pe_image.h"
#include "sampler/linux/process/registry.h"
#include "sampler/linux/procfs/mappings.h"
#include "sampler/script/runtime.h"

#include <errno.h>
#include <unistd.h>

/* A refresh that finds no change is followed by this many times its cost without another. */
constexpr uint64_t REFRESH_COST_RATIO = 200;
/* Reading this many mappings takes about 0.2 ms. */
constexpr size_t MAX_REFRESHED_MAPPINGS = 512;

/* Takes ownership of mapping->path. */
static void add_region(struct address_space *space, const struct mapping *mapping)
{
    if (!mapping->inode && strcmp(mapping->path, "[vdso]") == 0) {
        space->vdso_start = mapping->start;
        space->vdso_end = mapping->end;
    }
    array_push(&space->regions,
               (struct region){.code = {.start = mapping->start, .end = mapping->end},
                               .mapping = *mapping});
}

static bool read_regions(struct address_space *space, pid_t tid)
{
    AUTO_ARRAY mapping_array mappings = {};
    space->mapping_count = proc_list_code_mappings(tid, &mappings);
    array_for_each(mapping, &mappings)
        add_region(space, mapping);
    return space->mapping_count;
}

static bool has_unsupported_machine(pid_t tid)
{
    Elf32_Ehdr header;
    int fd = proc_open("%d/exe", tid);
    if (fd < 0)
        return false;
    bool is_read = read(fd, &header, sizeof header) == sizeof header;
    close(fd);
    return is_read && !arch_supports_32_bit_machine(header.e_machine);
}

/* Returns false during an exec, before the new program has its auxiliary vector. */
static bool read_auxiliary_vector(struct address_space *space, pid_t tid)
{
    union {
        uint64_t words64[128];
        uint32_t words32[256];
    } vector = {};
    if (!proc_read_path((char *)&vector, sizeof vector, "%d/auxv", tid))
        return false;
    /* Types are small numbers, so only a 32-bit vector has nonzero bits in the upper half of the
     * first word. */
    bool is_32_bit = vector.words64[0] >> 32;
    space->cpu = arch_get_cpu_kind(is_32_bit);
    space->has_unsupported_abi = is_32_bit && has_unsupported_machine(tid);
    if (space->has_unsupported_abi && space->process)
        space->process->had_unsupported_abi = true;
    for (size_t i = 0; i < COUNT_OF(vector.words64); i += 2) {
        uint64_t type = is_32_bit ? vector.words32[i] : vector.words64[i];
        uint64_t value = is_32_bit ? vector.words32[i + 1] : vector.words64[i + 1];
        if (type == AT_RANDOM)
            space->fingerprint_addr = value;
        if (type == AT_EXECFN)
            space->exec_path_addr = value;
        if (type == AT_ENTRY)
            space->entry_addr = value;
    }
    /* Under Yama the fingerprint is unreadable, but the perf engine still needs the executable. */
    return read_target_memory(tid, space->fingerprint_addr, space->fingerprint,
                              sizeof space->fingerprint) ||
           (errno == EPERM && space->process && space->process->engine == ENGINE_PERF);
}

size_t regions_find_index(const region_array *regions, uint64_t runtime_addr)
{
    return find_partition_point(i, regions->count, regions->items[i].code.end <= runtime_addr);
}

struct region *regions_find(const region_array *regions, uint64_t runtime_addr)
{
    size_t index = regions_find_index(regions, runtime_addr);
    bool is_inside = index < regions->count && regions->items[index].code.start <= runtime_addr;
    return is_inside ? &regions->items[index] : nullptr;
}

uint64_t regions_find_pe_base(const region_array *regions, uint64_t runtime_addr)
{
    size_t index =
        find_partition_point(i, regions->count, regions->items[i].code.start < runtime_addr);
    const struct binary *binary = index ? regions->items[index - 1].binary : nullptr;
    if (!binary || !binary->elf.pe)
        return 0;
    const struct pe_headers *headers = &binary->elf.pe->headers;
    uint64_t base = regions->items[index - 1].code.bias + headers->image_base;
    return runtime_addr - base < headers->image_size ? base : 0;
}

static bool is_region_of(const struct region *region, const struct mapping *mapping)
{
    return region && region->code.start == mapping->start && region->code.end == mapping->end &&
           region->mapping.inode == mapping->inode &&
           region->mapping.file_offset == mapping->file_offset;
}

/* Returns true if `space` has the same regions as `old`. */
static bool inherit_open_binaries(struct address_space *space, const struct address_space *old,
                                  const struct region *suspect)
{
    bool is_unchanged = space->regions.count == old->regions.count;
    array_for_each(region, &space->regions) {
        const struct region *previous = regions_find(&old->regions, region->code.start);
        bool is_same = previous != suspect && is_region_of(previous, &region->mapping);
        /* An update reads one mapping, and so may have missed the headers of its PE image. */
        is_same = is_same && (previous->mapping.header_addr || !region->mapping.header_addr);
        is_unchanged &= is_same;
        if (is_same && previous->binary) {
            binary_cache_retain(space->binaries, previous->binary);
            region->code = previous->code;
            region->head_addr = previous->head_addr;
            region->binary = previous->binary;
        }
    }
    return is_unchanged;
}

/* The caller holds address_space_lock. */
static void publish_snapshot(struct address_space *space, struct address_space *old)
{
    space->serial = old ? old->serial + 1 : 1;
    space->process->address_space = space;
    if (old)
        reclaim_retire(&space->process->target->reclaimer, address_space_destroy, old);
}

struct address_space *address_space_refresh(struct target_process *process, pid_t tid,
                                            const struct address_space *stale,
                                            const struct region *suspect)
{
    uint64_t start_ns = get_monotonic_ns();
    struct address_space *space = allocate(1, sizeof *space);
    space->process = process;
    space->binaries = &process->target->binaries;
    /* The fingerprint is read first, so an exec in between makes the first verification fail. */
    if (!read_auxiliary_vector(space, tid) || !read_regions(space, tid)) {
        address_space_destroy(space);
        return nullptr;
    }
    uint64_t end_ns = get_monotonic_ns();
    uint64_t due_ns = end_ns + (end_ns - start_ns) * REFRESH_COST_RATIO;
    space->refresh_due_ns = due_ns;

    LOCK_SCOPE(&process->address_space_lock);
    struct address_space *old = process->address_space;
    if (old)
        old->refresh_due_ns = due_ns;
    if (old != stale) {
        address_space_destroy(space);
        return old;
    }
    if (old && memcmp(old->fingerprint, space->fingerprint, sizeof space->fingerprint) == 0 &&
        inherit_open_binaries(space, old, suspect)) {
        old->is_partial = false;
        old->mapping_count = space->mapping_count;
        if (space->mapping_count <= MAX_REFRESHED_MAPPINGS)
            old->trusted_until_ns = due_ns;
        address_space_destroy(space);
        return old;
    }
    publish_snapshot(space, old);
    return space;
}

static void move_region(struct address_space *space, struct region *region)
{
    array_push(&space->regions, *region);
    region->is_path_moved = true;
    region->is_binary_moved = region->binary != nullptr;
}

/* Returns the successor of `old` in which `added`, unless it is nullptr, replaces the regions that
 * it overlaps. It lacks `suspect`. The caller holds address_space_lock. */
static struct address_space *derive_snapshot(struct address_space *old, const struct mapping *added,
                                             const struct region *suspect)
{
    struct address_space *space = allocate(1, sizeof *space);
    *space = (struct address_space){.process = old->process,
                                    .binaries = old->binaries,
                                    .fingerprint_addr = old->fingerprint_addr,
                                    .entry_addr = old->entry_addr,
                                    .exec_path_addr = old->exec_path_addr,
                                    .vdso_start = old->vdso_start,
                                    .vdso_end = old->vdso_end,
                                    .cpu = old->cpu,
                                    .has_unsupported_abi = old->has_unsupported_abi,
                                    .mapping_count = old->mapping_count,
                                    .is_partial = true,
                                    .refresh_due_ns = old->refresh_due_ns};
    memcpy(space->fingerprint, old->fingerprint, sizeof space->fingerprint);
    array_reserve(&space->regions, old->regions.count + 1);
    uint64_t start = added ? added->start : UINT64_MAX, end = added ? added->end : UINT64_MAX;
    array_for_each(region, &old->regions)
        if (region != suspect && region->code.end <= start)
            move_region(space, region);
    if (added)
        add_region(space, added);
    array_for_each(region, &old->regions)
        if (region != suspect && region->code.start >= end)
            move_region(space, region);
    return space;
}

struct address_space *address_space_update(struct target_process *process, pid_t tid,
                                           const struct address_space *stale,
                                           const struct region *suspect, uint64_t runtime_addr)
{
    if (stale->mapping_count <= MAX_REFRESHED_MAPPINGS)
        return address_space_refresh(process, tid, stale, suspect);
    uint64_t start_ns = get_monotonic_ns();
    CLEANUP(mapping_deinit) struct mapping mapping = {};
    bool is_code = proc_find_mapping(tid, runtime_addr, &mapping) && mapping.executable &&
                   mapping.start <= runtime_addr;
    uint64_t end_ns = get_monotonic_ns();

    LOCK_SCOPE(&process->address_space_lock);
    struct address_space *old = process->address_space;
    if (old != stale)
        return old;
    if (!suspect &&
        (!is_code || is_region_of(regions_find(&old->regions, runtime_addr), &mapping))) {
        old->is_partial = true;
        old->trusted_until_ns = end_ns + (end_ns - start_ns) * REFRESH_COST_RATIO;
        return old;
    }
    mapping.borders_other_file = true; /* unknown */
    struct address_space *space = derive_snapshot(old, is_code ? &mapping : nullptr, suspect);
    if (is_code)
        mapping.path = nullptr;
    publish_snapshot(space, old);
    return space;
}

static bool matches_current_exec(const struct address_space *space, pid_t tid)
{
    uint8_t fingerprint[EXEC_FINGERPRINT_BYTES];
    return space &&
           read_target_memory(tid, space->fingerprint_addr, fingerprint, sizeof fingerprint) &&
           memcmp(fingerprint, space->fingerprint, sizeof fingerprint) == 0;
}

struct address_space *address_space_get_current(struct target_process *process, pid_t tid)
{
    struct address_space *space = process->address_space;
    return matches_current_exec(space, tid) ? space
                                            : address_space_refresh(process, tid, space, nullptr);
}

bool has_unsupported_abi(pid_t tid)
{
    struct address_space space = {};
    read_auxiliary_vector(&space, tid);
    return space.has_unsupported_abi;
}

bool address_space_has_unsupported_abi(struct target_process *process, pid_t tid)
{
    const struct address_space *space = process->address_space;
    if (matches_current_exec(space, tid))
        return space->has_unsupported_abi;
    struct address_space fresh = {.process = process};
    read_auxiliary_vector(&fresh, tid);
    return fresh.has_unsupported_abi;
}

/* Only an exec unmaps these, and the exec fingerprint detects that. */
static bool is_permanent_mapping(const struct address_space *space, const struct mapping *mapping)
{
    const char *name = path_get_basename(mapping->path);
    return (space->entry_addr >= mapping->start && space->entry_addr < mapping->end) ||
           mapping->start == space->vdso_start || strcmp(name, "libc.so.6") == 0 ||
           text_starts_with(name, "ld-linux");
}

static uint64_t find_head_address(const struct binary *binary, uint64_t bias, pid_t tid)
{
    const GElf_Phdr *first = elf_file_find_segment(&binary->elf, PT_LOAD);
    uint64_t head_addr = bias + first->p_vaddr - first->p_offset + binary->head_offset;
    uint8_t head[BINARY_HEAD_BYTES];
    bool is_mapped = read_target_memory(tid, head_addr, head, binary->head_size) &&
                     memcmp(head, binary->head, binary->head_size) == 0;
    return is_mapped ? head_addr : 0;
}

void region_describe_code(struct region *region, const struct binary *binary, uint64_t bias)
{
    region->code.bias = bias;
    region->code.table = binary->table;
    if (!binary->interpreter)
        return;
    region->code.inexact_cfi_addr = binary->interpreter->inexact_cfi_vaddr + bias;
    region->code.inexact_cfi_size = binary->interpreter->inexact_cfi_size;
    region->code.calls_jit_shim = binary->interpreter->calls_jit_shim;
}

/* Returns false if the mapping no longer exists; the region then stays unopened. */
static bool open_region(struct address_space *space, struct region *region, pid_t tid)
{
    struct target_process *process = space->process;
    const struct mapping *mapping = &region->mapping;
    uint64_t bias = 0, head_addr = 0;
    struct binary *binary = nullptr;
    uid_t owner = process_get_owner(process, tid);
    if (mapping->inode || mapping->start == space->vdso_start)
        binary = binary_cache_open(space->binaries, tid, mapping, owner);
    if (binary && !mapping_compute_bias(&binary->elf, mapping, &bias)) {
        binary_cache_release(space->binaries, binary);
        binary = nullptr;
    }
    if (!binary)
        binary = pe_image_open_binary(space->binaries, tid, mapping,
                                      regions_find_pe_base(&space->regions, mapping->start), owner,
                                      &bias);
    if (!binary)
        binary = moved_code_open_binary(space->binaries, tid, mapping, owner, &bias);
    if (binary && !is_permanent_mapping(space, mapping))
        head_addr = find_head_address(binary, bias, tid);
    if (binary && binary->checks_leaks)
        process->fallback_reason = FALLBACK_LEAK_CHECKER;
    if (binary && binary->interpreter && binary->interpreter->runtime->unwind_generated_code)
        process->jit_interpreter_addr = mapping->start;
    uint8_t byte;
    if (mapping->inode && !is_permanent_mapping(space, mapping) && !head_addr &&
        !read_target_memory(tid, mapping->start, &byte, 1)) {
        if (binary)
            binary_cache_release(space->binaries, binary);
        return false;
    }

    if (!binary)
        binary = process_acquire_jit_binary(process, owner);
    LOCK_SCOPE(&process->address_space_lock);
    if (region->binary) {
        binary_cache_release(space->binaries, binary);
        return true;
    }
    region_describe_code(region, binary, bias);
    region->head_addr = head_addr;
    region->binary = binary;
    return true;
}

const struct region *address_space_find_region(struct address_space *space, pid_t tid,
                                               uint64_t runtime_addr)
{
    struct region *region = regions_find(&space->regions, runtime_addr);
    return region && (region->binary || open_region(space, region, tid)) ? region : nullptr;
}

void address_space_open_binaries(struct address_space *space, pid_t tid)
{
    array_for_each(region, &space->regions)
        if (!region->binary && region->mapping.inode)
            open_region(space, region, tid);
}

void address_space_destroy(void *object)
{
    struct address_space *space = object;
    if (!space)
        return;
    array_for_each(region, &space->regions) {
        if (region->binary && !region->is_binary_moved)
            binary_cache_release(space->binaries, region->binary);
        if (!region->is_path_moved)
            mapping_deinit(&region->mapping);
    }
    free(space->regions.items);
    free(space);
}
