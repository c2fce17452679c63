/* Reads an interpreter's memory during one stop. Successive stacks of a thread are alike, so the
 * ranges that its recent walks used are read in one batch, and only the others on demand. */
#ifndef CSAMP_SAMPLER_SCRIPT_MEMORY_CACHE_H
#define CSAMP_SAMPLER_SCRIPT_MEMORY_CACHE_H

#include <stddef.h>
#include <stdint.h>

constexpr size_t MAX_PLANNED_RANGES = 96;

struct memory_range {
    uint64_t start, size;
};

/* The ranges that a thread's recent walks used, in ascending order. A zeroed plan is empty. */
struct memory_plan {
    size_t count;
    uint32_t walk_count;
    struct memory_range ranges[MAX_PLANNED_RANGES];
    uint32_t last_uses[MAX_PLANNED_RANGES]; /* for each range, a value of walk_count */
};

struct memory_source {
    /* Copies `ranges` to consecutive `bytes`, up to the first that is unreadable. Returns the
     * number of bytes copied. `count` is at most MAX_PLANNED_RANGES + 1. */
    size_t (*read_ranges)(void *context, const struct memory_range *ranges, size_t count,
                          uint8_t *bytes);
    void *context;
};

struct memory_cache;

struct memory_cache *memory_cache_create(void);
void memory_cache_destroy(struct memory_cache *cache);

/* Empties the cache. The first read then fetches `plan`, which must outlive the walk. */
void memory_cache_begin_walk(struct memory_cache *cache, struct memory_source source,
                             struct memory_plan *plan);

/* Fetches the plan now, in one batch with `stack`, which later reads also use. Call it before the
 * first read. Returns the bytes of `stack`, valid until the next walk, or nullptr on failure. */
const uint8_t *memory_cache_fetch_with_stack(struct memory_cache *cache, struct memory_range stack);

/* Updates the plan with the ranges that were read since memory_cache_begin_walk. */
void memory_cache_end_walk(struct memory_cache *cache);

/* Copies `size` bytes at `runtime_addr`. Returns false if any is unreadable, or if the walk has
 * exhausted its limit on reads. */
[[nodiscard]] bool memory_cache_read(struct memory_cache *cache, uint64_t runtime_addr, void *bytes,
                                     size_t size);

/* As memory_cache_read, for data that the caller keeps: the next walk does not prefetch it. */
[[nodiscard]] bool memory_cache_read_once(struct memory_cache *cache, uint64_t runtime_addr,
                                          void *bytes, size_t size);

#endif
