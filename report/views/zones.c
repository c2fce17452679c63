/* --zones: each thread's tree and the totals by name. --zone: one zone with its callers and
 * callees. */
#include "report/analysis/zones.h"

#include "common/base/text.h"
#include "report/views/empty_result.h"
#include "report/views/games.h"

#include <inttypes.h>

static constexpr int THREAD_DEPTH = 1; /* thread nodes, which are not rows */
static constexpr int SCREEN_FUNCTIONS = 12;
static constexpr int NUMBERS_COLUMNS = 64; /* width of the numeric columns of a tree row */
static constexpr int READABLE_NAME_COLUMNS = 32;
static constexpr int MAX_TRUNCATED_COLUMNS = 4;
#define ZONE_RESOLUTION_MESSAGE                                                                    \
    "zones are counted once a second, so --from and --to have a resolution of 1 s"

struct zone_view {
    struct report *report;
    struct zone_tree zones;
    zone_edge_array edges;
    zone_function_array functions;
};

static void zone_view_deinit(struct zone_view *view)
{
    zone_tree_deinit(&view->zones);
    free(view->edges.items);
    free(view->functions.items);
}

static bool zone_view_init(struct zone_view *view, struct report *report, struct error *error)
{
    const struct selection *selection = &report->request->selection;
    *view = (struct zone_view){.report = report};
    if (!zone_tree_init(&view->zones, &report->model, selection, error))
        return false;
    collect_zone_edges(&view->zones, &view->edges);
    if (view->zones.sampled)
        output_write_paragraph(&report->output,
                               "(for this selection, times come from the samples)");
    else if (selection_has_time_bounds(selection))
        output_write_paragraph(&report->output, "(" ZONE_RESOLUTION_MESSAGE ")");
    return collect_zone_functions(&view->zones, &report->model, &view->functions, error);
}

static const char *get_zone_name(const struct zone_view *view, uint32_t name)
{
    return name == NOT_FOUND ? "[thread]" : view->zones.names.items[name].name;
}

/* clang-format off */
#define CALLS_COLUMN(view) {"calls", (view)->zones.sampled ? nullptr : "calls", COLUMN_NUMBER, false}
#define TIMES_COLUMNS(view)                                                                        \
    CALLS_COLUMN(view),                                                                            \
    DURATION_COLUMNS("total_seconds", "total", false),                                             \
    DURATION_COLUMNS("self_seconds", "self", false)
#define SINGLE_CALL_COLUMNS(hidden, is_compact)                                                       \
    DURATION_COLUMNS("first_seconds", "first", (hidden) || (is_compact)),                             \
    DURATION_COLUMNS("min_seconds", "min", (hidden) || (is_compact)),                                 \
    DURATION_COLUMNS("mean_seconds", "mean", hidden),                                              \
    DURATION_COLUMNS("max_seconds", "max", hidden)
/* clang-format on */

static void list_calls(struct listing *listing, const struct zone_view *view, uint64_t calls)
{
    if (view->zones.sampled)
        listing_add_text(listing, nullptr);
    else
        listing_add_count(listing, calls);
}

static void list_times(struct listing *listing, const struct zone_view *view, uint64_t calls,
                       uint64_t total_ns, uint64_t self_ns)
{
    list_calls(listing, view, calls);
    list_duration(listing, total_ns, true);
    list_duration(listing, self_ns, true);
}

static void list_call_durations(struct listing *listing, const struct call_times *times)
{
    list_duration(listing, times->first_ns, times->first_ns);
    list_duration(listing, times->min_ns, times->min_ns);
    list_duration(listing, times->sum_ns / MAX(times->calls, 1), times->calls && times->sum_ns);
    list_duration(listing, times->max_ns, times->max_ns);
}

static void list_node(struct listing *listing, const struct zone_view *view, node_id id,
                      thread_id thread)
{
    const struct model *model = &view->report->model;
    const struct tree *tree = &view->zones.tree;
    const struct tree_node *node = &tree->nodes.items[id];
    uint64_t total_ns = tree_get_total(tree, id)->weight;
    listing_add_text(listing, model_get_thread_name(model, thread));
    listing_add_count(listing, model->profile.threads.items[thread].tid);
    listing_add_count(listing, id);
    listing_add_count(listing, node->depth > 2 ? node->parent : 0);
    listing_add_count(listing, node->depth - 2);
    list_times(listing, view, view->zones.times[id].calls, total_ns,
               tree_get_self(tree, id)->weight);
    listing_add_percent(listing, total_ns, tree_get_total(tree, node->parent)->weight);
    list_call_durations(listing, &view->zones.times[id]);
    listing_set_indent(listing, node->depth - 2);
    listing_add_text(listing, get_zone_name(view, node->label));
}

static bool has_visible_child(const struct tree *tree, node_id parent, const bool *shown)
{
    for (node_id id = tree->nodes.items[parent].first_child; id;
         id = tree->nodes.items[id].next_sibling)
        if (shown[id])
            return true;
    return false;
}

/* Returns true if the zone names need the width of the `first` and `min` columns. */
static bool needs_compact_layout(const struct zone_view *view, const bool *shown)
{
    const struct output *output = &view->report->output;
    size_t widest = 0;
    array_for_each(node, &view->zones.tree.nodes)
        if (node->depth > THREAD_DEPTH && shown[node - view->zones.tree.nodes.items]) {
            size_t name = strnlen(get_zone_name(view, node->label), READABLE_NAME_COLUMNS);
            widest = MAX(widest, node->depth - 2 + name);
        }
    return output->style == STYLE_TEXT && !view->zones.sampled &&
           widest + NUMBERS_COLUMNS > output->columns + MAX_TRUNCATED_COLUMNS;
}

/* Text has a table for each thread; the other styles have one for all. */
static void list_trees(const struct zone_view *view)
{
    struct report *report = view->report;
    struct output *output = &report->output;
    const struct tree *tree = &view->zones.tree;
    size_t count = 0;
    array_for_each(node, &tree->nodes)
        count += node->depth > THREAD_DEPTH;
    size_t listed = get_row_limit(report, count);
    AUTO_FREE bool *shown = tree_flag_top_nodes(tree, listed, 0, THREAD_DEPTH);
    bool is_compact = needs_compact_layout(view, shown);
    const struct listing_column columns[] = {
        {"thread", nullptr, COLUMN_TEXT, false},
        {"tid", nullptr, COLUMN_NUMBER, false},
        {"id", nullptr, COLUMN_NUMBER, false},
        {"parent", nullptr, COLUMN_NUMBER, false},
        {"depth", nullptr, COLUMN_NUMBER, false},
        TIMES_COLUMNS(view),
        {"parent_percent", "parent", COLUMN_NUMBER, false},
        SINGLE_CALL_COLUMNS(view->zones.sampled, is_compact),
        {"name", "zone", COLUMN_FUNCTION, false},
    };
    bool by_thread = output->style == STYLE_TEXT;
    struct listing listing;
    if (!by_thread)
        listing_begin(&listing, output, "tree", columns, COUNT_OF(columns));
    for (node_id root = tree->nodes.items[0].first_child; root;
         root = tree->nodes.items[root].next_sibling) {
        if (!has_visible_child(tree, root, shown))
            continue;
        thread_id thread = tree->nodes.items[root].label;
        output_write_heading(output, "%s (%" PRIu32 ")",
                             model_get_thread_name(&report->model, thread),
                             report->model.profile.threads.items[thread].tid);
        if (by_thread)
            listing_begin(&listing, output, "tree", columns, COUNT_OF(columns));
        for (node_id id = tree_get_next_node(tree, root, true); tree->nodes.items[id].parent;
             id = tree_get_next_node(tree, id, shown[id]))
            if (shown[id])
                list_node(&listing, view, id, thread);
        if (by_thread)
            listing_end(&listing);
        output_write_blank_line(output);
    }
    if (!by_thread)
        listing_end(&listing);
    print_omitted_count(report, listed, count);
    if (is_compact)
        output_write_paragraph(output,
                               "(--zone NAME, or a wider terminal, adds the first and min times)");
}

/* Lists the name with index `name_filter`, or all names if that is NOT_FOUND. */
static void list_names(const struct zone_view *view, uint32_t name_filter)
{
    struct report *report = view->report;
    const struct listing_column columns[] = {
        TIMES_COLUMNS(view),
        SINGLE_CALL_COLUMNS(view->zones.sampled ||
                                (name_filter == NOT_FOUND && report->output.style == STYLE_TEXT),
                            false),
        {"name", "zone", COLUMN_FUNCTION, false},
        {nullptr, name_filter == NOT_FOUND ? "top function" : nullptr, COLUMN_FUNCTION, false},
    };
    AUTO_FREE function_id *hottest = allocate(view->zones.names.count + 1, sizeof *hottest);
    for (size_t i = view->functions.count; i--;) {
        const struct zone_function *row = &view->functions.items[i];
        /* In a short zone, the instrumentation overhead would always rank first. */
        const char *module = model_get_function_module(&report->model, row->function);
        if (!text_starts_with(module, "libcsamp.") && !text_starts_with(module, "libcsamp-frames."))
            hottest[row->name] = row->function;
    }
    size_t count = name_filter == NOT_FOUND ? view->zones.ranks.count : !report->empty;
    size_t listed = get_row_limit(report, count);
    struct listing listing;
    listing_begin(&listing, &report->output, "zones", columns, COUNT_OF(columns));
    for (size_t i = 0; i < listed; i++) {
        uint32_t id = name_filter == NOT_FOUND ? view->zones.ranks.items[i].id : name_filter;
        const struct zone_name *name = &view->zones.names.items[id];
        list_times(&listing, view, name->times.calls, name->total_ns, name->self_ns);
        list_call_durations(&listing, &name->times);
        listing_add_text(&listing, name->name);
        listing_add_text(&listing, hottest[id]
                                       ? model_get_function_label(&report->model, hottest[id])
                                       : nullptr);
    }
    listing_end(&listing);
    print_omitted_count(report, listed, count);
}

enum direction { EDGES_ALL, EDGES_CALLERS, EDGES_CALLEES };

static void list_edges(const struct zone_view *view, enum direction direction, uint32_t name)
{
    static const char *const keys[] = {"edges", "callers", "callees"};
    const struct listing_column columns[] = {
        CALLS_COLUMN(view),
        DURATION_COLUMNS("total_seconds", "total", false),
        {"zone_percent", "share", COLUMN_NUMBER, direction == EDGES_ALL},
        {direction == EDGES_ALL ? "caller" : "name", "called from", COLUMN_FUNCTION,
         direction == EDGES_CALLEES},
        {direction == EDGES_ALL ? "callee" : "name", "calls into", COLUMN_FUNCTION,
         direction == EDGES_CALLERS},
    };
    bool any = false;
    array_for_each(edge, &view->edges)
        any |= edge->caller == name;
    if (!any && direction == EDGES_CALLEES && view->report->output.style == STYLE_TEXT)
        return;
    output_write_blank_line(&view->report->output);
    struct listing listing;
    listing_begin(&listing, &view->report->output, keys[direction], columns, COUNT_OF(columns));
    size_t remaining_count = get_row_limit(view->report, view->edges.count);
    array_for_each(edge, &view->edges) {
        if (direction != EDGES_ALL &&
            name != (direction == EDGES_CALLERS ? edge->callee : edge->caller))
            continue;
        if (view->report->request->top && !remaining_count--)
            break;
        list_calls(&listing, view, edge->calls);
        list_duration(&listing, edge->total_ns, true);
        listing_add_percent(&listing, edge->total_ns,
                            direction == EDGES_ALL ? 0 : view->zones.names.items[name].total_ns);
        listing_add_text(&listing, get_zone_name(view, edge->caller));
        listing_add_text(&listing, get_zone_name(view, edge->callee));
    }
    listing_end(&listing);
}

/* Lists the functions sampled in the name with index `name_filter`, or in all names if that is
 * NOT_FOUND. */
static void list_functions(const struct zone_view *view, uint32_t name_filter)
{
    struct report *report = view->report;
    const struct listing_column columns[] = {
        {"zone", nullptr, COLUMN_TEXT, false},
        {"self_samples", "samples", COLUMN_NUMBER, false},
        DURATION_COLUMNS("self_seconds", "self", false),
        FUNCTION_COLUMNS("function", "module"),
    };
    bool on_screen = report->output.style == STYLE_TEXT && !report->request->top;
    size_t limit = on_screen ? SCREEN_FUNCTIONS : get_row_limit(report, SIZE_MAX), count = 0;
    struct listing listing;
    listing_begin(&listing, &report->output, "functions", columns, COUNT_OF(columns));
    array_for_each(row, &view->functions) {
        if ((name_filter != NOT_FOUND && row->name != name_filter) || count++ >= limit)
            continue;
        listing_add_text(&listing, get_zone_name(view, row->name));
        listing_add_count(&listing, row->cost.samples);
        list_duration(&listing, row->cost.weight, true);
        list_function(&listing, &report->model, row->function);
    }
    listing_end(&listing);
    print_omitted_count(report, MIN(limit, count), count);
}

bool has_zones(struct report *report, struct error *error)
{
    const struct selection *selection = &report->request->selection;
    if (report->model.profile.zones.count < 2)
        return fail(error, "the profile has no zones; use CSAMP_ZONE() or -finstrument-functions, "
                           "and link with libcsamp (see man 3 csamp)");
    if (!selection_has_filters(selection))
        return true;
    CLEANUP(zone_tree_deinit) struct zone_tree zones;
    if (!zone_tree_init(&zones, &report->model, selection, error))
        return false;
    if (!zones.names.count && !zones.sampled && selection->to_ns &&
        selection->to_ns - selection->from_ns < NS_PER_SECOND)
        return fail(error, "no zones match the selection: " ZONE_RESOLUTION_MESSAGE
                           "; extend the time range");
    return zones.names.count || fail_empty_selection(report, "zones", error);
}

bool write_zones(struct report *report, struct error *error)
{
    CLEANUP(zone_view_deinit) struct zone_view view;
    if (!zone_view_init(&view, report, error))
        return false;
    list_trees(&view);
    if (report->output.style == STYLE_CSV)
        return true;
    output_write_heading(&report->output, "By name, in all threads");
    list_names(&view, NOT_FOUND);
    if (report->output.style == STYLE_JSON) {
        list_edges(&view, EDGES_ALL, NOT_FOUND);
        list_functions(&view, NOT_FOUND);
    }
    return true;
}

/* The name of a C++ function also matches without its parameter list. */
static bool zone_name_matches(const char *name, const char *requested)
{
    size_t length = strlen(requested);
    return strncmp(name, requested, length) == 0 && (!name[length] || name[length] == '(');
}

static uint32_t find_zone(const struct zone_tree *zones, const char *requested)
{
    uint32_t found = NOT_FOUND;
    array_for_each(rank, &zones->ranks) {
        const char *name = zones->names.items[rank->id].name;
        if (strcmp(name, requested) == 0 ||
            (found == NOT_FOUND && zone_name_matches(name, requested)))
            found = rank->id;
    }
    return found;
}

bool check_zone(struct report *report, struct error *error)
{
    const char *requested = report->request->view_argument;
    CLEANUP(zone_tree_deinit) struct zone_tree zones;
    if (!zone_tree_init(&zones, &report->model, &report->request->selection, error))
        return false;
    return find_zone(&zones, requested) != NOT_FOUND ||
           fail(error, "no zone '%s' in the selection; --zones lists them", requested);
}

bool write_zone(struct report *report, struct error *error)
{
    CLEANUP(zone_view_deinit) struct zone_view view;
    if (!zone_view_init(&view, report, error))
        return false;
    uint32_t name = report->empty ? 0 : find_zone(&view.zones, report->request->view_argument);
    list_names(&view, name);
    if (report->output.style == STYLE_CSV)
        return true;
    list_edges(&view, EDGES_CALLERS, name);
    list_edges(&view, EDGES_CALLEES, name);
    output_write_blank_line(&report->output);
    list_functions(&view, name);
    return true;
}
