#include "sampler/script/lua/call_cache.h"

constexpr size_t MAX_CACHED_CALLS = 1U << 15;
/* The number of walks that read a call in full before it is trusted. It is higher if its function
 * has been replaced before. */
constexpr uint32_t NEW_CHECK_COUNT = 8;
constexpr uint32_t UNSTABLE_CHECK_COUNT = 256;

void call_cache_deinit(struct call_cache *cache)
{
    table_deinit(&cache->calls);
    array_deinit(&cache->unchecked);
    *cache = (struct call_cache){};
}

void call_cache_begin_walk(struct call_cache *cache)
{
    if (cache->calls.count > MAX_CACHED_CALLS)
        call_cache_deinit(cache);
    cache->unchecked.count = 0;
    cache->walk_serial++;
}

void call_cache_add(struct call_cache *cache, const struct script_walk *walk, uint64_t key,
                    uint64_t closure, uint32_t function_index, uint32_t site_index)
{
    if (!walk->defers_checks)
        return;
    struct cached_call *call = table_intern_row(
        &cache->calls, &(struct cached_call){.process_key = walk->process_key, .key = key});
    /* The deferred check needs the closure that an inner frame of a recursion has relied on. */
    if (call->walk_serial == cache->walk_serial)
        return;
    if (call->walk_serial && call->function_index != function_index)
        call->remaining_check_count = UNSTABLE_CHECK_COUNT;
    else if (call->closure != closure || call->site_index != site_index)
        call->remaining_check_count = MAX(call->remaining_check_count, NEW_CHECK_COUNT);
    else if (call->remaining_check_count)
        call->remaining_check_count--;
    call->closure = closure;
    call->walk_serial = cache->walk_serial;
    call->function_index = function_index;
    call->site_index = site_index;
}

struct cached_call *call_cache_find(struct call_cache *cache, const struct script_walk *walk,
                                    uint64_t key)
{
    const uint64_t row_key[] = {walk->process_key, key};
    bool may_trust = walk->defers_checks && cache->walk_serial >= cache->backoff_end_serial;
    uint32_t id = may_trust ? table_find(&cache->calls, row_key) : NOT_FOUND;
    return id == NOT_FOUND || cache->calls.items[id].remaining_check_count
               ? nullptr
               : &cache->calls.items[id];
}

void call_cache_use(struct call_cache *cache, struct cached_call *call)
{
    if (call->walk_serial != cache->walk_serial)
        array_push(&cache->unchecked, (uint32_t)(call - cache->calls.items));
    call->walk_serial = cache->walk_serial;
}

bool call_cache_verify(struct call_cache *cache, struct script_walk *walk,
                       struct function_cache *functions,
                       identify_closure_function *identify_closure)
{
    bool is_current = true;
    array_for_each(id, &cache->unchecked) {
        struct cached_call *call = &cache->calls.items[*id];
        if (identify_closure(walk, functions, call->closure) == call->function_index)
            continue;
        call->remaining_check_count = UNSTABLE_CHECK_COUNT;
        cache->backoff_end_serial = cache->walk_serial + VERIFICATION_BACKOFF_WALKS;
        is_current = false;
    }
    cache->unchecked.count = 0;
    return is_current;
}
