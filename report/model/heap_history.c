#include "report/model/heap_history.h"

#include "common/base/minmax.h"

static constexpr unsigned DIGIT_BITS = 11;
static constexpr size_t DIGIT_COUNT = 1 << DIGIT_BITS;

/* Stored times are rounded, so an allocation can be freed at its own timestamp. It is then live for
 * 1 ns. */
static uint64_t get_end_ns(const struct allocation *allocation)
{
    return MAX(allocation->end_ns, allocation->time_ns + 1);
}

/* Until heap_history_finish, a point's `bytes` is the size of its change. */
void heap_history_add_allocation(heap_history *history, const struct allocation *allocation,
                                 uint32_t recording)
{
    if (allocation->ending == ALLOCATION_NEVER_LIVE)
        return;
    uint64_t bytes = allocation->weight_bytes;
    array_push(history, (struct heap_point){allocation->time_ns, bytes, recording, false});
    if (allocation->end_ns != UINT64_MAX)
        array_push(history, (struct heap_point){get_end_ns(allocation), bytes, recording, true});
}

/* In ascending order of significance. */
enum sort_key { KEY_IS_ALLOCATION, KEY_TIME, KEY_RECORDING };

static uint64_t get_key(const struct heap_point *point, enum sort_key key)
{
    return key == KEY_TIME        ? point->time_ns
           : key == KEY_RECORDING ? point->recording
                                  : !point->is_free;
}

static size_t get_digit(const struct heap_point *point, enum sort_key key, unsigned shift)
{
    return get_key(point, key) >> shift & (DIGIT_COUNT - 1);
}

/* A stable counting sort, which swaps `history` with `spare` of the same count. */
static void sort_by_digit(heap_history *history, heap_history *spare, enum sort_key key,
                          unsigned shift)
{
    size_t starts[DIGIT_COUNT + 1] = {};
    array_for_each(point, history)
        starts[get_digit(point, key, shift) + 1]++;
    for (size_t digit = 1; digit < DIGIT_COUNT; digit++)
        starts[digit] += starts[digit - 1];
    array_for_each(point, history)
        spare->items[starts[get_digit(point, key, shift)]++] = *point;
    heap_history sorted = *spare;
    *spare = *history;
    *history = sorted;
}

/* A radix sort, since qsort would take most of a heap report's time. At equal times a free comes
 * first, so that a realloc does not count both of its blocks. */
static void sort_by_recording_and_time(heap_history *history)
{
    AUTO_ARRAY heap_history spare = {};
    array_extend_to(&spare, history->count);
    for (enum sort_key key = KEY_IS_ALLOCATION; key <= KEY_RECORDING; key++) {
        uint64_t used_bits = 0;
        array_for_each(point, history)
            used_bits |= get_key(point, key);
        for (unsigned shift = 0; used_bits; shift += DIGIT_BITS, used_bits >>= DIGIT_BITS)
            sort_by_digit(history, &spare, key, shift);
    }
}

struct heap_point heap_history_finish(heap_history *history)
{
    sort_by_recording_and_time(history);
    struct heap_point peak = {}, previous = {};
    array_for_each(point, history) {
        uint64_t bytes = point->recording == previous.recording ? previous.bytes : 0;
        point->bytes = point->is_free ? bytes - point->bytes : bytes + point->bytes;
        if (point->bytes > peak.bytes)
            peak = *point;
        previous = *point;
    }
    return peak;
}

bool heap_point_has_allocation(const struct heap_point *point, const struct allocation *allocation,
                               uint32_t recording)
{
    return allocation->ending != ALLOCATION_NEVER_LIVE && recording == point->recording &&
           allocation->time_ns <= point->time_ns && point->time_ns < get_end_ns(allocation);
}
