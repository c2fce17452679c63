/* The page's JSON data for --diff. */
#include "report/html/page_data.h"

static void write_change(struct json *json, const char *key, const struct change *change)
{
    json_begin_object(json, key);
    json_write_number(json, "old", change->old_weight, 0);
    json_write_number(json, "new", change->new_weight, 0);
    json_write_number(json, "noise", change->margin, 0);
    json_write_string(json, "verdict", get_verdict_name(METRIC_TIME, change->verdict));
    json_end_object(json);
}

static void write_side(struct json *json, const char *key, const struct comparison *comparison,
                       const struct page_tree *tree, enum side side)
{
    AUTO_FREE double *self_weight = allocate(comparison->nodes.count, sizeof *self_weight);
    for (node_id id = 0; id < comparison->nodes.count; id++) {
        double total_weight = comparison->nodes.items[id].weight[side];
        self_weight[id] += total_weight;
        if (id)
            self_weight[comparison->calls.nodes.items[id].parent] -= total_weight;
    }
    page_tree_write_times(tree, json, key, self_weight);
}

void write_page_comparison(struct json *json, const struct comparison *comparison)
{
    CLEANUP(page_tree_deinit) struct page_tree tree;
    page_tree_init(&tree, &comparison->calls, json);
    write_side(json, "times", comparison, &tree, SIDE_NEW);
    json_begin_object(json, "comparison");
    json_write_count(json, "oldRuns", comparison->noise.runs[SIDE_OLD]);
    json_write_count(json, "newRuns", comparison->noise.runs[SIDE_NEW]);
    write_change(json, "whole", &comparison->overall);
    write_side(json, "oldTimes", comparison, &tree, SIDE_OLD);
    json_end_object(json);

    CLEANUP(short_names_deinit) struct short_names short_names = {};
    array_for_each(rank, &comparison->order)
        short_names_add(&short_names, comparison_get_name(comparison, rank->id),
                        SHORT_NAME_COLUMNS);
    short_names_build(&short_names);
    json_write_count(json, "functionCount", comparison->functions.count);
    json_begin_array(json, "functions");
    array_for_each(rank, &comparison->order) {
        const struct function_change *function = &comparison->functions.items[rank->id];
        json_begin_object(json, nullptr);
        json_write_function_name(json, &short_names, rank->id,
                                 comparison_get_name(comparison, rank->id),
                                 string_pool_get(&comparison->modules, function->module));
        json_begin_object(json, "change");
        write_change(json, "self", &function->self);
        write_change(json, "total", &function->total);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}
