/* Fuzzes the heap ring's reader, the tracker and the carrying of live allocations into a new epoch.
 * The input is a sequence of operations, each an `enum operation` byte and its data. The unwinder,
 * which gets a sample's registers and stack, has a fuzzer of its own. */
#include "sampler/linux/memory/heap_ring.h"
#include "sampler/linux/memory/heap_tracker.h"
#include "tests/fuzz/fuzz.h"

enum operation {
    WRITE_RECORD,
    WRITE_DEFERRED_BLOCK,
    BEGIN_EPOCH,
    WRITE_SKIPPED_BYTES,
    OPERATION_COUNT
};

static struct heap_ring ring;
static struct ring_entry entry;

static void track_record(struct heap_tracker *tracker)
{
    struct profile_builder *builder = tracker->builder;
    struct recorded_thread thread = {.tid = entry.record.tid};
    heap_tracker_add_record(tracker, &entry.record, builder_intern_thread(builder, &thread),
                            builder_intern_stack(builder, (struct recorded_stack){}));
    for (size_t i = 0; i < tracker->mappings.count; i++) {
        const struct tracked_mapping *mapping = &tracker->mappings.items[i];
        REQUIRE(mapping->start < mapping->end && (i == 0 || mapping->end <= mapping[-1].start));
    }
    REQUIRE(builder->live_allocations.count ==
            tracker->blocks.count + tracker->mappings.count + tracker->sites.count);
}

static void write_record(struct heap_tracker *tracker, struct byte_reader *input, uint64_t *tail)
{
    const uint8_t *bytes = reader_read_bytes(input, sizeof entry.record);
    if (!bytes)
        return;
    uint8_t *slot = ring.bytes + *tail % HEAP_RING_BYTES;
    memcpy(slot, bytes, sizeof entry.record);
    /* A commit word of 0 in the input is the valid one. */
    *(uint64_t *)slot ^= *tail ^ HEAP_COMMIT_MASK;
    if (heap_ring_read(&ring, *tail, &entry) != RING_HAS_ENTRY)
        return;
    track_record(tracker);
    heap_ring_consume(&ring, tail, &entry.record);
}

static void write_deferred_block(struct heap_tracker *tracker, struct byte_reader *input)
{
    struct deferred_block *slot = &ring.deferred[0];
    slot->key = reader_read_uint(input, 8);
    slot->time_ns = reader_read_uint(input, 8);
    slot->size = reader_read_uint(input, 8);
    slot->weight_bytes = reader_read_uint(input, 8);
    if (heap_ring_take_deferred(&ring, 0, NEVER, &entry.record))
        track_record(tracker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!data)
        return 0;
    struct profile_builder builder;
    builder_init(&builder, NS_PER_MS, 0);
    builder_begin_epoch(&builder);
    struct heap_tracker tracker = {.builder = &builder};
    uint64_t tail = HEAP_RING_BYTES - 4 * sizeof entry.record; /* the first payload wraps */
    struct byte_reader input = reader_from_bytes(data, size);
    while (reader_get_remaining(&input) && !input.failed) {
        uint64_t operation = reader_read_uint(&input, 1) % OPERATION_COUNT;
        if (operation == WRITE_RECORD) {
            write_record(&tracker, &input, &tail);
        } else if (operation == WRITE_DEFERRED_BLOCK) {
            write_deferred_block(&tracker, &input);
        } else if (operation == WRITE_SKIPPED_BYTES) {
            ring.skipped_bytes[0] = reader_read_uint(&input, 8);
            if (heap_ring_take_skipped(&ring, 0, &entry.record))
                track_record(&tracker);
        } else if (builder.epoch < 4) {
            builder_flush(&builder, 0);
            builder_begin_epoch(&builder);
        }
    }
    heap_tracker_end_process(&tracker, 0);
    REQUIRE(!builder.live_allocations.count);
    heap_tracker_deinit(&tracker);
    builder_deinit(&builder);
    return 0;
}
