#include "report/analysis/stay_tree.h"

struct call_node {
    node_id parent;
    function_id function;
};

typedef TABLE(struct call_node, sizeof(struct call_node)) call_table;

/* Returns the node of `calls` for each stack. The caller frees the result. */
static node_id *intern_stacks(const struct model *model, call_table *calls)
{
    const struct profile *profile = &model->profile;
    node_id *nodes = allocate(profile->stacks.count, sizeof *nodes);
    AUTO_ARRAY stack_frame_array frames = {};
    array_push(calls, (struct call_node){});
    for (stack_id id = 1; id < profile->stacks.count; id++) {
        model_get_location_frames(model, profile->stacks.items[id].location, &frames);
        nodes[id] = nodes[profile->stacks.items[id].parent];
        array_for_each(frame, &frames)
            nodes[id] = table_intern_child(calls, &(struct call_node){nodes[id], frame->function});
    }
    hash_index_deinit(&calls->index);
    return nodes;
}

/* Returns the preorder index of each node. The caller frees the result. */
static node_id *number_in_preorder(const struct call_node *nodes, size_t count)
{
    AUTO_FREE uint32_t *descendant_counts = allocate(count, sizeof *descendant_counts);
    for (size_t id = count - 1; id; id--)
        descendant_counts[nodes[id].parent] += descendant_counts[id] + 1;
    AUTO_FREE uint32_t *numbered_counts = allocate(count, sizeof *numbered_counts);
    node_id *indexes = allocate(count, sizeof *indexes);
    for (size_t id = 1; id < count; id++) {
        node_id parent = nodes[id].parent;
        indexes[id] = indexes[parent] + 1 + numbered_counts[parent];
        numbered_counts[parent] += descendant_counts[id] + 1;
    }
    return indexes;
}

static void compute_minima(struct stay_tree *tree)
{
    uint32_t block_count = tree->block_count = (tree->node_count - 1) / STAY_BLOCK_NODES + 1;
    size_t level_count = 32 - (size_t)__builtin_clz(block_count);
    node_id *minima = tree->block_minima = allocate(level_count * block_count, sizeof *minima);
    for (uint32_t block = 0; block < block_count; block++) {
        node_id first = block * STAY_BLOCK_NODES, minimum = NOT_FOUND;
        node_id end = MIN(first + STAY_BLOCK_NODES, tree->node_count);
        for (node_id id = first; id < end; id++)
            tree->nodes[id].min_parent_until = minimum = MIN(minimum, tree->nodes[id].parent);
        minima[block] = minimum;
        minimum = NOT_FOUND;
        for (node_id id = end; id-- > first; minimum = MIN(minimum, tree->nodes[id].parent))
            tree->nodes[id].min_parent_after = minimum;
    }
    for (size_t half = 1; 2 * half <= block_count; half *= 2, minima += block_count)
        for (size_t block = 0; block + 2 * half <= block_count; block++)
            minima[block_count + block] = MIN(minima[block], minima[block + half]);
}

void stay_tree_init(struct stay_tree *tree, const struct model *model)
{
    AUTO_ARRAY call_table calls = {};
    AUTO_FREE node_id *call_of_stack = intern_stacks(model, &calls);
    AUTO_FREE node_id *indexes = number_in_preorder(calls.items, calls.count);
    *tree = (struct stay_tree){.node_count = (uint32_t)calls.count};
    tree->nodes = allocate(tree->node_count, sizeof *tree->nodes);
    tree->is_truncated = allocate(tree->node_count, sizeof *tree->is_truncated);
    for (node_id id = 1; id < tree->node_count; id++) {
        const struct call_node *call = &calls.items[id];
        tree->nodes[indexes[id]] =
            (struct stay_node){.parent = indexes[call->parent], .function = call->function};
        tree->is_truncated[indexes[id]] =
            call->parent
                ? tree->is_truncated[indexes[call->parent]]
                : strcmp(model_get_function_name(model, call->function), MARKER_TRUNCATED) == 0;
    }
    tree->node_of_stack = allocate(model->profile.stacks.count, sizeof *tree->node_of_stack);
    for (stack_id id = 1; id < model->profile.stacks.count; id++)
        tree->node_of_stack[id] = indexes[call_of_stack[model_get_shown_stack(model, id)]];
    compute_minima(tree);
}

void stay_tree_deinit(struct stay_tree *tree)
{
    free(tree->nodes);
    free(tree->node_of_stack);
    free(tree->is_truncated);
    free(tree->block_minima);
}

void stay_tree_get_stack(const struct stay_tree *tree, node_id node, id_array *functions)
{
    size_t depth = 0;
    for (node_id id = node; id; id = tree->nodes[id].parent)
        depth++;
    array_extend_to(functions, depth);
    for (; depth; node = tree->nodes[node].parent)
        functions->items[--depth] = tree->nodes[node].function;
}
