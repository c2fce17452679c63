/* Interned strings. ID 0 is the empty string. A string's address never changes. A zeroed pool is
 * ready to use. */
#ifndef CSAMP_COMMON_BASE_STRING_POOL_H
#define CSAMP_COMMON_BASE_STRING_POOL_H

#include "common/base/hash_table.h"

/* Longer strings are truncated to this many bytes. */
constexpr int MAX_STRING_BYTES = 65535;

typedef uint32_t string_id;

struct string_pool {
    ARRAY(char *) strings; /* the string with ID n is item n - 1 */
    struct hash_index index;
};

string_id string_pool_add(struct string_pool *pool, const char *text);
/* Returns NOT_FOUND if `text` has not been added. */
string_id string_pool_find(const struct string_pool *pool, const char *text);
void string_pool_deinit(struct string_pool *pool);

static inline const char *string_pool_get(const struct string_pool *pool, string_id id)
{
    return id ? pool->strings.items[id - 1] : "";
}

#endif
