/* Caches decoded code objects by address. An address can be reused, so every walk checks each entry
 * that it uses. For an entry that has passed several checks, that happens after the stop. */
#ifndef CSAMP_SAMPLER_SCRIPT_PYTHON_CODE_CACHE_H
#define CSAMP_SAMPLER_SCRIPT_PYTHON_CODE_CACHE_H

#include "sampler/script/python/code_object.h"

/* Creates *walk->cache if necessary. Call it before the other functions, once for each walk. */
void code_cache_begin_walk(struct script_walk *walk);
void code_cache_destroy(void *cache);

/* Returns the code object at `runtime_addr`, valid until the next call, or nullptr. */
const struct code_object *code_cache_get(struct script_walk *walk, uint64_t runtime_addr);

/* Performs the deferred checks. Returns false if an entry that the walk used has become stale. */
[[nodiscard]] bool code_cache_verify(struct script_walk *walk);

#endif
