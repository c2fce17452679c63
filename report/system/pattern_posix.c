#include "report/system/pattern.h"

#include "common/base/memory.h"

#include <regex.h>

struct pattern {
    regex_t compiled;
};

struct pattern *pattern_create(const char *option, const char *text, struct error *error)
{
    struct pattern *pattern = allocate(1, sizeof *pattern);
    int status = regcomp(&pattern->compiled, text, REG_EXTENDED | REG_NOSUB);
    if (status == 0)
        return pattern;
    char reason[128];
    regerror(status, &pattern->compiled, reason, sizeof reason);
    error_set(error, "%s '%s' is not a regular expression (%s); put \\ before a literal ( [ * or +",
              option, text, reason);
    free(pattern);
    return nullptr;
}

void pattern_destroy(struct pattern *pattern)
{
    regfree(&pattern->compiled);
    free(pattern);
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return regexec(&pattern->compiled, text, 0, nullptr, 0) == 0;
}
