/* A direct-mapped cache of decoded x86 instructions. Code without CFI is emulated while its thread
 * is stopped, and Zydis takes about 200 ns for each instruction. */
#ifndef CSAMP_SAMPLER_UNWIND_HEURISTIC_DECODE_CACHE_H
#define CSAMP_SAMPLER_UNWIND_HEURISTIC_DECODE_CACHE_H

#include "sampler/unwind/heuristic/instruction.h"

/* Not thread-safe. A zero-initialized cache is empty. */
struct decode_cache {
    struct decode_cache_entry *entries; /* nullptr until the cache has been used often */
    unsigned uncached_count;
};

void decode_cache_deinit(struct decode_cache *cache);

/* Returns the same result as x86_decode_instruction(code, cpu). The key is the bytes alone, so the
 * code may change, and equal instructions at different addresses share an entry. */
struct instruction decode_cache_get_instruction(struct decode_cache *cache, struct byte_reader code,
                                                enum cpu_kind cpu);

#endif
