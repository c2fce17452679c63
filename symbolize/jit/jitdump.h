/* Parses the jit-PID.dump that a runtime writes. */
#ifndef CSAMP_SYMBOLIZE_JIT_JITDUMP_H
#define CSAMP_SYMBOLIZE_JIT_JITDUMP_H

#include "symbolize/jit/code_lookup.h"

/* Offers the code in `dump` to `lookups`, up to the first incomplete record. */
void jitdump_add_entries(struct byte_reader dump, code_lookups *lookups);

/* Returns the line of `address` in `entry` and sets `*file`, or returns 0. */
uint32_t jitdump_find_line(const struct code_entry *entry, uint64_t address, const char **file);

#endif
