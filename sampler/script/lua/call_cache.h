/* The calls in progress that one sampling thread has seen repeatedly. A frame with the same closure
 * and return address as a trusted call needs no other memory during the stop: its closure and its
 * prototype are checked after the thread has resumed. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_CALL_CACHE_H
#define CSAMP_SAMPLER_SCRIPT_LUA_CALL_CACHE_H

#include "sampler/script/lua/function_cache.h"

struct cached_call {
    uint64_t process_key;
    /* The return address. The innermost call has none, and its closure is its key. */
    uint64_t key;
    /* Not part of the key: */
    uint64_t closure;               /* the value in the frame's function slot */
    uint64_t walk_serial;           /* of the latest walk that used it; 0 for a new row */
    uint32_t function_index;        /* in the function cache */
    uint32_t site_index;            /* the same; NOT_FOUND unless the key is a return address */
    uint32_t remaining_check_count; /* before it is trusted */
};

struct call_cache {
    TABLE_KEYED_BEFORE(struct cached_call, closure) calls;
    id_array unchecked;
    uint64_t walk_serial;
    uint64_t backoff_end_serial; /* no earlier walk trusts any call */
};

/* Returns the index of the function that `closure` has now, or NOT_FOUND. */
typedef uint32_t identify_closure_function(struct script_walk *walk, struct function_cache *cache,
                                           uint64_t closure);

void call_cache_deinit(struct call_cache *cache);
void call_cache_begin_walk(struct call_cache *cache);

/* Reports a frame of `closure` that was read in full. */
void call_cache_add(struct call_cache *cache, const struct script_walk *walk, uint64_t key,
                    uint64_t closure, uint32_t function_index, uint32_t site_index);

/* Returns the trusted call with `key`, or nullptr. It is valid until call_cache_add. */
struct cached_call *call_cache_find(struct call_cache *cache, const struct script_walk *walk,
                                    uint64_t key);

/* Reports that the stack relies on `call`. */
void call_cache_use(struct call_cache *cache, struct cached_call *call);

/* Returns false if a call that the latest walk relied on has another function now. */
[[nodiscard]] bool call_cache_verify(struct call_cache *cache, struct script_walk *walk,
                                     struct function_cache *functions,
                                     identify_closure_function *identify_closure);

#endif
