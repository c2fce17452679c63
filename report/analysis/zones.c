#include "report/analysis/zones.h"

/* One zone of the profile, before recursion is folded. */
struct zone_sum {
    struct call_times times;
    uint64_t self_ns, children_ns;
    bool used;
};

const char *get_zone_label(const struct model *model, zone_id id)
{
    const struct zone *zone = &model->profile.zones.items[id];
    if (!zone->location)
        return zone->name ? model_get_string(model, zone->name) : "[unknown]";
    /* A function's first instruction may belong to one that is inlined in it. */
    source_location_id source_id = model_get_physical_source(model, zone->location);
    return model_get_function_label(model, model_get_function_at(model, source_id));
}

static void call_times_add(struct call_times *sum, const struct call_times *addend)
{
    sum->calls += addend->calls;
    sum->sum_ns += addend->sum_ns;
    sum->max_ns = MAX(sum->max_ns, addend->max_ns);
    if (addend->min_ns && (!sum->min_ns || addend->min_ns < sum->min_ns))
        sum->min_ns = addend->min_ns;
    if (addend->first_ns && (!sum->first_ns || addend->first_order < sum->first_order)) {
        sum->first_ns = addend->first_ns;
        sum->first_order = addend->first_order;
    }
}

struct count_accumulator {
    const struct model *model;
    struct zone_sum *sums;
    uint64_t rows;
};

static void accumulate_counts(void *context, const struct zone_total *totals, size_t count)
{
    struct count_accumulator *accumulator = context;
    struct zone_sum *sums = accumulator->sums;
    for (const struct zone_total *row = totals; row < totals + count; row++) {
        const struct zone *zone = &accumulator->model->profile.zones.items[row->zone];
        if (!row->zone || !model_selects_time(accumulator->model, zone->thread, row->time_ns))
            continue;
        call_times_add(&sums[row->zone].times,
                       &(struct call_times){row->calls, row->total_ns, row->first_ns, row->min_ns,
                                            row->max_ns, accumulator->rows++});
        sums[row->zone].used = true;
        sums[zone->parent].children_ns += row->total_ns;
    }
}

static bool sum_counts(const struct model *model, struct zone_sum *sums, struct error *error)
{
    const struct profile *profile = &model->profile;
    if (!profile_scan_zone_totals(profile, accumulate_counts,
                                  &(struct count_accumulator){model, sums, 0}, error))
        return false;
    for (struct zone_sum *sum = sums + 1; sum < sums + profile->zones.count; sum++)
        sum->self_ns = subtract_saturating(sum->times.sum_ns, sum->children_ns);
    return true;
}

static void sum_samples(void *context, const struct sample *samples, size_t count)
{
    struct zone_sum *sums = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        sums[sample->zone].self_ns += sample->weight_ns;
        sums[sample->zone].used = true;
    }
}

static void build_tree(struct zone_tree *zones, const struct model *model, struct zone_sum *sums)
{
    const struct zone *rows = model->profile.zones.items;
    zone_id count = (zone_id)model->profile.zones.count;
    for (zone_id id = count; --id;)
        sums[rows[id].parent].used |= sums[id].used;
    CLEANUP(string_pool_deinit) struct string_pool seen = {};
    for (zone_id id = 1; id < count; id++) {
        if (!sums[id].used)
            continue;
        const char *label = get_zone_label(model, id);
        uint32_t name = string_pool_add(&seen, *label ? label : "[unknown]") - 1;
        if (name == zones->names.count)
            array_push(&zones->names, (struct zone_name){.name = label});
        node_id node = rows[id].parent ? zones->node_of_zone[rows[id].parent]
                                       : tree_intern_child(&zones->tree, 0, rows[id].thread);
        if (!rows[id].parent || zones->tree.nodes.items[node].label != name)
            node = tree_intern_child(&zones->tree, node, name);
        zones->node_of_zone[id] = node;
        tree_add_self(&zones->tree, node, &(struct cost){.weight = sums[id].self_ns});
    }
    tree_finish(&zones->tree);
    zones->times = allocate(zones->tree.nodes.count, sizeof *zones->times);
    for (zone_id id = 1; id < count; id++)
        call_times_add(&zones->times[zones->node_of_zone[id]], &sums[id].times);
}

static void compute_name_totals(struct zone_tree *zones)
{
    const struct tree *tree = &zones->tree;
    uint32_t thread_key = (uint32_t)zones->names.count;
    AUTO_FREE uint32_t *keys = allocate(tree->nodes.count, sizeof *keys);
    AUTO_FREE struct cost *totals = allocate(thread_key + 1, sizeof *totals);
    for (node_id id = 1; id < tree->nodes.count; id++) {
        const struct tree_node *node = &tree->nodes.items[id];
        keys[id] = node->parent ? node->label : thread_key;
        if (node->parent) {
            call_times_add(&zones->names.items[node->label].times, &zones->times[id]);
            zones->names.items[node->label].self_ns += tree_get_self(tree, id)->weight;
        }
    }
    tree_sum_by_key(tree, keys, totals, thread_key + 1);
    for (uint32_t i = 0; i < thread_key; i++) {
        zones->names.items[i].total_ns = totals[i].weight;
        array_push(&zones->ranks,
                   (struct rank){totals[i].weight, zones->names.items[i].self_ns, i});
    }
    ranking_sort(&zones->ranks);
}

bool zone_tree_init(struct zone_tree *zones, const struct model *model,
                    const struct selection *selection, struct error *error)
{
    size_t count = model->profile.zones.count;
    *zones = (struct zone_tree){.node_of_zone = allocate(count, sizeof *zones->node_of_zone),
                                .sampled = selection_has_ranges(selection) || selection->focus ||
                                           selection->ignore};
    tree_init(&zones->tree);
    AUTO_FREE struct zone_sum *sums = allocate(count, sizeof *sums);
    if (zones->sampled ? !model_scan_samples(model, sum_samples, sums, error)
                       : !sum_counts(model, sums, error))
        return false;
    build_tree(zones, model, sums);
    compute_name_totals(zones);
    if (selection->sort == SORT_SELF) {
        tree_sort_by_self(&zones->tree);
        ranking_swap_weights(&zones->ranks);
    }
    return true;
}

void zone_tree_deinit(struct zone_tree *zones)
{
    tree_deinit(&zones->tree);
    free(zones->times);
    free(zones->node_of_zone);
    free(zones->names.items);
    free(zones->ranks.items);
}

static int compare_edges(const void *left, const void *right)
{
    const struct zone_edge *a = left, *b = right;
    if (a->total_ns != b->total_ns)
        return COMPARE(b->total_ns, a->total_ns);
    return a->callee != b->callee ? COMPARE(a->callee, b->callee) : COMPARE(a->caller, b->caller);
}

void collect_zone_edges(const struct zone_tree *zones, zone_edge_array *edges)
{
    const struct tree *tree = &zones->tree;
    const struct tree_node *nodes = tree->nodes.items;
    TABLE_KEYED_BEFORE(struct zone_edge, calls) found = {};
    AUTO_FREE uint32_t *keys = allocate(tree->nodes.count, sizeof *keys);
    /* Thread nodes have key 0. */
    for (node_id id = 1; id < tree->nodes.count; id++) {
        if (!nodes[id].parent)
            continue;
        uint32_t caller = nodes[id].depth > 2 ? nodes[nodes[id].parent].label : NOT_FOUND;
        keys[id] = table_intern(&found, &(struct zone_edge){caller, nodes[id].label, 0, 0}) + 1;
        found.items[keys[id] - 1].calls += zones->times[id].calls;
    }
    AUTO_FREE struct cost *totals = allocate(found.count + 1, sizeof *totals);
    tree_sum_by_key(tree, keys, totals, found.count + 1);
    for (size_t i = 0; i < found.count; i++)
        found.items[i].total_ns = totals[i + 1].weight;
    array_append(edges, found.items, found.count);
    table_deinit(&found);
    array_sort(edges, compare_edges);
}

struct function_accumulator {
    const struct zone_tree *zones;
    const struct model *model;
    TABLE_KEYED_BEFORE(struct zone_function, cost) rows;
};

static void accumulate_functions(void *context, const struct sample *samples, size_t count)
{
    struct function_accumulator *accumulator = context;
    const struct model *model = accumulator->model;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        node_id node = accumulator->zones->node_of_zone[sample->zone];
        if (!node)
            continue;
        struct zone_function key = {
            .name = accumulator->zones->tree.nodes.items[node].label,
            .function = model->calls.nodes.items[model->node_of_stack[sample->stack]].label};
        cost_add_sample(&table_intern_row(&accumulator->rows, &key)->cost, sample);
    }
}

static int compare_functions(const void *left, const void *right)
{
    const struct zone_function *a = left, *b = right;
    if (a->name != b->name)
        return COMPARE(a->name, b->name);
    return a->cost.weight != b->cost.weight ? COMPARE(b->cost.weight, a->cost.weight)
                                            : COMPARE(a->function, b->function);
}

bool collect_zone_functions(const struct zone_tree *zones, const struct model *model,
                            zone_function_array *functions, struct error *error)
{
    struct function_accumulator accumulator = {.zones = zones, .model = model};
    bool scanned = model_scan_samples(model, accumulate_functions, &accumulator, error);
    array_append(functions, accumulator.rows.items, accumulator.rows.count);
    table_deinit(&accumulator.rows);
    array_sort(functions, compare_functions);
    return scanned;
}
