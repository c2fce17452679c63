/* A lock-free table of the sampled blocks. Only the thread that owns a block inserts or removes
 * it, so threads contend for slots but never for an entry. */
#include "libcsamp/heap_hook/hook.h"

bool insert_block(const void *block, uint64_t key)
{
    struct process_state *state = process_state;
    size_t bucket = get_bucket_index(block);
    for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++) {
        if (atomic_fetch_or(&state->bucket_masks[bucket], 1U << slot) & 1U << slot)
            continue;
        state->blocks[slot][bucket].key = key;
        state->blocks[slot][bucket].address = (uintptr_t)block;
        return true;
    }
    return false;
}

uint64_t remove_block(const void *block)
{
    struct process_state *state = process_state;
    if (!state || !block)
        return 0;
    size_t bucket = get_bucket_index(block);
    for (unsigned mask = state->bucket_masks[bucket]; mask; mask &= mask - 1) {
        unsigned slot = (unsigned)__builtin_ctz(mask);
        struct sampled_block *entry = &state->blocks[slot][bucket];
        if (entry->address != (uintptr_t)block)
            continue;
        uint64_t key = entry->key;
        entry->address = 0;
        atomic_fetch_and(&state->bucket_masks[bucket], (uint16_t)~(1U << slot));
        return key;
    }
    return 0;
}
