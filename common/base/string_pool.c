#include "common/base/string_pool.h"

static string_id find_string(const struct string_pool *pool, const char *text, size_t length,
                             uint32_t hash)
{
    if (!length)
        return 0;
    size_t probe = 0;
    uint32_t index_in_pool;
    while ((index_in_pool = hash_index_find_next(&pool->index, hash, &probe)) != NOT_FOUND) {
        const char *existing = pool->strings.items[index_in_pool];
        if (strncmp(existing, text, length) == 0 && !existing[length])
            return index_in_pool + 1;
    }
    return NOT_FOUND;
}

string_id string_pool_find(const struct string_pool *pool, const char *text)
{
    size_t length = strnlen(text, MAX_STRING_BYTES);
    return find_string(pool, text, length, hash_bytes(text, length));
}

string_id string_pool_add(struct string_pool *pool, const char *text)
{
    size_t length = strnlen(text, MAX_STRING_BYTES);
    uint32_t hash = hash_bytes(text, length);
    string_id id = find_string(pool, text, length, hash);
    if (id != NOT_FOUND)
        return id;
    hash_index_add(&pool->index, hash, (uint32_t)pool->strings.count);
    char *copy = memcpy(reallocate(nullptr, length + 1, 1), text, length);
    copy[length] = '\0';
    array_push(&pool->strings, copy);
    return (string_id)pool->strings.count;
}

void string_pool_deinit(struct string_pool *pool)
{
    array_for_each(text, &pool->strings)
        free(*text);
    array_deinit(&pool->strings);
    hash_index_deinit(&pool->index);
}
