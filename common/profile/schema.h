/* The extended layout, as data that both the writer and the reader follow. pr0f(5) describes it. */
#ifndef CSAMP_COMMON_PROFILE_SCHEMA_H
#define CSAMP_COMMON_PROFILE_SCHEMA_H

#include "common/profile/profile.h"

#define PR0F_MAGIC "PR0F"
#define PR0F_VERSION_WORD "v001"
constexpr int PR0F_HEADER_BYTES = 8;
constexpr int CHUNK_HEADER_BYTES = 16; /* type, stored length, inflated length, checksum */
constexpr unsigned MAX_CHUNK_BYTES = 16U << 20;
constexpr int MAX_CHUNK_ROWS = 65536;

/* The interned tables come first, each after the tables that it refers to. */
enum chunk_type {
    CHUNK_STRINGS,
    CHUNK_MODULES,
    CHUNK_FUNCTIONS,
    CHUNK_SOURCE_LOCATIONS,
    CHUNK_LOCATIONS,
    CHUNK_STACKS,
    CHUNK_THREADS,
    CHUNK_ZONES,
    TABLE_COUNT,
    CHUNK_EPOCH = TABLE_COUNT,
    CHUNK_NAMES_EPOCH,
    CHUNK_DONE,
    CHUNK_RECORDING,
    CHUNK_THREAD_NAMES,
    CHUNK_FRAMES,
    CHUNK_ZONE_TOTALS,
    CHUNK_NOTES,
    CHUNK_HEALTH,
    CHUNK_CPU_TIMES,
    CHUNK_SAMPLES,
    CHUNK_WAITS,
    CHUNK_CALLS,
    CHUNK_WAKEUPS,
    CHUNK_ALLOCATIONS,
    CHUNK_DEALLOCATIONS,
    CHUNK_PAGE_FAULTS,
    CHUNK_UNKNOWN,
};

/* How a column's values map to varints. The file stores each column's coding. */
enum coding : uint8_t {
    CODING_PLAIN,
    CODING_DELTA,     /* zigzag of the difference from the previous row */
    CODING_MAX_DELTA, /* 2 * (increase over the maximum so far) + 1, or else 2 * value */
    CODING_COUNT,
};

/* A column holds an ID in the table with that chunk type, or one of these. */
enum { VALUE_NUMBER = TABLE_COUNT, VALUE_TIME };

struct column {
    uint8_t offset, size; /* of the member in the row */
    uint8_t value_type;
    enum coding coding; /* used by the writer; the reader uses the one in the file */
};

struct chunk_schema {
    char tag[5];
    size_t row_size;
    struct column columns[16]; /* ends at size 0 */
};

extern const struct chunk_schema chunk_schemas[CHUNK_UNKNOWN];

/* The CPU time that a thread's next `samples` samples share. */
struct cpu_time {
    uint64_t time_ns, cpu_ns;
    uint64_t unattributed_ns; /* additional time, charged to unattributed_stack */
    thread_id thread;
    uint32_t samples;
    stack_id unattributed_stack;
};

/* Ends the allocation with the same ID. */
struct deallocation {
    uint64_t time_ns, id;
    enum allocation_ending ending;
};

struct thread_name {
    thread_id thread;
    string_id name, process_name, process_title;
};

static inline uint64_t column_get_value(const struct column *column, const void *row)
{
    const void *member = (const char *)row + column->offset;
    return column->size == 4 ? *(const uint32_t *)member : *(const uint64_t *)member;
}

/* *state is 0 at the start of each column. */
static inline uint64_t encode_value(enum coding coding, uint64_t value, uint64_t *state)
{
    uint64_t delta = value - *state;
    if (coding == CODING_DELTA) {
        *state = value;
        return delta << 1 ^ (0 - (delta >> 63));
    }
    if (coding == CODING_MAX_DELTA) {
        if (value <= *state)
            return value << 1;
        *state = value;
        return delta << 1 | 1;
    }
    return value;
}

static inline uint64_t decode_value(enum coding coding, uint64_t coded, uint64_t *state)
{
    if (coding == CODING_DELTA)
        return *state += coded >> 1 ^ (0 - (coded & 1));
    if (coding == CODING_MAX_DELTA)
        return coded & 1 ? (*state += coded >> 1) : coded >> 1;
    return coded;
}

/* `header` is a chunk's first CHUNK_HEADER_BYTES; the checksum covers all but its last four. */
uint32_t chunk_compute_checksum(const uint8_t *header, const uint8_t *stored, size_t stored_size);

#endif
