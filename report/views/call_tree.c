/* --tree and --callers. */
#include "report/model/totals.h"
#include "report/views/diff.h"
#include "report/views/tree_guides.h"

/* Without --top, text output truncates an unbranched chain to the root after this many callers. */
static constexpr int MAX_UNBRANCHED_CALLERS = 3;

static uint64_t get_pruning_threshold(const struct report *report)
{
    bool prunes = report->output.style == STYLE_TEXT && !report->request->top;
    return prunes ? (uint64_t)(MIN_BRANCH_SHARE * (double)report->model.total.weight) : 0;
}

/* A listing of one or more consecutive trees. */
struct tree_listing {
    struct report *report;
    bool inverted, pruned;
    uint64_t nodes_before; /* in earlier trees, so that IDs stay distinct */
    struct listing_column columns[20];
    struct listing listing;
};

static void begin_trees(struct tree_listing *trees, struct report *report, bool inverted)
{
    const struct model *model = &report->model;
    const struct listing_column columns[] = {
        {"id", nullptr, COLUMN_NUMBER, false},
        {"parent", nullptr, COLUMN_NUMBER, false},
        {"depth", nullptr, COLUMN_NUMBER, false},
        {"total_percent", inverted ? "of all" : "total", COLUMN_NUMBER, false},
        WEIGHT_COLUMN(model, "total_"),
        {"total_samples", nullptr, COLUMN_NUMBER, false},
        {"parent_percent", "parent", COLUMN_NUMBER, false},
        {"self_percent", "self", COLUMN_NUMBER, inverted},
        WEIGHT_DATA_COLUMN(model, "self_", inverted),
        FUNCTION_COLUMNS(inverted ? "function, then its callers" : "function", nullptr),
        STATE_COLUMNS(model),
    };
    static_assert(sizeof columns <= sizeof trees->columns, "tree_listing.columns is too small");
    *trees = (struct tree_listing){.report = report, .inverted = inverted};
    memcpy(trees->columns, columns, sizeof columns);
    listing_begin(&trees->listing, &report->output, inverted ? "callers" : "tree", trees->columns,
                  COUNT_OF(columns));
}

static void list_tree(struct tree_listing *trees, const struct tree *tree)
{
    const struct report *report = trees->report;
    const struct model *model = &report->model;
    const struct tree_node *nodes = tree->nodes.items;
    struct listing *listing = &trees->listing;
    bool inverted = trees->inverted;
    size_t top = report->request->top ? report->request->top : SIZE_MAX;
    AUTO_FREE bool *listed = tree_flag_top_nodes(tree, top, get_pruning_threshold(report), 0);
    AUTO_FREE struct branch_info *branches = compute_branch_info(tree, listed);
    CLEANUP(guides_deinit) struct guides guides = {};
    for (node_id id = 0; (id = tree_get_next_node(tree, id, listed[id]));) {
        const struct tree_node *node = &nodes[id];
        const struct branch_info *parent = &branches[node->parent];
        if (inverted && get_pruning_threshold(report) && !branches[id].forks_below &&
            branches[id].unbranched_rows > MAX_UNBRANCHED_CALLERS)
            listed[id] = false;
        trees->pruned |= !listed[id];
        if (!listed[id])
            continue;
        listing_add_count(listing, trees->nodes_before + id);
        listing_add_count(listing, node->parent ? trees->nodes_before + node->parent : 0);
        listing_add_count(listing, node->depth - 1);
        const struct cost *total = tree_get_total(tree, id);
        list_share(listing, model, total);
        listing_add_count(listing, total->samples);
        listing_add_percent(listing, total->weight,
                            node->parent ? tree_get_total(tree, node->parent)->weight
                                         : model->total.weight);
        list_share(listing, model, tree_get_self(tree, id));
        list_guides(listing, &guides, node, parent->children > 1, parent->last_child == id);
        list_function(listing, model, node->label);
        bool innermost = !inverted || node->depth == 1;
        list_state(listing, model, inverted ? total : tree_get_self(tree, id),
                   innermost ? model->by_function[node->label].system_call : 0);
    }
    trees->nodes_before += tree->nodes.count - 1;
}

static void end_trees(struct tree_listing *trees)
{
    struct report *report = trees->report;
    bool inverted = trees->inverted;
    listing_end(&trees->listing);
    print_tree_legend(&report->output, inverted);
    if (trees->pruned && !report->request->top)
        output_write_paragraph(&report->output,
                               "Branches under %g%%%s are omitted; --top 0 lists them.",
                               100 * MIN_BRANCH_SHARE, inverted ? " and long chains" : "");
    if (!report->model.has_stacks)
        output_write_paragraph(&report->output, "(no stacks; record without --flat or --classic)");
}

/* Returns the call tree, with direct recursion merged into one row for text output. */
static struct tree *get_display_tree(struct report *report, struct tree *folded)
{
    if (report->output.style != STYLE_TEXT)
        return &report->model.calls;
    tree_fold_recursion(folded, &report->model.calls);
    return folded;
}

bool write_tree(struct report *report, struct error *error)
{
    if (report->comparison)
        return write_tree_diff(report, error);
    CLEANUP(tree_deinit) struct tree folded = {};
    struct tree_listing trees;
    begin_trees(&trees, report, false);
    struct tree *tree = get_display_tree(report, &folded);
    if (report->model.sort == SORT_SELF)
        tree_sort_by_self(tree);
    list_tree(&trees, tree);
    end_trees(&trees);
    return true;
}

static void list_top_callers(struct tree_listing *trees)
{
    struct report *report = trees->report;
    const ranking *functions = &report->model.functions;
    size_t top = report->request->top;
    /* Each of the top N nodes has at least the self time of the Nth function. */
    uint64_t min_weight = top && top <= functions->count ? functions->items[top - 1].weight
                                                         : get_pruning_threshold(report);
    CLEANUP(tree_deinit) struct tree folded = {}, inverted;
    tree_invert(&inverted, get_display_tree(report, &folded), min_weight);
    if (report->model.sort == SORT_TOTAL)
        sort_roots_by_function_total(&inverted, &report->model);
    list_tree(trees, &inverted);
}

/* The full inverted tree has a node for almost every frame of every stack, so this builds the
 * subtree of one function at a time. */
static void list_all_callers(struct tree_listing *trees)
{
    const struct model *model = &trees->report->model;
    AUTO_FREE id_array *starts = allocate(model->profile.functions.count, sizeof *starts);
    for (node_id id = 1; id < model->calls.nodes.count; id++)
        array_push(&starts[model->calls.nodes.items[id].label], id);
    AUTO_ARRAY ranking functions = {};
    model_rank_functions(model, &functions);
    array_for_each(function, &functions) {
        CLEANUP(tree_deinit) struct tree inverted;
        tree_invert_subset(&inverted, &model->calls, &starts[function->id], 0);
        list_tree(trees, &inverted);
    }
    for (size_t i = 0; i < model->profile.functions.count; i++)
        free(starts[i].items);
}

bool write_callers(struct report *report, [[maybe_unused]] struct error *error)
{
    struct tree_listing trees;
    begin_trees(&trees, report, true);
    if (report->output.style != STYLE_TEXT && get_row_limit(report, SIZE_MAX) == SIZE_MAX)
        list_all_callers(&trees);
    else
        list_top_callers(&trees);
    end_trees(&trees);
    return true;
}
