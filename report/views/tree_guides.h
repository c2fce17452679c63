/* The branch lines of a call tree in text output. */
#ifndef CSAMP_REPORT_VIEWS_TREE_GUIDES_H
#define CSAMP_REPORT_VIEWS_TREE_GUIDES_H

#include "report/format/listing.h"
#include "report/model/tree.h"

/* Without --top, text output omits branches with less than this fraction of the time. */
constexpr double MIN_BRANCH_SHARE = 0.01;

/* The position of a listed node in the pruned tree. */
struct branch_info {
    uint32_t children, unbranched_rows; /* unbranched_rows counts up to the nearest fork */
    node_id last_child;
    bool forks_below;
};

/* `listed` and the result, which the caller frees, are indexed by node_id. */
struct branch_info *compute_branch_info(const struct tree *tree, const bool *listed);

/* The branch lines to the left of the names. A single child is not indented, so the width depends
 * on the number of forks and not on the depth. */
struct guides {
    ARRAY(char) text;
    ARRAY(size_t) length_at_depth;
};

/* Sets the guides of the next cell. Call it for each listed node in preorder. */
void list_guides(struct listing *listing, struct guides *guides, const struct tree_node *node,
                 bool forks, bool last);
void guides_deinit(struct guides *guides);

void print_tree_legend(struct output *output, bool inverted);

#endif
