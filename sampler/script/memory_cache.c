#include "sampler/script/memory_cache.h"

#include "common/base/array.h"
#include "common/base/search.h"

constexpr size_t MAX_PLANNED_BYTES = 256U << 10;
constexpr size_t MAX_STACK_BYTES = 64U << 10;
constexpr size_t DEMAND_PAGE_COUNT = 61;
/* Planned ranges are rounded to this size, so that they also cover a slightly different stack. */
constexpr uint64_t PLAN_ALIGNMENT = 128;
/* Copying a gap of this size costs less than starting another range. */
constexpr uint64_t MAX_GAP_BYTES = 1536;
/* A range costs about a fifth of a read on demand, so it stays planned for this many walks. */
constexpr uint32_t MAX_IDLE_WALKS = 4;
/* A plan's ranges only grow, so one walk in this many replaces them with those that it reads. */
constexpr uint32_t REBUILD_INTERVAL_WALKS = 64;
/* These limit the duration of a walk through corrupt data. */
constexpr size_t MAX_DEMAND_READS = 4096;
constexpr size_t MAX_READS = 1U << 18;

struct demand_page {
    uint64_t start, walk_serial;
    uint8_t bytes[PAGE_BYTES];
};

struct used_range {
    struct memory_range range;
    uint32_t last_use;
};

struct memory_cache {
    struct memory_source source;
    struct memory_plan *plan;
    uint64_t walk_serial;
    size_t read_count, demand_read_count;
    size_t fetched_count; /* the leading ranges of the plan that are in `fetched_bytes` */
    size_t fetched_offsets[MAX_PLANNED_RANGES];
    struct memory_range stack;     /* at the start of `fetched_bytes`; it is never planned */
    size_t last_index;             /* of the range that the latest read found */
    ARRAY(struct used_range) used; /* the reads that the plan has to add */
    struct demand_page pages[DEMAND_PAGE_COUNT]; /* direct-mapped */
    uint8_t fetched_bytes[MAX_STACK_BYTES + MAX_PLANNED_BYTES];
};

struct memory_cache *memory_cache_create(void)
{
    return allocate(1, sizeof(struct memory_cache));
}

void memory_cache_destroy(struct memory_cache *cache)
{
    array_deinit(&cache->used);
    free(cache);
}

void memory_cache_begin_walk(struct memory_cache *cache, struct memory_source source,
                             struct memory_plan *plan)
{
    cache->source = source;
    cache->plan = plan;
    cache->stack = (struct memory_range){};
    cache->walk_serial++;
    cache->read_count = cache->demand_read_count = cache->fetched_count = cache->used.count = 0;
}

static int compare_by_start(const void *left, const void *right)
{
    const struct used_range *a = left, *b = right;
    return COMPARE(a->range.start, b->range.start);
}

/* Extends *range to include `other`, and returns true, if the gap between them is small. */
static bool merge_range(struct memory_range *range, struct memory_range other)
{
    uint64_t start = MIN(range->start, other.start);
    uint64_t end = MAX(range->start + range->size, other.start + other.size);
    if (end - start > range->size + other.size + MAX_GAP_BYTES)
        return false;
    *range = (struct memory_range){start, end - start};
    return true;
}

static bool is_rebuilding(const struct memory_plan *plan)
{
    return plan->walk_count % REBUILD_INTERVAL_WALKS == 0;
}

void memory_cache_end_walk(struct memory_cache *cache)
{
    if (!cache->read_count)
        return;
    struct memory_plan *plan = cache->plan;
    bool has_new_ranges = cache->used.count;
    for (size_t i = 0; i < cache->fetched_count && !is_rebuilding(plan); i++)
        if (plan->walk_count - plan->last_uses[i] < MAX_IDLE_WALKS)
            array_push(&cache->used, (struct used_range){plan->ranges[i], plan->last_uses[i]});
    if (has_new_ranges)
        array_sort(&cache->used, compare_by_start);
    size_t planned_bytes = 0;
    plan->count = 0;
    for (size_t i = 0; i < cache->used.count && plan->count < MAX_PLANNED_RANGES;) {
        struct used_range used = cache->used.items[i++];
        for (; i < cache->used.count && merge_range(&used.range, cache->used.items[i].range); i++)
            used.last_use = MAX(used.last_use, cache->used.items[i].last_use);
        if (used.range.size > MAX_PLANNED_BYTES - planned_bytes)
            continue;
        planned_bytes += used.range.size;
        plan->ranges[plan->count] = used.range;
        plan->last_uses[plan->count++] = used.last_use;
    }
    plan->walk_count++;
}

const uint8_t *memory_cache_fetch_with_stack(struct memory_cache *cache, struct memory_range stack)
{
    const struct memory_plan *plan = cache->plan;
    cache->read_count++;
    if (stack.size > MAX_STACK_BYTES || (!stack.size && !plan->count))
        return nullptr;
    struct memory_range ranges[MAX_PLANNED_RANGES + 1];
    size_t first = stack.size ? 1 : 0;
    ranges[0] = stack;
    memcpy(ranges + first, plan->ranges, plan->count * sizeof *ranges);
    size_t size = cache->source.read_ranges(cache->source.context, ranges, first + plan->count,
                                            cache->fetched_bytes);
    if (size < stack.size)
        return nullptr;
    cache->stack = stack;
    for (size_t i = 0, offset = stack.size;
         i < plan->count && plan->ranges[i].size <= size - offset; offset += plan->ranges[i++].size)
        cache->fetched_offsets[cache->fetched_count++] = offset;
    return cache->fetched_bytes;
}

static bool range_covers(struct memory_range range, uint64_t runtime_addr, size_t size)
{
    uint64_t offset = runtime_addr - range.start;
    return offset < range.size && size <= range.size - offset;
}

/* Sets cache->last_index to the fetched range that has the bytes, or returns false. */
static bool find_fetched_range(struct memory_cache *cache, uint64_t runtime_addr, size_t size)
{
    const struct memory_range *ranges = cache->plan->ranges;
    if (cache->last_index < cache->fetched_count &&
        range_covers(ranges[cache->last_index], runtime_addr, size))
        return true;
    cache->last_index = find_partition_point(
        i, cache->fetched_count, ranges[i].start + ranges[i].size < runtime_addr + size);
    return cache->last_index < cache->fetched_count &&
           range_covers(ranges[cache->last_index], runtime_addr, size);
}

static const uint8_t *fetch_page(struct memory_cache *cache, uint64_t start)
{
    struct demand_page *page = &cache->pages[start / PAGE_BYTES % DEMAND_PAGE_COUNT];
    if (page->start == start && page->walk_serial == cache->walk_serial)
        return page->bytes;
    page->walk_serial = 0;
    if (++cache->demand_read_count > MAX_DEMAND_READS ||
        cache->source.read_ranges(cache->source.context, &(struct memory_range){start, PAGE_BYTES},
                                  1, page->bytes) != PAGE_BYTES)
        return nullptr;
    page->start = start;
    page->walk_serial = cache->walk_serial;
    return page->bytes;
}

static bool read_on_demand(struct memory_cache *cache, uint64_t runtime_addr, uint8_t *bytes,
                           size_t size)
{
    for (size_t copied_bytes = 0; copied_bytes < size;) {
        uint64_t next = runtime_addr + copied_bytes, offset = next % PAGE_BYTES;
        const uint8_t *page = fetch_page(cache, next - offset);
        if (!page)
            return false;
        size_t chunk_bytes = MIN(size - copied_bytes, PAGE_BYTES - offset);
        memcpy(bytes + copied_bytes, page + offset, chunk_bytes);
        copied_bytes += chunk_bytes;
    }
    return true;
}

static void add_used_range(struct memory_cache *cache, uint64_t runtime_addr, size_t size)
{
    uint64_t start = runtime_addr & ~(PLAN_ALIGNMENT - 1);
    uint64_t end = (runtime_addr + size + PLAN_ALIGNMENT - 1) & ~(PLAN_ALIGNMENT - 1);
    struct memory_range range = {start, end - start};
    if (size && (!cache->used.count || !merge_range(&array_get_last(&cache->used).range, range)))
        array_push(&cache->used, (struct used_range){range, cache->plan->walk_count});
}

static bool read_bytes(struct memory_cache *cache, uint64_t runtime_addr, void *bytes, size_t size,
                       bool is_planned)
{
    struct memory_plan *plan = cache->plan;
    if (!cache->read_count++)
        memory_cache_fetch_with_stack(cache, (struct memory_range){});
    if (cache->read_count > MAX_READS || runtime_addr > INT64_MAX || size > INT32_MAX)
        return false;
    if (range_covers(cache->stack, runtime_addr, size)) {
        memcpy(bytes, cache->fetched_bytes + (runtime_addr - cache->stack.start), size);
        return true;
    }
    bool is_fetched = find_fetched_range(cache, runtime_addr, size);
    if (is_fetched) {
        size_t index = cache->last_index;
        uint64_t offset = runtime_addr - plan->ranges[index].start;
        memcpy(bytes, cache->fetched_bytes + cache->fetched_offsets[index] + offset, size);
        if (is_planned)
            plan->last_uses[index] = plan->walk_count;
    } else if (!read_on_demand(cache, runtime_addr, bytes, size)) {
        return false;
    }
    if (is_planned && (!is_fetched || is_rebuilding(plan)))
        add_used_range(cache, runtime_addr, size);
    return true;
}

bool memory_cache_read(struct memory_cache *cache, uint64_t runtime_addr, void *bytes, size_t size)
{
    return read_bytes(cache, runtime_addr, bytes, size, true);
}

bool memory_cache_read_once(struct memory_cache *cache, uint64_t runtime_addr, void *bytes,
                            size_t size)
{
    return read_bytes(cache, runtime_addr, bytes, size, false);
}
