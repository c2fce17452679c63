#include "sampler/record/tick_clock.h"

#include "common/os/os.h"

/* About the duration of one sample, during which another tick would be lost. */
constexpr uint64_t MIN_GAP_NS = 150 * NS_PER_US;
/* At high rates the gap is one part in this many of the period, so that the times stay random. */
constexpr uint64_t GAP_RATIO = 5;

static uint64_t hash_tick_index(uint64_t index)
{
    uint64_t mixed = index * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93U;
    return (mixed ^ mixed >> 29) * 0x9e3779b97f4a7c15U >> 16;
}

static void generate_block(struct tick_clock *clock, uint64_t block)
{
    uint64_t first = block * clock->block_ticks, *due_ns = clock->cached_due_ns;
    uint64_t gap_ns = MIN(MIN_GAP_NS, clock->period_ns / GAP_RATIO);
    uint64_t free_ns = clock->block_ticks * (clock->period_ns - gap_ns);
    for (unsigned count = 0; count < clock->block_ticks; count++) {
        uint64_t offset_ns = hash_tick_index(clock->seed + first + count) % free_ns;
        unsigned position = count;
        for (; position && due_ns[position - 1] > offset_ns; position--)
            due_ns[position] = due_ns[position - 1];
        due_ns[position] = offset_ns;
    }
    for (unsigned i = 0; i < clock->block_ticks; i++)
        due_ns[i] += first * clock->period_ns + i * gap_ns;
    clock->cached_block = block + 1;
}

uint64_t tick_clock_get_due_ns(struct tick_clock *clock, uint64_t index)
{
    if (clock->cached_block != index / clock->block_ticks + 1)
        generate_block(clock, index / clock->block_ticks);
    return clock->cached_due_ns[index % clock->block_ticks];
}

uint64_t tick_clock_find_next(struct tick_clock *clock, uint64_t now_ns)
{
    uint64_t index = now_ns / (clock->period_ns * clock->block_ticks) * clock->block_ticks;
    while (tick_clock_get_due_ns(clock, index) <= now_ns)
        index++;
    return index;
}
