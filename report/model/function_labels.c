#include "report/model/function_labels.h"

#include "common/base/text.h"

#include <inttypes.h>

/* The functions that are equal in the key fields that `key_fields` selects. */
struct group {
    uint64_t start;
    uint32_t module, name, file, key_fields;
    /* Not part of the key: */
    function_id first;
    uint32_t member_count;
};

typedef TABLE_KEYED_BEFORE(struct group, first) group_table;

/* Optional key fields. The function name and module path are always part of the key. */
enum key_fields : uint32_t { SAME_BUILD = 1, SAME_FILE_NAME = 2, SAME_FILE = 4, SAME_START = 8 };

static struct group *intern_group(group_table *groups, struct profile *profile, function_id id,
                                  unsigned key_fields)
{
    const struct function *function = &profile->functions.items[id];
    struct group group = {.module = profile->modules.items[function->module].path,
                          .name = function->name,
                          .key_fields = key_fields,
                          .first = id};
    if (key_fields & SAME_BUILD)
        group.module = function->module;
    if (key_fields & SAME_FILE_NAME)
        group.file = profile_add_string(
            profile, path_get_basename(profile_get_string(profile, function->file)));
    if (key_fields & SAME_FILE)
        group.file = function->file;
    if (key_fields & SAME_START)
        group.start = function->start;
    return table_intern_row(groups, &group);
}

void model_merge_duplicate_functions(struct model *model)
{
    struct profile *profile = &model->profile;
    const struct function *functions = profile->functions.items;
    group_table groups = {};
    /* JIT code is recompiled at new addresses, so its address does not identify a function. */
    for (function_id id = 1; id < profile->functions.count; id++) {
        const struct module *module = &profile->modules.items[functions[id].module];
        if (functions[id].start && (module->kind != MODULE_JIT || module->role == ROLE_SCRIPT))
            intern_group(&groups, profile, id, SAME_BUILD | SAME_FILE)->member_count++;
    }
    model->canonical_functions =
        allocate(profile->functions.count, sizeof *model->canonical_functions);
    /* Physical functions come first, so that the canonical function has an address. */
    for (int inlined = 0; inlined <= 1; inlined++)
        for (function_id id = 1; id < profile->functions.count; id++) {
            if ((functions[id].start == 0) != inlined)
                continue;
            bool has_duplicate =
                intern_group(&groups, profile, id, SAME_BUILD | SAME_FILE)->member_count > 1;
            model->canonical_functions[id] =
                intern_group(&groups, profile, id, SAME_FILE | (has_duplicate ? SAME_START : 0))
                    ->first;
        }
    table_deinit(&groups);
}

static string_id create_unique_label(group_table *groups, struct profile *profile, function_id id)
{
    const struct function *function = &profile->functions.items[id];
    if (intern_group(groups, profile, id, 0)->member_count < 2)
        return function->name;
    const char *name = profile_get_string(profile, function->name);
    const char *detail = profile_get_string(profile, function->file);
    AUTO_FREE char *address = profile->modules.items[function->module].role == ROLE_SCRIPT
                                  ? string_format("line %" PRIu64, function->start)
                                  : string_format("0x%" PRIx64, function->start);
    if (!*detail || intern_group(groups, profile, id, SAME_FILE)->member_count > 1)
        detail = function->start ? address : "inlined";
    else if (intern_group(groups, profile, id, SAME_FILE_NAME)->member_count < 2)
        detail = path_get_basename(detail);
    AUTO_FREE char *label = string_format("%s (%s)", name, detail);
    return profile_add_string(profile, label);
}

void model_assign_function_labels(struct model *model)
{
    struct profile *profile = &model->profile;
    group_table groups = {};
    model->labels = allocate(profile->functions.count, sizeof *model->labels);
    for (function_id id = 1; id < profile->functions.count; id++)
        if (model->canonical_functions[id] == id) {
            intern_group(&groups, profile, id, 0)->member_count++;
            intern_group(&groups, profile, id, SAME_FILE_NAME)->member_count++;
            intern_group(&groups, profile, id, SAME_FILE)->member_count++;
        }
    for (function_id id = 1; id < profile->functions.count; id++)
        model->labels[id] = create_unique_label(&groups, profile, model->canonical_functions[id]);
    table_deinit(&groups);
}
