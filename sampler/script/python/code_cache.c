#include "sampler/script/python/code_cache.h"

constexpr size_t MAX_CACHE_BYTES = 8U << 20;
/* A deferred check that fails discards the sample. So that this does not bias the profile against
 * short-lived code, the checks are deferred later at an address that has been reused. */
constexpr uint32_t NEW_ADDRESS_CHECK_COUNT = 2;
constexpr uint32_t REUSED_ADDRESS_CHECK_COUNT = 256;

struct code_entry {
    uint64_t process_key, runtime_addr;
    /* Not part of the key: */
    uint64_t walk_serial;           /* of the latest walk that used it; 0 for a new entry */
    uint32_t remaining_check_count; /* before the checks are deferred */
    bool is_valid;
    struct code_object code;
};

struct code_cache {
    TABLE_KEYED_BEFORE(struct code_entry, walk_serial) entries;
    id_array unchecked;
    uint64_t walk_serial;
    uint64_t backoff_end_serial; /* no earlier walk defers a check */
    size_t estimated_bytes;
};

static void clear_entries(struct code_cache *cache)
{
    array_for_each(entry, &cache->entries)
        code_object_deinit(&entry->code);
    table_deinit(&cache->entries);
    cache->unchecked.count = cache->estimated_bytes = 0;
}

void code_cache_begin_walk(struct script_walk *walk)
{
    if (!*walk->cache)
        *walk->cache = allocate(1, sizeof(struct code_cache));
    struct code_cache *cache = *walk->cache;
    if (cache->estimated_bytes > MAX_CACHE_BYTES)
        clear_entries(cache);
    cache->unchecked.count = 0;
    cache->walk_serial++;
}

void code_cache_destroy(void *object)
{
    struct code_cache *cache = object;
    clear_entries(cache);
    array_deinit(&cache->unchecked);
    free(cache);
}

static void load_entry(struct script_walk *walk, struct code_entry *entry)
{
    struct code_cache *cache = *walk->cache;
    code_object_deinit(&entry->code);
    entry->is_valid = code_object_init(&entry->code, walk, entry->runtime_addr);
    entry->remaining_check_count =
        entry->walk_serial ? REUSED_ADDRESS_CHECK_COUNT : NEW_ADDRESS_CHECK_COUNT;
    cache->estimated_bytes +=
        sizeof *entry + entry->code.lines.capacity * sizeof(struct line_range);
}

const struct code_object *code_cache_get(struct script_walk *walk, uint64_t runtime_addr)
{
    struct code_cache *cache = *walk->cache;
    const uint64_t key[] = {walk->process_key, runtime_addr};
    uint32_t id = table_find(&cache->entries, key);
    if (id == NOT_FOUND)
        id = table_intern(&cache->entries, &(struct code_entry){.process_key = walk->process_key,
                                                                .runtime_addr = runtime_addr});
    struct code_entry *entry = &cache->entries.items[id];
    if (entry->walk_serial != cache->walk_serial) {
        bool may_defer =
            !entry->remaining_check_count && cache->walk_serial >= cache->backoff_end_serial;
        if (entry->is_valid && may_defer)
            array_push(&cache->unchecked, id);
        else if (entry->is_valid && code_object_is_current(&entry->code, walk, runtime_addr))
            entry->remaining_check_count -= entry->remaining_check_count > 0;
        else
            load_entry(walk, entry);
        entry->walk_serial = cache->walk_serial;
    }
    return entry->is_valid ? &entry->code : nullptr;
}

bool code_cache_verify(struct script_walk *walk)
{
    struct code_cache *cache = *walk->cache;
    bool is_current = true;
    array_for_each(id, &cache->unchecked) {
        struct code_entry *entry = &cache->entries.items[*id];
        entry->is_valid = code_object_is_current(&entry->code, walk, entry->runtime_addr);
        is_current &= entry->is_valid;
    }
    cache->unchecked.count = 0;
    if (!is_current)
        cache->backoff_end_serial = cache->walk_serial + VERIFICATION_BACKOFF_WALKS;
    return is_current;
}
