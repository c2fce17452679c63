/* The descriptor grammar is in section 4.3 of the Java Virtual Machine Specification. */
#include "common/base/array.h"
#include "common/base/text.h"
#include "symbolize/core/demangle_languages.h"

static void append_text(byte_array *output, const char *text)
{
    array_append(output, text, strlen(text));
}

/* Appends the type at `*cursor` and advances past it. Returns false if it is invalid. */
static bool append_type(byte_array *output, const char **cursor)
{
    static const char codes[] = "BCDFIJSZ";
    static const char *const primitives[] = {"byte", "char", "double", "float",
                                             "int",  "long", "short",  "boolean"};
    size_t dimension_count = strspn(*cursor, "[");
    const char *type = *cursor + dimension_count, *code = *type ? strchr(codes, *type) : nullptr;
    if (code) {
        append_text(output, primitives[code - codes]);
    } else if (*type == 'L' && type[strcspn(type, "; ()")] == ';') {
        while (*++type != ';')
            array_push(output, *type == '/' ? '.' : (uint8_t)*type);
    } else {
        return false;
    }
    while (dimension_count--)
        append_text(output, "[]");
    *cursor = type + 1;
    return true;
}

char *demangle_java_name(const char *name)
{
    AUTO_ARRAY byte_array output = {};
    if (*name != 'L' || !append_type(&output, &name))
        return nullptr;
    name += strspn(name, ":."); /* perf-map-agent writes Lclass;::method */
    size_t method_length = strcspn(name, "(");
    if (!method_length)
        return nullptr;
    append_text(&output, ".");
    array_append(&output, name, method_length);
    name += method_length;
    if (*name == '(') {
        append_text(&output, "(");
        for (const char *first = ++name; *name != ')';) {
            append_text(&output, name == first ? "" : ", ");
            if (!append_type(&output, &name))
                return nullptr;
        }
        append_text(&output, ")");
    }
    return string_format("%.*s", (int)output.count, (const char *)output.items);
}
