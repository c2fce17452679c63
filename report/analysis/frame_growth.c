/* Each sample is assigned to the first of these that applies: a subtree whose growth is diffuse, a
 * module whose growth is diffuse, or its own function. */
#include "report/analysis/frame_growth.h"

/* An entry is listed if its increase is at least the frame's increase divided by this. */
static constexpr int ENTRY_SHARE_DIVISOR = 20;
/* A subtree is considered if its increase is at least the frame's increase divided by this. */
static constexpr int SUBTREE_SHARE_DIVISOR = 5;
/* A callee that has this percentage of a subtree's increase is a more specific root. */
static constexpr int DOMINANT_CALLEE_PERCENT = 80;

/* One node of the frame's call tree. */
struct frame_node {
    node_id node;
    uint64_t total_ns;
    int64_t increase_ns, max_callee_increase_ns;
    node_id max_callee;
    node_id subtree_root; /* the candidate subtree that contains it, or 0 */
};

typedef TABLE(struct frame_node, sizeof(node_id)) frame_node_table;

/* The self time of one function within one scope. */
struct scope_function {
    uint32_t scope_id; /* a node_id, module_id or function_id */
    function_id function;
    uint64_t ns;
};

struct scope_total {
    uint32_t scope_id;
    uint32_t function_count;
    function_id hottest_function;
    uint64_t ns;
    int64_t hottest_increase_ns;
};

struct growth_search {
    const struct frame_analysis *analysis;
    thread_id thread;
    uint64_t typical_frame_count;
    int64_t increase_ns; /* of the frame's sampled CPU time */
    frame_node_table nodes;
    ARRAY(const struct activity *) unassigned;
    ARRAY(struct grown_function) entries;
    id_array entry_scope_ids;
};

static const struct function *get_function(const struct growth_search *search, function_id id)
{
    return &search->analysis->model->profile.functions.items[id];
}

static struct frame_node *get_frame_node(const struct growth_search *search, node_id id)
{
    return &search->nodes.items[table_find(&search->nodes, &id)];
}

static void build_frame_tree(struct growth_search *search)
{
    const struct frame_analysis *analysis = search->analysis;
    array_for_each(activity, &search->unassigned)
        for (node_id id = (*activity)->node; id; id = get_path_node(analysis, id)->parent)
            table_intern_row(&search->nodes, &(struct frame_node){.node = id})->total_ns +=
                (*activity)->ns;
    array_for_each(node, &search->nodes) {
        node->increase_ns =
            compute_increase(node->total_ns, analysis->paths.items[node->node].typical_cpu_ns,
                             search->typical_frame_count);
        node_id parent_id = get_path_node(analysis, node->node)->parent;
        struct frame_node *parent = parent_id ? get_frame_node(search, parent_id) : nullptr;
        if (!parent) {
            search->increase_ns = node->increase_ns;
        } else if (node->increase_ns > parent->max_callee_increase_ns) {
            parent->max_callee_increase_ns = node->increase_ns;
            parent->max_callee = node->node;
        }
    }
}

static bool is_subtree_root(const struct growth_search *search, const struct frame_node *node)
{
    const struct frame_analysis *analysis = search->analysis;
    const struct tree_node *path = get_path_node(analysis, node->node);
    int64_t min_ns = search->increase_ns / SUBTREE_SHARE_DIVISOR;
    if (path->depth < 2 || node->increase_ns < min_ns || !node->max_callee ||
        !*model_get_function_module(analysis->model, path->label))
        return false;
    /* A function that has most of the typical CPU time is the frame loop, or a caller of it. */
    bool is_frame_loop = analysis->paths.items[node->node].typical_cpu_ns >
                         analysis->threads[search->thread].sampled_cpu_ns / 2;
    if (is_frame_loop)
        return node->max_callee_increase_ns < min_ns && path->depth > 2;
    bool has_unnamed_callee =
        get_function(search, get_path_node(analysis, node->max_callee)->label)->unnamed &&
        !get_function(search, path->label)->unnamed &&
        get_function(search, get_path_node(analysis, node->max_callee)->label)->module !=
            get_function(search, path->label)->module;
    return has_unnamed_callee ||
           node->max_callee_increase_ns < node->increase_ns / 100 * DOMINANT_CALLEE_PERCENT;
}

static void assign_subtree_roots(struct growth_search *search)
{
    AUTO_ARRAY ranking order = {};
    array_for_each(node, &search->nodes)
        array_push(&order, (struct rank){.id = node->node});
    ranking_sort(&order); /* by ascending ID, so callers come first */
    array_for_each(rank, &order) {
        struct frame_node *node = get_frame_node(search, rank->id);
        node_id parent = get_path_node(search->analysis, rank->id)->parent;
        node->subtree_root = parent ? get_frame_node(search, parent)->subtree_root : 0;
        if (!node->subtree_root && is_subtree_root(search, node))
            node->subtree_root = node->node;
    }
}

/* Returns 0 if `activity` is in no scope of this kind. */
static uint32_t get_scope_id(const struct growth_search *search, enum growth_scope scope,
                             const struct activity *activity)
{
    function_id function = get_path_node(search->analysis, activity->node)->label;
    if (scope == GROWTH_SUBTREE)
        return get_frame_node(search, activity->node)->subtree_root;
    return scope == GROWTH_MODULE ? get_function(search, function)->module : function;
}

static uint64_t get_typical_ns(const struct growth_search *search, enum growth_scope scope,
                               uint32_t scope_id)
{
    const struct frame_analysis *analysis = search->analysis;
    uint64_t sum_ns = 0;
    if (scope == GROWTH_SUBTREE) {
        sum_ns = analysis->paths.items[scope_id].typical_cpu_ns;
    } else {
        const self_time_table *times =
            scope == GROWTH_MODULE ? &analysis->typical_modules : &analysis->typical_functions;
        uint32_t index = table_find(times, (&(struct self_time){search->thread, scope_id, 0}));
        sum_ns = index == NOT_FOUND ? 0 : times->items[index].ns;
    }
    return compute_mean(sum_ns, search->typical_frame_count);
}

/* Adds an entry if the scope has grown enough, and diffusely unless it is one function. */
static bool try_add_entry(struct growth_search *search, enum growth_scope scope,
                          const struct scope_total *total)
{
    uint64_t typical_ns = get_typical_ns(search, scope, total->scope_id);
    int64_t increase_ns = (int64_t)(total->ns - typical_ns);
    if (increase_ns <= 0 || increase_ns < search->increase_ns / ENTRY_SHARE_DIVISOR)
        return false;
    if (scope != GROWTH_FUNCTION && (total->function_count <= MAX_GROWN_FUNCTIONS ||
                                     total->hottest_increase_ns > increase_ns / 3))
        return false;
    function_id function = scope == GROWTH_SUBTREE
                               ? get_path_node(search->analysis, total->scope_id)->label
                               : total->hottest_function;
    array_push(&search->entries, (struct grown_function){function, total->ns, typical_ns, scope,
                                                         total->function_count});
    array_push(&search->entry_scope_ids, total->scope_id);
    return true;
}

/* Adds the entries of kind `scope`, and removes their activities from search->unassigned. */
static void collect_entries(struct growth_search *search, enum growth_scope scope)
{
    TABLE_KEYED_BEFORE(struct scope_function, ns) functions = {};
    TABLE(struct scope_total, sizeof(uint32_t)) totals = {};
    TABLE(uint32_t, sizeof(uint32_t)) listed_ids = {};
    array_for_each(activity, &search->unassigned) {
        struct scope_function key = {get_scope_id(search, scope, *activity),
                                     get_path_node(search->analysis, (*activity)->node)->label, 0};
        if (key.scope_id)
            table_intern_row(&functions, &key)->ns += (*activity)->ns;
    }
    array_for_each(function, &functions) {
        struct scope_total *total =
            table_intern_row(&totals, &(struct scope_total){.scope_id = function->scope_id});
        int64_t increase_ns =
            (int64_t)(function->ns - get_typical_ns(search, GROWTH_FUNCTION, function->function));
        total->ns += function->ns;
        total->function_count += increase_ns > 0;
        if (increase_ns > total->hottest_increase_ns) {
            total->hottest_increase_ns = increase_ns;
            total->hottest_function = function->function;
        }
    }
    array_for_each(total, &totals)
        if (try_add_entry(search, scope, total))
            table_intern(&listed_ids, &total->scope_id);
    size_t kept_count = 0;
    array_for_each(activity, &search->unassigned) {
        uint32_t scope_id = get_scope_id(search, scope, *activity);
        if (table_find(&listed_ids, &scope_id) == NOT_FOUND)
            search->unassigned.items[kept_count++] = *activity;
    }
    search->unassigned.count = kept_count;
    table_deinit(&functions);
    table_deinit(&totals);
    table_deinit(&listed_ids);
}

/* A sample's weight is a mean over a second, so a frame's samples can outweigh its CPU time. */
static struct grown_function scale_to_cpu_time(struct grown_function entry,
                                               const struct slow_frame *slow_frame)
{
    uint64_t cpu_ns = slow_frame->spent_ns[CAUSE_CPU];
    if (slow_frame->sampled_cpu_ns > cpu_ns)
        entry.self_ns =
            (uint64_t)((double)entry.self_ns * (double)cpu_ns / (double)slow_frame->sampled_cpu_ns);
    return entry;
}

node_id find_frame_growth(const struct frame_analysis *analysis, struct activity_span activities,
                          thread_id thread, struct slow_frame *slow_frame)
{
    struct growth_search search = {.analysis = analysis,
                                   .thread = thread,
                                   .typical_frame_count = analysis->threads[thread].frames};
    for (const struct activity *activity = activities.first; activity < activities.end; activity++)
        if (activity->state == STATE_RUNNING && get_path_node(analysis, activity->node)->depth > 1)
            array_push(&search.unassigned, activity);
    build_frame_tree(&search);
    assign_subtree_roots(&search);
    collect_entries(&search, GROWTH_SUBTREE);
    collect_entries(&search, GROWTH_MODULE);
    collect_entries(&search, GROWTH_FUNCTION);

    AUTO_ARRAY ranking ranks = {};
    for (uint32_t i = 0; i < search.entries.count; i++) {
        const struct grown_function *entry = &search.entries.items[i];
        array_push(&ranks, (struct rank){entry->self_ns - entry->typical_ns, entry->self_ns, i});
    }
    ranking_sort(&ranks);
    slow_frame->grown_count = MIN(ranks.count, MAX_GROWN_FUNCTIONS);
    for (size_t i = 0; i < slow_frame->grown_count; i++)
        slow_frame->grown[i] =
            scale_to_cpu_time(search.entries.items[ranks.items[i].id], slow_frame);
    node_id root = ranks.count && slow_frame->grown[0].scope == GROWTH_SUBTREE
                       ? search.entry_scope_ids.items[ranks.items[0].id]
                       : 0;
    table_deinit(&search.nodes);
    free(search.unassigned.items);
    free(search.entries.items);
    free(search.entry_scope_ids.items);
    return root;
}
