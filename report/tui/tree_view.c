/* Pages that show a tree with expandable nodes. */
#include "report/format/function_name.h"
#include "report/format/truncate.h"
#include "report/model/totals.h"
#include "report/tui/browser.h"

#include <inttypes.h>

/* In the call tree, nodes with at least this fraction of the total time start expanded. */
constexpr double MIN_EXPANDED_SHARE = 0.1;
/* Paths below this fraction of the total time get no callers, so that the inverted tree is cheap
 * enough to rebuild every second. */
constexpr double MIN_INVERTED_SHARE = 0.0002;
constexpr size_t PATH_NAME_COLUMNS = 40;
#define NO_ZONES_MESSAGE "There are no zones. Mark them with CSAMP_ZONE(); see man 3 csamp."

static const char *get_node_name(const struct browser *browser, const struct tree_node *node)
{
    if (browser->tab != PAGE_ZONES)
        return model_get_function_label(browser->model, node->label);
    return node->parent ? browser->zones.names.items[node->label].name
                        : model_get_thread_name(browser->model, node->label);
}

static void build_tree(struct browser *browser, struct tree_view *tree_view)
{
    const struct model *model = browser->model;
    tree_view->tree = &tree_view->owned_tree;
    if (browser->tab == PAGE_ZONES) {
        tree_view->tree = &browser->zones.tree;
        if (!zone_tree_init(&browser->zones, model, &browser->selection, &browser->message))
            tree_finish(&browser->zones.tree);
    } else if (browser->tab == PAGE_TREE) {
        tree_fold_recursion(&tree_view->owned_tree, &model->calls);
        if (model->sort == SORT_SELF)
            tree_sort_by_self(&tree_view->owned_tree);
    } else {
        CLEANUP(tree_deinit) struct tree folded;
        tree_fold_recursion(&folded, &model->calls);
        tree_invert(&tree_view->owned_tree, &folded,
                    (uint64_t)(MIN_INVERTED_SHARE * (double)model->total.weight));
        if (model->sort == SORT_TOTAL)
            sort_roots_by_function_total(&tree_view->owned_tree, model);
    }
}

static struct tree_view *get_current_tree_view(struct browser *browser)
{
    struct tree_view *tree_view = &browser->tree_views[browser->tab];
    if (tree_view->tree)
        return tree_view;
    build_tree(browser, tree_view);
    const struct model *model = browser->model;
    AUTO_FREE row_key *function_keys = allocate(model->profile.functions.count, sizeof(row_key));
    array_for_each(rank, &model->functions)
        function_keys[rank->id] = hash_function_key(model, rank->id);
    tree_view->keys = allocate(tree_view->tree->nodes.count, sizeof *tree_view->keys);
    tree_view->keys[0] = browser->tab;
    for (node_id id = 1; id < tree_view->tree->nodes.count; id++) {
        const struct tree_node *node = &tree_view->tree->nodes.items[id];
        row_key node_key = node->label;
        if (browser->tab != PAGE_ZONES)
            node_key = function_keys[node->label];
        else if (node->parent)
            node_key =
                hash_bytes(get_node_name(browser, node), strlen(get_node_name(browser, node)));
        tree_view->keys[id] = combine_keys(tree_view->keys[node->parent], node_key);
    }
    return tree_view;
}

void tree_view_invalidate_all(struct browser *browser)
{
    for (struct tree_view *tree_view = browser->tree_views;
         tree_view < browser->tree_views + TAB_COUNT; tree_view++) {
        tree_deinit(&tree_view->owned_tree);
        free(tree_view->keys);
        *tree_view = (struct tree_view){};
    }
    zone_tree_deinit(&browser->zones);
    browser->zones = (struct zone_tree){};
}

static bool is_node_expanded(const struct browser *browser, const struct tree_view *tree_view,
                             node_id id)
{
    uint32_t expansion = table_find(&browser->expansions, &tree_view->keys[id]);
    if (expansion != NOT_FOUND)
        return browser->expansions.items[expansion].is_expanded;
    return browser->tab == PAGE_ZONES ||
           (browser->tab == PAGE_TREE &&
            (double)tree_get_total(tree_view->tree, id)->weight >=
                MIN_EXPANDED_SHARE * (double)tree_get_total(tree_view->tree, 0)->weight);
}

static const char *format_zone_numbers(struct browser *browser, uint64_t total_weight,
                                       uint64_t self_weight, const struct call_times *times)
{
    struct page_content *content = &browser->content;
    const char *calls = "";
    if (times->calls)
        calls = content_format_text(content, "%" PRIu64 " %9.3f %9.3f", times->calls,
                                    (double)times->sum_ns / (double)times->calls / 1e6,
                                    (double)times->max_ns / 1e6);
    return content_format_text(content, "%8s %8s %29s",
                               format_amount(browser->model, total_weight).text,
                               format_amount(browser->model, self_weight).text, calls);
}

static void set_node_cells(struct browser *browser, const struct tree_node *node, struct row *row)
{
    const struct model *model = browser->model;
    const struct tree *tree = get_current_tree_view(browser)->tree;
    uint64_t self_weight = tree_get_self(tree, row->id)->weight;
    if (browser->tab == PAGE_ZONES) {
        row->numbers =
            format_zone_numbers(browser, row->weight, self_weight, &browser->zones.times[row->id]);
        return;
    }
    uint64_t parent_weight = tree_get_total(tree, node->parent)->weight;
    double last_column_percent = browser->tab == PAGE_TREE
                                     ? compute_percent(self_weight, model->total.weight)
                                     : compute_percent(row->weight, parent_weight);
    row->function = node->label;
    row->detail = model_get_function_module(model, node->label);
    row->numbers = content_format_text(&browser->content, "%5.1f%% %8s %5.1f%%",
                                       compute_percent(row->weight, model->total.weight),
                                       format_amount(model, row->weight).text, last_column_percent);
}

static void set_tree_headings(struct browser *browser)
{
    struct page_content *content = &browser->content;
    bool is_top_down = browser->tab == PAGE_TREE;
    if (browser->tab == PAGE_ZONES) {
        content->numbers_heading = " total s   self s     calls   mean ms    max ms";
        content->name_heading = "thread, then its zones";
        return;
    }
    content->numbers_heading =
        content_format_text(content, "%6s %8s %6s", is_top_down ? "total" : "of all",
                            get_amount_heading(browser->model), is_top_down ? "self" : "parent");
    content->name_heading =
        is_top_down ? "function, then what it calls" : "function, then its callers";
    content->full_bar_weight = browser->model->total.weight;
}

void build_tree_page(struct browser *browser)
{
    const struct tree_view *tree_view = get_current_tree_view(browser);
    if (browser->tab == PAGE_ZONES && browser->model->profile.zones.count < 2) {
        content_add_paragraph(browser, NO_ZONES_MESSAGE);
        return;
    }
    set_tree_headings(browser);
    bool is_expanded = true;
    for (node_id id = 0; (id = tree_get_next_node(tree_view->tree, id, is_expanded));) {
        const struct tree_node *node = &tree_view->tree->nodes.items[id];
        is_expanded = is_node_expanded(browser, tree_view, id);
        struct row row = {.key = tree_view->keys[id],
                          .id = id,
                          .weight = tree_get_total(tree_view->tree, id)->weight,
                          .depth = node->depth - 1,
                          .expander = (node->first_child ? "+-" : "  ")[is_expanded],
                          .name = get_node_name(browser, node)};
        set_node_cells(browser, node, &row);
        array_push(&browser->content.rows, row);
    }
}

void tree_view_set_expanded(struct browser *browser, node_id node, bool is_expanded)
{
    struct expansion expansion = {.key = get_current_tree_view(browser)->keys[node]};
    table_intern_row(&browser->expansions, &expansion)->is_expanded = is_expanded;
}

void tree_view_select_node(struct browser *browser, node_id node)
{
    const struct tree_view *tree_view = get_current_tree_view(browser);
    browser_get_page(browser)->cursor_key = tree_view->keys[node];
    while ((node = tree_view->tree->nodes.items[node].parent))
        tree_view_set_expanded(browser, node, true);
}

node_id tree_view_find_match(struct browser *browser, node_id from, int direction)
{
    const struct tree *tree = get_current_tree_view(browser)->tree;
    node_id first = 0, previous = 0, last = 0, max_time_node = 0;
    bool is_past_start = false;
    for (node_id id = 0; (id = tree_get_next_node(tree, id, true));) {
        is_past_start |= id == from;
        if (!browser_is_search_match(browser, get_node_name(browser, &tree->nodes.items[id])))
            continue;
        if (is_past_start && direction > 0 && id != from)
            return id;
        if (!max_time_node ||
            tree_get_total(tree, id)->weight > tree_get_total(tree, max_time_node)->weight)
            max_time_node = id;
        first = first ? first : id;
        previous = is_past_start ? previous : id;
        last = id;
    }
    return !direction ? max_time_node : direction > 0 ? first : previous ? previous : last;
}

char *tree_view_format_path(struct browser *browser, node_id node, size_t columns)
{
    const struct tree_node *nodes = get_current_tree_view(browser)->tree->nodes.items;
    const char *arrow = browser->tab == PAGE_CALLERS ? " < " : " > ";
    char *path = string_copy("");
    for (node_id id = node; id && get_display_width(path) <= columns; id = nodes[id].parent) {
        AUTO_FREE char *suffix = path;
        AUTO_FREE char *name =
            truncate_function_name(get_node_name(browser, &nodes[id]), PATH_NAME_COLUMNS);
        path = string_format("%s%s%s", name, id == node ? "" : arrow, suffix);
    }
    AUTO_FREE char *full_path = path;
    return truncate_path(full_path, columns);
}
