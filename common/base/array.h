/* A growable array. A zeroed array is empty. Growing invalidates pointers to items. */
#ifndef CSAMP_COMMON_BASE_ARRAY_H
#define CSAMP_COMMON_BASE_ARRAY_H

#include "common/base/memory.h"

#include <stdint.h>
#include <string.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

typedef ARRAY(uint8_t) byte_array;
typedef ARRAY(uint32_t) id_array;

static inline void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(needed, *capacity * 2 + 8);
    return reallocate(items, *capacity, item_size);
}

/* Reserves capacity for `extra` more items. */
#define array_reserve(array, extra)                                                                \
    ((array)->items = array_grow((array)->items, &(array)->capacity, (array)->count + (extra),     \
                                 sizeof *(array)->items))

#define array_push(array, ...)                                                                     \
    do {                                                                                           \
        typeof(*(array)->items) pushed_ = (__VA_ARGS__);                                           \
        array_reserve(array, 1);                                                                   \
        (array)->items[(array)->count++] = pushed_;                                                \
    } while (0)

#define array_append(array, source, source_count)                                                  \
    do {                                                                                           \
        size_t appended_ = (source_count);                                                         \
        array_reserve(array, appended_);                                                           \
        if (appended_)                                                                             \
            memcpy((array)->items + (array)->count, source, appended_ * sizeof *(array)->items);   \
        (array)->count += appended_;                                                               \
    } while (0)

/* Appends zeroed items until there are at least `min_count`. */
#define array_extend_to(array, min_count)                                                          \
    do {                                                                                           \
        size_t min_count_ = (min_count), old_count_ = (array)->count;                              \
        if (min_count_ > old_count_) {                                                             \
            array_reserve(array, min_count_ - old_count_);                                         \
            memset((array)->items + old_count_, 0,                                                 \
                   (min_count_ - old_count_) * sizeof *(array)->items);                            \
            (array)->count = min_count_;                                                           \
        }                                                                                          \
    } while (0)

#define array_get_last(array) ((array)->items[(array)->count - 1])

/* Removes the item at `index` by moving the last item there. */
#define array_remove(array, index) ((array)->items[index] = (array)->items[--(array)->count])

#define array_sort(array, compare)                                                                 \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare)       \
                    : (void)0)

/* Sets `item` to a pointer to each item in turn. Also works on tables. */
#define array_for_each(item, array)                                                                \
    for (typeof(*(array)->items) *item = (array)->items;                                           \
         item && item < (array)->items + (array)->count; item++)

#define array_deinit(array)                                                                        \
    (free((array)->items), (array)->items = nullptr, (array)->count = (array)->capacity = 0)

/* Frees an array at the end of its scope. This relies on `items` being the first member. */
#define AUTO_ARRAY AUTO_FREE

#endif
