#include "sampler/linux/zones/source.h"

#include "common/os/os.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* Limits the linear search per sample. Threads in later slots rely on the slot that the reader
 * cached. */
constexpr uint32_t MAX_SEARCHED_SLOTS = 256;

struct zone_process_state {
    _Atomic(struct zone_source *) source;
};

struct zone_thread_state {
    _Atomic uint64_t zone_slot; /* inner TID << 32 | index in the region; 0 until it is known */
};

static struct zone_process_state *get_process_state(const struct target_process *process)
{
    return process->slots[OWNER_ZONES];
}

static struct zone_thread_state *get_thread_state(const struct target_thread *thread)
{
    return thread->slots[OWNER_ZONES];
}

static void *create_process_state(struct target_process *)
{
    return allocate(1, sizeof(struct zone_process_state));
}

static void *create_thread_state(struct target_thread *)
{
    return allocate(1, sizeof(struct zone_thread_state));
}

void zone_source_register_slot(struct target *target)
{
    target_register_slot(target, OWNER_ZONES,
                         (struct slot_ops){.create_thread_state = create_thread_state,
                                           .create_process_state = create_process_state});
}

struct zone_source *get_process_source(const struct target_process *process)
{
    return get_process_state(process)->source;
}

/* Also finds an exited process, because the final read of its region follows the exit. */
static struct target_process *find_source_process(const struct zone_source *source)
{
    struct target *target = source->target;
    struct target_process *found = target_find_process(target, (pid_t)source->reader.pid);
    for (size_t i = 0; !found && i < target->processes.count; i++)
        if (get_process_source(target->processes.items[i]) == source)
            found = target->processes.items[i];
    return found;
}

static struct target_thread *find_source_thread(const struct zone_source *source, pid_t inner_tid)
{
    struct target_process *process = find_source_process(source);
    if (!process)
        return nullptr;
    bool same_namespace = process->inner_pid == process->pid;
    struct target_thread *thread = same_namespace
                                       ? target_discover_thread(source->target, inner_tid, false)
                                       : process_find_inner_thread(process, inner_tid);
    if (thread)
        return thread->process == process ? thread : nullptr;
    target_merge_pending(source->target);
    array_for_each(ended, &process->threads)
        if ((same_namespace ? (*ended)->tid : (*ended)->inner_tid) == inner_tid)
            return *ended;
    return nullptr;
}

static struct recorded_thread *find_thread(struct zone_reader *reader, uint32_t inner_tid,
                                           uint32_t slot)
{
    struct target_thread *thread =
        find_source_thread((struct zone_source *)reader, (pid_t)inner_tid);
    if (thread)
        get_thread_state(thread)->zone_slot = (uint64_t)inner_tid << 32 | slot;
    return thread ? &thread->recorded : nullptr;
}

static void mark_frame_thread(struct zone_reader *reader, uint32_t inner_tid)
{
    struct target_thread *thread =
        find_source_thread((struct zone_source *)reader, (pid_t)inner_tid);
    if (thread)
        thread->records_waits = true;
}

void zone_source_refresh_mappings(struct zone_source *source)
{
    struct target_process *process = source->target ? find_source_process(source) : nullptr;
    pid_t tid = process && !source->ended ? process_find_live_tid(process) : 0;
    struct address_space *map =
        tid ? address_space_refresh(process, tid, process->address_space, nullptr) : nullptr;
    if (map)
        address_space_open_binaries(map, tid);
    source->map_is_fresh = true;
}

static struct recorded_frame resolve_address(struct zone_reader *reader, uint64_t runtime_addr)
{
    struct zone_source *source = (struct zone_source *)reader;
    if (!source->map_is_fresh)
        zone_source_refresh_mappings(source);
    struct target_process *process = find_source_process(source);
    struct address_space *map = process ? process->address_space : nullptr;
    const struct region *region =
        map ? address_space_find_region(map, process->pid, runtime_addr) : nullptr;
    if (!region)
        return (struct recorded_frame){};
    bool retained = false;
    array_for_each(binary, &source->binaries)
        retained |= *binary == region->binary;
    if (!retained) {
        binary_cache_retain(&source->target->binaries, region->binary);
        array_push(&source->binaries, region->binary);
    }
    return region_make_frame(region, runtime_addr);
}

static bool has_contents(int fd)
{
    char byte;
    return pread(fd, &byte, 1, 0) == 1;
}

/* Returns false if no thread is alive. Tries every thread, because an exited main thread has empty
 * maps. */
static bool open_maps(struct zone_source *source)
{
    AUTO_ARRAY id_array tids = {};
    proc_list_threads((pid_t)source->reader.pid, &tids);
    array_for_each(tid, &tids) {
        source->maps_fd = proc_open("%u/maps", *tid);
        if (source->maps_fd < 0 ? errno == EACCES : has_contents(source->maps_fd))
            return true;
        close(source->maps_fd);
    }
    source->maps_fd = -1;
    return false;
}

static bool is_program_alive(struct zone_source *source)
{
    errno = 0;
    if (source->maps_fd >= 0) {
        if (has_contents(source->maps_fd))
            return true;
        if (errno != ESRCH)
            return false;
        close(source->maps_fd);
    }
    return open_maps(source);
}

struct zone_source *zone_source_create(struct zone_reader reader, uint32_t serial)
{
    static const struct zone_reader_ops ops = {find_thread, resolve_address, mark_frame_thread};
    struct zone_source *source = allocate(1, sizeof *source);
    *source = (struct zone_source){.reader = reader, .serial = serial, .maps_fd = -1};
    source->reader.ops = &ops;
    struct task_status status;
    char *name = source->reader.process_name;
    if (proc_read_status((pid_t)reader.pid, &status))
        memcpy(name, status.name, THREAD_NAME_BYTES);
    else
        memcpy(name, reader.region->threads[0].name, sizeof reader.region->threads[0].name);
    return source;
}

void zone_source_destroy(void *object)
{
    struct zone_source *source = object;
    STORE(source->reader.region->recorder_detached, 1);
    munmap(source->reader.region, sizeof *source->reader.region);
    if (source->maps_fd >= 0)
        close(source->maps_fd);
    zone_reader_deinit(&source->reader);
    free(source);
}

static void update_needs_intervals(struct zone_source *source)
{
    const struct target_process *process = source->target ? find_source_process(source) : nullptr;
    STORE(source->reader.region->needs_intervals, process && process->engine == ENGINE_PERF);
}

void zone_source_attach(struct zone_source *source, struct target *target, bool from_now)
{
    source->target = target;
    source->is_stopping = false;
    source->map_is_fresh = false;
    struct target_thread *main_thread =
        target_discover_thread(target, (pid_t)source->reader.pid, false);
    target_merge_pending(target);
    if (main_thread)
        get_process_state(main_thread->process)->source = source;
    update_needs_intervals(source);
    zone_reader_resume(&source->reader, from_now);
}

void zone_source_detach(struct zone_source *source)
{
    struct target_process *process = source->target ? find_source_process(source) : nullptr;
    if (process && get_process_source(process) == source)
        get_process_state(process)->source = nullptr;
    zone_reader_pause(&source->reader);
    array_for_each(binary, &source->binaries)
        binary_cache_release(&source->target->binaries, *binary);
    array_deinit(&source->binaries);
    source->target = nullptr;
}

void zone_source_finish(struct zone_source *source)
{
    if (atomic_exchange(&source->ended, true))
        return;
    source->ended_ns = source->reader.scale->now.ns;
    zone_reader_flush(&source->reader, true);
}

void zone_source_poll(struct zone_source *source)
{
    struct shared_region *region = source->reader.region;
    if (source->ended)
        return;
    source->map_is_fresh = false;
    update_needs_intervals(source);
    STORE(region->heartbeat, (source->heartbeat += 2) | 1);
    if (LOAD(region->abandoned) || !is_program_alive(source))
        zone_source_finish(source);
    else
        zone_reader_poll(&source->reader);
}

struct zone_slot {
    uint32_t index, inner_tid;
};

static bool is_slot_owner(const struct shared_thread *slot, uint32_t inner_tid)
{
    return LOAD(slot->tid) == inner_tid && LOAD(slot->state) == SLOT_LIVE;
}

static struct zone_slot get_cached_slot(const struct target_thread *thread)
{
    uint64_t cached = get_thread_state(thread)->zone_slot;
    return (struct zone_slot){(uint32_t)cached, cached ? cached >> 32 : (uint32_t)thread->tid};
}

/* Returns false if the thread currently has no slot. */
static bool find_live_slot(const struct shared_region *region, struct zone_slot *slot)
{
    if (is_slot_owner(&region->threads[slot->index], slot->inner_tid))
        return true;
    uint32_t count = LOAD(region->thread_count);
    for (uint32_t index = 0; index < MIN(count, MAX_SEARCHED_SLOTS); index++)
        if (is_slot_owner(&region->threads[index], slot->inner_tid)) {
            slot->index = index;
            return true;
        }
    return false;
}

uint64_t zone_source_get_token(struct target_thread *thread)
{
    const struct zone_source *source = get_process_source(thread->process);
    struct zone_slot slot = get_cached_slot(thread);
    if (!source || source->ended || !find_live_slot(source->reader.region, &slot))
        return 0;
    return (uint64_t)source->serial << 32 |
           LOAD(source->reader.region->threads[slot.index].open_zone);
}

zone_id zone_source_find_zone_at(struct target_thread *thread, uint64_t time_ns)
{
    struct zone_source *source = get_process_source(thread->process);
    if (!source || (source->ended && time_ns > source->ended_ns))
        return 0;
    struct zone_reader *reader = &source->reader;
    /* The thread may have started, and even exited, since the last poll. */
    if (!get_thread_state(thread)->zone_slot && !source->ended && time_ns > source->polled_ns) {
        source->polled_ns = get_monotonic_ns();
        zone_reader_poll(reader);
    }
    struct zone_slot slot = get_cached_slot(thread);
    if (!get_thread_state(thread)->zone_slot)
        return 0;
    return zone_reader_find_zone_at(reader, slot.index, slot.inner_tid,
                                    builder_intern_thread(reader->builder, &thread->recorded),
                                    time_ns);
}
