#include "common/profile/chunk_stream.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

static_assert(CHUNK_UNKNOWN <= 32, "chunk_stream.types has a bit for each chunk type");

constexpr size_t BATCH_CHUNKS = 64;
constexpr size_t BATCH_BYTES = 512 << 10;

/* Chunks that two threads decode together. */
struct batch {
    const struct pr0f_source *source;
    const struct deferred_chunk *deferred[BATCH_CHUNKS];
    struct chunk chunks[BATCH_CHUNKS];
    bool is_valid[BATCH_CHUNKS];
    size_t count;
    atomic_size_t claimed;
};

/* Yields a file's deferred chunks in order. One batch is decoded while the other is visited. */
struct chunk_stream {
    const struct pr0f_source *source;
    unsigned types;         /* bit mask of the chunk types to read */
    const bool *is_skipped; /* by chunk number, or nullptr */
    size_t first_number;    /* of the chunks of `source` */
    size_t next_chunk;
    struct batch batches[2];
};

static void read_batch(struct chunk_stream *stream, struct batch *batch)
{
    const struct pr0f_source *source = batch->source = stream->source;
    batch->count = 0;
    batch->claimed = 0;
    size_t bytes = 0;
    while (stream->next_chunk < source->deferred.count && batch->count < BATCH_CHUNKS &&
           (bytes < BATCH_BYTES || batch->count < 2)) {
        size_t number = stream->first_number + stream->next_chunk;
        const struct deferred_chunk *deferred = &source->deferred.items[stream->next_chunk++];
        if (!(stream->types & 1U << deferred->type) ||
            (stream->is_skipped && stream->is_skipped[number]))
            continue;
        struct chunk *chunk = &batch->chunks[batch->count];
        chunk->number = number;
        batch->deferred[batch->count] = deferred;
        batch->is_valid[batch->count++] =
            fseeko(source->file, (off_t)deferred->offset, SEEK_SET) == 0 &&
            chunk_read(chunk, source->file) == CHUNK_READ && chunk->type == deferred->type;
        bytes += chunk->inflated_size;
    }
}

static void *decode_batch(void *context)
{
    struct batch *batch = context;
    for (size_t i; (i = batch->claimed++) < batch->count;)
        batch->is_valid[i] = batch->is_valid[i] && chunk_decode(&batch->chunks[i], batch->source,
                                                                &batch->deferred[i]->bounds);
    return nullptr;
}

/* Calls `visit` for each selected chunk. Returns the first damaged chunk, or nullptr. */
static const struct deferred_chunk *visit_source_chunks(struct chunk_stream *stream,
                                                        size_t recording, chunk_visitor *visit,
                                                        void *context)
{
    const struct deferred_chunk *damaged = nullptr;
    stream->next_chunk = stream->batches[0].count = 0;
    for (size_t batch_index = 0; !damaged; batch_index ^= 1) {
        struct batch *ready = &stream->batches[batch_index],
                     *next = &stream->batches[batch_index ^ 1];
        read_batch(stream, next);
        pthread_t worker;
        bool has_worker = ready->count && next->count &&
                          pthread_create(&worker, nullptr, decode_batch, next) == 0;
        for (size_t i = 0; i < ready->count && !damaged; i++) {
            if (ready->is_valid[i])
                visit(context, &ready->chunks[i], recording);
            else
                damaged = ready->deferred[i];
        }
        decode_batch(next);
        if (has_worker)
            pthread_join(worker, nullptr);
        if (!next->count)
            break;
    }
    return damaged;
}

static void chunk_stream_deinit(struct chunk_stream *stream)
{
    for (size_t i = 0; i < BATCH_CHUNKS; i++) {
        chunk_deinit(&stream->batches[0].chunks[i]);
        chunk_deinit(&stream->batches[1].chunks[i]);
    }
}

bool scan_some_chunks(const struct profile *profile, unsigned types, const bool *is_skipped,
                      chunk_visitor *visit, void *context, struct error *error)
{
    CLEANUP(chunk_stream_deinit)
    struct chunk_stream stream = {.types = types, .is_skipped = is_skipped};
    for (size_t i = 0; i < profile->sources.count; i++) {
        stream.source = profile->sources.items[i];
        const struct deferred_chunk *damaged = visit_source_chunks(&stream, i, visit, context);
        if (damaged)
            return fail(error, "%s is damaged at byte %" PRIu64 "; copy or record it again",
                        profile_get_string(profile, profile->recordings.items[i].path),
                        damaged->offset);
        stream.first_number += stream.source->deferred.count;
    }
    return true;
}
