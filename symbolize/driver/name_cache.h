/* Cache for a growing profile that is symbolized repeatedly. It keeps each module's resolver open
 * and submits only new addresses. */
#ifndef CSAMP_SYMBOLIZE_DRIVER_NAME_CACHE_H
#define CSAMP_SYMBOLIZE_DRIVER_NAME_CACHE_H

#include "symbolize/core/symbol_resolver.h"

struct name_cache *name_cache_create(void);
void name_cache_destroy(struct name_cache *cache);

/* Cached equivalents of symbol_resolver_submit_addresses and symbol_resolver_collect_results. The
 * arrays and strings in query->options must outlive the cache. A module that failed is not retried.
 */
struct cached_module *name_cache_submit_addresses(struct name_cache *cache,
                                                  const struct module_query *query,
                                                  const address_array *addresses);
[[nodiscard]] bool name_cache_collect_results(struct cached_module *module,
                                              const address_array *addresses,
                                              struct symbol_results *results, struct error *error);

#endif
