/* clang 18 and later mangle constraints and template parameter declarations, which libiberty does
 * not read. LLVM's demangler does, and is installed with clang. Its library is over 100 MB, so it
 * is loaded only when such a name occurs. */
#include "common/base/text.h"
#include "symbolize/core/demangle.h"
#include "symbolize/core/demangle_languages.h"
#include "symbolize/core/libiberty_api.h"

#include <dlfcn.h>
#include <string.h>

constexpr int OLDEST_LLVM_VERSION = 18;
constexpr int NEWEST_LLVM_VERSION = 40;

/* The layout of libstdc++'s std::string_view, which the symbol below names. */
struct string_view {
    size_t length;
    const char *text;
};

/* llvm::itaniumDemangle(std::string_view, bool). Returns allocated text, or nullptr. */
#define LLVM_DEMANGLER_SYMBOL                                                                      \
    "_ZN4llvm15itaniumDemangleESt17basic_string_viewIcSt11char_traitsIcEEb"
typedef char *llvm_demangler(struct string_view name, bool with_parameters);

static llvm_demangler *load_llvm_demangler(void)
{
    static llvm_demangler *demangler;
    static int next_version = NEWEST_LLVM_VERSION;
    for (; !demangler && next_version >= OLDEST_LLVM_VERSION; next_version--) {
        AUTO_FREE char *soname = string_format("libLLVM.so.%d.1", next_version);
        void *library = dlopen(soname, RTLD_LAZY);
        demangler = library ? (llvm_demangler *)dlsym(library, LLVM_DEMANGLER_SYMBOL) : nullptr;
    }
    return demangler;
}

/* Removes the requires-clause that follows `parameters`. It is often longer than the rest of the
 * name, and the template arguments already identify the function. */
static void remove_requires_clause(char *parameters)
{
    int depth = 0;
    for (char *cursor = parameters; *cursor; cursor++) {
        depth += (*cursor == '(') - (*cursor == ')');
        if (!depth && text_starts_with(cursor, " requires ")) {
            *cursor = '\0';
            return;
        }
    }
}

static char *demangle_with_llvm(const char *name)
{
    llvm_demangler *demangle = load_llvm_demangler();
    struct string_view view = {strlen(name), name};
    char *demangled = demangle ? demangle(view, true) : nullptr;
    AUTO_FREE char *qualified_name = demangled ? demangle(view, false) : nullptr;
    char *position = qualified_name ? strstr(demangled, qualified_name) : nullptr;
    if (position)
        remove_requires_clause(position + strlen(qualified_name));
    return demangled;
}

char *demangle_in_worker(const char *name)
{
    if (strlen(name) > MAX_MANGLED_BYTES)
        return nullptr;
    char *demangled = text_starts_with(name, "_D")   ? dlang_demangle(name, DMGL_PARAMS)
                      : text_starts_with(name, "_Z") ? demangle_with_llvm(name)
                                                     : nullptr;
    return demangled ? demangled : demangle_other_language(name);
}
