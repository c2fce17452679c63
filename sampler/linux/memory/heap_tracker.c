#include "sampler/linux/memory/heap_tracker.h"

#include "common/base/search.h"
#include "sampler/record/live_heap.h"

#include <unistd.h>

/* The hook's table holds no more, and a process normally has at most 65,530 mappings. */
constexpr size_t MAX_BLOCKS = 1U << 20;
constexpr size_t MAX_MAPPINGS = 1U << 17;

void heap_tracker_deinit(struct heap_tracker *tracker)
{
    table_deinit(&tracker->blocks);
    table_deinit(&tracker->sites);
    array_deinit(&tracker->mappings);
}

static void end_block(struct heap_tracker *tracker, uint32_t index, uint64_t time_ns,
                      enum allocation_ending ending)
{
    live_heap_remove(tracker->builder, tracker->blocks.items[index].id, time_ns, ending);
    table_remove(&tracker->blocks, index);
}

static bool can_add_block(const struct heap_tracker *tracker, uint64_t key)
{
    return tracker->blocks.count < MAX_BLOCKS && table_find(&tracker->blocks, &key) == NOT_FOUND;
}

static const struct tracked_site *find_site(const struct heap_tracker *tracker, uint64_t key)
{
    uint32_t site_index = heap_key_get_site(key);
    uint32_t index = table_find(&tracker->sites, &site_index);
    return index == NOT_FOUND ? nullptr : &tracker->sites.items[index];
}

static void add_skipped_bytes(struct heap_tracker *tracker, const struct heap_record *record)
{
    const struct tracked_site *site =
        record->skipped_bytes ? find_site(tracker, record->key) : nullptr;
    if (site)
        live_heap_add_total(tracker->builder, site->template_id, record->time_ns, site->size,
                            record->skipped_bytes);
}

static void add_block(struct heap_tracker *tracker, const struct heap_record *record,
                      struct allocation allocation)
{
    struct profile_builder *builder = tracker->builder;
    if (!can_add_block(tracker, record->key))
        return;
    table_intern(&tracker->blocks,
                 &(struct tracked_block){record->key, live_heap_add(builder, allocation)});
    if (!(record->key & HEAP_KEY_OWNS_SITE))
        return;
    struct tracked_site *site = table_intern_row(
        &tracker->sites, &(struct tracked_site){.index = heap_key_get_site(record->key)});
    if (site->template_id)
        live_heap_remove_template(builder, site->template_id);
    site->template_id = live_heap_add_template(builder, allocation.thread, allocation.stack);
    site->size = record->size;
    add_skipped_bytes(tracker, record);
}

/* Its bytes count as allocated through add_skipped_bytes. */
static void add_deferred_block(struct heap_tracker *tracker, const struct heap_record *record)
{
    const struct tracked_site *site = find_site(tracker, record->key);
    if (!site || !can_add_block(tracker, record->key))
        return;
    uint64_t id = live_heap_derive(tracker->builder, site->template_id, record->time_ns,
                                   record->size, record->weight_bytes);
    table_intern(&tracker->blocks, &(struct tracked_block){record->key, id});
}

/* Returns the index of the first mapping that starts below `address`. */
static size_t find_mapping_below(const struct heap_tracker *tracker, uint64_t address)
{
    return find_partition_point(i, tracker->mappings.count,
                                tracker->mappings.items[i].start >= address);
}

static void insert_mapping(struct heap_tracker *tracker, struct tracked_mapping mapping)
{
    size_t index = find_mapping_below(tracker, mapping.start);
    array_reserve(&tracker->mappings, 1);
    struct tracked_mapping *slot = tracker->mappings.items + index;
    memmove(slot + 1, slot, (tracker->mappings.count++ - index) * sizeof *slot);
    *slot = mapping;
}

/* Keeps the part of `whole` from `start` to `end`, with its share of the weight. */
static void keep_part(struct heap_tracker *tracker, const struct tracked_mapping *whole,
                      uint64_t start, uint64_t end, uint64_t time_ns)
{
    if (start >= end || tracker->mappings.count >= MAX_MAPPINGS)
        return;
    double share = (double)(end - start) / (double)(whole->end - whole->start);
    uint64_t weight_bytes = (uint64_t)(share * (double)whole->weight_bytes);
    uint64_t id = live_heap_derive(tracker->builder, whole->id, time_ns, end - start, weight_bytes);
    insert_mapping(tracker, (struct tracked_mapping){start, end, id, whole->time_ns, weight_bytes});
}

static uint64_t get_range_end(const struct heap_record *record)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    return record->key + (record->size + page_bytes - 1) / page_bytes * page_bytes;
}

/* Removes the range of `record` from the mappings that were sampled by `latest_ns`. */
static void unmap_range(struct heap_tracker *tracker, const struct heap_record *record,
                        uint64_t latest_ns)
{
    uint64_t start = record->key, end = get_range_end(record);
    for (uint64_t limit = end;;) {
        size_t index = find_mapping_below(tracker, limit);
        if (index == tracker->mappings.count || tracker->mappings.items[index].end <= start)
            return;
        struct tracked_mapping *slot = tracker->mappings.items + index, mapping = *slot;
        limit = mapping.start;
        if (mapping.time_ns > latest_ns)
            continue;
        memmove(slot, slot + 1, (--tracker->mappings.count - index) * sizeof *slot);
        keep_part(tracker, &mapping, end, mapping.end, record->time_ns);
        keep_part(tracker, &mapping, mapping.start, start, record->time_ns);
        live_heap_remove(tracker->builder, mapping.id, record->time_ns, ALLOCATION_FREED);
    }
}

static void add_mapping(struct heap_tracker *tracker, const struct heap_record *record,
                        struct allocation allocation)
{
    unmap_range(tracker, record, UINT64_MAX);
    if (tracker->mappings.count < MAX_MAPPINGS)
        insert_mapping(tracker,
                       (struct tracked_mapping){record->key, get_range_end(record),
                                                live_heap_add(tracker->builder, allocation),
                                                record->time_ns, record->weight_bytes});
}

void heap_tracker_add_record(struct heap_tracker *tracker, const struct heap_record *record,
                             thread_id thread, stack_id stack)
{
    struct allocation allocation = {.time_ns = record->time_ns,
                                    .size = record->size,
                                    .weight_bytes = record->weight_bytes,
                                    .thread = thread,
                                    .stack = stack};
    if (record->kind == HEAP_BLOCK) {
        add_block(tracker, record, allocation);
    } else if (record->kind == HEAP_DEFERRED) {
        add_deferred_block(tracker, record);
    } else if (record->kind == HEAP_SKIPPED) {
        add_skipped_bytes(tracker, record);
    } else if (record->kind == HEAP_MAPPING) {
        add_mapping(tracker, record, allocation);
    } else if (record->kind == HEAP_UNMAP) {
        unmap_range(tracker, record, record->time_ns);
    } else if (record->kind == HEAP_FREE) {
        uint32_t index = table_find(&tracker->blocks, &record->key);
        if (index != NOT_FOUND)
            end_block(tracker, index, record->time_ns, ALLOCATION_FREED);
    }
}

void heap_tracker_end_process(struct heap_tracker *tracker, uint64_t time_ns)
{
    array_for_each(site, &tracker->sites)
        live_heap_remove_template(tracker->builder, site->template_id);
    table_deinit(&tracker->sites);
    while (tracker->blocks.count)
        end_block(tracker, (uint32_t)tracker->blocks.count - 1, time_ns, ALLOCATION_PROCESS_EXITED);
    array_for_each(mapping, &tracker->mappings)
        live_heap_remove(tracker->builder, mapping->id, time_ns, ALLOCATION_PROCESS_EXITED);
    tracker->mappings.count = 0;
}
