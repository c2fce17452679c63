#include "symbolize/core/demangle.h"

#include "common/base/memory.h"
#include "common/base/text.h"

/* Defined by the statically linked C++ runtime; mingw-w64 has no libiberty. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

char *demangle_symbol(const char *name)
{
    char *demangled =
        text_starts_with(name, "_Z") ? __cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr;
    return demangled ? demangled : string_copy(name);
}
