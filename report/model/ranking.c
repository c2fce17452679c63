#include "report/model/ranking.h"

#include "common/base/hash_table.h"

static int compare_by_descending_weight(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    if (a->weight != b->weight)
        return COMPARE(b->weight, a->weight);
    if (a->second_weight != b->second_weight)
        return COMPARE(b->second_weight, a->second_weight);
    return COMPARE(a->id, b->id);
}

void ranking_sort(ranking *ranks)
{
    if (ranks->count > 1)
        array_sort(ranks, compare_by_descending_weight);
}

void ranking_swap_weights(ranking *ranks)
{
    array_for_each(rank, ranks)
        *rank = (struct rank){rank->second_weight, rank->weight, rank->id};
    ranking_sort(ranks);
}

static void swap_ranks(struct rank *first, struct rank *second)
{
    struct rank saved = *first;
    *first = *second;
    *second = saved;
}

/* Quickselect: moves the `limit` highest ranks to the front, in any order. */
static void select_top_ranks(ranking *ranks, size_t limit)
{
    struct rank *items = ranks->items;
    for (size_t low = 0, high = ranks->count; low < limit && limit < high;) {
        size_t bounds[] = {low, high}, middle = low;
        swap_ranks(&items[low + hash_bytes(bounds, sizeof bounds) % (high - low)],
                   &items[high - 1]);
        for (size_t i = low; i < high - 1; i++)
            if (compare_by_descending_weight(&items[i], &items[high - 1]) < 0)
                swap_ranks(&items[i], &items[middle++]);
        swap_ranks(&items[middle], &items[high - 1]);
        if (middle < limit)
            low = middle + 1;
        else
            high = middle;
    }
}

bool *ranking_flag_top(ranking *ranks, size_t limit, size_t id_count)
{
    select_top_ranks(ranks, limit);
    bool *flags = allocate(MAX(id_count, 1), sizeof *flags);
    for (size_t i = 0; i < MIN(limit, ranks->count); i++)
        flags[ranks->items[i].id] = true;
    return flags;
}

void *copy_sorted_by_id(const void *rows, size_t count, size_t row_size, size_t id_offset,
                        size_t id_count)
{
    const char *from = rows;
    AUTO_FREE uint32_t *next = allocate(id_count + 1, sizeof *next);
    for (size_t i = 0; i < count; i++)
        next[*(const uint32_t *)(from + i * row_size + id_offset) + 1]++;
    for (size_t id = 1; id < id_count; id++)
        next[id] += next[id - 1];
    char *sorted = allocate(count + 1, row_size);
    for (size_t i = 0; i < count; i++, from += row_size)
        memcpy(sorted + next[*(const uint32_t *)(from + id_offset)]++ * row_size, from, row_size);
    return sorted;
}
