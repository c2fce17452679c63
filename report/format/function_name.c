#include "report/format/function_name.h"

#include "common/base/text.h"
#include "common/profile/profile.h"
#include "report/format/truncate.h"

#include <ctype.h>

/* CPython's perf map has names of the form py::FUNCTION:FILE. */
#define PYTHON_PREFIX "py::"

/* Returns the length of the operator name at `cursor`, such as `operator<<`, whose brackets are
 * unpaired; otherwise 0. */
static size_t get_operator_length(const char *cursor)
{
    if (text_starts_with(cursor, "->"))
        return 2;
    if (!text_starts_with(cursor, "operator"))
        return 0;
    size_t length = strlen("operator");
    return length + (text_starts_with(cursor + length, "()") ? 2 : strspn(cursor + length, "<>=-"));
}

/* Returns the bracket that closes `open`, or nullptr. */
static const char *find_closing_bracket(const char *open, const char *pair)
{
    size_t depth = 0;
    for (const char *cursor = open; *cursor; cursor += MAX(get_operator_length(cursor), 1)) {
        depth += *cursor == pair[0];
        if (*cursor == pair[1] && !--depth)
            return cursor;
    }
    return nullptr;
}

/* Returns true if the `bracket` after the first `offset` bytes of `name` identifies the function:
 * Rust's `<T as Trait>`, Python's `py::<module>`, Java's `A.<init>` or Go's `main.(*T)`. */
static bool are_brackets_significant(char bracket, const char *name, size_t offset)
{
    if (offset && name[offset - 1] == '.')
        return true;
    return bracket == '<' &&
           (!offset || (offset == strlen(PYTHON_PREFIX) && text_starts_with(name, PYTHON_PREFIX)));
}

/* Replaces the contents of each outermost bracket pair in `name` with an ellipsis. */
static void elide_bracket_contents(char *name, const char *pair)
{
    char *out = name;
    for (const char *cursor = name; *cursor;) {
        const char *close = nullptr;
        if (*cursor == pair[0] && !are_brackets_significant(*cursor, name, (size_t)(out - name)) &&
            !(close = find_closing_bracket(cursor, pair))) {
            memmove(out, cursor, strlen(cursor) + 1);
            return;
        }
        if (close && (size_t)(close - cursor) > ELLIPSIS_COLUMNS) {
            *out++ = pair[0];
            memcpy(out, ELLIPSIS, ELLIPSIS_COLUMNS);
            out += ELLIPSIS_COLUMNS;
            cursor = close;
        }
        for (size_t length = MAX(get_operator_length(cursor), 1); length; length--)
            *out++ = *cursor++;
    }
    *out = '\0';
}

static void remove_substrings(char *name, const char *substring)
{
    size_t length = strlen(substring);
    char *out = name;
    for (const char *cursor = name; *cursor;)
        if (text_starts_with(cursor, substring))
            cursor += length;
        else
            *out++ = *cursor++;
    *out = '\0';
}

/* Returns the position after the bracketed text, operator name or byte at `cursor`. */
static const char *skip_token(const char *cursor)
{
    static const char pairs[] = "<>()[]{}";
    const char *pair = strchr(pairs, *cursor);
    if (pair && (pair - pairs) % 2 == 0) {
        const char *close = find_closing_bracket(cursor, pair);
        return close ? close + 1 : cursor + strlen(cursor);
    }
    return cursor + MAX(get_operator_length(cursor), 1);
}

/* Returns the offset of the first `text` in `name` outside brackets, or the length of `name`. */
static size_t find_outside_brackets(const char *name, const char *text)
{
    const char *cursor = name;
    while (*cursor && !text_starts_with(cursor, text))
        cursor = skip_token(cursor);
    return (size_t)(cursor - name);
}

/* Returns the offset of the suffix that locates the function, including its separator: a runtime's
 * ":/app.py" or " app.js:7", or a label's " (app.c)". Without one, returns the length of `name`. */
static size_t find_location(const char *name)
{
    if (text_starts_with(name, PYTHON_PREFIX))
        return strlen(PYTHON_PREFIX) + strcspn(name + strlen(PYTHON_PREFIX), ":");
    const char *colon = strrchr(name, ':'), *last_space = strrchr(name, ' '), *cursor = name;
    bool has_line_number = colon && isdigit((uint8_t)colon[1]);
    for (; *cursor; cursor = skip_token(cursor))
        if (*cursor == ' ' && (cursor[1] == '/' || (has_line_number && cursor == last_space) ||
                               (cursor[1] == '(' && !*skip_token(cursor + 1))))
            break;
    return (size_t)(cursor - name);
}

/* Only the name of a template function starts with its return type. */
static const char *skip_return_type(const char *name)
{
    const char *start = name, *last_arguments = strrchr(name, '<');
    for (const char *cursor = name;
         last_arguments && cursor < last_arguments && !text_starts_with(cursor, "operator");
         cursor = skip_token(cursor))
        if (*cursor == ' ' && cursor > name && cursor[-1] != ')')
            start = cursor + 1;
    return start;
}

/* Returns true if `component` is a compiler's name for a part of the preceding function. */
static bool is_generated_component(const char *component)
{
    static const char *const prefixes[] = {"{", "'lambda", "$_", "_omp_fn", "omp_outlined"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(component, prefixes[i]))
            return true;
    /* Rust's generic arguments, and Go's closures. */
    return text_starts_with(component, "<" ELLIPSIS) ||
           (text_starts_with(component, "func") && isdigit((uint8_t)component[strlen("func")]));
}

/* Returns the length of the scope separator at `cursor`, or 0. */
static size_t get_separator_length(const char *cursor)
{
    if (text_starts_with(cursor, "::"))
        return 2;
    return (*cursor == '.' || *cursor == '/') &&
           (isalpha((uint8_t)cursor[1]) || (cursor[1] && strchr("_(<", cursor[1])));
}

/* Returns the last component of `name` that the programmer named. */
static const char *find_unqualified_name(const char *name)
{
    const char *unqualified = name;
    bool is_in_closure = false;
    for (const char *cursor = name; *cursor && !text_starts_with(cursor, "operator ");
         cursor = skip_token(cursor)) {
        size_t separator_length = get_separator_length(cursor);
        if (!separator_length)
            continue;
        const char *component = cursor + separator_length;
        is_in_closure = is_generated_component(component) ||
                        (is_in_closure && text_starts_with(component, "operator()"));
        unqualified = is_in_closure ? unqualified : component;
    }
    return unqualified;
}

/* Returns the identifier at the start of `unqualified`. The caller frees it. */
static char *copy_identifier(const char *unqualified)
{
    const char *end = *unqualified ? skip_token(unqualified) : unqualified;
    while (*end && !strchr("(<[", *end) && !get_separator_length(end))
        end += MAX(get_operator_length(end), 1);
    return string_format("%.*s", (int)(end - unqualified), unqualified);
}

/* Shortens `name` in place until it fits in `columns` or only its scopes and identifier remain.
 * Returns the start of the result. */
static const char *elide_signature(char *name, size_t columns)
{
    if (get_display_width(name) > columns)
        name[find_outside_brackets(name, " requires ")] = '\0';
    if (get_display_width(name) > columns)
        remove_substrings(name, "(anonymous namespace)::");
    if (get_display_width(name) > columns)
        elide_bracket_contents(name, "<>");
    if (get_display_width(name) > columns)
        elide_bracket_contents(name, "()");
    if (get_display_width(name) <= columns)
        return name;
    remove_substrings(name, "(" ELLIPSIS ") const");
    remove_substrings(name, "(" ELLIPSIS ")");
    return skip_return_type(name);
}

static char *truncate_scopes(const char *name, size_t columns)
{
    size_t width = get_display_width(name);
    if (width <= columns)
        return string_copy(name);
    if (strstr(name, "+0x"))
        return truncate_path(name, columns);
    const char *unqualified = find_unqualified_name(name);
    for (const char *cursor = name; cursor < unqualified; cursor = skip_token(cursor)) {
        if (!get_separator_length(cursor))
            continue;
        const char *rest = cursor + (*cursor == '.'); /* the ellipsis ends with a dot */
        /* The length test avoids measuring a long name at each of its separators. */
        if (strnlen(rest, 8 * columns) < 8 * columns &&
            get_display_width(rest) + ELLIPSIS_COLUMNS <= columns)
            return string_format(ELLIPSIS "%s", rest);
    }
    AUTO_FREE char *identifier = copy_identifier(unqualified);
    bool has_room_for_ellipsis = get_display_width(identifier) + ELLIPSIS_COLUMNS <= columns;
    return truncate_text(has_room_for_ellipsis ? unqualified : identifier, columns);
}

/* `printable` is the name of one function. */
static size_t measure_identifier(const char *printable)
{
    AUTO_FREE char *stem = string_format("%.*s", (int)find_location(printable), printable);
    if (strstr(stem, "+0x"))
        return get_display_width(strstr(stem, "+0x")) + ELLIPSIS_COLUMNS;
    AUTO_FREE char *identifier = copy_identifier(find_unqualified_name(elide_signature(stem, 0)));
    return get_display_width(identifier);
}

static char *elide_directories(const char *location)
{
    size_t separator_length = text_starts_with(location, " (") ? 2 : *location != '\0';
    const char *slash = strrchr(location, '/');
    return slash && (size_t)(slash - location) > separator_length + ELLIPSIS_COLUMNS
               ? string_format("%.*s" ELLIPSIS "%s", (int)separator_length, location, slash)
               : string_copy(location);
}

static char *truncate_single_name(const char *printable, size_t columns)
{
    if (get_display_width(printable) <= columns)
        return string_copy(printable);
    size_t stem_length = find_location(printable);
    AUTO_FREE char *stem = string_format("%.*s", (int)stem_length, printable);
    AUTO_FREE char *location = elide_directories(printable + stem_length);
    if (*location && measure_identifier(printable) + get_display_width(location) > columns)
        *location = '\0';
    columns -= get_display_width(location);
    AUTO_FREE char *truncated = truncate_scopes(elide_signature(stem, columns), columns);
    return string_format("%s%s", truncated, location);
}

/* Terminates the first of the folded names at `names`. Returns the next one, or nullptr. */
static char *split_folded_name(char *names)
{
    char *separator = names + find_outside_brackets(names, FOLDED_NAME_SEPARATOR);
    if (!*separator)
        return nullptr;
    *separator = '\0';
    return separator + strlen(FOLDED_NAME_SEPARATOR);
}

/* Lists as many of the folded `names` as fit, and divides the remaining width among them. */
static char *truncate_folded_names(char *names, size_t columns)
{
    static const char omitted[] = FOLDED_NAME_SEPARATOR ELLIPSIS;
    AUTO_ARRAY ARRAY(const char *) listed = {};
    size_t used = 0;
    char *name = names;
    for (char *next; name; name = next) {
        next = split_folded_name(name);
        size_t width =
            measure_identifier(name) + (listed.count ? strlen(FOLDED_NAME_SEPARATOR) : 0);
        if (used + width + (next ? strlen(omitted) : 0) > columns)
            break;
        used += width;
        array_push(&listed, name);
    }
    if (!listed.count)
        return truncate_single_name(names, columns);
    size_t spare = (columns - used - (name ? strlen(omitted) : 0)) / listed.count;
    char *joined = string_copy(name ? omitted : "");
    for (size_t i = listed.count; i--;) {
        AUTO_FREE char *suffix = joined;
        AUTO_FREE char *truncated =
            truncate_single_name(listed.items[i], measure_identifier(listed.items[i]) + spare);
        joined = string_format("%s%s%s", i ? FOLDED_NAME_SEPARATOR : "", truncated, suffix);
    }
    return joined;
}

char *truncate_function_name(const char *name, size_t columns)
{
    AUTO_FREE char *printable = text_escape(name);
    if (get_display_width(printable) <= columns)
        return string_copy(printable);
    return strstr(printable, FOLDED_NAME_SEPARATOR) ? truncate_folded_names(printable, columns)
                                                    : truncate_single_name(printable, columns);
}

size_t get_unqualified_width(const char *name)
{
    AUTO_FREE char *printable = text_escape(name);
    split_folded_name(printable);
    return measure_identifier(printable);
}
