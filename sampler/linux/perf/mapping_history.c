#include "sampler/linux/perf/mapping_history.h"

#include "common/os/os.h"
#include "sampler/linux/process/moved_code.h"
#include "sampler/linux/process/pe_image.h"
#include "sampler/linux/procfs/mappings.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel has no record for munmap. */
constexpr size_t SPARE_REGIONS = 256;

static void clear_space(struct perf_spaces *spaces, struct perf_space *space)
{
    array_for_each(region, &space->regions)
        binary_cache_release(&spaces->target->binaries, region->binary);
    array_deinit(&space->regions);
}

static void clear_recent_files(struct perf_spaces *spaces)
{
    array_for_each(file, &spaces->recent_files)
        if (file->binary)
            binary_cache_release(&spaces->target->binaries, file->binary);
    table_deinit(&spaces->recent_files);
}

void perf_spaces_deinit(struct perf_spaces *spaces)
{
    array_for_each(space, &spaces->by_pid)
        clear_space(spaces, space);
    table_deinit(&spaces->by_pid);
    clear_recent_files(spaces);
    if (spaces->vdso)
        binary_cache_release(&spaces->target->binaries, spaces->vdso);
}

struct perf_space *perf_spaces_intern(struct perf_spaces *spaces, pid_t pid)
{
    return table_intern_row(&spaces->by_pid,
                            &(struct perf_space){.pid = pid, .since_ns = UNKNOWN_SPACE});
}

static void reset_space(struct perf_spaces *spaces, struct perf_space *space, uint64_t since_ns)
{
    clear_space(spaces, space);
    *space = (struct perf_space){
        .pid = space->pid, .since_ns = since_ns, .max_region_count = SPARE_REGIONS};
}

/* Returns true if the mappings were read after the record was written. */
static bool includes_record(const struct perf_space *space, const struct perf_record *record)
{
    return space->since_ns != UNKNOWN_SPACE && record->time_ns < space->since_ns;
}

void perf_spaces_fork(struct perf_spaces *spaces, const struct perf_record *fork_record)
{
    struct perf_space parent = *perf_spaces_intern(spaces, fork_record->parent.pid);
    struct perf_space *child = perf_spaces_intern(spaces, fork_record->pid);
    if (includes_record(child, fork_record))
        return;
    reset_space(spaces, child,
                parent.since_ns <= fork_record->time_ns ? fork_record->time_ns : UNKNOWN_SPACE);
    child->max_region_count = parent.max_region_count;
    array_append(&child->regions, parent.regions.items, parent.regions.count);
    array_for_each(region, &child->regions)
        binary_cache_retain(&spaces->target->binaries, region->binary);
}

void perf_spaces_exec(struct perf_spaces *spaces, const struct perf_record *exec)
{
    struct perf_space *space = perf_spaces_intern(spaces, exec->pid);
    if (includes_record(space, exec))
        return;
    reset_space(spaces, space, exec->time_ns);
    space->in_exec = true;
}

static void copy_own_vdso(void *context, const struct mapping *mapping)
{
    struct perf_spaces *spaces = context;
    if (mapping->start == getauxval(AT_SYSINFO_EHDR))
        spaces->vdso = binary_cache_open(&spaces->target->binaries, getpid(), mapping, getuid());
}

/* Every 64-bit process has the same vDSO, and csamp's own is always readable. */
static struct binary *open_vdso(struct perf_spaces *spaces, pid_t tid,
                                const struct mapping *mapping)
{
    if (mapping->start <= UINT32_MAX)
        return binary_cache_open(&spaces->target->binaries, tid, mapping, getuid());
    if (!spaces->is_vdso_searched)
        proc_visit_mappings(getpid(), copy_own_vdso, spaces);
    spaces->is_vdso_searched = true;
    if (spaces->vdso)
        binary_cache_retain(&spaces->target->binaries, spaces->vdso);
    return spaces->vdso;
}

static uint64_t get_mtime_ns(const struct stat *status)
{
    return timespec_to_ns(status->st_mtim);
}

static bool is_still_mapped(pid_t tid, const struct mapping *mapping)
{
    CLEANUP(mapping_deinit) struct mapping current = {};
    return proc_find_mapping(tid, mapping->start, &current) && current.inode == mapping->inode &&
           current.start <= mapping->start;
}

/* Returns the file that was mapped at `mapped_ns`, or nullptr. */
static struct binary *open_file(struct binary_cache *binaries, pid_t tid, struct mapping mapping,
                                uid_t owner, uint64_t mapped_ns)
{
    struct stat status;
    struct binary *binary = binary_cache_open(binaries, tid, &mapping, owner);
    if (binary &&
        (!elf_file_get_status(&binary->elf, &status) ||
         (binary->is_copy ? !is_still_mapped(tid, &mapping) : status.st_ino != mapping.inode))) {
        /* Another file may be mapped at these addresses by now, so match by path and inode only. */
        binary_cache_release(binaries, binary);
        mapping.start = mapping.end = 0;
        return binary_cache_open(binaries, tid, &mapping, owner);
    }
    /* A program that is rebuilt often gets the inode of the old one. */
    uint64_t now_unix_ns = get_unix_time_ns(), age_ns = get_monotonic_ns() - mapped_ns;
    if (!binary || now_unix_ns - get_mtime_ns(&status) >= age_ns)
        return binary;
    binary_cache_release(binaries, binary);
    return nullptr;
}

/* A build maps the same few files thousands of times. */
static struct binary *open_recent_file(struct perf_spaces *spaces, pid_t tid,
                                       const struct mapping *mapping, uid_t owner,
                                       uint64_t mapped_ns)
{
    struct binary_cache *binaries = &spaces->target->binaries;
    struct cached_file key = {mapping->inode, hash_bytes(mapping->path, strlen(mapping->path)),
                              owner, nullptr};
    struct cached_file *file = table_intern_row(&spaces->recent_files, &key);
    struct stat status;
    if (file->binary && (!elf_file_get_status(&file->binary->elf, &status) ||
                         get_mtime_ns(&status) != file->binary->elf.mtime_ns)) {
        binary_cache_release(binaries, file->binary);
        file->binary = nullptr;
    }
    if (!file->binary)
        file->binary = open_file(binaries, tid, *mapping, owner, mapped_ns);
    if (file->binary)
        binary_cache_retain(binaries, file->binary);
    return file->binary;
}

/* Takes ownership of the region's binary. Regions that it overlaps in part are trimmed. */
static void insert_region(struct binary_cache *binaries, struct perf_space *space,
                          struct region region)
{
    struct region parts[3];
    size_t first = regions_find_index(&space->regions, region.code.start), last = first, count = 0;
    array_reserve(&space->regions, COUNT_OF(parts));
    struct region *items = space->regions.items;
    while (last < space->regions.count && items[last].code.start < region.code.end)
        last++;
    if (first < last && items[first].code.start < region.code.start) {
        parts[count] = items[first];
        parts[count++].code.end = region.code.start;
        binary_cache_retain(binaries, items[first].binary);
    }
    parts[count++] = region;
    if (first < last && items[last - 1].code.end > region.code.end) {
        parts[count] = items[last - 1];
        parts[count++].code.start = region.code.end;
        binary_cache_retain(binaries, items[last - 1].binary);
    }
    for (size_t i = first; i < last; i++)
        binary_cache_release(binaries, items[i].binary);
    memmove(items + first + count, items + last, (space->regions.count - last) * sizeof *items);
    memcpy(items + first, parts, count * sizeof *items);
    space->regions.count += count - (last - first);
}

struct replay {
    struct perf_spaces *spaces;
    struct target_process *process;
    pid_t tid;
    uint64_t time_ns;
};

/* Returns the binary whose code was at `mapping`, if the new memory holds the same code. */
static struct binary *retain_moved_binary(const struct replay *replay,
                                          const struct perf_space *space,
                                          const struct mapping *mapping, uint64_t *bias)
{
    const region_array *regions = &space->regions;
    size_t index = regions_find_index(regions, mapping->start);
    const struct region *old = index < regions->count ? &regions->items[index] : nullptr;
    if (!old || old->code.start >= mapping->end)
        return nullptr;
    /* A library may have been unloaded without a record, but the program cannot be. */
    enum code_comparison comparison =
        moved_code_compare(replay->tid, mapping, old->binary, old->code.bias);
    if (comparison == CODE_DIFFERS ||
        (comparison == CODE_UNAVAILABLE && !old->binary->recorded.is_program))
        return nullptr;
    binary_cache_retain(&replay->spaces->target->binaries, old->binary);
    *bias = old->code.bias;
    return old->binary;
}

static void add_mapping(const struct replay *replay, const struct mapping *mapping)
{
    struct perf_spaces *spaces = replay->spaces;
    struct binary_cache *binaries = &spaces->target->binaries;
    struct perf_space *space = perf_spaces_intern(spaces, replay->process->pid);
    struct mapping file_mapping = *mapping;
    struct binary *binary = nullptr;
    uint64_t bias = 0;
    uid_t owner = process_get_owner(replay->process, replay->tid);
    if (mapping->inode) {
        binary = open_recent_file(spaces, replay->tid, mapping, owner, replay->time_ns);
    } else if (strcmp(mapping->path, "[vdso]") == 0) {
        file_mapping.file_offset = 0;
        binary = open_vdso(spaces, replay->tid, &file_mapping);
        space->in_exec = false; /* exec maps the vDSO last */
    }
    if (binary && !mapping_compute_bias(&binary->elf, &file_mapping, &bias)) {
        binary_cache_release(binaries, binary);
        binary = nullptr;
    }
    if (!binary)
        binary = pe_image_open_binary(binaries, replay->tid, mapping,
                                      regions_find_pe_base(&space->regions, mapping->start), owner,
                                      &bias);
    if (!binary)
        binary = retain_moved_binary(replay, space, mapping, &bias);
    if (!binary)
        binary = moved_code_open_binary(binaries, replay->tid, mapping, owner, &bias);
    if (!binary)
        binary = process_acquire_jit_binary(replay->process, owner);
    struct region region = {.code = {.start = mapping->start, .end = mapping->end},
                            .binary = binary};
    region_describe_code(&region, binary, bias);
    insert_region(binaries, space, region);
}

void perf_spaces_map(struct perf_spaces *spaces, struct target_process *process,
                     const struct perf_record *record)
{
    struct replay replay = {spaces, process, record->tid, record->time_ns};
    if (perf_spaces_intern(spaces, record->pid)->since_ns <= record->time_ns)
        add_mapping(&replay, &record->mapping);
}

void perf_spaces_invalidate(struct perf_spaces *spaces)
{
    array_for_each(space, &spaces->by_pid)
        space->since_ns = UNKNOWN_SPACE;
}

void perf_spaces_refresh(struct perf_spaces *spaces, struct target_process *process)
{
    struct perf_space *space = perf_spaces_intern(spaces, process->pid);
    if (space->since_ns != UNKNOWN_SPACE && space->regions.count <= space->max_region_count)
        return;
    /* A change during the read is corrected by its record, which has a later time. */
    struct replay replay = {spaces, process, process_find_live_tid(process), get_monotonic_ns()};
    AUTO_ARRAY mapping_array mappings = {};
    if (!replay.tid || !proc_list_code_mappings(replay.tid, &mappings))
        return;
    reset_space(spaces, space, replay.time_ns);
    space->max_region_count += 2 * mappings.count;
    array_for_each(mapping, &mappings) {
        add_mapping(&replay, mapping);
        mapping_deinit(mapping);
    }
}

void perf_spaces_trim(struct perf_spaces *spaces)
{
    for (size_t i = spaces->by_pid.count; i-- > 0;) {
        struct perf_space *space = &spaces->by_pid.items[i];
        bool is_missing = !target_find_process(spaces->target, space->pid);
        /* Its last records may not have been read yet. */
        if (!is_missing || !space->pending_removal) {
            space->pending_removal = is_missing;
            continue;
        }
        clear_space(spaces, space);
        table_remove(&spaces->by_pid, (uint32_t)i);
    }
    clear_recent_files(spaces);
}
