/* Shortens the function names that appear together, so that different names remain different. */
#ifndef CSAMP_REPORT_FORMAT_SHORT_NAMES_H
#define CSAMP_REPORT_FORMAT_SHORT_NAMES_H

#include "common/base/string_pool.h"

struct short_name {
    string_id name;
    uint32_t columns;
    char *text; /* not part of the key */
};

/* A zeroed set is empty. */
struct short_names {
    struct string_pool names;
    TABLE_KEYED_BEFORE(struct short_name, text) rows;
};

void short_names_add(struct short_names *set, const char *name, size_t columns);

/* Computes the texts. Call it once, after the last short_names_add. Where truncation gives two
 * names one text, that is followed by the part that differs, or by a number if that does not fit.
 */
void short_names_build(struct short_names *set);

/* Returns escaped text that `set` owns. `name` and `columns` must have been added. */
const char *short_names_get(struct short_names *set, const char *name, size_t columns);

void short_names_deinit(struct short_names *set);

#endif
