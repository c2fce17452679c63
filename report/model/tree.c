#include "report/model/tree.h"

#include "report/model/ranking.h"

void tree_init(struct tree *tree)
{
    *tree = (struct tree){};
    /* The root is not hashed, so 0 is a valid child label. */
    array_push(&tree->nodes, (struct tree_node){});
    array_push(&tree->costs, (struct cost){});
}

void tree_deinit(struct tree *tree)
{
    table_deinit(&tree->nodes);
    array_deinit(&tree->costs);
}

node_id tree_intern_child(struct tree *tree, node_id parent, uint32_t label)
{
    struct tree_node child = {parent, label, .depth = tree->nodes.items[parent].depth + 1};
    return table_intern_child(&tree->nodes, &child);
}

void tree_add_self(struct tree *tree, node_id node, const struct cost *cost)
{
    uint32_t *index = &tree->nodes.items[node].self_index;
    if (*index) {
        cost_add(&tree->costs.items[*index], cost);
    } else if (!cost_is_zero(cost)) {
        *index = (uint32_t)tree->costs.count;
        array_push(&tree->costs, *cost);
    }
}

/* Sorts by `weights`, which are indexed by node_id and may be nullptr, and then by total. */
static void sort_children(struct tree *tree, node_id parent, const uint64_t *weights,
                          ranking *children)
{
    struct tree_node *nodes = tree->nodes.items;
    if (!nodes[parent].first_child || !nodes[nodes[parent].first_child].next_sibling)
        return;
    children->count = 0;
    for (node_id id = nodes[parent].first_child; id; id = nodes[id].next_sibling)
        array_push(children,
                   (struct rank){weights ? weights[id] : 0, tree_get_total(tree, id)->weight, id});
    ranking_sort(children);
    node_id *link = &nodes[parent].first_child;
    array_for_each(child, children) {
        *link = child->id;
        link = &nodes[child->id].next_sibling;
    }
    *link = 0;
}

/* Returns the index in tree->costs of the total of `node`, whose children have theirs. */
static uint32_t add_total(struct tree *tree, const struct tree_node *node)
{
    const struct tree_node *nodes = tree->nodes.items;
    if (!node->first_child)
        return node->self_index;
    if (!node->self_index && !nodes[node->first_child].next_sibling)
        return nodes[node->first_child].total_index;
    struct cost total = tree->costs.items[node->self_index];
    for (node_id id = node->first_child; id; id = nodes[id].next_sibling)
        cost_add(&total, tree_get_total(tree, id));
    array_push(&tree->costs, total);
    return (uint32_t)tree->costs.count - 1;
}

void tree_finish(struct tree *tree)
{
    struct tree_node *nodes = tree->nodes.items;
    AUTO_ARRAY ranking children = {};
    for (node_id id = (node_id)tree->nodes.count; id--;) {
        struct tree_node *node = &nodes[id], *parent = &nodes[node->parent];
        node->total_index = add_total(tree, node);
        sort_children(tree, id, nullptr, &children);
        if (!id)
            break;

        node->next_sibling = parent->first_child;
        parent->first_child = id;
    }
}

void tree_sort_by_weight(struct tree *tree, const uint64_t *weights)
{
    AUTO_ARRAY ranking children = {};
    for (node_id id = 0; id < tree->nodes.count; id++)
        sort_children(tree, id, weights, &children);
}

void tree_sort_by_self(struct tree *tree)
{
    AUTO_FREE uint64_t *weights = allocate(tree->nodes.count, sizeof *weights);
    for (node_id id = 0; id < tree->nodes.count; id++)
        weights[id] = tree_get_self(tree, id)->weight;
    tree_sort_by_weight(tree, weights);
}

node_id tree_get_next_node(const struct tree *tree, node_id node, bool descend)
{
    const struct tree_node *nodes = tree->nodes.items;
    if (descend && nodes[node].first_child)
        return nodes[node].first_child;
    while (node && !nodes[node].next_sibling)
        node = nodes[node].parent;
    return nodes[node].next_sibling;
}

/* The position of a traversal from a stack's innermost frame to its root. */
struct stack_cursor {
    node_id start, next;   /* in the top-down tree */
    node_id inverted_node; /* in the inverted tree */
};

void tree_invert(struct tree *inverted, const struct tree *top_down, uint64_t min_weight)
{
    AUTO_ARRAY id_array starts = {};
    for (node_id id = 1; id < top_down->nodes.count; id++)
        array_push(&starts, id);
    tree_invert_subset(inverted, top_down, &starts, min_weight);
}

void tree_invert_subset(struct tree *inverted, const struct tree *top_down, const id_array *starts,
                        uint64_t min_weight)
{
    const struct tree_node *nodes = top_down->nodes.items;
    AUTO_ARRAY ARRAY(struct stack_cursor) cursors = {};
    AUTO_ARRAY ARRAY(uint64_t) weights = {};
    tree_init(inverted);
    array_for_each(id, starts)
        if (!cost_is_zero(tree_get_self(top_down, *id)))
            array_push(&cursors, (struct stack_cursor){*id, *id, 0});

    /* Processes one level at a time, so that a node's weight is known before its children are
     * added. */
    while (cursors.count) {
        array_for_each(stack_cursor, &cursors) {
            stack_cursor->inverted_node = tree_intern_child(inverted, stack_cursor->inverted_node,
                                                            nodes[stack_cursor->next].label);
            stack_cursor->next = nodes[stack_cursor->next].parent;
            array_extend_to(&weights, inverted->nodes.count);
            weights.items[stack_cursor->inverted_node] +=
                tree_get_self(top_down, stack_cursor->start)->weight;
        }
        size_t kept = 0;
        array_for_each(stack_cursor, &cursors) {
            if (stack_cursor->next && weights.items[stack_cursor->inverted_node] >= min_weight)
                cursors.items[kept++] = *stack_cursor;
            else
                tree_add_self(inverted, stack_cursor->inverted_node,
                              tree_get_self(top_down, stack_cursor->start));
        }
        cursors.count = kept;
    }
    tree_finish(inverted);
}

void tree_fold_recursion(struct tree *folded, const struct tree *tree)
{
    const struct tree_node *nodes = tree->nodes.items;
    AUTO_FREE node_id *copies = allocate(tree->nodes.count, sizeof *copies);
    tree_init(folded);
    for (node_id id = 1; id < tree->nodes.count; id++) {
        node_id parent = nodes[id].parent;
        bool recurses = parent && nodes[parent].label == nodes[id].label;
        copies[id] =
            recurses ? copies[parent] : tree_intern_child(folded, copies[parent], nodes[id].label);
        tree_add_self(folded, copies[id], tree_get_self(tree, id));
    }
    tree_finish(folded);
}

bool *tree_flag_outermost_nodes(const struct tree *tree, const uint32_t *keys, size_t key_count)
{
    const struct tree_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *on_path = allocate(key_count, sizeof *on_path);
    bool *flags = allocate(tree->nodes.count, sizeof *flags);
    for (node_id id = nodes[0].first_child; id;) {
        flags[id] = !on_path[keys[id]]++;
        if (nodes[id].first_child) {
            id = nodes[id].first_child;
            continue;
        }
        for (; id && !nodes[id].next_sibling; id = nodes[id].parent)
            on_path[keys[id]]--;
        if (id)
            on_path[keys[id]]--;
        id = nodes[id].next_sibling;
    }
    return flags;
}

void tree_sum_by_key(const struct tree *tree, const uint32_t *keys, struct cost *sums,
                     size_t key_count)
{
    AUTO_FREE bool *outermost = tree_flag_outermost_nodes(tree, keys, key_count);
    for (node_id id = 1; id < tree->nodes.count; id++)
        if (outermost[id])
            cost_add(&sums[keys[id]], tree_get_total(tree, id));
}

bool *tree_flag_top_nodes(const struct tree *tree, size_t limit, uint64_t min_weight,
                          uint32_t exempt_depth)
{
    AUTO_ARRAY ranking ranks = {};
    for (node_id id = 0; id < tree->nodes.count; id++) {
        uint64_t weight = tree_get_total(tree, id)->weight;
        if (tree->nodes.items[id].depth > exempt_depth && weight >= min_weight)
            array_push(&ranks, (struct rank){.weight = weight, .id = id});
    }
    /* On equal weights a parent precedes its children, because its ID is lower. */
    bool *flags = ranking_flag_top(&ranks, limit, tree->nodes.count);
    for (node_id id = 0; id < tree->nodes.count; id++)
        flags[id] |= tree->nodes.items[id].depth <= exempt_depth;
    return flags;
}
