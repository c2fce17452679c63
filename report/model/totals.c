#include "report/model/totals.h"

/* The index range of a location's labels in a shared array. */
struct label_span {
    uint32_t first, end;
};

node_id *model_build_tree(const struct model *model, struct tree *tree, location_labeller *label,
                          void *context)
{
    const struct profile *profile = &model->profile;
    const struct stack_node *stacks = profile->stacks.items;
    /* Before nodes are assigned, the value 1 marks a stack that needs one. */
    node_id *nodes = allocate(profile->stacks.count, sizeof *nodes);
    array_for_each(item, &model->stack_costs)
        for (stack_id id = item->stack; id && !nodes[id]; id = stacks[id].parent)
            nodes[id] = 1;

    AUTO_FREE struct label_span *spans = allocate(profile->locations.count, sizeof *spans);
    AUTO_ARRAY id_array labels = {};
    tree_init(tree);
    for (stack_id id = 1; id < profile->stacks.count; id++) {
        if (!nodes[id])
            continue;
        struct label_span *span = &spans[stacks[id].location];
        if (!span->end) {
            span->first = (uint32_t)labels.count;
            label(context, stacks[id].location, &labels);
            span->end = (uint32_t)labels.count;
        }
        nodes[id] = nodes[stacks[id].parent];
        for (uint32_t index = span->end; index > span->first; index--)
            nodes[id] = tree_intern_child(tree, nodes[id], labels.items[index - 1]);
    }
    array_for_each(item, &model->stack_costs)
        tree_add_self(tree, nodes[item->stack], &item->cost);
    tree_finish(tree);
    return nodes;
}

struct function_total *compute_label_totals(const struct tree *tree, size_t label_count,
                                            ranking *ranks)
{
    struct function_total *totals = allocate(label_count, sizeof *totals);
    AUTO_FREE struct cost *sums = allocate(label_count, sizeof *sums);
    AUTO_FREE uint32_t *labels = allocate(tree->nodes.count, sizeof *labels);
    for (node_id id = 1; id < tree->nodes.count; id++) {
        labels[id] = tree->nodes.items[id].label;
        cost_add(&totals[labels[id]].self, tree_get_self(tree, id));
    }
    tree_sum_by_key(tree, labels, sums, label_count);
    for (uint32_t label = 0; label < label_count; label++) {
        totals[label].total = sums[label];
        if (!cost_is_zero(&sums[label]))
            array_push(ranks, (struct rank){totals[label].self.weight, sums[label].weight, label});
    }
    ranking_sort(ranks);
    return totals;
}

struct source_line {
    function_id function;
    string_id file;
    uint32_t line;
};

struct line_labeller {
    const struct model *model;
    function_id function_filter;
    TABLE(struct source_line, sizeof(struct source_line)) lines;
};

static void append_line_labels(void *context, location_id location, id_array *labels)
{
    struct line_labeller *labeller = context;
    const struct model *model = labeller->model;
    const struct source_location *sources = model->profile.source_locations.items;
    const struct source_location *physical = &sources[model_get_physical_source(model, location)];
    for (source_location_id id = model->profile.locations.items[location].source_location; id;
         id = sources[id].inlined_at) {
        if (labeller->function_filter && !model->inlines && sources[id].file != physical->file)
            continue;
        function_id function = model->inlines ? sources[id].function : physical->function;
        struct source_line line = {model->canonical_functions[function], sources[id].file,
                                   sources[id].line};
        /* All other functions share one label, which keeps the tree small. */
        if (labeller->function_filter && line.function != labeller->function_filter)
            line = (struct source_line){};
        uint32_t label = table_intern(&labeller->lines, &line);
        array_push(labels, label);
    }
}

void model_collect_lines(const struct model *model, function_id function, line_total_array *lines)
{
    struct line_labeller labeller = {.model = model, .function_filter = function};
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_ARRAY ranking ranks = {};
    free(model_build_tree(model, &tree, append_line_labels, &labeller));
    AUTO_FREE struct function_total *totals =
        compute_label_totals(&tree, labeller.lines.count, &ranks);
    if (model->sort ? model->sort == SORT_TOTAL : function != 0)
        ranking_swap_weights(&ranks);
    array_for_each(rank, &ranks) {
        const struct source_line *line = &labeller.lines.items[rank->id];
        if (line->function)
            array_push(lines, (struct line_total){line->function, line->file, line->line,
                                                  totals[rank->id].self, totals[rank->id].total});
    }
    table_deinit(&labeller.lines);
}

static void find_neighbours(const struct model *model, function_id function, bool callers,
                            neighbour_array *neighbours)
{
    const struct tree_node *nodes = model->calls.nodes.items;
    size_t function_count = model->profile.functions.count;
    AUTO_FREE uint32_t *keys = allocate(model->calls.nodes.count, sizeof *keys);
    for (node_id id = 1; id < model->calls.nodes.count; id++) {
        function_id callee = nodes[id].label, caller = nodes[nodes[id].parent].label;
        if ((callers ? callee : caller) == function)
            keys[id] = callers ? caller : callee;
    }
    AUTO_FREE struct cost *sums = allocate(function_count, sizeof *sums);
    tree_sum_by_key(&model->calls, keys, sums, function_count);
    AUTO_ARRAY ranking ranks = {};
    for (function_id id = 1; id < function_count; id++)
        if (!cost_is_zero(&sums[id]))
            array_push(
                &ranks,
                (struct rank){model->sort == SORT_SELF ? model->by_function[id].self.weight : 0,
                              sums[id].weight, id});
    ranking_sort(&ranks);
    array_for_each(rank, &ranks)
        array_push(neighbours, (struct neighbour){rank->id, sums[rank->id]});
}

void model_collect_callers(const struct model *model, function_id function,
                           neighbour_array *callers)
{
    find_neighbours(model, function, true, callers);
}

void model_collect_callees(const struct model *model, function_id function,
                           neighbour_array *callees)
{
    find_neighbours(model, function, false, callees);
}

struct module_of_path {
    string_id path;
    module_id module;
};

/* `row_of_function` maps each function to an index of `sums`, which has `row_count` items. */
static void sum_module_totals(const struct model *model, const uint32_t *row_of_function,
                              struct cost *sums, size_t row_count)
{
    AUTO_FREE uint32_t *keys = allocate(model->calls.nodes.count, sizeof *keys);
    for (node_id id = 1; id < model->calls.nodes.count; id++)
        keys[id] = row_of_function[model->calls.nodes.items[id].label];
    tree_sum_by_key(&model->calls, keys, sums, row_count);
}

static void collect_modules(const struct model *model, bool needs_totals,
                            module_total_array *modules)
{
    const struct profile *profile = &model->profile;
    TABLE_KEYED_BEFORE(struct module_of_path, module) paths = {};
    AUTO_FREE struct module_total *rows = allocate(profile->modules.count, sizeof *rows);
    AUTO_FREE uint32_t *row_of_function = allocate(profile->functions.count, sizeof(uint32_t));
    array_for_each(rank, &model->functions) {
        const struct function *function = &profile->functions.items[rank->id];
        struct module_of_path path = {profile->modules.items[function->module].path,
                                      function->module};
        uint32_t row = row_of_function[rank->id] = table_intern(&paths, &path);
        rows[row].module = paths.items[row].module;
        cost_add(&rows[row].self, &model->by_function[rank->id].self);
        if (function->unnamed)
            rows[row].unnamed_weight += model->by_function[rank->id].self.weight;
    }
    AUTO_FREE struct cost *sums = allocate(paths.count, sizeof *sums);
    if (needs_totals)
        sum_module_totals(model, row_of_function, sums, paths.count);

    AUTO_ARRAY ranking ranks = {};
    for (uint32_t row = 0; row < paths.count; row++) {
        rows[row].total = sums[row];
        array_push(&ranks, (struct rank){rows[row].self.weight, sums[row].weight, row});
    }
    if (model->sort == SORT_TOTAL)
        ranking_swap_weights(&ranks);
    else
        ranking_sort(&ranks);
    array_for_each(rank, &ranks)
        array_push(modules, rows[rank->id]);
    table_deinit(&paths);
}

void model_collect_modules(const struct model *model, module_total_array *modules)
{
    collect_modules(model, true, modules);
}

void model_collect_module_self_costs(const struct model *model, module_total_array *modules)
{
    collect_modules(model, false, modules);
}

void model_rank_functions(const struct model *model, ranking *functions)
{
    array_append(functions, model->functions.items, model->functions.count);
    if (model->sort == SORT_TOTAL)
        ranking_swap_weights(functions);
}

void sort_roots_by_function_total(struct tree *inverted, const struct model *model)
{
    const struct tree_node *nodes = inverted->nodes.items;
    AUTO_FREE uint64_t *weights = allocate(inverted->nodes.count, sizeof *weights);
    for (node_id id = nodes[0].first_child; id; id = nodes[id].next_sibling)
        weights[id] = model->by_function[nodes[id].label].total.weight;
    tree_sort_by_weight(inverted, weights);
}

void model_rank_threads(const struct model *model, ranking *threads)
{
    for (thread_id id = 0; id < model->profile.threads.count; id++)
        if (!cost_is_zero(&model->by_thread[id]))
            array_push(threads, (struct rank){.weight = model->by_thread[id].weight, .id = id});
    ranking_sort(threads);
}

static int compare_by_address(const void *left, const void *right)
{
    const struct address_total *a = left, *b = right;
    return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->address, b->address);
}

void model_collect_addresses(const struct model *model, address_total_array *addresses)
{
    const struct profile *profile = &model->profile;
    AUTO_FREE struct cost *costs = allocate(profile->locations.count, sizeof *costs);
    array_for_each(item, &model->stack_costs)
        cost_add(&costs[profile->stacks.items[item->stack].location], &item->cost);
    for (location_id id = 1; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        /* Markers sort first, like bucket 0 of a classic file. */
        bool marker = profile->modules.items[location->module].kind == MODULE_MARKER;
        if (!cost_is_zero(&costs[id]))
            array_push(addresses, (struct address_total){id, marker ? 0 : location->module,
                                                         location->address, costs[id]});
    }
    array_sort(addresses, compare_by_address);
}
