/* A hash table: an array of rows, keyed by their leading bytes. A row's index is its ID. The key
 * must contain no padding. A zeroed table is empty. */
#ifndef CSAMP_COMMON_BASE_HASH_TABLE_H
#define CSAMP_COMMON_BASE_HASH_TABLE_H

#include "common/base/array.h"

#define NOT_FOUND UINT32_MAX

struct hash_slot {
    uint32_t hash;
    uint32_t id_plus_one;
};

struct hash_index {
    struct hash_slot *slots;
    size_t mask, count;
};

/* `key_shape` is never dereferenced; its type carries the key size. */
#define TABLE(type, key_bytes)                                                                     \
    struct {                                                                                       \
        union {                                                                                    \
            type *items;                                                                           \
            char (*key_shape)[key_bytes];                                                          \
        };                                                                                         \
        size_t count, capacity;                                                                    \
        struct hash_index index;                                                                   \
    }

/* The key is every member before `first_value`. */
#define TABLE_KEYED_BEFORE(type, first_value) TABLE(type, offsetof(type, first_value))

/* Returns the ID of the row whose key is at `key`, or NOT_FOUND. */
#define table_find(table, key)                                                                     \
    rows_find(&(table)->index, (table)->items, sizeof *(table)->items, key,                        \
              sizeof *(table)->key_shape)

/* Prefetches the slot at which a search for the key at `key` begins. */
#define table_prefetch(table, key)                                                                 \
    hash_index_prefetch(&(table)->index, hash_bytes(key, sizeof *(table)->key_shape))

/* Returns the ID of the row with the same key as the row that the argument points to. Adds a copy
 * if there is none. */
#define table_intern(table, ...)                                                                   \
    ({                                                                                             \
        const typeof(*(table)->items) *row_ = (__VA_ARGS__);                                       \
        uint32_t id_ = table_find(table, row_);                                                    \
        if (id_ == NOT_FOUND) {                                                                    \
            id_ = (uint32_t)(table)->count;                                                        \
            hash_index_add(&(table)->index, hash_bytes(row_, sizeof *(table)->key_shape), id_);    \
            array_push(table, *row_);                                                              \
        }                                                                                          \
        id_;                                                                                       \
    })

/* Like table_intern, but returns a pointer to the row, valid until the table is modified. */
#define table_intern_row(table, ...)                                                               \
    ({                                                                                             \
        uint32_t row_id_ = table_intern(table, __VA_ARGS__);                                       \
        &(table)->items[row_id_];                                                                  \
    })

/* Like table_intern, for the nodes of a tree, whose keys include the ID `parent`. A row that
 * directly follows its parent is not hashed, which saves the cache misses and the slots of long
 * chains. The table must not be used with table_find or table_remove. */
#define table_intern_child(table, ...)                                                             \
    ({                                                                                             \
        const typeof(*(table)->items) *child_ = (__VA_ARGS__);                                     \
        uint32_t child_id_ = child_->parent + 1;                                                   \
        if (child_id_ == (table)->count)                                                           \
            array_push(table, *child_);                                                            \
        else if (memcmp(&(table)->items[child_id_], child_, sizeof *(table)->key_shape) != 0)      \
            child_id_ = table_intern(table, child_);                                               \
        child_id_;                                                                                 \
    })

/* Removes row `id`. The last row moves to that ID. */
#define table_remove(table, id)                                                                    \
    rows_remove(&(table)->index, (table)->items, &(table)->count, sizeof *(table)->items,          \
                sizeof *(table)->key_shape, id)

#define table_deinit(table) (array_deinit(table), hash_index_deinit(&(table)->index))

void hash_index_add(struct hash_index *index, uint32_t hash, uint32_t id);
void hash_index_deinit(struct hash_index *index);
void rows_remove(struct hash_index *index, void *rows, size_t *count, size_t row_size,
                 size_t key_size, uint32_t id);

static inline uint32_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t done = 0; done < size; done += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, MIN(size - done, 8));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return (uint32_t)((hash * 0xd6e8feb86659fd93U) >> 32);
}

static inline void hash_index_prefetch(const struct hash_index *index, uint32_t hash)
{
    if (index->slots)
        __builtin_prefetch(&index->slots[hash & index->mask]);
}

/* Returns the next ID with `hash`, or NOT_FOUND. *probe must be 0 on the first call. */
static inline uint32_t hash_index_find_next(const struct hash_index *index, uint32_t hash,
                                            size_t *probe)
{
    while (index->slots) {
        struct hash_slot slot = index->slots[(hash + (*probe)++) & index->mask];
        if (!slot.id_plus_one || slot.hash == hash)
            return slot.id_plus_one - 1;
    }
    return NOT_FOUND;
}

static inline uint32_t rows_find(const struct hash_index *index, const void *rows, size_t row_size,
                                 const void *key, size_t key_size)
{
    uint32_t hash = hash_bytes(key, key_size), id;
    size_t probe = 0;
    while (rows && (id = hash_index_find_next(index, hash, &probe)) != NOT_FOUND)
        if (memcmp((const char *)rows + id * row_size, key, key_size) == 0)
            return id;
    return NOT_FOUND;
}

#endif
