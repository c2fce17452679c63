#include "report/model/interpreter_frames.h"

#include "common/base/text.h"

/* The functions of an interpreter that shares a binary with its host, and the trampolines of
 * `python -X perf`. */
static const char *const interpreter_prefixes[] = {
    "Py",    "_Py",   "py::",  "lua_",  "luaB_", "luaC_", "luaD_", "luaE_", "luaF_",
    "luaG_", "luaH_", "luaL_", "luaM_", "luaO_", "luaS_", "luaT_", "luaV_", "lj_"};

/* The libraries whose functions count as internal if the interpreter calls them. */
static const char *const c_library_prefixes[] = {"libc.so",  "libm.so", "libpthread.so",
                                                 "ld-linux", "ld-musl", "[vdso]"};

enum location_kind : uint8_t {
    LOCATION_OTHER,
    LOCATION_SCRIPT,
    LOCATION_INTERPRETER,
    LOCATION_RUNTIME_SUPPORT, /* internal if its caller is */
};

/* `evaluates_scripts` is indexed by module ID. */
static enum location_kind classify_location(const struct model *model, location_id id,
                                            const bool *evaluates_scripts)
{
    module_id owner = model->profile.locations.items[id].module;
    const struct module *module = &model->profile.modules.items[owner];
    if (module->role == ROLE_SCRIPT)
        return LOCATION_SCRIPT;
    if (evaluates_scripts[owner] && module->role == ROLE_INTERPRETER)
        return LOCATION_INTERPRETER;
    if (evaluates_scripts[owner] || module->kind == MODULE_JIT) {
        function_id function = model_get_function_at(model, model_get_physical_source(model, id));
        if (text_starts_with_any(model_get_function_name(model, function), interpreter_prefixes,
                                 COUNT_OF(interpreter_prefixes)))
            return LOCATION_INTERPRETER;
        /* Such code is a compiled trace of a script function. */
        bool is_generated =
            module->kind == MODULE_JIT && model->profile.functions.items[function].unnamed;
        return is_generated ? LOCATION_RUNTIME_SUPPORT : LOCATION_OTHER;
    }
    return text_starts_with_any(model_get_module_name(model, owner), c_library_prefixes,
                                COUNT_OF(c_library_prefixes))
               ? LOCATION_RUNTIME_SUPPORT
               : LOCATION_OTHER;
}

uint8_t *classify_interpreter_frames(const struct model *model)
{
    const struct profile *profile = &model->profile;
    const struct stack_node *stacks = profile->stacks.items;
    bool has_scripts = false;
    array_for_each(module, &profile->modules)
        has_scripts |= module->role == ROLE_SCRIPT;
    if (!has_scripts)
        return nullptr;
    /* A native frame directly below a script frame evaluates it. An interpreter that has no such
     * frame, as under the perf engine, stays visible. */
    AUTO_FREE bool *evaluates_scripts = allocate(profile->modules.count, sizeof(bool));
    for (stack_id id = 1; id < model->recorded_stack_count; id++)
        if (profile->modules.items[profile_get_stack_module(profile, stacks[id].parent)].role ==
            ROLE_SCRIPT)
            evaluates_scripts[profile_get_stack_module(profile, id)] = true;
    AUTO_FREE enum location_kind *kinds = allocate(profile->locations.count, sizeof *kinds);
    for (location_id id = 1; id < profile->locations.count; id++)
        kinds[id] = classify_location(model, id, evaluates_scripts);

    uint8_t *flags = allocate(model->recorded_stack_count, sizeof *flags);
    for (stack_id id = 1; id < model->recorded_stack_count; id++) {
        stack_id parent = stacks[id].parent;
        enum location_kind kind = kinds[stacks[id].location];
        flags[id] = flags[parent] & STACK_HAS_SCRIPT;
        if (kind == LOCATION_SCRIPT)
            flags[id] |= STACK_HAS_SCRIPT;
        else if (kind == LOCATION_INTERPRETER ||
                 kinds[stacks[parent].location] == LOCATION_SCRIPT ||
                 (kind == LOCATION_RUNTIME_SUPPORT && flags[parent] & STACK_ENDS_IN_INTERPRETER))
            flags[id] |= STACK_ENDS_IN_INTERPRETER;
    }
    return flags;
}
