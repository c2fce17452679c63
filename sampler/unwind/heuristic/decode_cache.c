#include "sampler/unwind/heuristic/decode_cache.h"

#include "common/base/hash_table.h"
#include "common/base/memory.h"

#include <string.h>

constexpr unsigned ENTRY_COUNT = 4096;
/* With fewer bytes, instructions that differ only in a displacement evict each other. */
constexpr unsigned HASHED_BYTES = 5;
/* Most files need too few instructions to repay the page faults of a cache. */
constexpr unsigned DECODES_BEFORE_ALLOCATION = 1024;

struct decode_cache_entry {
    /* The key is the instruction's bytes or, if they are invalid, all of the decoder's input. */
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    uint8_t byte_count : 4; /* 0 in an empty entry */
    uint8_t cpu : 4;        /* enum cpu_kind */
    struct instruction instruction;
};

void decode_cache_deinit(struct decode_cache *cache)
{
    free(cache->entries);
    *cache = (struct decode_cache){};
}

/* The length is unknown before decoding, so the index depends on a fixed number of bytes. */
static struct decode_cache_entry *get_entry(struct decode_cache *cache, const uint8_t *bytes)
{
    return &cache->entries[hash_bytes(bytes, HASHED_BYTES) % ENTRY_COUNT];
}

struct instruction decode_cache_get_instruction(struct decode_cache *cache, struct byte_reader code,
                                                enum cpu_kind cpu)
{
    if (reader_get_remaining(&code) < MAX_INSTRUCTION_BYTES ||
        (!cache->entries && cache->uncached_count++ < DECODES_BEFORE_ALLOCATION))
        return x86_decode_instruction(code, cpu);
    if (!cache->entries)
        cache->entries = allocate(ENTRY_COUNT, sizeof *cache->entries);
    struct decode_cache_entry *entry = get_entry(cache, code.next);
    if (!entry->byte_count || entry->cpu != cpu ||
        memcmp(entry->bytes, code.next, entry->byte_count) != 0) {
        memcpy(entry->bytes, code.next, sizeof entry->bytes);
        entry->cpu = cpu;
        entry->instruction = x86_decode_instruction(code, cpu);
        bool may_be_invalid = entry->instruction.flow == FLOW_STOP;
        entry->byte_count = may_be_invalid ? sizeof entry->bytes : entry->instruction.length;
    }
    return entry->instruction;
}
