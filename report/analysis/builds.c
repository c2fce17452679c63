#include "report/analysis/builds.h"

#include <inttypes.h>

/* A module below this share of both runs, such as a generated helper, does not define the build. */
static constexpr double MIN_BUILD_SHARE = 0.01;
/* A module with more than this share is the program itself, whatever its file name. */
static constexpr double MIN_PROGRAM_SHARE = 0.5;

#define SYNTAX_HINT                                                                                \
    "--diff takes one profile, so repeat it for each old run: --diff old1 --diff old2 new1 new2"

/* Returns 0 if the build of the module is unknown, as for generated code and classic profiles. */
static string_id identify_build(struct build_index *index, const struct model *model, module_id id)
{
    const struct module *module = &model->profile.modules.items[id];
    if (module->kind != MODULE_ELF && module->kind != MODULE_PE)
        return 0;
    if (module->build_id || !module->file_size)
        return string_pool_add(&index->strings, model_get_string(model, module->build_id));
    AUTO_FREE char *identity = string_format("%" PRIu64 " %" PRIu64 " %s", module->file_size,
                                             module->mtime_ns, model_get_module_name(model, id));
    return string_pool_add(&index->strings, identity);
}

void build_index_add_run(struct build_index *index, const struct model *model, const char *path,
                         enum side side)
{
    const struct profile *profile = &model->profile;
    AUTO_FREE uint32_t *modules = allocate(model->calls.nodes.count, sizeof *modules);
    for (node_id id = 1; id < model->calls.nodes.count; id++)
        modules[id] = profile->functions.items[model->calls.nodes.items[id].label].module;
    AUTO_FREE struct cost *totals = allocate(profile->modules.count, sizeof *totals);
    tree_sum_by_key(&model->calls, modules, totals, profile->modules.count);

    const char *command = model_get_string(model, profile->recordings.items[0].command);
    struct run_builds run = {path, side, string_pool_add(&index->strings, command), {}};
    for (module_id id = 1; id < profile->modules.count; id++) {
        struct build_use use = {identify_build(index, model, id),
                                string_pool_add(&index->strings, model_get_module_name(model, id)),
                                (double)totals[id].weight / (double)MAX(model->total.weight, 1)};
        if (use.build)
            array_push(&run.uses, use);
    }
    array_push(&index->runs, run);
}

void build_index_deinit(struct build_index *index)
{
    array_for_each(run, &index->runs)
        array_deinit(&run->uses);
    array_deinit(&index->runs);
    string_pool_deinit(&index->strings);
}

bool build_index_is_rebuilt(const struct build_index *index, const char *module_name)
{
    string_id build = 0;
    array_for_each(run, &index->runs)
        array_for_each(use, &run->uses) {
            if (strcmp(string_pool_get(&index->strings, use->module_name), module_name) != 0)
                continue;
            if (build && build != use->build)
                return true;
            build = use->build;
        }
    return false;
}

static const struct build_use *find_build(const struct run_builds *run, string_id build)
{
    array_for_each(use, &run->uses)
        if (use->build == build)
            return use;
    return nullptr;
}

const char *build_index_find_stable_name(struct build_index *index, const struct model *model,
                                         module_id module)
{
    string_id build = identify_build(index, model, module);
    array_for_each(run, &index->runs) {
        const struct build_use *use = find_build(run, build);
        if (!use)
            continue;
        const char *name = string_pool_get(&index->strings, use->module_name);
        return build_index_is_rebuilt(index, name) ? nullptr : name;
    }
    return nullptr;
}

const char *build_index_get_command(const struct build_index *index, enum side side)
{
    array_for_each(run, &index->runs)
        if (run->side == side)
            return string_pool_get(&index->strings, run->command);
    return "";
}

/* Returns a significant module of `run` in place of which `other` used another build, or nullptr. A
 * module that is merely absent from `other` may just have had no samples there. */
static const struct build_use *find_replaced_build(const struct run_builds *run,
                                                   const struct run_builds *other)
{
    array_for_each(use, &run->uses) {
        if (use->share < MIN_BUILD_SHARE || find_build(other, use->build))
            continue;
        array_for_each(replacement, &other->uses)
            if ((replacement->module_name == use->module_name ||
                 MIN(replacement->share, use->share) > MIN_PROGRAM_SHARE) &&
                !find_build(run, replacement->build))
                return use;
    }
    return nullptr;
}

/* Versions of a script share their interpreter's build. `--diff old* new*` still shows as one old
 * run, followed by a new run of the same command and, at the end, a run of another. */
static bool check_commands(const struct build_index *index, struct error *error)
{
    const struct run_builds *runs = index->runs.items, *last = &array_get_last(&index->runs);
    if (runs[1].side == SIDE_OLD || runs[1].command != runs[0].command ||
        last->command == runs[0].command)
        return true;
    return fail(
        error,
        "the new runs mix builds: %.100s has the old command, and %.100s another; " SYNTAX_HINT,
        runs[1].path, last->path);
}

bool build_index_check_sides(const struct build_index *index, struct error *error)
{
    array_for_each(run, &index->runs)
        array_for_each(other, &index->runs) {
            const struct build_use *use = other != run && other->side == run->side
                                              ? find_replaced_build(run, other)
                                              : nullptr;
            if (use)
                return fail(
                    error,
                    "the %s runs mix builds: %.100s and %.100s differ in %.100s; " SYNTAX_HINT,
                    run->side == SIDE_OLD ? "old" : "new", run->path, other->path,
                    string_pool_get(&index->strings, use->module_name));
        }
    return check_commands(index, error);
}
