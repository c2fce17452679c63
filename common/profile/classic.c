#include "common/profile/classic.h"

#include "common/base/byte_reader.h"
#include "common/os/os.h"
#include "common/profile/source.h"

#include <inttypes.h>
#include <unistd.h>

static uint32_t read_u32(const uint8_t *bytes, bool big_endian)
{
    struct byte_reader cursor = reader_from_bytes(bytes, 4);
    uint32_t word = (uint32_t)reader_read_uint(&cursor, 4);
    return big_endian ? __builtin_bswap32(word) : word;
}

bool classic_parse_granularity(const uint8_t *word, struct classic_format *format)
{
    format->big_endian = read_u32(word, false) > MAX_GRANULARITY;
    format->granularity = read_u32(word, format->big_endian);
    return format->granularity <= MAX_GRANULARITY;
}

bool classic_load(struct profile *profile, struct classic_format format, struct error *error)
{
    struct pr0f_source *source = array_get_last(&profile->sources);
    struct recording *recording = &array_get_last(&profile->recordings);
    const char *path = profile_get_string(profile, recording->path);
    recording->classic = true;
    recording->period_ns = NS_PER_MS;
    recording->bucket_bytes = 4U << format.granularity;
    struct thread all_threads = {.serial = 1, .recording = (uint32_t)profile->recordings.count - 1};
    struct module executable = {.path = profile_add_string(profile, "[executable]"),
                                .kind = MODULE_CLASSIC};
    thread_id thread = profile_add_thread(profile, all_threads);
    module_id module = profile_add_module(profile, executable);

    uint8_t words[65536];
    uint64_t address = 0;
    recording->valid_bytes = PR0F_HEADER_BYTES;
    for (size_t bytes_read; (bytes_read = fread(words, 1, sizeof words, source->file));) {
        for (size_t offset = 0; offset + 4 <= bytes_read;
             offset += 4, address += recording->bucket_bytes) {
            uint32_t count = read_u32(words + offset, format.big_endian);
            if (count > INT32_MAX || (count && address > CLASSIC_ADDRESS_MASK))
                return fail(error,
                            "%s is damaged: the count at byte %" PRIu64 " is %s; "
                            "copy or record it again",
                            path, recording->valid_bytes + offset,
                            count > INT32_MAX ? "negative" : "past the last 28-bit address");
            if (!count)
                continue;
            location_id location = address ? profile_add_location(profile, module, address)
                                           : profile_add_marker(profile, MARKER_OUTSIDE);
            array_push(&source->buckets,
                       (struct sample){.weight_ns = count * recording->period_ns,
                                       .thread = thread,
                                       .stack = profile_add_stack(profile, 0, location),
                                       .count = count});
            profile->health.samples += count;
        }
        recording->valid_bytes += bytes_read - bytes_read % 4;
        if (bytes_read % 4)
            recording->ending = ENDING_TRUNCATED;
    }
    return true;
}

static void mark_dirty(struct classic_histogram *histogram, size_t bucket)
{
    if (!histogram->dirty_end || bucket < histogram->dirty_first)
        histogram->dirty_first = bucket;
    histogram->dirty_end = MAX(histogram->dirty_end, bucket + 1);
}

static size_t get_bucket_index(const struct classic_histogram *histogram, uint64_t link_address)
{
    return (link_address & CLASSIC_ADDRESS_MASK) >> (histogram->granularity + 2);
}

void classic_cover_range(struct classic_histogram *histogram, uint64_t code_start,
                         uint64_t code_end)
{
    bool wraps = (code_start ^ (code_end - 1)) > CLASSIC_ADDRESS_MASK;
    size_t last = get_bucket_index(histogram, wraps ? CLASSIC_ADDRESS_MASK : code_end - 1);
    array_extend_to(&histogram->counts, last + 1);
    mark_dirty(histogram, last);
}

void classic_reset_table(struct classic_histogram *histogram)
{
    int64_t total = 0;
    array_for_each(count, &histogram->counts)
        total += *count;
    histogram->counts.count = 0;
    array_push(&histogram->counts, (int32_t)MIN(total, INT32_MAX));
    histogram->dirty_first = 0;
    histogram->dirty_end = 1;
}

void classic_count_sample(struct classic_histogram *histogram, uint64_t link_address)
{
    size_t bucket = get_bucket_index(histogram, link_address);
    if (bucket >= histogram->counts.count)
        bucket = 0;
    array_extend_to(&histogram->counts, 1);
    histogram->counts.items[bucket] += histogram->counts.items[bucket] < INT32_MAX;
    mark_dirty(histogram, bucket);
}

void classic_move_samples(struct classic_histogram *histogram, uint64_t link_address,
                          uint64_t count)
{
    size_t bucket = get_bucket_index(histogram, link_address);
    if (bucket >= histogram->counts.count)
        return;
    int32_t *counts = histogram->counts.items;
    int32_t moved = (int32_t)MIN(count, (uint64_t)MIN(counts[0], INT32_MAX - counts[bucket]));
    counts[0] -= moved;
    counts[bucket] += moved;
    mark_dirty(histogram, 0);
    mark_dirty(histogram, bucket);
}

bool classic_update_file(struct classic_histogram *histogram, FILE *file)
{
    int32_t granularity = (int32_t)histogram->granularity;
    size_t first = histogram->dirty_first, count = histogram->dirty_end - first;
    histogram->dirty_first = histogram->dirty_end = 0;
    clearerr(file);
    if (fseeko(file, 0, SEEK_SET) != 0)
        return false;
    fwrite(PR0F_MAGIC, 4, 1, file);
    fwrite(&granularity, 4, 1, file);
    if (count && fseeko(file, (off_t)(PR0F_HEADER_BYTES + 4 * first), SEEK_SET) == 0)
        fwrite(histogram->counts.items + first, 4, count, file);
    off_t size = (off_t)(PR0F_HEADER_BYTES + 4 * histogram->counts.count);
    return fflush(file) == 0 && !ferror(file) && ftruncate(fileno(file), size) == 0;
}
