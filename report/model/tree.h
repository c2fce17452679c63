/* The call tree of all views. The caller defines what a label is: a function, a line or a zone
 * name. A tree can be MAX_STACK_DEPTH deep, so neither this module nor its callers may recurse. */
#ifndef CSAMP_REPORT_MODEL_TREE_H
#define CSAMP_REPORT_MODEL_TREE_H

#include "report/model/cost.h"

/* Node 0 is the root; as a link, 0 means none. A parent's ID is lower than its children's. IDs are
 * dense, so views can keep their own data in arrays indexed by node_id. */
typedef uint32_t node_id;

struct tree_node {
    node_id parent;
    uint32_t label;
    uint32_t depth;                    /* 1 for a child of the root */
    node_id first_child, next_sibling; /* by descending total; set by tree_finish */
    uint32_t self_index, total_index;  /* in tree.costs */
};

struct tree {
    TABLE_KEYED_BEFORE(struct tree_node, depth) nodes;
    /* Most nodes of a deep tree have one child and no self cost. They share item 0, which is zero,
     * as their self cost, and their child's item as their total. */
    ARRAY(struct cost) costs;
};

void tree_init(struct tree *tree);
void tree_deinit(struct tree *tree);

/* Returns the child of `parent` with `label`, adding it if needed. */
node_id tree_intern_child(struct tree *tree, node_id parent, uint32_t label);

void tree_add_self(struct tree *tree, node_id node, const struct cost *cost);

/* The result is valid until the next tree_add_self. */
static inline const struct cost *tree_get_self(const struct tree *tree, node_id node)
{
    return &tree->costs.items[tree->nodes.items[node].self_index];
}

/* The tree must be finished. */
static inline const struct cost *tree_get_total(const struct tree *tree, node_id node)
{
    return &tree->costs.items[tree->nodes.items[node].total_index];
}

/* Sums the totals and links the children. Call it once, after the last tree_intern_child and
 * tree_add_self. */
void tree_finish(struct tree *tree);

/* These reorder the siblings of a finished tree. `weights` is indexed by node_id. */
void tree_sort_by_weight(struct tree *tree, const uint64_t *weights);
void tree_sort_by_self(struct tree *tree);

/* Returns the successor of `node` in preorder, or 0 at the end. Start with 0. If `descend` is
 * false, skips the descendants of `node`. */
node_id tree_get_next_node(const struct tree *tree, node_id node, bool descend);

/* Initializes `inverted` as the bottom-up tree: the root's children are the innermost frames, and a
 * node's children are its callers. A node's self cost is the cost of the stacks that end there.
 * Nodes below `min_weight` get no children, which limits the size of the tree. */
void tree_invert(struct tree *inverted, const struct tree *top_down, uint64_t min_weight);

/* Like tree_invert, but includes only the self cost of the nodes in `starts`. */
void tree_invert_subset(struct tree *inverted, const struct tree *top_down, const id_array *starts,
                        uint64_t min_weight);

/* Initializes `folded` as a copy of `tree` in which each node that has its parent's label is merged
 * into that parent. */
void tree_fold_recursion(struct tree *folded, const struct tree *tree);

/* Returns a flag for each node, set if no ancestor has the same key. `keys` is indexed by node_id,
 * with values below `key_count`. The caller frees the flags. */
bool *tree_flag_outermost_nodes(const struct tree *tree, const uint32_t *keys, size_t key_count);

/* Adds the total of each outermost node to sums[keys[node]], so that recursion counts once. */
void tree_sum_by_key(const struct tree *tree, const uint32_t *keys, struct cost *sums,
                     size_t key_count);

/* Returns a flag for each node, set if its total is among the `limit` largest and at least
 * `min_weight`. Nodes down to `exempt_depth` are always flagged and do not count toward `limit`.
 * The ancestors of a flagged node are flagged. The caller frees the flags. */
bool *tree_flag_top_nodes(const struct tree *tree, size_t limit, uint64_t min_weight,
                          uint32_t exempt_depth);

#endif
