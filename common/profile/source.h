/* An open profile file: reading one chunk, and decoding its rows. Internal to the reader. */
#ifndef CSAMP_COMMON_PROFILE_SOURCE_H
#define CSAMP_COMMON_PROFILE_SOURCE_H

#include "common/profile/schema.h"

/* For each table, the range of file rows that IDs may refer to: ID n is row first + n - 1. */
struct epoch_bounds {
    uint32_t first[TABLE_COUNT], end[TABLE_COUNT];
};

/* A chunk that is decoded only when its rows are scanned. */
struct deferred_chunk {
    uint64_t offset;
    enum chunk_type type;
    struct epoch_bounds bounds;
};

struct pr0f_source {
    FILE *file;
    uint64_t start_ns;
    uint64_t names_offset;           /* offset of the names epoch, or where it would be appended */
    id_array ids[TABLE_COUNT];       /* the profile's ID for each row of the file */
    bool is_renumbered[TABLE_COUNT]; /* if false, row i of the file has the ID i + 1 */
    ARRAY(struct deferred_chunk) deferred;
    ARRAY(struct sample) buckets; /* of a classic file */
};

/* Buffers that are reused from chunk to chunk. */
struct chunk {
    enum chunk_type type;
    size_t number; /* its index among the deferred chunks of all files; set by a scan */
    size_t inflated_size, row_count;
    byte_array stored, inflated, rows;
};

enum chunk_status { CHUNK_READ, CHUNK_AT_END, CHUNK_TRUNCATED, CHUNK_DAMAGED };

/* Reads and checks the chunk at the file's position. */
enum chunk_status chunk_read(struct chunk *chunk, FILE *file);
[[nodiscard]] bool chunk_inflate(struct chunk *chunk);

/* Inflates `chunk` and fills chunk->rows, mapping file IDs to profile IDs. IDs that refer to the
 * chunk's own table are not mapped, because their rows may not have been added yet. */
[[nodiscard]] bool chunk_decode(struct chunk *chunk, const struct pr0f_source *source,
                                const struct epoch_bounds *bounds);
void chunk_deinit(struct chunk *chunk);

/* Returns the profile's ID for the file's `id` in `table`, which must be in range. */
static inline uint32_t source_map_id(const struct pr0f_source *source,
                                     const struct epoch_bounds *bounds, unsigned table, uint64_t id)
{
    return id ? source->ids[table].items[bounds->first[table] + id - 1] : 0;
}

#endif
