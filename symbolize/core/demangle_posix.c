#include "symbolize/core/demangle.h"

#include "common/base/array.h"
#include "common/base/string_pool.h"
#include "symbolize/core/libiberty_api.h"

#include <setjmp.h>

/* Disables the recursion limit, which rejects names longer than 1,024 bytes. */
constexpr int DEMANGLE_OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;

typedef int demangler(const char *name, int options, demangle_callbackref append_output,
                      void *output);

struct output {
    byte_array text;
    jmp_buf overflow_jump;
};

/* Limits the output length, because back references let a short name expand exponentially. */
static void append_output(const char *fragment, size_t length, void *context)
{
    struct output *output = context;
    array_append(&output->text, fragment, length);
    if (output->text.count > MAX_STRING_BYTES)
        longjmp(output->overflow_jump, 1);
}

static bool run_demangler(demangler *demangle, const char *name, struct output *output)
{
    output->text.count = 0;
    if (setjmp(output->overflow_jump))
        return true;
    return demangle(name, DEMANGLE_OPTIONS, append_output, output);
}

char *demangle_symbol(const char *name)
{
    if (name[0] != '_' || strlen(name) > MAX_MANGLED_BYTES)
        return string_copy(name);
    struct output output = {};
    /* Try Rust first, because its legacy symbols are also valid C++ symbols. */
    if (run_demangler(rust_demangle_callback, name, &output) ||
        run_demangler(cplus_demangle_v3_callback, name, &output)) {
        array_push(&output.text, '\0');
        return (char *)output.text.items;
    }
    array_deinit(&output.text);
    return string_copy(name);
}
