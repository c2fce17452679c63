/* Reads the maps of GNU ld, lld, mold and MSVC, and nm listings. The format is detected per line,
 * so an excerpt is valid input. */
#ifndef CSAMP_SYMBOLIZE_MAPFILE_LINKER_MAP_H
#define CSAMP_SYMBOLIZE_MAPFILE_LINKER_MAP_H

#include "symbolize/core/symbol_resolver.h"

/* Resolves the `buckets` of a classic profile from query->options->map_path. */
[[nodiscard]] bool linker_map_resolve_buckets(const struct module_query *query,
                                              const address_array *buckets,
                                              struct symbol_results *results, struct error *error);

#endif
