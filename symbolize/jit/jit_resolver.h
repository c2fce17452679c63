/* Resolves generated code from the jitdump and the perf map that its runtime writes. */
#ifndef CSAMP_SYMBOLIZE_JIT_JIT_RESOLVER_H
#define CSAMP_SYMBOLIZE_JIT_JIT_RESOLVER_H

#include "symbolize/core/symbol_resolver.h"

/* Succeeds with no rows if neither file exists, as for most generated code. */
[[nodiscard]] bool jit_resolve_addresses(const struct module_query *query,
                                         const address_array *addresses,
                                         struct symbol_results *results, struct error *error);

#endif
