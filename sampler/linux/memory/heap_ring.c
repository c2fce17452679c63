#include "sampler/linux/memory/heap_ring.h"

#include "common/base/minmax.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void copy_bytes(const struct heap_ring *ring, uint64_t position, void *bytes, size_t size)
{
    size_t offset = position % HEAP_RING_BYTES, first_size = MIN(size, HEAP_RING_BYTES - offset);
    memcpy(bytes, ring->bytes + offset, first_size);
    memcpy((uint8_t *)bytes + first_size, ring->bytes, size - first_size);
}

static bool is_valid_record(const struct heap_record *record)
{
    bool is_range = record->kind == HEAP_MAPPING || record->kind == HEAP_UNMAP;
    bool has_size = is_range || record->kind == HEAP_BLOCK || record->kind == HEAP_DEFERRED;
    return record->kind < HEAP_KIND_COUNT && record->stack_bytes <= HEAP_MAX_STACK_BYTES &&
           record->size <= MAX_ALLOCATION_BYTES && record->weight_bytes <= MAX_ALLOCATION_BYTES &&
           record->skipped_bytes <= MAX_ALLOCATION_BYTES &&
           (!is_range || record->key <= INT64_MAX) && (record->size || !has_size);
}

enum ring_status heap_ring_read(const struct heap_ring *ring, uint64_t tail,
                                struct ring_entry *entry)
{
    struct heap_record *record = &entry->record;
    if (ring->words[tail % HEAP_RING_BYTES / 8] != (tail ^ HEAP_COMMIT_MASK))
        return RING_IS_EMPTY;
    copy_bytes(ring, tail, record, sizeof *record);
    /* Keeps the compiler from reading a member from the ring again. */
    atomic_signal_fence(memory_order_seq_cst);
    if (!is_valid_record(record))
        return RING_IS_DAMAGED;
    if (heap_record_is_sample(record)) {
        uint64_t payload = tail + sizeof *record;
        copy_bytes(ring, payload, &entry->registers, sizeof entry->registers);
        copy_bytes(ring, payload + sizeof entry->registers, entry->stack, record->stack_bytes);
    }
    return RING_HAS_ENTRY;
}

void heap_ring_consume(struct heap_ring *ring, uint64_t *tail, const struct heap_record *record)
{
    *tail += heap_record_get_size(record);
    ring->tail = *tail;
}

bool heap_ring_take_deferred(struct heap_ring *ring, size_t index, uint64_t latest_ns,
                             struct heap_record *record)
{
    struct deferred_block *slot = &ring->deferred[index];
    uint64_t key = slot->key;
    if (key <= HEAP_KEY_BUSY)
        return false;
    *record = (struct heap_record){.kind = HEAP_DEFERRED,
                                   .time_ns = slot->time_ns,
                                   .key = key,
                                   .size = slot->size,
                                   .weight_bytes = slot->weight_bytes};
    return record->time_ns <= latest_ns && is_valid_record(record) &&
           atomic_compare_exchange_strong(&slot->key, &key, 0);
}

bool heap_ring_take_skipped(struct heap_ring *ring, uint32_t site_index, struct heap_record *record)
{
    if (!ring->skipped_bytes[site_index])
        return false;
    *record =
        (struct heap_record){.kind = HEAP_SKIPPED,
                             .key = site_index,
                             .skipped_bytes = atomic_exchange(&ring->skipped_bytes[site_index], 0)};
    return is_valid_record(record);
}

void heap_ring_wake_writers(struct heap_ring *ring)
{
    if (ring->waiter_count)
        syscall(SYS_futex, &ring->tail, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}
