#include "common/protocol/push_settings.h"

#include "common/base/text.h"

#include <ctype.h>
#include <string.h>

char *push_extract_url(char *argument, struct error *error)
{
    const char *source_url = strcmp(argument, "-") == 0 ? getenv(PUSH_URL_VARIABLE) : argument;
    if (!source_url ||
        !(text_starts_with(source_url, "http://") || text_starts_with(source_url, "https://"))) {
        error_set(error, "--push takes an http:// or https:// URL, or - for the one in %s",
                  PUSH_URL_VARIABLE);
        return nullptr;
    }
    char *url = string_copy(source_url);
    if (strpbrk(argument, "@?"))
        memset(argument, '*', strlen(argument));
    return url;
}

bool push_validate_label(const char *label, struct error *error)
{
    const char *equals = label + strspn(label, LABEL_KEY_CHARACTERS);
    if (equals == label || isdigit((unsigned char)*label) || text_starts_with(label, "__") ||
        *equals != '=' || !equals[1])
        return fail(error,
                    "--label takes KEY=VALUE, with a key of letters, digits and _ that starts "
                    "with a letter, not '%s'",
                    label);
    return !strpbrk(equals + 1, "{},=") ||
           fail(error, "--label %s: the value must not contain any of { } , =", label);
}
