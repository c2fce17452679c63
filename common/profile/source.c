#include "common/profile/source.h"

#include "common/base/byte_reader.h"
#include "common/os/inflate.h"
#include "common/os/os.h"

constexpr size_t BLOCK_ROWS = 256;

static enum chunk_type parse_chunk_type(const uint8_t *tag)
{
    enum chunk_type type = 0;
    while (type < CHUNK_UNKNOWN && memcmp(tag, chunk_schemas[type].tag, 4) != 0)
        type++;
    return type;
}

enum chunk_status chunk_read(struct chunk *chunk, FILE *file)
{
    uint8_t header[CHUNK_HEADER_BYTES];
    size_t bytes_read = fread(header, 1, sizeof header, file);
    if (bytes_read < sizeof header)
        return bytes_read ? CHUNK_TRUNCATED : CHUNK_AT_END;
    struct byte_reader cursor = reader_from_bytes(header + 4, sizeof header - 4);
    size_t stored_size = reader_read_uint(&cursor, 4);
    chunk->type = parse_chunk_type(header);
    chunk->inflated_size = reader_read_uint(&cursor, 4);
    if (stored_size > MAX_CHUNK_BYTES || chunk->inflated_size > MAX_CHUNK_BYTES)
        return CHUNK_DAMAGED;
    chunk->stored.count = 0;
    array_reserve(&chunk->stored, stored_size);
    chunk->stored.count = fread(chunk->stored.items, 1, stored_size, file);
    if (chunk->stored.count < stored_size)
        return CHUNK_TRUNCATED;
    bool intact = reader_read_uint(&cursor, 4) ==
                  chunk_compute_checksum(header, chunk->stored.items, stored_size);
    return intact ? CHUNK_READ : CHUNK_DAMAGED;
}

bool chunk_inflate(struct chunk *chunk)
{
    chunk->inflated.count = 0;
    array_reserve(&chunk->inflated, chunk->inflated_size);
    chunk->inflated.count = chunk->inflated_size;
    return inflate_exactly(chunk->stored.items, chunk->stored.count, chunk->inflated.items,
                           chunk->inflated_size);
}

/* Decodes up to four bytes without a branch per byte. Lengths vary between rows, so such branches
 * would often be mispredicted. */
static inline uint64_t read_varint(struct byte_reader *cursor)
{
    if (reader_get_remaining(cursor) < 4)
        return reader_read_uleb128(cursor);
    const uint8_t *offset = cursor->next;
    uint32_t word = offset[0] | offset[1] << 8 | offset[2] << 16 | (uint32_t)offset[3] << 24;
    uint32_t last_bytes = ~word & 0x80808080;
    if (!last_bytes)
        return reader_read_uleb128(cursor);
    cursor->next += __builtin_ctz(last_bytes) / 8 + 1;
    word &= last_bytes ^ (last_bytes - 1);
    return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) | (word >> 3 & 0xfe00000);
}

/* Returns the bitwise OR of the next BLOCK_ROWS bytes, in words, or all ones if there are fewer. */
static inline uint64_t combine_block_bytes(const struct byte_reader *cursor)
{
    uint64_t bits = 0, word;
    if (reader_get_remaining(cursor) < BLOCK_ROWS)
        return UINT64_MAX;
    for (size_t offset = 0; offset < BLOCK_ROWS; offset += sizeof word) {
        memcpy(&word, cursor->next + offset, sizeof word);
        bits |= word;
    }
    return bits;
}

/* Always inlined, so that each constant `coding` gets a loop without a branch on it. */
[[gnu::always_inline]] static inline void read_block(struct byte_reader *cursor, enum coding coding,
                                                     bool are_single_bytes, uint64_t *state,
                                                     uint64_t *values, size_t count)
{
    if (are_single_bytes)
        for (size_t i = 0; i < count; i++)
            values[i] = decode_value(coding, *cursor->next++, state);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = decode_value(coding, read_varint(cursor), state);
}

/* Maps the file's IDs in `table` to the profile's. Returns false if one is out of range. */
static bool resolve_block(const struct pr0f_source *source, const struct epoch_bounds *bounds,
                          unsigned table, uint64_t *ids, size_t count)
{
    uint64_t max_id = 0;
    for (size_t i = 0; i < count; i++)
        max_id = MAX(max_id, ids[i]);
    if (max_id > bounds->end[table] - bounds->first[table])
        return false;
    if (bounds->first[table] || source->is_renumbered[table])
        for (size_t i = 0; i < count; i++)
            ids[i] = source_map_id(source, bounds, table, ids[i]);
    return true;
}

/* Has one loop for each size of member, so that the loop has no branch on it. */
static void store_block(struct column column, uint8_t *rows, size_t row_size,
                        const uint64_t *values, size_t count)
{
    uint8_t *member = rows + column.offset;
    if (column.size == sizeof(uint32_t))
        for (size_t i = 0; i < count; i++)
            memcpy(member + i * row_size, &(uint32_t){(uint32_t)values[i]}, sizeof(uint32_t));
    else
        for (size_t i = 0; i < count; i++)
            memcpy(member + i * row_size, &values[i], sizeof(uint64_t));
}

static bool decode_column(struct chunk *chunk, struct column column, struct byte_reader *from,
                          const struct pr0f_source *source, const struct epoch_bounds *bounds)
{
    /* A local copy, so that the compiler need not assume that stores to the rows alias it. */
    struct byte_reader cursor = *from;

    const size_t row_size = chunk_schemas[chunk->type].row_size;
    const bool resolves = column.value_type < TABLE_COUNT && column.value_type != chunk->type;
    uint64_t coding = reader_read_uleb128(&cursor), state = 0, start_ns = source->start_ns;
    if (coding >= CODING_COUNT)
        return false;
    for (size_t first = 0; first < chunk->row_count; first += BLOCK_ROWS) {
        uint64_t values[BLOCK_ROWS], bits = combine_block_bytes(&cursor);
        size_t count = MIN(chunk->row_count - first, BLOCK_ROWS);
        bool are_single_bytes = !(bits & 0x8080808080808080U);
        if (!bits && (coding != CODING_DELTA || !state)) { /* The rows are already zeroed. */
            cursor.next += count;
            continue;
        }
        if (coding == CODING_PLAIN)
            read_block(&cursor, CODING_PLAIN, are_single_bytes, &state, values, count);
        else if (coding == CODING_DELTA)
            read_block(&cursor, CODING_DELTA, are_single_bytes, &state, values, count);
        else
            read_block(&cursor, CODING_MAX_DELTA, are_single_bytes, &state, values, count);
        if (column.value_type == VALUE_TIME)
            for (size_t i = 0; i < count; i++)
                values[i] = subtract_saturating(values[i] * NS_PER_US, start_ns);
        if (resolves && !resolve_block(source, bounds, column.value_type, values, count))
            return false;
        store_block(column, chunk->rows.items + first * row_size, row_size, values, count);
    }
    *from = cursor;
    return !cursor.failed;
}

bool chunk_decode(struct chunk *chunk, const struct pr0f_source *source,
                  const struct epoch_bounds *bounds)
{
    if (!chunk_inflate(chunk))
        return false;
    const struct chunk_schema *schema = &chunk_schemas[chunk->type];
    struct byte_reader cursor = reader_from_bytes(chunk->inflated.items, chunk->inflated.count);
    uint64_t row_count = reader_read_uleb128(&cursor), column_count = reader_read_uleb128(&cursor);
    if (cursor.failed || row_count > MIN(MAX_CHUNK_ROWS, reader_get_remaining(&cursor)))
        return false;
    chunk->row_count = row_count;
    chunk->rows.count = 0;
    array_reserve(&chunk->rows, 1);
    array_extend_to(&chunk->rows, row_count * schema->row_size);
    for (size_t i = 0; i < column_count && schema->columns[i].size; i++)
        if (!decode_column(chunk, schema->columns[i], &cursor, source, bounds))
            return false;
    return true;
}

void chunk_deinit(struct chunk *chunk)
{
    array_deinit(&chunk->stored);
    array_deinit(&chunk->inflated);
    array_deinit(&chunk->rows);
}
