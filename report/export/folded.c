/* Folded stacks: one line per stack, root first, with its weight as an integer number of
 * periods, bytes or faults. */
#include "common/base/text.h"
#include "report/export/exports.h"
#include "report/model/totals.h"

#include <inttypes.h>

/* Labels are IDs in `names`, so stacks with identical text share an output line. */
struct label_builder {
    const struct model *model;
    struct string_pool names;
    stack_frame_array frames;
};

static string_id intern_name(struct label_builder *label_builder, const char *name)
{
    AUTO_FREE char *printable = text_escape(*name ? name : "?");
    for (char *cursor = printable; (cursor = strchr(cursor, ';'));)
        *cursor = ':';
    return string_pool_add(&label_builder->names, printable);
}

static void append_name_labels(void *context, location_id location, id_array *labels)
{
    struct label_builder *label_builder = context;
    model_get_location_frames(label_builder->model, location, &label_builder->frames);
    for (size_t i = label_builder->frames.count; i--;) {
        function_id function = label_builder->frames.items[i].function;
        array_push(labels, intern_name(label_builder,
                                       model_get_function_label(label_builder->model, function)));
    }
}

/* Returns a flag per node: true for the `top` nodes with the most self time, or for all nodes with
 * self time if `top` is 0. The caller frees the array. */
static bool *select_top_nodes(const struct tree *tree, size_t top)
{
    AUTO_ARRAY ranking ranks = {};
    for (node_id id = 1; id < tree->nodes.count; id++)
        if (tree_get_self(tree, id)->weight)
            array_push(&ranks, (struct rank){.weight = tree_get_self(tree, id)->weight, .id = id});
    if (top && top < ranks.count) {
        ranking_sort(&ranks);
        ranks.count = top;
    }
    bool *is_selected = allocate(tree->nodes.count, sizeof *is_selected);
    array_for_each(rank, &ranks)
        is_selected[rank->id] = true;
    return is_selected;
}

bool export_folded(struct report *report, struct error *)
{
    const struct model *model = &report->model;
    struct label_builder label_builder = {.model = model};
    CLEANUP(tree_deinit) struct tree tree;
    free(model_build_tree(model, &tree, append_name_labels, &label_builder));
    AUTO_FREE bool *is_selected = select_top_nodes(&tree, report->request->top);

    AUTO_ARRAY byte_array line = {};
    AUTO_ARRAY ARRAY(size_t) length_at_depth = {};
    /* The rounding error of each line carries to the next, so every subtree's weight is correct to
     * within one unit. */
    uint64_t unit = model->metric == METRIC_TIME ? model->period_ns : 1, remainder = unit / 2;
    for (node_id id = 0; (id = tree_get_next_node(&tree, id, true));) {
        const struct tree_node *node = &tree.nodes.items[id];
        const char *name = string_pool_get(&label_builder.names, node->label);
        array_extend_to(&length_at_depth, node->depth + 1);
        line.count = length_at_depth.items[node->depth - 1];
        if (node->depth > 1)
            array_push(&line, ';');
        array_append(&line, name, strlen(name));
        length_at_depth.items[node->depth] = line.count;
        if (!is_selected[id])
            continue;
        remainder += tree_get_self(&tree, id)->weight;
        if (remainder >= unit) {
            fwrite(line.items, 1, line.count, report->output.file);
            fprintf(report->output.file, " %" PRIu64 "\n", remainder / unit);
        }
        remainder %= unit;
    }
    string_pool_deinit(&label_builder.names);
    free(label_builder.frames.items);
    return true;
}
