/* Address ranges that may nest or overlap, each with an integer value. A zeroed map is empty. */
#ifndef CSAMP_SYMBOLIZE_CORE_RANGE_MAP_H
#define CSAMP_SYMBOLIZE_CORE_RANGE_MAP_H

#include "common/base/array.h"

struct range {
    uint64_t start, end;
    uint64_t value;
    uint64_t subtree_end; /* maximum `end` in this subtree; the sorted array is an implicit tree */
};

typedef ARRAY(struct range) range_map;

/* Does nothing if `start` >= `end`. */
void range_map_add(range_map *map, uint64_t start, uint64_t end, uint64_t value);

/* Sorts and indexes `map`. Call it after the last range_map_add and before a lookup. */
void range_map_build_index(range_map *map);

/* Returns the range with the greatest value among those that contain `address`, or nullptr. */
const struct range *range_map_find(const range_map *map, uint64_t address);

/* Returns the number of ranges that start at or below `address`. */
size_t range_map_count_preceding(const range_map *map, uint64_t address);

#endif
