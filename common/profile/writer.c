#include "common/profile/writer.h"

#include "common/os/os.h"
#include "common/profile/names.h"
#include "common/profile/varint.h"

#include <zlib.h>

constexpr size_t STRINGS_CHUNK_BYTES = 1U << 20;
/* From this size on, a separate Huffman table for a column saves more than it costs. */
constexpr size_t SEPARATE_BLOCK_BYTES = 256;

static void store_u32(uint8_t *bytes, size_t value)
{
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

static size_t begin_chunk(struct pr0f_writer *writer, enum chunk_type type)
{
    size_t start = writer->bytes.count;
    array_extend_to(&writer->bytes, start + CHUNK_HEADER_BYTES);
    memcpy(writer->bytes.items + start, chunk_schemas[type].tag, 4);
    if (!writer->deflater) {
        writer->deflater = allocate(1, sizeof *writer->deflater);
        deflateInit(writer->deflater, Z_DEFAULT_COMPRESSION);
    }
    deflateReset(writer->deflater);
    /* There can be millions of calls, and the default level would take longer than recording
     * them. */
    deflateParams(writer->deflater, type == CHUNK_CALLS ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION,
                  Z_DEFAULT_STRATEGY);
    return start;
}

static void deflate_pending(struct pr0f_writer *writer, int flush)
{
    z_stream *stream = writer->deflater;
    stream->next_in = writer->inflated.items;
    stream->avail_in = (uInt)writer->inflated.count;
    do {
        size_t capacity = stream->avail_in + 4096;
        array_reserve(&writer->bytes, capacity);
        stream->next_out = writer->bytes.items + writer->bytes.count;
        stream->avail_out = (uInt)capacity;
        deflate(stream, flush);
        writer->bytes.count += capacity - stream->avail_out;
    } while (!stream->avail_out);
    writer->inflated.count = 0;
}

static void end_chunk(struct pr0f_writer *writer, size_t start)
{
    if (writer->inflated.count || writer->deflater->total_in)
        deflate_pending(writer, Z_FINISH);
    uint8_t *header = writer->bytes.items + start;
    size_t stored_size = writer->bytes.count - start - CHUNK_HEADER_BYTES;
    store_u32(header + 4, stored_size);
    store_u32(header + 8, writer->deflater->total_in);
    store_u32(header + 12,
              chunk_compute_checksum(header, header + CHUNK_HEADER_BYTES, stored_size));
}

static void write_column(struct pr0f_writer *writer, const struct column *column, const char *rows,
                         size_t row_size, size_t count)
{
    uint64_t state = 0;
    append_varint(&writer->inflated, column->coding);
    for (size_t i = 0; i < count; i++) {
        uint64_t value = column_get_value(column, rows + i * row_size);
        if (column->value_type == VALUE_TIME)
            value /= NS_PER_US;
        append_varint(&writer->inflated, encode_value(column->coding, value, &state));
    }
    if (count >= SEPARATE_BLOCK_BYTES)
        deflate_pending(writer, Z_BLOCK);
}

/* Trailing columns of zeros are omitted, so that a reader need not decode them. */
static size_t count_used_columns(const struct chunk_schema *schema, const char *rows, size_t count)
{
    size_t column_count = 0;
    while (schema->columns[column_count].size)
        column_count++;
    for (; column_count > 1; column_count--)
        for (size_t i = 0; i < count; i++)
            if (column_get_value(&schema->columns[column_count - 1], rows + i * schema->row_size))
                return column_count;
    return column_count;
}

static void write_rows(struct pr0f_writer *writer, enum chunk_type type, const void *rows,
                       size_t count)
{
    const struct chunk_schema *schema = &chunk_schemas[type];
    size_t column_count = count_used_columns(schema, rows, count);
    /* Half the limit, so that the widest rows stay far below MAX_CHUNK_BYTES. */
    for (size_t done = 0, row_count; done < count; done += row_count) {
        row_count = MIN(count - done, MAX_CHUNK_ROWS / 2);
        size_t start = begin_chunk(writer, type);
        append_varint(&writer->inflated, row_count);
        append_varint(&writer->inflated, column_count);
        for (size_t i = 0; i < column_count; i++)
            write_column(writer, &schema->columns[i], (const char *)rows + done * schema->row_size,
                         schema->row_size, row_count);
        end_chunk(writer, start);
    }
}

static void write_new_strings(struct pr0f_writer *writer, const struct string_pool *pool)
{
    size_t *written = &writer->rows_written[CHUNK_STRINGS];
    while (*written < pool->strings.count) {
        size_t start = begin_chunk(writer, CHUNK_STRINGS);
        while (*written < pool->strings.count && writer->inflated.count < STRINGS_CHUNK_BYTES) {
            const char *text = pool->strings.items[(*written)++];
            array_append(&writer->inflated, text, strlen(text) + 1);
        }
        end_chunk(writer, start);
    }
}

/* Row 0 is never stored. */
static void write_new_rows(struct pr0f_writer *writer, enum chunk_type type, const void *rows,
                           size_t count)
{
    size_t first = writer->rows_written[type] + 1;
    write_rows(writer, type, (const char *)rows + first * chunk_schemas[type].row_size,
               count - first);
    writer->rows_written[type] = count - 1;
}

static void write_new_tables(struct pr0f_writer *writer, const struct profile *profile)
{
    write_new_strings(writer, &profile->strings);
    write_new_rows(writer, CHUNK_MODULES, profile->modules.items, profile->modules.count);
    write_new_rows(writer, CHUNK_FUNCTIONS, profile->functions.items, profile->functions.count);
    write_new_rows(writer, CHUNK_SOURCE_LOCATIONS, profile->source_locations.items,
                   profile->source_locations.count);
    write_new_rows(writer, CHUNK_LOCATIONS, profile->locations.items, profile->locations.count);
    write_new_rows(writer, CHUNK_STACKS, profile->stacks.items, profile->stacks.count);
    write_new_rows(writer, CHUNK_THREADS, profile->threads.items, profile->threads.count);
    write_new_rows(writer, CHUNK_ZONES, profile->zones.items, profile->zones.count);
}

static void begin_epoch(struct pr0f_writer *writer, enum chunk_type type)
{
    end_chunk(writer, begin_chunk(writer, type));
    memset(writer->rows_written, 0, sizeof writer->rows_written);
}

void pr0f_write_header(struct pr0f_writer *writer, struct recording recording, const char *command,
                       const char *engine)
{
    CLEANUP(string_pool_deinit) struct string_pool strings = {};
    recording.command = string_pool_add(&strings, command);
    recording.engine = string_pool_add(&strings, engine);
    array_append(&writer->bytes, PR0F_MAGIC PR0F_VERSION_WORD, PR0F_HEADER_BYTES);
    memset(writer->rows_written, 0, sizeof writer->rows_written);
    write_new_strings(writer, &strings);
    write_rows(writer, CHUNK_RECORDING, &recording, 1);
}

void pr0f_write_epoch(struct pr0f_writer *writer)
{
    begin_epoch(writer, CHUNK_EPOCH);
}

#define WRITE_AND_CLEAR(type, array)                                                               \
    (write_rows(writer, type, (array)->items, (array)->count), (array)->count = 0)

void pr0f_write_flush(struct pr0f_writer *writer, const struct profile *profile,
                      struct events *events)
{
    write_new_tables(writer, profile);
    WRITE_AND_CLEAR(CHUNK_THREAD_NAMES, &events->thread_names);
    WRITE_AND_CLEAR(CHUNK_NOTES, &events->notes);
    WRITE_AND_CLEAR(CHUNK_CPU_TIMES, &events->cpu_times);
    WRITE_AND_CLEAR(CHUNK_SAMPLES, &events->samples);
    WRITE_AND_CLEAR(CHUNK_WAITS, &events->waits);
    WRITE_AND_CLEAR(CHUNK_WAKEUPS, &events->wakeups);
    WRITE_AND_CLEAR(CHUNK_FRAMES, &events->frames);
    WRITE_AND_CLEAR(CHUNK_ZONE_TOTALS, &events->zone_totals);
    WRITE_AND_CLEAR(CHUNK_CALLS, &events->calls);
    WRITE_AND_CLEAR(CHUNK_ALLOCATIONS, &events->allocations);
    WRITE_AND_CLEAR(CHUNK_DEALLOCATIONS, &events->deallocations);
    WRITE_AND_CLEAR(CHUNK_PAGE_FAULTS, &events->page_faults);
    WRITE_AND_CLEAR(CHUNK_HEALTH, &events->health);
}

void pr0f_write_done(struct pr0f_writer *writer)
{
    end_chunk(writer, begin_chunk(writer, CHUNK_DONE));
}

void pr0f_write_names(struct pr0f_writer *writer, const struct profile *profile)
{
    CLEANUP(profile_deinit) struct profile names;
    profile_init(&names);
    copy_names_in_address_order(&names, profile);
    begin_epoch(writer, CHUNK_NAMES_EPOCH);
    write_new_tables(writer, &names);
    pr0f_write_done(writer);
}

void pr0f_writer_deinit(struct pr0f_writer *writer)
{
    if (writer->deflater)
        deflateEnd(writer->deflater);
    free(writer->deflater);
    free(writer->bytes.items);
    free(writer->inflated.items);
    *writer = (struct pr0f_writer){};
}

void events_deinit(struct events *events)
{
    array_deinit(&events->thread_names);
    array_deinit(&events->frames);
    array_deinit(&events->zone_totals);
    array_deinit(&events->notes);
    array_deinit(&events->health);
    array_deinit(&events->cpu_times);
    array_deinit(&events->samples);
    array_deinit(&events->waits);
    array_deinit(&events->wakeups);
    array_deinit(&events->calls);
    array_deinit(&events->allocations);
    array_deinit(&events->deallocations);
    array_deinit(&events->page_faults);
}
