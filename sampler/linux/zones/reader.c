#include "sampler/linux/zones/reader.h"

#include "common/os/os.h"
#include "sampler/linux/zones/reader_notes.h"
#include "sampler/linux/zones/reader_tree.h"

/* A process gets another CALL_QUOTA in a new epoch, at most once in this interval. */
constexpr uint64_t QUOTA_INTERVAL_NS = 60 * NS_PER_SECOND;
constexpr uint64_t MAX_CALLS_PER_NS = 1;
/* The maximum error of a converted tick against the kernel's clock, which NTP adjusts. */
constexpr uint64_t MAX_CLOCK_ERROR_NS = 10 * NS_PER_US;
/* Distinguishes the serials of threads that were never sampled from those that the sampler assigns.
 */
constexpr uint32_t UNSAMPLED_SERIAL = 0x80000000;

static void identify_thread(struct zone_reader *reader, uint32_t index)
{
    static uint32_t unsampled_count;
    const struct shared_thread *shared = &reader->region->threads[index];
    struct loaded_slot *slot = &reader->slots.items[index];
    if (!slot->inner_tid) {
        uint32_t tid = LOAD(shared->tid);
        slot->inner_tid = tid ? tid : reader->pid;
        slot->thread = (struct recorded_thread){.pid = reader->pid,
                                                .tid = slot->inner_tid,
                                                .serial = UNSAMPLED_SERIAL | ++unsampled_count};
    }
    struct recorded_thread *sampled = reader->ops->find_thread(reader, slot->inner_tid, index);
    struct recorded_thread *thread = sampled ? sampled : &slot->thread;
    char name[sizeof shared->name + 1] = "";
    memcpy(name, shared->name, sizeof shared->name);
    /* A sample may have read the name that a new thread inherits, before the thread set its own. */
    bool is_inherited =
        thread->tid != thread->pid && strcmp(thread->name, thread->process_name) == 0;
    if (!sampled || !*sampled->name || is_inherited)
        builder_rename_thread(reader->builder, thread, name, reader->process_name);
    builder_intern_thread(reader->builder, thread);
    slot->thread = *thread;
}

static thread_id intern_slot_thread(struct zone_reader *reader, uint32_t index)
{
    if (!reader->slots.items[index].inner_tid)
        identify_thread(reader, index);
    return builder_intern_thread(reader->builder, &reader->slots.items[index].thread);
}

/* Reads the next span of `ring`, skipping overwritten ones. Returns false if none is ready. */
static bool read_span(const struct shared_span *ring, uint32_t capacity, uint32_t *read,
                      uint32_t written, struct shared_span *span)
{
    if (written - *read > capacity)
        *read = written - capacity / 2;
    const struct shared_span *shared = &ring[*read % capacity];
    if (*read == written || LOAD_ACQUIRE(shared->sequence) != *read + 1)
        return false;
    *span = (struct shared_span){LOAD(shared->start_ticks), LOAD(shared->end_ticks),
                                 LOAD(shared->zone), ++*read};
    span->end_ticks = MAX(span->start_ticks, span->end_ticks);
    return true;
}

static void read_frames(struct zone_reader *reader)
{
    uint32_t written = LOAD_ACQUIRE(reader->region->frame_count), marked_slot_plus_one = 0;
    if (written - reader->frames_read > FRAME_RING_SPANS)
        add_warning(reader, WARNING_FRAMES_LOST);
    struct shared_span span;
    while (!reader->is_corrupt && read_span(reader->region->frames, FRAME_RING_SPANS,
                                            &reader->frames_read, written, &span)) {
        const struct loaded_zone *root = find_zone(reader, span.zone);
        if (!root) {
            add_warning(reader, WARNING_CORRUPT_REGION);
            return;
        }
        uint32_t slot = root->slot;
        uint64_t start_ns = cycle_scale_convert_timestamp(reader->scale, span.start_ticks);
        uint64_t end_ns = cycle_scale_convert_timestamp(reader->scale, span.end_ticks);
        /* A frame that began during a pause has no known start. */
        if (start_ns < reader->resumed_ns)
            start_ns = end_ns = MAX(end_ns, reader->resumed_ns);
        array_push(&reader->builder->events.frames,
                   (struct frame){.time_ns = start_ns,
                                  .duration_ns = end_ns - start_ns,
                                  .thread = intern_slot_thread(reader, slot)});
        if (marked_slot_plus_one != slot + 1)
            reader->ops->mark_frame_thread(reader, reader->slots.items[slot].inner_tid);
        marked_slot_plus_one = slot + 1;
    }
}

/* Returns the zone of the interval of `slot` that contains `time_ns`, or NOT_FOUND. */
static uint32_t find_interval_zone(struct zone_reader *reader, uint32_t slot, uint64_t time_ns)
{
    const struct interval_ring *ring = &reader->region->intervals[slot % INTERVAL_RING_COUNT];
    uint32_t written = LOAD_ACQUIRE(ring->count), read = reader->slots.items[slot].intervals_read;
    bool was_overrun = written - read > INTERVAL_RING_SPANS;
    if (was_overrun)
        read = written - INTERVAL_RING_SPANS + INTERVAL_RING_SPANS / 8;
    for (struct shared_span span; read != written;) {
        /* The next sample may be in the same interval. */
        reader->slots.items[slot].intervals_read = read;
        if (!read_span(ring->spans, INTERVAL_RING_SPANS, &read, written, &span)) {
            read++; /* another thread is still writing it */
            continue;
        }
        if (cycle_scale_convert_timestamp(reader->scale, span.end_ticks) < time_ns)
            continue;
        const struct loaded_zone *zone = find_zone(reader, span.zone);
        if (!zone || zone->slot != slot)
            continue;
        if (cycle_scale_convert_timestamp(reader->scale, span.start_ticks) <=
            time_ns + MAX_CLOCK_ERROR_NS)
            return span.zone;
        break;
    }
    if (was_overrun)
        add_warning(reader, WARNING_INTERVALS_LOST);
    return NOT_FOUND;
}

zone_id zone_reader_find_zone_at(struct zone_reader *reader, uint32_t slot, uint32_t inner_tid,
                                 thread_id thread, uint64_t time_ns)
{
    load_new_zones(reader);
    if (slot >= reader->slots.count || reader->is_corrupt)
        return 0;
    const struct shared_thread *shared = &reader->region->threads[slot];
    uint32_t index = LOAD_ACQUIRE(shared->open_zone);
    uint64_t interval_start_ns =
        cycle_scale_convert_timestamp(reader->scale, LOAD_ACQUIRE(shared->interval_start_ticks));
    uint64_t acquired_ns =
        cycle_scale_convert_timestamp(reader->scale, LOAD(shared->acquired_ticks));
    /* Slots are reused, so check that `inner_tid` owned the slot at `time_ns`. */
    if ((LOAD(shared->tid) == inner_tid) != (time_ns >= acquired_ns))
        return 0;
    if (time_ns < interval_start_ns)
        index = find_interval_zone(reader, slot, time_ns);
    return zone_reader_intern_zone(reader, index, thread);
}

static void set_call_quota(struct zone_reader *reader, uint32_t count)
{
    reader->call_limit = reader->calls_read + count;
    reader->quota_start_ns = reader->scale->now.ns;
    STORE(reader->region->call_limit, reader->call_limit);
}

static void read_calls(struct zone_reader *reader)
{
    uint32_t written = LOAD_ACQUIRE(reader->region->call_count);
    uint32_t max_count = reader->call_limit + (CALL_RING_SPANS - CALL_QUOTA) - reader->calls_read;
    written = reader->calls_read + MIN(written - reader->calls_read, max_count);
    if ((int32_t)(written - reader->call_limit) >= 0)
        add_warning(reader, WARNING_CALL_QUOTA);
    struct shared_span span;
    while (!reader->is_corrupt &&
           read_span(reader->region->calls, CALL_RING_SPANS, &reader->calls_read, written, &span)) {
        const struct loaded_zone *zone = find_zone(reader, span.zone);
        if (!zone) {
            add_warning(reader, WARNING_CORRUPT_REGION);
            return;
        }
        struct call call = {.time_ns =
                                cycle_scale_convert_timestamp(reader->scale, span.start_ticks)};
        call.duration_ns =
            MIN(cycle_scale_convert_duration(reader->scale, span.end_ticks - span.start_ticks),
                reader->scale->now.ns + NS_PER_SECOND - call.time_ns);
        call.zone =
            zone_reader_intern_zone(reader, span.zone, intern_slot_thread(reader, zone->slot));
        array_push(&reader->builder->events.calls, call);
    }
}

/* Returns at least 1 for nonzero `ticks`, because 0 means that no call ended. */
static uint64_t convert_call_duration(const struct zone_reader *reader, uint64_t ticks,
                                      uint64_t limit_ns)
{
    uint64_t ns = cycle_scale_convert_duration(reader->scale, ticks);
    return !ticks ? 0 : ns ? MIN(ns, limit_ns) : 1;
}

static void read_zone_total(struct zone_reader *reader, uint32_t index, bool last)
{
    const struct cycle_scale *scale = reader->scale;
    struct shared_zone *shared = &reader->region->zones[index];
    struct loaded_zone *zone = &reader->zones.items[index];
    uint64_t calls = LOAD(shared->calls), clock = LOAD(shared->clock);
    uint64_t ticks = MAX(zone_clock_get_ticks(clock, scale->now.ticks), zone->ticks);
    if (!zone->depth || (calls == zone->calls && ticks == zone->ticks))
        return;
    /* A loose upper bound: the target keeps running, and the tick rate is imprecise at first. */
    uint64_t age_ns = 2 * (scale->now.ns - scale->origin.ns) + 10 * NS_PER_SECOND;
    uint64_t inverted_min = LOAD_AND_CLEAR(shared->inverted_min_ticks);
    struct zone_total total = {
        .time_ns = reader->totals_ns + (scale->now.ns - reader->totals_ns) / 2,
        .span_ns = scale->now.ns - reader->totals_ns,
        .calls = calls - zone->calls,
        .total_ns = cycle_scale_convert_duration(scale, ticks - zone->ticks),
        .first_ns = convert_call_duration(reader, LOAD_AND_CLEAR(shared->first_ticks), age_ns),
        .min_ns = convert_call_duration(reader, inverted_min ? ~inverted_min : 0, age_ns),
        .max_ns = convert_call_duration(reader, LOAD_AND_CLEAR(shared->max_ticks), age_ns)};
    if (total.calls > age_ns * MAX_CALLS_PER_NS || total.total_ns > age_ns) {
        add_warning(reader, WARNING_CORRUPT_REGION);
        return;
    }
    if (last && clock & 1 && calls == 1 && !zone->has_ended)
        total.first_ns = total.min_ns = total.max_ns = convert_call_duration(reader, ticks, age_ns);
    zone->calls = calls;
    zone->ticks = ticks;
    zone->has_ended |= total.max_ns != 0;
    if (reader->recording) {
        total.zone = zone_reader_intern_zone(reader, index, intern_slot_thread(reader, zone->slot));
        array_push(&reader->builder->events.zone_totals, total);
    }
}

static void read_slot_totals(struct zone_reader *reader, uint32_t slot, bool last)
{
    if (reader->recording && LOAD(reader->region->threads[slot].state) != SLOT_FREE)
        identify_thread(reader, slot);
    for (uint32_t next = reader->slots.items[slot].first_zone; next && !reader->is_corrupt;
         next = reader->zones.items[next - 1].next_in_slot)
        read_zone_total(reader, next - 1, last);
}

void zone_reader_poll(struct zone_reader *reader)
{
    struct shared_region *region = reader->region;
    uint32_t thread_count = LOAD_ACQUIRE(region->thread_count);
    /* Collected before the other reads, so that all writes of these threads are visible. */
    AUTO_ARRAY id_array ended = {};
    for (uint32_t slot = 0; slot < MIN(thread_count, MAX_ZONE_THREADS); slot++)
        if (LOAD_ACQUIRE(region->threads[slot].state) == SLOT_ENDED)
            array_push(&ended, slot);
    load_new_zones(reader);
    if (reader->recording) {
        for (uint32_t slot = 0; slot < reader->slots.count; slot++)
            if (LOAD_ACQUIRE(region->threads[slot].state) == SLOT_LIVE)
                intern_slot_thread(reader, slot);
        if (!reader->ignores_frames)
            read_frames(reader);
        read_calls(reader);
    }
    array_for_each(slot, &ended) {
        if (*slot >= reader->slots.count)
            continue;
        read_slot_totals(reader, *slot, false);
        reader->slots.items[*slot].inner_tid = 0;
        STORE_RELEASE(region->threads[*slot].state, SLOT_FREE);
    }
}

void zone_reader_flush(struct zone_reader *reader, bool last)
{
    if (LOAD(reader->region->magic) != REGION_MAGIC)
        add_warning(reader, WARNING_CORRUPT_REGION);
    if (reader->recording && reader->warnings_epoch != reader->builder->epoch &&
        reader->scale->now.ns - reader->quota_start_ns > QUOTA_INTERVAL_NS)
        set_call_quota(reader, CALL_QUOTA);
    zone_reader_poll(reader);
    for (uint32_t slot = 0; slot < reader->slots.count; slot++)
        read_slot_totals(reader, slot, last);
    reader->totals_ns = reader->scale->now.ns;
    if (reader->recording)
        record_warnings(reader);
}

void zone_reader_resume(struct zone_reader *reader, bool from_now)
{
    reader->totals_ns = reader->scale->now.ns;
    if (from_now) {
        zone_reader_flush(reader, false);
        reader->frames_read = LOAD(reader->region->frame_count);
        reader->calls_read = LOAD(reader->region->call_count);
        reader->resumed_ns = reader->scale->now.ns;
    }
    reader->recording = true;
    set_call_quota(reader, CALL_QUOTA);
    resolve_zone_functions(reader);
    array_for_each(slot, &reader->slots)
        slot->inner_tid = 0;
}

void zone_reader_pause(struct zone_reader *reader)
{
    reader->recording = false;
    set_call_quota(reader, 0);
}

void zone_reader_deinit(struct zone_reader *reader)
{
    array_deinit(&reader->zones);
    array_deinit(&reader->unfinished);
    array_deinit(&reader->slots);
    string_pool_deinit(&reader->names);
}
