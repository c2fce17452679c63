#include "symbolize/dwarf/scopes.h"

#include "symbolize/dwarf/die_ranges.h"

constexpr unsigned MAX_NESTING = 1024;

static void add_scope(struct scope_tree *tree, const struct unit_reader *reader, Dwarf_Die die,
                      uint32_t caller, range_map *map)
{
    size_t first_range = map->count;
    if (die_add_ranges(reader, die, map, tree->scopes.count))
        array_push(&tree->scopes, (struct scope){.die_offset = die_get_position(reader, die).offset,
                                                 .start = map->items[first_range].start,
                                                 .caller = caller});
}

/* Returns the search depth required to visit the children of a DIE with `tag` that is itself at
 * `depth`. */
static enum search_depth get_child_search_depth(unsigned tag, enum search_depth depth)
{
    switch (tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
        return depth;
    case DW_TAG_subprogram:
    case DW_TAG_lexical_block:
        return MAX(depth, SEARCHED_FUNCTIONS);
    case DW_TAG_inlined_subroutine:
        return SEARCHED_TYPES;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        /* GCC defines a lambda's body in its class, in the enclosing function. */
        return depth == SEARCHED_FUNCTIONS ? depth : SEARCHED_TYPES;
    default:
        return NEVER_SEARCHED;
    }
}

/* Adds the functions that are reachable at tree->depth but not at a smaller depth. */
static void find_functions(struct scope_tree *tree, const struct unit_reader *reader,
                           Dwarf_Die parent, enum search_depth depth, unsigned nesting)
{
    for (Dwarf_Die die = die_get_first_child(parent); die;
         die = die_advance_to_sibling(reader, die)) {
        unsigned tag = die_get_tag(die);
        enum search_depth inner_depth = get_child_search_depth(tag, depth);
        if (tag == DW_TAG_subprogram && depth == tree->depth)
            add_scope(tree, reader, die, NOT_FOUND, &tree->functions);
        if (inner_depth <= tree->depth && nesting < MAX_NESTING)
            find_functions(tree, reader, die, inner_depth, nesting + 1);
    }
}

static void find_calls(struct scope_tree *tree, const struct unit_reader *reader, Dwarf_Die parent,
                       uint32_t caller, unsigned nesting)
{
    for (Dwarf_Die die = die_get_first_child(parent); die;
         die = die_advance_to_sibling(reader, die)) {
        unsigned tag = die_get_tag(die);
        bool is_block =
            tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if (tag == DW_TAG_inlined_subroutine)
            add_scope(tree, reader, die, caller, tree->scopes.items[caller].calls);
        else if (is_block && nesting < MAX_NESTING)
            find_calls(tree, reader, die, caller, nesting + 1);
    }
}

static const range_map *get_inlined_calls(struct scope_tree *tree, struct unit_reader *reader,
                                          uint32_t id)
{
    struct scope *scope = &tree->scopes.items[id];
    if (scope->calls)
        return scope->calls;
    range_map *calls = scope->calls = allocate(1, sizeof *calls);
    AUTO_DIE Dwarf_Die die =
        die_follow_reference(&reader, (struct die_reference){reader->file, scope->die_offset});
    if (die)
        find_calls(tree, reader, die, id, 0);
    range_map_build_index(calls);
    return calls;
}

uint32_t scope_tree_find(struct scope_tree *tree, struct unit_reader *reader, uint64_t address,
                         enum search_depth limit)
{
    const struct range *range;
    while (!(range = range_map_find(&tree->functions, address)) && tree->depth < limit) {
        tree->depth++;
        find_functions(tree, reader, reader->root, SEARCHED_NAMESPACES, 0);
        range_map_build_index(&tree->functions);
    }
    uint32_t innermost = NOT_FOUND;
    for (; range; range = range_map_find(get_inlined_calls(tree, reader, innermost), address))
        innermost = (uint32_t)range->value;
    return innermost;
}
