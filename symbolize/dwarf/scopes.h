/* The functions of one unit and their inlined calls, read on demand. */
#ifndef CSAMP_SYMBOLIZE_DWARF_SCOPES_H
#define CSAMP_SYMBOLIZE_DWARF_SCOPES_H

#include "symbolize/dwarf/unit_reader.h"

/* A physical function or an inlined call. */
struct scope {
    uint64_t die_offset;
    uint64_t start;       /* of a physical function */
    uint32_t caller;      /* index into scope_tree.scopes; NOT_FOUND for a physical function */
    uint32_t description; /* owned by the tree's user; initially 0 */
    range_map *calls;     /* directly inlined scopes; nullptr until read */
};

/* Most functions are at the top level or in a namespace, while types make up most of a unit, so
 * types are searched last. */
enum search_depth : uint8_t {
    SEARCHED_NOTHING,
    SEARCHED_NAMESPACES,
    SEARCHED_FUNCTIONS,
    SEARCHED_TYPES,
    NEVER_SEARCHED, /* exceeds every limit */
};

/* A zeroed tree is ready to use. */
struct scope_tree {
    ARRAY(struct scope) scopes;
    range_map functions;
    enum search_depth depth;
};

/* Returns the innermost scope that contains `address`, or NOT_FOUND if there is none within depth
 * `limit`. */
uint32_t scope_tree_find(struct scope_tree *tree, struct unit_reader *reader, uint64_t address,
                         enum search_depth limit);

#endif
