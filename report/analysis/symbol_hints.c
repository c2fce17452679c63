#include "report/analysis/symbol_hints.h"

#include "common/base/text.h"

/* The code generators, by the prefixes of their executables' and libraries' names. */
static const struct code_generator {
    const char *prefixes[5];
    const char *hint;
} code_generators[] = {
    {{"node", "libnode"}, "Node.js generated it; run node with --perf-basic-prof"},
    {{"java", "libjvm"},
     "the JVM generated it; run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {{"dotnet", "libcoreclr"}, ".NET generated it; set DOTNET_PerfMapEnabled=1"},
    {{"beam."}, "Erlang generated it; run erl with +JPperf true"},
    {{"libgallium", "swrast_dri", "libvulkan_lvp", "libOSMesa", "llvmpipe"},
     "it is shader code from Mesa's software renderer, and has no function names"},
};

static const struct code_generator *find_generator_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(code_generators); i++)
        for (size_t j = 0; j < COUNT_OF(code_generators[i].prefixes); j++) {
            const char *prefix = code_generators[i].prefixes[j];
            if (prefix && text_starts_with(name, prefix))
                return &code_generators[i];
        }
    return nullptr;
}

/* One process can have several generators, so the callers of the code in `module` decide. If its
 * stacks have no callers, the names of the process's threads do. */
static const struct code_generator *find_code_generator(const struct model *model, module_id module)
{
    const struct profile *profile = &model->profile;
    stack_id heaviest = 0;
    uint64_t max_weight = 0;
    array_for_each(item, &model->stack_costs)
        if (profile_get_stack_module(profile, item->stack) == module &&
            (!heaviest || item->cost.weight > max_weight)) {
            heaviest = item->stack;
            max_weight = item->cost.weight;
        }
    for (stack_id id = heaviest; id; id = profile->stacks.items[id].parent) {
        module_id caller = profile_get_stack_module(profile, id);
        enum module_kind kind = profile->modules.items[caller].kind;
        if (kind != MODULE_JIT && kind != MODULE_MARKER)
            return find_generator_by_name(model_get_module_name(model, caller));
    }
    const struct code_generator *generator = nullptr;
    uint64_t max_ns = 0;
    for (thread_id id = 1; id < profile->threads.count; id++)
        if (profile->threads.items[id].pid == profile->modules.items[module].jit_pid &&
            model->by_thread[id].weight > max_ns) {
            max_ns = model->by_thread[id].weight;
            generator = find_generator_by_name(model_get_thread_name(model, id));
        }
    return generator;
}

static const char *get_generated_code_hint(const struct model *model, module_id module)
{
    if (model->profile.modules.items[module].names >= NAMES_SYMBOLS)
        return "it is generated code that the perf map or jitdump does not list";
    const struct code_generator *generator = find_code_generator(model, module);
    return generator ? generator->hint
                     : "it is generated code, which has names only if its generator writes a perf "
                       "map";
}

const char *model_get_missing_symbol_hint(const struct model *model, module_id id)
{
    const struct module *module = &model->profile.modules.items[id];
    if (module->kind == MODULE_CLASSIC)
        return module->names == NAMES_UNRESOLVED
                   ? "a classic profile contains only addresses; add -e BINARY or --map FILE"
                   : "pass -e or --map a file with all symbols of the profiled build";
    if (module->kind == MODULE_JIT)
        return get_generated_code_hint(model, id);
    if (module->names == NAMES_FILE_MISSING)
        return "its file could not be read, and csamp-symbolize on the profile gives the reason; "
               "pass the profiled build with -e BINARY, or its debug file with --debug-dir DIR";
    return "it lacks symbols; install its debug package (-dbgsym, -dbg) or set DEBUGINFOD_URLS, "
           "then run csamp-symbolize on the profile; if it is yours, build it with -g and do not "
           "strip it";
}

const char *model_get_missing_line_hint(const struct model *model, function_id function)
{
    const struct profile *profile = &model->profile;
    const struct module *module =
        &profile->modules.items[profile->functions.items[function].module];
    if (module->kind == MODULE_MARKER)
        return "this row is not a function";
    if (module->kind == MODULE_JIT)
        return "it is generated code, and its generator reported none";
    if (module->kind == MODULE_CLASSIC && module->names != NAMES_LINES)
        return "they need -e with a binary that was built with -g";
    if (module->names == NAMES_FILE_MISSING)
        return "its file could not be read";
    return "they need a build with -g, or its debug file";
}
