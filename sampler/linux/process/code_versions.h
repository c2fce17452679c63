/* Assigns location.code_version to samples of generated code, which a runtime may replace with
 * other code at the same address. An address keeps its version while its page is unchanged, so
 * that its samples share a location. Only the main thread may call these functions. */
#ifndef CSAMP_SAMPLER_LINUX_PROCESS_CODE_VERSIONS_H
#define CSAMP_SAMPLER_LINUX_PROCESS_CODE_VERSIONS_H

#include "common/base/hash_table.h"

#include <sys/types.h>

constexpr size_t MAP_GROWTH_HISTORY = 32;

/* A page that has samples. */
struct code_page {
    uint64_t number;
    uint64_t map_offset;           /* no line of the perf map after this covers the page */
    uint64_t stable_ns, hashed_ns; /* the page did not change between these times */
    uint32_t hash;
};

/* The first sample of an address since its page last changed. */
struct code_sample {
    uint64_t runtime_addr, time_ns;
};

/* The perf map grew by an unknown number of writes during this interval. */
struct map_growth {
    uint64_t start_ns, end_ns, start_size, end_size;
};

/* A zeroed struct is empty. */
struct code_versions {
    TABLE_KEYED_BEFORE(struct code_page, map_offset) pages;
    TABLE_KEYED_BEFORE(struct code_sample, time_ns) samples;
    struct map_growth growths[MAP_GROWTH_HISTORY]; /* a ring */
    size_t growth_count;
    uint64_t map_offset, jitdump_offset; /* of the first unread byte */
    uint64_t map_read_ns;
};

void code_versions_deinit(struct code_versions *versions);

/* Each reads what the runtime has appended to the file `fd`. For the map, `fd` may be -1. */
void code_versions_read_map(struct code_versions *versions, int fd);
void code_versions_read_jitdump(struct code_versions *versions, int fd);

/* Return the version of `runtime_addr` at `time_ns`, for a process without and with a jitdump. */
uint64_t code_versions_get_by_map(struct code_versions *versions, uint64_t runtime_addr,
                                  uint64_t time_ns);
uint64_t code_versions_get_by_time(struct code_versions *versions, pid_t pid, uint64_t runtime_addr,
                                   uint64_t time_ns);

#endif
