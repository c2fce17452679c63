/* The call tree in which stays are measured. Nodes are numbered in preorder, so an ancestor has a
 * lower index, and the common ancestor of two nodes is found in constant time. */
#ifndef CSAMP_REPORT_ANALYSIS_STAY_TREE_H
#define CSAMP_REPORT_ANALYSIS_STAY_TREE_H

#include "report/model/model.h"

static constexpr uint32_t STAY_BLOCK_NODES = 32;

struct stay_node {
    node_id parent;
    function_id function;
    /* The minimum `parent` from the next node to the end of the block, and from the start of the
     * block to this node: */
    node_id min_parent_after, min_parent_until;
};

struct stay_tree {
    struct stay_node *nodes; /* node 0 is the root */
    uint32_t node_count;
    node_id *node_of_stack; /* for each stack_id */
    bool *is_truncated;     /* for each node: its stack does not reach the thread's entry point */
    node_id *block_minima;  /* sparse table: at [level * block_count + i], of 2^level blocks */
    uint32_t block_count;
};

/* Includes all stacks, with the frames that the model's selection shows. */
void stay_tree_init(struct stay_tree *tree, const struct model *model);
void stay_tree_deinit(struct stay_tree *tree);

/* Fills the empty `functions` with the path to `node`, outermost first. */
void stay_tree_get_stack(const struct stay_tree *tree, node_id node, id_array *functions);

/* In preorder, the common ancestor of low < high is the minimum parent of the nodes in
 * (low, high]. */
static inline node_id stay_tree_find_common_ancestor(const struct stay_tree *tree, node_id first,
                                                     node_id second)
{
    node_id low = MIN(first, second), high = MAX(first, second), ancestor = low;
    uint32_t next_block = low / STAY_BLOCK_NODES + 1, last_block = high / STAY_BLOCK_NODES;
    if (next_block > last_block) {
        for (; high > low; high--)
            ancestor = MIN(ancestor, tree->nodes[high].parent);
        return ancestor;
    }
    ancestor = MIN(tree->nodes[low].min_parent_after, tree->nodes[high].min_parent_until);
    if (next_block == last_block)
        return ancestor;
    unsigned level = 31 - (unsigned)__builtin_clz(last_block - next_block);
    const node_id *minima = &tree->block_minima[(size_t)level * tree->block_count];
    return MIN(ancestor, MIN(minima[next_block], minima[last_block - (1U << level)]));
}

#endif
