#include "symbolize/core/range_map.h"

#include "common/base/search.h"

void range_map_add(range_map *map, uint64_t start, uint64_t end, uint64_t value)
{
    if (start < end)
        array_push(map, (struct range){start, end, value, 0});
}

static int compare_by_start_and_value(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->value, b->value);
}

static uint64_t compute_subtree_end(struct range *ranges, size_t count)
{
    if (!count)
        return 0;
    struct range *root = ranges + count / 2;
    uint64_t below = compute_subtree_end(ranges, count / 2),
             above = compute_subtree_end(root + 1, count - count / 2 - 1);
    return root->subtree_end = MAX(root->end, MAX(below, above));
}

void range_map_build_index(range_map *map)
{
    size_t ordered = 1;
    while (ordered < map->count &&
           compare_by_start_and_value(&map->items[ordered - 1], &map->items[ordered]) <= 0)
        ordered++;
    if (ordered < map->count)
        array_sort(map, compare_by_start_and_value);
    compute_subtree_end(map->items, map->count);
}

static const struct range *search_subtree(const struct range *ranges, size_t count,
                                          uint64_t address, const struct range *best)
{
    if (!count || ranges[count / 2].subtree_end <= address)
        return best;
    const struct range *root = ranges + count / 2;
    best = search_subtree(ranges, count / 2, address, best);
    if (address < root->start)
        return best;
    if (address < root->end && (!best || root->value > best->value))
        best = root;
    return search_subtree(root + 1, count - count / 2 - 1, address, best);
}

const struct range *range_map_find(const range_map *map, uint64_t address)
{
    return search_subtree(map->items, map->count, address, nullptr);
}

size_t range_map_count_preceding(const range_map *map, uint64_t address)
{
    return find_partition_point(i, map->count, map->items[i].start <= address);
}
