/* Tremolo's layout: PR0F, a granularity, and one int32 count for each bucket. */
#ifndef CSAMP_COMMON_PROFILE_CLASSIC_H
#define CSAMP_COMMON_PROFILE_CLASSIC_H

#include "common/profile/profile.h"

constexpr uint64_t CLASSIC_ADDRESS_MASK = 0x0fffffff;
#define MAX_GRANULARITY 25 /* two buckets then cover all 28 bits */

struct classic_format {
    unsigned granularity;
    bool big_endian;
};

/* Parses the four bytes at `word`. Returns false if they are invalid in both byte orders. */
[[nodiscard]] bool classic_parse_granularity(const uint8_t *word, struct classic_format *format);

/* Reads the counts of the profile's newest source, whose header has been read. */
[[nodiscard]] bool classic_load(struct profile *profile, struct classic_format format,
                                struct error *error);

/* A classic file that is being written, in this machine's byte order. */
struct classic_histogram {
    unsigned granularity;
    ARRAY(int32_t) counts;
    size_t dirty_first, dirty_end;
};

/* Extends the table to cover the link-time addresses from `code_start` to `code_end`. */
void classic_cover_range(struct classic_histogram *histogram, uint64_t code_start,
                         uint64_t code_end);

/* Moves every count to bucket 0, before the table is reused for another executable. */
void classic_reset_table(struct classic_histogram *histogram);

/* Counts a sample at `link_address`. Address 0 and addresses outside the table go to bucket 0. */
void classic_count_sample(struct classic_histogram *histogram, uint64_t link_address);

/* Moves up to `count` samples from bucket 0 to the bucket of `link_address`. */
void classic_move_samples(struct classic_histogram *histogram, uint64_t link_address,
                          uint64_t count);

/* Writes the modified buckets to `file`. Sets errno on failure. */
[[nodiscard]] bool classic_update_file(struct classic_histogram *histogram, FILE *file);

#endif
