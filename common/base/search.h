/* Binary search. */
#ifndef CSAMP_COMMON_BASE_SEARCH_H
#define CSAMP_COMMON_BASE_SEARCH_H

#include <stddef.h>

/* Returns the first index below `count` for which the expression `is_before` is false, or `count`.
 * `index` names the variable that `is_before` reads. All indexes for which it is true must precede
 * the others.
 *
 *     size_t first = find_partition_point(i, ranges.count, ranges.items[i].end <= address); */
#define find_partition_point(index, count, is_before)                                              \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            const size_t index = low_ + (high_ - low_) / 2;                                        \
            if (is_before)                                                                         \
                low_ = index + 1;                                                                  \
            else                                                                                   \
                high_ = index;                                                                     \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
