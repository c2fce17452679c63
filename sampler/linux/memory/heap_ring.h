/* Reads records from a process's ring. The process can write any of its bytes at any time, so each
 * record is copied before it is checked. */
#ifndef CSAMP_SAMPLER_LINUX_MEMORY_HEAP_RING_H
#define CSAMP_SAMPLER_LINUX_MEMORY_HEAP_RING_H

#include "common/protocol/heap.h"

/* Exceeds any address space, and leaves room for sums. */
constexpr uint64_t MAX_ALLOCATION_BYTES = UINT64_C(1) << 52;

/* A private copy of a record. The payload is set for a sample only. */
struct ring_entry {
    struct heap_record record;
    struct heap_registers registers;
    uint8_t stack[HEAP_MAX_STACK_BYTES];
};

enum ring_status { RING_HAS_ENTRY, RING_IS_EMPTY, RING_IS_DAMAGED };

/* Copies the record at `tail`, which is csamp's own copy of ring->tail. */
enum ring_status heap_ring_read(const struct heap_ring *ring, uint64_t tail,
                                struct ring_entry *entry);

/* Advances *tail past `record`, and publishes it. */
void heap_ring_consume(struct heap_ring *ring, uint64_t *tail, const struct heap_record *record);

/* Removes ring->deferred[index] if it has a valid block that was allocated by `latest_ns`, and then
 * fills *record. */
[[nodiscard]] bool heap_ring_take_deferred(struct heap_ring *ring, size_t index, uint64_t latest_ns,
                                           struct heap_record *record);

/* Clears ring->skipped_bytes[site_index], and fills *record if it had a valid amount. */
[[nodiscard]] bool heap_ring_take_skipped(struct heap_ring *ring, uint32_t site_index,
                                          struct heap_record *record);

/* Wakes the threads that wait for the tail. */
void heap_ring_wake_writers(struct heap_ring *ring);

#endif
