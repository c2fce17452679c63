#include "symbolize/core/demangle_languages.h"

#include "common/base/array.h"
#include "common/base/text.h"
#include "symbolize/core/demangle.h"

#include <ctype.h>

#define FORTRAN_SEPARATOR "_MOD_"
#define OCAML_PREFIX "caml"
#define PASCAL_SEPARATOR "_$$_"

/* Parses __module_MOD_procedure. Both parts are lower case, unlike most C names that contain
 * _MOD_. */
static char *demangle_fortran_name(const char *name)
{
    const char *module = name + strlen("__"), *separator = strstr(module, FORTRAN_SEPARATOR);
    if (!separator || separator == module ||
        strpbrk(module, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != separator + 1)
        return nullptr;
    return string_format("%.*s::%s", (int)(separator - module), module,
                         separator + strlen(FORTRAN_SEPARATOR));
}

static size_t get_pascal_separator_length(const char *text)
{
    static const char *const separators[] = {"$_$", "_$_", PASCAL_SEPARATOR};
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (text_starts_with(text, separators[i]))
            return strlen(separators[i]);
    return 0;
}

/* UNIT$_$CLASS_$_OUTER$TYPE_$$_NAME$TYPE$$RESULT. A program's unit starts with P$, and an
 * operator's name with $. */
static char *demangle_pascal_name(const char *name)
{
    byte_array path = {};
    for (name += text_starts_with(name, "P$") ? 2 : 0; *name;) {
        size_t length = 0;
        while (name[length] && !get_pascal_separator_length(name + length))
            length++;
        const char *word = name + (*name == '$');
        if (word < name + length) {
            array_append(&path, ".", path.count != 0);
            array_append(&path, word, MIN(strcspn(word, "$"), (size_t)(name + length - word)));
        }
        name += length + get_pascal_separator_length(name + length);
    }
    array_push(&path, '\0');
    return (char *)path.items;
}

/* camlModule__name_ID, where $XX is the hexadecimal code of a character. OCaml 5.1 and later
 * separate modules with a dot. */
static char *demangle_ocaml_name(const char *name)
{
    char *demangled = allocate(strlen(name), 1), *end = demangled;
    for (name += strlen(OCAML_PREFIX); *name;) {
        if (text_starts_with(name, "__")) {
            *end++ = '.';
            name += 2;
        } else if (*name == '$' && isxdigit((uint8_t)name[1]) && isxdigit((uint8_t)name[2])) {
            *end++ = (char)strtoul((char[]){name[1], name[2], '\0'}, nullptr, 16);
            name += 3;
        } else {
            *end++ = *name++;
        }
    }
    return demangled;
}

/* Demangles the part of `name` before its first constraint (Q) or template parameter declaration
 * (Tk, Tn, Tp, Tt, Ty), after closing its template arguments and nested name with E. */
static char *demangle_cxx_prefix(const char *name)
{
    constexpr int MAX_OPEN_LISTS = 2;
    constexpr int MAX_ATTEMPTS = 64;
    int attempt_count = 0;
    for (const char *end = name; *end && attempt_count < MAX_ATTEMPTS; end++) {
        bool is_declaration = *end == 'T' && end[1] && strchr("knpty", end[1]);
        if (!is_declaration && *end != 'Q')
            continue;
        for (int open_count = is_declaration; open_count <= MAX_OPEN_LISTS; open_count++) {
            AUTO_FREE char *prefix =
                string_format("%.*s%.*s", (int)(end - name), name, open_count, "EE");
            AUTO_FREE char *demangled = demangle_symbol(prefix);
            attempt_count++;
            /* Only qualifiers follow the closed arguments, unless `end` is inside an identifier. */
            const char *closing = strrchr(demangled, '>');
            bool is_closed = closing && !strchr(closing, ':');
            if (strcmp(demangled, prefix) == 0 || (open_count && !is_closed))
                continue;
            return is_declaration
                       ? string_format("%.*s...%s", (int)(closing - demangled), demangled, closing)
                       : string_copy(demangled);
        }
    }
    return nullptr;
}

char *demangle_other_language(const char *name)
{
    if (strlen(name) > MAX_MANGLED_BYTES)
        return nullptr;
    if (text_starts_with(name, "_Z"))
        return demangle_cxx_prefix(name);
    /* C code can have the prefix too, as in camlIdl, but not the separator. */
    if (text_starts_with(name, OCAML_PREFIX) && isupper((uint8_t)name[strlen(OCAML_PREFIX)]) &&
        (strstr(name, "__") || strchr(name, '.')))
        return demangle_ocaml_name(name);
    if (text_starts_with(name, "__"))
        return demangle_fortran_name(name);
    return strstr(name, PASCAL_SEPARATOR) ? demangle_pascal_name(name) : demangle_java_name(name);
}
