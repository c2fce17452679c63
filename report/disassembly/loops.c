/* A loop is a strongly connected component of the control-flow graph. Removing the edges to its
 * entry points leaves its nested loops as components (Steensgaard's loop forest). Unlike a search
 * for backward branches, this ignores cold blocks that only jump back. */
#include "report/disassembly/control_flow.h"

constexpr uint32_t MAX_LOOP_DEPTH = 8;

struct node {
    uint32_t first_edge; /* the next node's first_edge ends its successors */
    uint32_t loop;
    bool is_entry; /* of an enclosing loop, so the edges to it are ignored */
    /* The state of Tarjan's algorithm: */
    uint32_t visit_order, low_link, next_edge;
    bool is_on_stack, has_self_edge;
};

/* A node for each instruction, one that stands for every jump table, and a sentinel. */
struct graph {
    struct annotation *annotation;
    const struct instruction_range *range;
    struct node *nodes;
    uint32_t node_count, visit_count, depth;
    id_array edges, component_stack, path;
};

static void add_edges(struct graph *graph)
{
    const struct instruction_range *range = graph->range;
    const struct instruction *instructions = graph->annotation->instructions.items + range->first;
    uint32_t count = range->end - range->first;
    AUTO_FREE bool *has_predecessor = allocate(count + 1, sizeof *has_predecessor);
    has_predecessor[0] = true;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t target = find_branch_target(graph->annotation, range, &instructions[i]);
        if (target != NOT_FOUND)
            has_predecessor[target - range->first] = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t target = find_branch_target(graph->annotation, range, &instructions[i]);
        bool is_unreachable = instructions[i].flow == FLOW_PADDING && !has_predecessor[i];
        graph->nodes[i].first_edge = (uint32_t)graph->edges.count;
        if (target != NOT_FOUND)
            array_push(&graph->edges, target - range->first);
        if (can_fall_through(&instructions[i]) && i + 1 < count && !is_unreachable) {
            array_push(&graph->edges, i + 1);
            has_predecessor[i + 1] = true;
        }
        if (instructions[i].flow == FLOW_INDIRECT_JUMP)
            array_push(&graph->edges, count);
    }
    /* The tables are not read: an indirect jump may reach any code that nothing else reaches. */
    graph->nodes[count].first_edge = (uint32_t)graph->edges.count;
    for (uint32_t i = 0; i < count; i++)
        if (!has_predecessor[i] && instructions[i].flow != FLOW_PADDING)
            array_push(&graph->edges, i);
    graph->nodes[count + 1].first_edge = (uint32_t)graph->edges.count;
}

static void begin_visit(struct graph *graph, uint32_t index)
{
    struct node *node = &graph->nodes[index];
    node->visit_order = node->low_link = ++graph->visit_count;
    node->next_edge = node->first_edge;
    node->is_on_stack = true;
    node->has_self_edge = false;
    array_push(&graph->component_stack, index);
    array_push(&graph->path, index);
}

static void pop_component(struct graph *graph, uint32_t root)
{
    struct annotation *annotation = graph->annotation;
    id_array *stack = &graph->component_stack;
    bool is_loop = array_get_last(stack) != root || graph->nodes[root].has_self_edge;
    struct loop loop = {
        .parent = graph->nodes[root].loop, .depth = graph->depth, .header = UINT32_MAX};
    for (uint32_t index = UINT32_MAX; index != root;) {
        index = stack->items[--stack->count];
        graph->nodes[index].is_on_stack = false;
        loop.header = MIN(loop.header, graph->range->first + index);
        if (is_loop)
            graph->nodes[index].loop = (uint32_t)annotation->loops.count;
    }
    if (is_loop)
        array_push(&annotation->loops, loop);
}

static void visit_reachable_nodes(struct graph *graph, uint32_t start)
{
    begin_visit(graph, start);
    while (graph->path.count) {
        uint32_t index = array_get_last(&graph->path);
        struct node *node = &graph->nodes[index];
        if (node->next_edge == node[1].first_edge) {
            if (--graph->path.count) {
                struct node *parent = &graph->nodes[array_get_last(&graph->path)];
                parent->low_link = MIN(parent->low_link, node->low_link);
            }
            if (node->low_link == node->visit_order)
                pop_component(graph, index);
            continue;
        }
        uint32_t successor_index = graph->edges.items[node->next_edge++];
        const struct node *successor = &graph->nodes[successor_index];
        if (successor->is_entry || successor->loop != node->loop)
            continue;
        node->has_self_edge |= successor == node;
        if (!successor->visit_order)
            begin_visit(graph, successor_index);
        else if (successor->is_on_stack)
            node->low_link = MIN(node->low_link, successor->visit_order);
    }
}

/* Flags the entry points of the loops from `first_loop` on. Returns false if there are none. */
static bool flag_entries(struct graph *graph, uint32_t first_loop)
{
    struct node *nodes = graph->nodes;
    size_t loop_count = graph->annotation->loops.count;
    AUTO_FREE bool *has_entry = allocate(loop_count, sizeof *has_entry);
    nodes[0].is_entry |= nodes[0].loop >= first_loop;
    has_entry[nodes[0].loop] = true;
    for (uint32_t i = 0; i < graph->node_count; i++) {
        for (uint32_t edge = nodes[i].first_edge; edge < nodes[i + 1].first_edge; edge++) {
            struct node *successor = &nodes[graph->edges.items[edge]];
            if (successor->loop >= first_loop && successor->loop != nodes[i].loop)
                successor->is_entry = has_entry[successor->loop] = true;
        }
    }
    for (uint32_t loop = first_loop; loop < loop_count; loop++)
        if (!has_entry[loop])
            nodes[graph->annotation->loops.items[loop].header - graph->range->first].is_entry =
                true;
    return first_loop < loop_count;
}

void find_loops(struct annotation *annotation, const struct instruction_range *range)
{
    uint32_t count = range->end - range->first;
    AUTO_FREE struct node *nodes = allocate(count + 2, sizeof *nodes);
    struct graph graph = {
        .annotation = annotation, .range = range, .nodes = nodes, .node_count = count + 1};
    add_edges(&graph);
    for (graph.depth = 1; graph.depth <= MAX_LOOP_DEPTH; graph.depth++) {
        uint32_t first_loop = (uint32_t)annotation->loops.count;
        for (uint32_t i = 0; i < graph.node_count; i++)
            nodes[i].visit_order = 0;
        for (uint32_t i = 0; i < graph.node_count; i++)
            if (!nodes[i].visit_order)
                visit_reachable_nodes(&graph, i);
        if (!flag_entries(&graph, first_loop))
            break;
    }
    for (uint32_t i = 0; i < count; i++)
        annotation->instructions.items[range->first + i].loop = nodes[i].loop;
    array_deinit(&graph.edges);
    array_deinit(&graph.component_stack);
    array_deinit(&graph.path);
}
