/* Loads and symbolizes the profiles of a model. */
#include "report/model/model.h"

#include "common/base/text.h"
#include "report/model/function_labels.h"

#include <inttypes.h>

#define MARKER_UNKNOWN "[unknown]"
#define MARKER_INTERPRETER "[interpreter]" /* its internals, outside any script function */
#define MARKER_OTHER "[other]"             /* a stack in which no frame matches --only */

void (*model_progress_callback)(const char *operation, uint64_t completed_count,
                                uint64_t total_count);

static bool summarize_recordings(struct model *model, struct error *error)
{
    const struct recording *first = model->profile.recordings.items;
    model->has_clock = !first->classic;
    model->period_ns = first->period_ns;
    array_for_each(recording, &model->profile.recordings) {
        if (recording->classic != first->classic)
            return fail(error,
                        "%s and %s cannot merge, because a classic profile has no timestamps; "
                        "report them one at a time",
                        model_get_string(model, first->path),
                        model_get_string(model, recording->path));
        model->has_stacks |= (recording->flags & RECORDED_STACKS) != 0;
        model->period_ns = MIN(model->period_ns, recording->period_ns);
        model->duration_ns = MAX(model->duration_ns, recording->duration_ns);
    }
    return true;
}

static bool symbolize_if_needed(struct model *model,
                                const struct symbolize_options *requested_options,
                                struct error *error)
{
    struct symbolize_options options = *requested_options;
    options.retry |= options.executable || options.map_path || options.debug_dirs.count;
    bool is_needed = options.retry;
    array_for_each(recording, &model->profile.recordings)
        is_needed |= !recording->named && !recording->classic;
    if (is_needed && model_progress_callback)
        model_progress_callback("symbolizing", 0, 0);
    return !is_needed || symbolize_profile(&model->profile, &options, error);
}

static void assign_address_names(struct profile *profile)
{
    for (location_id id = 1; id < profile->locations.count; id++) {
        struct location *location = &profile->locations.items[id];
        if (location->source_location)
            continue;
        const struct module *module = &profile->modules.items[location->module];
        struct function function = {.module = location->module, .name = module->path};
        if (module->kind != MODULE_MARKER) {
            const char *file_name = path_get_basename(profile_get_string(profile, module->path));
            AUTO_FREE char *name = string_format("%.255s+0x%" PRIx64, file_name, location->address);
            function.name = profile_add_string(profile, name);
            function.start = location->address;
            function.unnamed = 1;
        }
        struct source_location source_id = {.function = profile_add_function(profile, function)};
        location->source_location = profile_add_source_location(profile, source_id);
    }
}

/* The path of generated code is that of its perf map, which most processes never write. */
static void rename_jit_modules(struct profile *profile)
{
    array_for_each(module, &profile->modules) {
        if (module->kind != MODULE_JIT || module->role == ROLE_SCRIPT ||
            !text_ends_with(profile_get_string(profile, module->path), ".map"))
            continue;
        AUTO_FREE char *name = string_format("[jit-%" PRIu32 "]", module->jit_pid);
        if (module->names < NAMES_SYMBOLS)
            module->path = profile_add_string(profile, name);
        else if (module->jitdump_path)
            module->path = module->jitdump_path;
    }
}

bool model_load(struct model *model, const char *const *paths, size_t path_count,
                const struct symbolize_options *names, struct error *error)
{
    *model = (struct model){.sample_index = allocate(1, sizeof *model->sample_index)};
    struct profile *profile = &model->profile;
    profile_init(profile);
    for (size_t i = 0; i < path_count; i++) {
        if (model_progress_callback)
            model_progress_callback("loading", i, path_count);
        if (!profile_load(profile, paths[i], error))
            return false;
    }
    if (!summarize_recordings(model, error) || !symbolize_if_needed(model, names, error))
        return false;
    model->unknown_stack =
        profile_add_stack(profile, 0, profile_add_marker(profile, MARKER_UNKNOWN));
    model->recorded_stack_count = profile->stacks.count;
    model->interpreter_marker = profile_add_marker(profile, MARKER_INTERPRETER);
    model->other_marker = profile_add_marker(profile, MARKER_OTHER);
    rename_jit_modules(profile);
    assign_address_names(profile);
    model_merge_duplicate_functions(model);
    model_assign_function_labels(model);
    return true;
}

bool model_is_live(const struct model *model)
{
    array_for_each(recording, &model->profile.recordings)
        if (recording->ending == ENDING_LIVE)
            return true;
    return false;
}
