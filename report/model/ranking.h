/* Sorts rows by weight or by ID. */
#ifndef CSAMP_REPORT_MODEL_RANKING_H
#define CSAMP_REPORT_MODEL_RANKING_H

#include "common/base/array.h"

enum sort_order { SORT_DEFAULT, SORT_SELF, SORT_TOTAL }; /* --sort */

struct rank {
    uint64_t weight, second_weight;
    uint32_t id;
};

typedef ARRAY(struct rank) ranking;

/* Sorts by descending `weight`, then descending `second_weight`, then ascending `id`. */
void ranking_sort(ranking *ranks);

/* Exchanges `weight` and `second_weight` in each rank, and sorts. */
void ranking_swap_weights(ranking *ranks);

/* Returns `id_count` flags, set for the IDs of the `limit` highest ranks. May reorder `ranks`. The
 * caller frees the result. */
bool *ranking_flag_top(ranking *ranks, size_t limit, size_t id_count);

/* Returns a copy of `rows` sorted by the uint32_t at `id_offset`, which must be below `id_count`.
 * This is a stable counting sort. The caller frees the copy. */
void *copy_sorted_by_id(const void *rows, size_t count, size_t row_size, size_t id_offset,
                        size_t id_count);

#endif
