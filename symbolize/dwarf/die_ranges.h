/* The address ranges of a DIE. libdwarf's range list API fails in split units, and indexes the
 * lists of all units before it returns one. */
#ifndef CSAMP_SYMBOLIZE_DWARF_DIE_RANGES_H
#define CSAMP_SYMBOLIZE_DWARF_DIE_RANGES_H

#include "symbolize/dwarf/unit_reader.h"

bool is_address_index(unsigned form);

/* Initializes the base address and the address and range list offsets of `reader`. */
void read_range_bases(struct unit_reader *reader);

/* Adds the ranges of `die` to `map` with `value`. Skips code that the linker discarded, whose DWARF
 * remains with an address such as 0. Returns false if no range was added. */
bool die_add_ranges(const struct unit_reader *reader, Dwarf_Die die, range_map *map,
                    uint64_t value);

#endif
