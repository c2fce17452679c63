#include "report/model/edges.h"

void model_collect_call_edges(const struct model *model, call_edge_array *edges)
{
    const struct tree_node *nodes = model->calls.nodes.items;
    TABLE_KEYED_BEFORE(struct call_edge, weight) found = {};
    AUTO_FREE uint32_t *keys = allocate(model->calls.nodes.count, sizeof *keys);
    for (node_id id = 0; id < model->calls.nodes.count; id++) {
        struct call_edge edge = {nodes[nodes[id].parent].label, nodes[id].label, 0, 0};
        keys[id] = table_intern(&found, &edge);
    }
    AUTO_FREE struct cost *sums = allocate(found.count, sizeof *sums);
    tree_sum_by_key(&model->calls, keys, sums, found.count);
    for (size_t i = 0; i < found.count; i++) {
        found.items[i].weight = sums[i].weight;
        found.items[i].cpu_ns = cost_get_cpu_ns(&sums[i]);
        if (found.items[i].caller)
            array_push(edges, found.items[i]);
    }
    table_deinit(&found);
}
