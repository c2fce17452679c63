/* The regular expressions of --focus and --ignore. */
#ifndef CSAMP_REPORT_SYSTEM_PATTERN_H
#define CSAMP_REPORT_SYSTEM_PATTERN_H

#include "common/base/error.h"

/* Returns nullptr if `text` is not an extended regular expression. The error message names
 * `option`. */
[[nodiscard]] struct pattern *pattern_create(const char *option, const char *text,
                                             struct error *error);
void pattern_destroy(struct pattern *pattern);

/* Returns true if `pattern` matches any substring of `text`. */
bool pattern_matches(const struct pattern *pattern, const char *text);

#endif
