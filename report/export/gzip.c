/* Each batch is compressed independently, and ends on a byte boundary, so the concatenated results
 * are one deflate stream. Some readers of pprof files stop after the first gzip member. */
#include "report/export/gzip.h"

#include <pthread.h>
#include <zlib.h>

constexpr int DEFLATE_MEMORY_LEVEL = 8;
constexpr size_t BATCH_BYTES = 1 << 20;
constexpr size_t MAX_PENDING_BATCHES = 4;

struct batch {
    byte_array input, output;
    uint32_t checksum;
    bool is_last, has_worker;
    pthread_t worker;
};

struct gzip {
    FILE *file;
    struct batch batches[MAX_PENDING_BATCHES]; /* a ring */
    size_t submitted_count, written_count;
    uint32_t checksum, input_size; /* of the written batches; the size is modulo 2^32 */
};

struct gzip *gzip_create(FILE *file)
{
    /* RFC 1952: deflate, with no flags and no time, the fastest algorithm and an unknown system. */
    static const uint8_t header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 4, 0xff};
    fwrite(header, 1, sizeof header, file);
    struct gzip *gzip = allocate(1, sizeof *gzip);
    gzip->file = file;
    return gzip;
}

static void *compress_batch(void *context)
{
    struct batch *batch = context;
    z_stream deflater = {.next_in = batch->input.items, .avail_in = (uInt)batch->input.count};
    if (deflateInit2(&deflater, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, DEFLATE_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        exit_out_of_memory();
    batch->output.count = 0;
    do {
        array_reserve(&batch->output, BATCH_BYTES);
        deflater.next_out = batch->output.items + batch->output.count;
        deflater.avail_out = BATCH_BYTES;
        deflate(&deflater, batch->is_last ? Z_FINISH : Z_SYNC_FLUSH);
        batch->output.count = deflater.total_out;
    } while (!deflater.avail_out);
    deflateEnd(&deflater);
    batch->checksum = (uint32_t)crc32(0, batch->input.items, (uInt)batch->input.count);
    return nullptr;
}

static void write_oldest_batch(struct gzip *gzip)
{
    const struct batch *batch = &gzip->batches[gzip->written_count++ % MAX_PENDING_BATCHES];
    if (batch->has_worker)
        pthread_join(batch->worker, nullptr);
    fwrite(batch->output.items, 1, batch->output.count, gzip->file);
    gzip->checksum =
        (uint32_t)crc32_combine(gzip->checksum, batch->checksum, (z_off_t)batch->input.count);
    gzip->input_size += (uint32_t)batch->input.count;
}

static void submit_batch(struct gzip *gzip, byte_array *bytes, bool is_last)
{
    if (gzip->submitted_count - gzip->written_count == MAX_PENDING_BATCHES)
        write_oldest_batch(gzip);
    struct batch *batch = &gzip->batches[gzip->submitted_count++ % MAX_PENDING_BATCHES];
    byte_array previous_input = batch->input;
    batch->input = *bytes;
    batch->is_last = is_last;
    *bytes = previous_input;
    bytes->count = 0;
    batch->has_worker =
        !is_last && pthread_create(&batch->worker, nullptr, compress_batch, batch) == 0;
    if (!batch->has_worker)
        compress_batch(batch);
}

void gzip_write_if_full(struct gzip *gzip, byte_array *bytes)
{
    if (bytes->count >= BATCH_BYTES)
        submit_batch(gzip, bytes, false);
}

static void write_little_endian(FILE *file, uint32_t value)
{
    for (int shift = 0; shift < 32; shift += 8)
        fputc((uint8_t)(value >> shift), file);
}

void gzip_finish_stream(struct gzip *gzip, byte_array *bytes)
{
    submit_batch(gzip, bytes, true);
    while (gzip->written_count < gzip->submitted_count)
        write_oldest_batch(gzip);
    write_little_endian(gzip->file, gzip->checksum);
    write_little_endian(gzip->file, gzip->input_size);
    for (size_t i = 0; i < MAX_PENDING_BATCHES; i++) {
        free(gzip->batches[i].input.items);
        free(gzip->batches[i].output.items);
    }
    free(gzip);
}
