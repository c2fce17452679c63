#include "report/analysis/compare.h"

#include "report/analysis/notes.h"
#include "report/model/totals.h"

#include <math.h>

/* --fail-over ignores a function whose increase is below this fraction of the total time. */
static constexpr double MIN_REGRESSION_SHARE = 0.01;

/* Caches build_index_find_stable_name for one module of a model. */
struct stable_module {
    bool is_cached;
    const char *name;
};

static bool has_module(const struct model *model, const char *name)
{
    for (module_id id = 0; id < model->profile.modules.count; id++)
        if (strcmp(model_get_module_name(model, id), name) == 0)
            return true;
    return false;
}

/* Many script files define the same names, such as `<module>` and `main`. The first file keeps the
 * plain name, and passes it on if a run lacks that file, which may have been renamed. */
static char *format_script_name(const struct comparison *comparison, const struct model *model,
                                const char *name, const char *module)
{
    AUTO_FREE char *qualified_name = string_format("%s (%s)", name, module);
    string_id id = string_pool_find(&comparison->names, name);
    const char *owner = id == NOT_FOUND ? module
                                        : string_pool_get(&comparison->modules,
                                                          comparison->functions.items[id].module);
    bool is_qualified = string_pool_find(&comparison->names, qualified_name) != NOT_FOUND ||
                        (strcmp(owner, module) != 0 && has_module(model, owner));
    return string_copy(is_qualified ? qualified_name : name);
}

/* Returns a name for `id` that is the same in every run. The caller frees it. */
static char *format_stable_name(struct comparison *comparison, const struct model *model,
                                function_id id, struct stable_module *modules)
{
    const struct function *function = &model->profile.functions.items[id];
    const char *name = model_get_function_name(model, id), *address_suffix = strrchr(name, '+');
    if (model->profile.modules.items[function->module].role == ROLE_SCRIPT)
        return format_script_name(comparison, model, name, model_get_function_module(model, id));
    if (!function->unnamed)
        return string_copy(name);
    struct stable_module *module = &modules[function->module];
    if (!module->is_cached)
        *module = (struct stable_module){
            true, build_index_find_stable_name(&comparison->builds, model, function->module)};
    if (!module->name || !address_suffix)
        return string_format("[unnamed in %s]", model_get_function_module(model, id));
    string_pool_add(&comparison->modules_matched_by_address, module->name);
    return string_format("%s%s", module->name, address_suffix);
}

/* Returns the comparison's function IDs, indexed by the model's function_id. The caller frees
 * them. */
static uint32_t *match_functions(struct comparison *comparison, const struct model *model)
{
    uint32_t *ids = allocate(model->profile.functions.count, sizeof *ids);
    array_extend_to(&comparison->functions, 1);
    AUTO_FREE struct stable_module *modules =
        allocate(model->profile.modules.count, sizeof *modules);
    array_for_each(rank, &model->functions) {
        AUTO_FREE char *name = format_stable_name(comparison, model, rank->id, modules);
        uint32_t id = ids[rank->id] = string_pool_add(&comparison->names, *name ? name : "?");
        array_extend_to(&comparison->functions, id + 1);
        comparison->functions.items[id].module =
            string_pool_add(&comparison->modules, model_get_function_module(model, rank->id));
    }
    return ids;
}

static void add_tree(struct comparison *comparison, const struct model *model, const uint32_t *ids,
                     enum side side)
{
    const struct tree_node *nodes = model->calls.nodes.items;
    AUTO_FREE node_id *copies = allocate(model->calls.nodes.count, sizeof *copies);
    for (node_id id = 0; id < model->calls.nodes.count; id++) {
        if (id)
            copies[id] = tree_intern_child(&comparison->calls, copies[nodes[id].parent],
                                           ids[nodes[id].label]);
        tree_add_self(&comparison->calls, copies[id], tree_get_self(&model->calls, id));
        array_extend_to(&comparison->nodes, comparison->calls.nodes.count);
        comparison->nodes.items[copies[id]].weight[side] +=
            (double)tree_get_total(&model->calls, id)->weight /
            (double)comparison->noise.runs[side];
    }
}

static void add_series(struct comparison *comparison, const struct model *model,
                       const uint32_t *ids, enum side side)
{
    const struct tree_node *nodes = model->calls.nodes.items;
    size_t node_count = model->calls.nodes.count, function_count = comparison->functions.count;
    comparison_details_add_run(&comparison->details, model, ids, side);
    AUTO_FREE uint32_t *keys = allocate(node_count, sizeof *keys);
    AUTO_FREE uint64_t *self_weight = allocate(function_count, sizeof *self_weight);
    for (node_id id = 0; id < node_count; id++) {
        keys[id] = ids[nodes[id].label];
        self_weight[keys[id]] += tree_get_self(&model->calls, id)->weight;
    }
    AUTO_FREE struct cost *totals = allocate(function_count, sizeof *totals);
    tree_sum_by_key(&model->calls, keys, totals, function_count);
    /* Index 0 accumulates the total of the run. */
    self_weight[0] = totals[0].weight = model->total.weight;
    for (uint32_t id = 0; id < function_count; id++) {
        struct function_change *function = &comparison->functions.items[id];
        series_add_model_run(&function->self_series[side], model, self_weight[id]);
        series_add_model_run(&function->total_series[side], model, totals[id].weight);
    }
}

static bool add_run(struct comparison *comparison, const struct model *model, enum side side,
                    struct error *error)
{
    AUTO_FREE uint32_t *ids = match_functions(comparison, model);
    comparison->has_selected_samples |= model->total.samples || model->memory.selected_count;
    if (comparison->details.request.has_unfolded_tree)
        add_tree(comparison, model, ids, side);
    add_series(comparison, model, ids, side);
    if (model->metric == METRIC_TIME)
        return true;
    /* The weights of memory samples vary widely, so each row needs its own sum of variances. */
    CLEANUP(model_deinit_totals) struct model variances;
    if (!model_derive_totals(&variances, model, model->metric, true, error))
        return false;
    add_series(comparison, &variances, ids, side);
    return true;
}

static bool check_run(struct comparison *comparison, const struct model *model, const char *path,
                      struct error *error)
{
    if (!comparison->functions.count) {
        comparison->has_clock = model->has_clock;
        comparison->wall = model->wall;
        comparison->metric = model->metric;
    }
    if (model->profile.recordings.items[0].ending != ENDING_COMPLETE)
        return fail(error,
                    "%s is incomplete, truncated or damaged, so its %s would be too low; "
                    "record it again",
                    path, model->metric == METRIC_TIME ? "times" : "totals");
    /* Any run may have no live bytes, or no memory samples in the selection. */
    if (model->metric != METRIC_TIME)
        return model->memory.recorded_count || model_fail_without_memory_samples(model, error);
    if (!comparison->compares_frames && !model->total.samples &&
        !(model->wall && model->total.weight))
        return fail(
            error, "%s has no samples to compare; check the selection, or record for longer", path);
    if (model->has_clock != comparison->has_clock)
        return fail(error,
                    "%s cannot be compared: only some of the profiles are classic; record "
                    "all of them in one format",
                    path);
    if (model->wall != comparison->wall)
        return fail(error,
                    "%s cannot be compared: only some of the profiles have wall time; add "
                    "--cpu",
                    path);
    return true;
}

static void classify_all_changes(struct comparison *comparison, enum sort_order sort)
{
    struct function_change *functions = comparison->functions.items;
    struct noise *noise = &comparison->noise;
    for (uint32_t id = 1; id < comparison->functions.count; id++)
        noise_add_series(noise, functions[id].self_series);
    comparison->overall = classify_change(noise, functions[0].self_series);
    for (uint32_t id = 1; id < comparison->functions.count; id++) {
        struct change *self = &functions[id].self;
        *self = classify_change(noise, functions[id].self_series);
        functions[id].total = classify_change(noise, functions[id].total_series);
        const struct change *key = sort == SORT_TOTAL ? &functions[id].total : self;
        array_push(&comparison->order,
                   (struct rank){key->verdict != VERDICT_SAME,
                                 (uint64_t)fabs(key->new_weight - key->old_weight), id});
    }
    ranking_sort(&comparison->order);
    tree_finish(&comparison->calls);
    comparison_details_finish(&comparison->details, noise);
}

static bool has_matched_rebuilt_module(const struct comparison *comparison)
{
    array_for_each(name, &comparison->modules_matched_by_address.strings)
        if (build_index_is_rebuilt(&comparison->builds, *name))
            return true;
    return false;
}

/* Discards everything except comparison.builds and what is to be compared. */
static void clear_results(struct comparison *comparison)
{
    string_pool_deinit(&comparison->names);
    string_pool_deinit(&comparison->modules);
    string_pool_deinit(&comparison->modules_matched_by_address);
    tree_deinit(&comparison->calls);
    free(comparison->functions.items);
    free(comparison->order.items);
    free(comparison->nodes.items);
    frame_comparison_deinit(&comparison->frames);
    comparison_details_deinit(&comparison->details);
    *comparison = (struct comparison){.builds = comparison->builds,
                                      .details.request = comparison->details.request,
                                      .compares_frames = comparison->compares_frames};
}

static bool load_runs(struct comparison *comparison, const text_array *paths[SIDE_COUNT],
                      const struct symbolize_options *names, const struct selection *selection,
                      struct model *model, struct error *error)
{
    bool are_builds_known = comparison->builds.runs.count;
    clear_results(comparison);
    comparison->noise = (struct noise){.runs = {paths[SIDE_OLD]->count, paths[SIDE_NEW]->count}};
    tree_init(&comparison->calls);
    comparison_details_init(&comparison->details, comparison->details.request);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        array_for_each(path, paths[side]) {
            model_deinit(model);
            if (!model_load(model, path, 1, names, error) ||
                !model_apply_selection(model, selection, error) ||
                !check_run(comparison, model, *path, error))
                return false;
            if (comparison->compares_frames &&
                !frame_comparison_add_run(&comparison->frames, model, *path, side, error))
                return false;
            if (!are_builds_known)
                build_index_add_run(&comparison->builds, model, *path, side);
            if (!add_run(comparison, model, side, error))
                return false;
        }
    return true;
}

struct comparison *comparison_create(const text_array *old_paths, const text_array *new_paths,
                                     const struct symbolize_options *names,
                                     const struct selection *selection, bool compares_frames,
                                     struct detail_request details, struct model *model,
                                     struct error *error)
{
    struct comparison *comparison = allocate(1, sizeof *comparison);
    comparison->compares_frames = compares_frames;
    comparison->details.request = details;
    const text_array *paths[SIDE_COUNT] = {old_paths, new_paths};
    bool loaded = load_runs(comparison, paths, names, selection, model, error);
    /* A later run can invalidate matches by address. The second pass knows every build. */
    if (loaded && has_matched_rebuilt_module(comparison))
        loaded = load_runs(comparison, paths, names, selection, model, error);
    if (loaded && selection->metric != METRIC_TIME && !comparison->has_selected_samples)
        loaded = fail(error, "no profile has samples to compare; check the selection");
    if (!loaded) {
        comparison_destroy(comparison);
        return nullptr;
    }
    classify_all_changes(comparison, selection->sort);
    if (compares_frames)
        frame_comparison_classify(&comparison->frames);
    return comparison;
}

void comparison_destroy(struct comparison *comparison)
{
    if (!comparison)
        return;
    clear_results(comparison);
    build_index_deinit(&comparison->builds);
    free(comparison);
}

bool comparison_has_different_commands(const struct comparison *comparison)
{
    return strcmp(build_index_get_command(&comparison->builds, SIDE_OLD),
                  build_index_get_command(&comparison->builds, SIDE_NEW)) != 0;
}

static bool is_above_threshold(const struct change *change, double fraction)
{
    return change->new_weight > change->old_weight * (1 + fraction);
}

bool comparison_apply_threshold(struct comparison *comparison, double fraction, struct error *error)
{
    struct change *overall = &comparison->overall;
    if (overall->verdict == VERDICT_SAME && is_above_threshold(overall, fraction))
        overall->verdict = VERDICT_INCONCLUSIVE;
    frame_comparison_apply_threshold(&comparison->frames, fraction);
    return build_index_check_sides(&comparison->builds, error);
}

bool change_exceeds_threshold(const struct change *change, double fraction)
{
    return change->verdict == VERDICT_SLOWER && is_above_threshold(change, fraction);
}

bool has_function_regressed(const struct comparison *comparison, uint32_t id, double fraction)
{
    const struct function_change *function = &comparison->functions.items[id];
    double growth = function->self.new_weight - function->self.old_weight;
    /* Time that only moved is not a regression. Inlining leaves the caller's total unchanged, and
     * renaming a function leaves the overall total unchanged. */
    const struct change *enclosing =
        function->total.old_weight > 0 ? &function->total : &comparison->overall;
    if (function->total.old_weight == 0 && !change_exceeds_threshold(enclosing, fraction))
        return false;
    return change_exceeds_threshold(&function->self, fraction) &&
           growth >= MIN_REGRESSION_SHARE * comparison->overall.old_weight &&
           enclosing->new_weight - enclosing->old_weight >= growth / 2;
}
