/* The page's JSON data for zones. */
#include "common/base/text.h"
#include "report/analysis/zone_seconds.h"
#include "report/html/page_data.h"

#include <inttypes.h>

static void write_zone_node(struct json *json, const struct model *model,
                            const struct zone_tree *zones, node_id id, struct string_pool *names,
                            const zone_second_array *seconds)
{
    const struct tree_node *node = &zones->tree.nodes.items[id];
    json_begin_object(json, nullptr);
    json_write_count(json, "depth", node->depth - 1);
    AUTO_FREE char *name =
        node->parent ? string_copy(zones->names.items[node->label].name)
                     : string_format("%s (%" PRIu32 ")", model_get_thread_name(model, node->label),
                                     model->profile.threads.items[node->label].tid);
    json_write_count(json, "label", string_pool_add(names, name));
    json_write_count(json, "calls", zones->times[id].calls);
    json_write_count(json, "total", tree_get_total(&zones->tree, id)->weight);
    json_write_count(json, "self", tree_get_self(&zones->tree, id)->weight);
    json_write_count(json, "sum", zones->times[id].sum_ns);
    json_write_count(json, "longest", zones->times[id].max_ns);
    json_begin_array(json, "seconds");
    array_for_each(second, seconds) {
        json_write_count(json, nullptr, second->from_ns);
        json_write_count(json, nullptr, second->to_ns);
        json_write_count(json, nullptr, second->calls);
        json_write_count(json, nullptr, second->total_ns);
        json_write_count(json, nullptr, second->max_ns);
    }
    json_end_array(json);
    json_end_object(json);
}

bool write_page_zones(struct report *report, struct error *error)
{
    const struct model *model = &report->model;
    struct json *json = &report->output.json;
    CLEANUP(zone_tree_deinit) struct zone_tree zones = {};
    if (model->profile.zones.count < 2)
        return true;
    if (!zone_tree_init(&zones, model, &report->request->selection, error))
        return false;
    CLEANUP(string_pool_deinit) struct string_pool names = {};
    zone_second_array *seconds = zone_seconds_create(&zones, model, error);
    if (!seconds)
        return false;
    json_begin_object(json, "zones");
    json_write_bool(json, "sampled", zones.sampled);
    json_begin_array(json, "nodes");
    for (node_id id = 0; (id = tree_get_next_node(&zones.tree, id, true));)
        write_zone_node(json, model, &zones, id, &names, &seconds[id]);
    json_end_array(json);
    CLEANUP(short_names_deinit) struct short_names short_names = {};
    for (string_id id = 0; id <= names.strings.count; id++)
        short_names_add(&short_names, string_pool_get(&names, id), SHORT_NAME_COLUMNS);
    short_names_build(&short_names);
    json_begin_array(json, "names");
    for (string_id id = 0; id <= names.strings.count; id++) {
        json_begin_object(json, nullptr);
        json_write_function_name(json, &short_names, id, string_pool_get(&names, id), "");
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    zone_seconds_destroy(seconds, &zones);
    return true;
}
