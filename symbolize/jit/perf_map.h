/* Parses the /tmp/perf-PID.map that a runtime writes. */
#ifndef CSAMP_SYMBOLIZE_JIT_PERF_MAP_H
#define CSAMP_SYMBOLIZE_JIT_PERF_MAP_H

#include "symbolize/jit/code_lookup.h"

/* Offers each line of `map` to `lookups`. */
void perf_map_add_entries(struct byte_reader map, code_lookups *lookups);

#endif
