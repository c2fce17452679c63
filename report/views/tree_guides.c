#include "report/views/tree_guides.h"

struct branch_info *compute_branch_info(const struct tree *tree, const bool *listed)
{
    const struct tree_node *nodes = tree->nodes.items;
    struct branch_info *branches = allocate(tree->nodes.count, sizeof *branches);
    for (node_id id = (node_id)tree->nodes.count; id--;)
        for (node_id child = nodes[id].first_child; child; child = nodes[child].next_sibling)
            if (listed[child]) {
                branches[id].last_child = child;
                branches[id].forks_below = branches[id].children++ || branches[child].forks_below;
            }
    for (node_id id = 1; id < tree->nodes.count; id++)
        if (nodes[id].parent && branches[nodes[id].parent].children == 1)
            branches[id].unbranched_rows = branches[nodes[id].parent].unbranched_rows + 1;
    return branches;
}

void list_guides(struct listing *listing, struct guides *guides, const struct tree_node *node,
                 bool forks, bool last)
{
    array_extend_to(&guides->length_at_depth, node->depth + 1);
    size_t length = guides->text.count = guides->length_at_depth.items[node->depth - 1];
    array_append(&guides->text, "+ ", sizeof "+ ");
    if (!forks)
        guides->text.items[length] = '\0';
    listing_set_guides(listing, guides->text.items);
    guides->text.items[length] = last ? ' ' : '|';
    guides->length_at_depth.items[node->depth] = length + (forks ? strlen("+ ") : 0);
}

void guides_deinit(struct guides *guides)
{
    array_deinit(&guides->text);
    array_deinit(&guides->length_at_depth);
}

void print_tree_legend(struct output *output, bool inverted)
{
    output_write_blank_line(output);
    output_write_paragraph(output, "Each row %s the one above it; + starts one of several %s.",
                           inverted ? "calls" : "is called by", inverted ? "callers" : "callees");
}
