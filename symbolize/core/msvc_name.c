#include "symbolize/core/msvc_name.h"

#include "common/base/array.h"
#include "common/base/text.h"

#include <ctype.h>

void undecorate_c_name(char *name)
{
    if (*name != '_' && *name != '@')
        return;
    size_t length = strcspn(name + 1, "@");
    memmove(name, name + 1, length);
    name[length] = '\0';
}

/* The prefix is ?, or ??0 for a constructor and ??1 for a destructor. The name components follow,
 * innermost first, each terminated by @. A second @ terminates the list. A digit is a back
 * reference to an earlier component. */
char *undecorate_msvc_name(const char *decorated)
{
    bool is_destructor = text_starts_with(decorated, "??1");
    bool is_special = is_destructor || text_starts_with(decorated, "??0");
    const char *first = decorated + (is_special ? 3 : 1), *end = strstr(first, "@@");
    if (!end || memchr(first, '?', (size_t)(end - first)))
        return string_copy(decorated);
    AUTO_ARRAY byte_array name = {};
    for (const char *part = end; part > first; end = --part) {
        while (part > first && part[-1] != '@')
            part--;
        if (isdigit((unsigned char)*part))
            return string_copy(decorated);
        array_append(&name, "::", name.count ? 2 : 0);
        array_append(&name, part, (size_t)(end - part));
    }
    if (is_special) {
        array_append(&name, "::~", is_destructor ? 3 : 2);
        array_append(&name, first, strcspn(first, "@"));
    }
    array_push(&name, '\0');
    return string_copy((const char *)name.items);
}
