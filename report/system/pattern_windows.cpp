/* The Windows C library has no regular expressions, so this uses the C++ library. */
#include <regex>

extern "C" {
#include "report/system/pattern.h"
}

struct pattern {
    std::regex compiled;
};

struct pattern *pattern_create(const char *option, const char *text, struct error *error)
{
    /* The default matcher recurses for each byte, and a long name would overflow the stack. */
    auto style = std::regex::extended | std::regex::nosubs | std::regex_constants::__polynomial;
    try {
        return new pattern{std::regex(text, style)};
    } catch (const std::regex_error &reason) {
        error_set(error,
                  "%s '%s' is not a regular expression (%s); put \\ before a literal ( [ * or +",
                  option, text, reason.what());
        return nullptr;
    }
}

void pattern_destroy(struct pattern *pattern)
{
    delete pattern;
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return std::regex_search(text, pattern->compiled);
}
