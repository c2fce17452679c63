#include "report/analysis/responsible_function.h"

#include "common/base/text.h"

bool is_runtime_function(const struct model *model, function_id function)
{
    static const char *const modules[] = {"libc.so",  "libc-",     "libm.so", "libpthread",
                                          "ld-linux", "ld-musl",   "[vdso]",  "libstdc++",
                                          "libc++",   "libgcc_s.", "libcsamp"};
    static const char *const names[] = {"std::", "__gnu_cxx::", "["};
    const char *name = model_get_function_name(model, function);
    return text_starts_with_any(model_get_function_module(model, function), modules,
                                COUNT_OF(modules)) ||
           text_starts_with_any(name, names, COUNT_OF(names)) || strstr(name, "@plt");
}

function_id find_responsible_function(const struct model *model, const id_array *stack)
{
    function_id unnamed = 0;
    for (size_t i = stack->count; i--;) {
        function_id function = stack->items[i];
        if (is_runtime_function(model, function))
            continue;
        if (!model->profile.functions.items[function].unnamed)
            return function;
        unnamed = unnamed ? unnamed : function;
    }
    return unnamed || !stack->count ? unnamed : array_get_last(stack);
}
