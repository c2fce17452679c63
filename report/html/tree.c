#include "report/html/page_data.h"

/* A screen shows a few thousand nodes, so a higher limit would only make the page slower. */
constexpr size_t MAX_RETAINED_NODES = 200'000;

static node_id *copy_pruned_tree(struct tree *copy, const struct tree *source)
{
    const struct tree_node *nodes = source->nodes.items;
    AUTO_FREE bool *is_retained = tree_flag_top_nodes(source, MAX_RETAINED_NODES, 0, 0);
    AUTO_FREE node_id *retained_ancestors =
        allocate(source->nodes.count, sizeof *retained_ancestors);
    node_id *copies = allocate(source->nodes.count, sizeof *copies);
    tree_init(copy);
    for (node_id id = 1; id < source->nodes.count; id++) {
        node_id parent = nodes[id].parent;
        retained_ancestors[id] = is_retained[parent] ? parent : retained_ancestors[parent];
        if (!is_retained[id] && cost_is_zero(tree_get_self(source, id)))
            continue;
        node_id copy_parent = copies[retained_ancestors[id]];
        if (!is_retained[parent])
            copy_parent = tree_intern_child(copy, copy_parent, 0);
        copies[id] = tree_intern_child(copy, copy_parent, nodes[id].label);
        tree_add_self(copy, copies[id], tree_get_self(source, id));
    }
    tree_finish(copy);
    return copies;
}

void page_tree_init(struct page_tree *tree, const struct tree *source, struct json *json)
{
    *tree = (struct page_tree){.source_count = source->nodes.count};
    CLEANUP(tree_deinit) struct tree copy;
    tree->page_index = copy_pruned_tree(&copy, source);
    AUTO_FREE uint32_t *index_by_copy_node = allocate(copy.nodes.count, sizeof *index_by_copy_node);
    AUTO_ARRAY id_array labels = {};
    node_id id = 0;
    do {
        index_by_copy_node[id] = (uint32_t)labels.count;
        array_push(&tree->parents, index_by_copy_node[copy.nodes.items[id].parent]);
        array_push(&labels, copy.nodes.items[id].label);
    } while ((id = tree_get_next_node(&copy, id, true)));
    for (size_t i = 0; i < tree->source_count; i++)
        tree->page_index[i] = index_by_copy_node[tree->page_index[i]];

    json_begin_object(json, "tree");
    json_write_counts(json, "parent", tree->parents.items, tree->parents.count);
    json_write_counts(json, "label", labels.items, labels.count);
    json_end_object(json);
}

void page_tree_deinit(struct page_tree *tree)
{
    free(tree->page_index);
    free(tree->parents.items);
}

static void write_column(struct json *json, const char *key, const double *weights, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_write_number(json, nullptr, weights[i], 0);
    json_end_array(json);
}

void page_tree_write_times(const struct page_tree *tree, struct json *json, const char *key,
                           const double *self_weights)
{
    size_t count = tree->parents.count;
    AUTO_FREE double *weights = allocate(count, sizeof *weights);
    for (size_t i = 0; i < tree->source_count; i++)
        weights[tree->page_index[i]] += self_weights[i];
    json_begin_object(json, key);
    write_column(json, "self", weights, count);
    for (size_t i = count; --i;)
        weights[tree->parents.items[i]] += weights[i];
    write_column(json, "total", weights, count);
    json_end_object(json);
}
