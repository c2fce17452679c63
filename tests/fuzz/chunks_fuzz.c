/* Fuzzes every view and export with chunk contents that have valid compression and checksums. The
 * input holds raw chunks, each a tag and its inflated bytes. They are delimited by SEPARATOR,
 * because a length field would be invalidated by every mutation that inserts a byte. */
#include "common/profile/schema.h"
#include "tests/fuzz/reports.h"

#include <zlib.h>

#define SEPARATOR "\xfe\xed\xfe\xed"
#define TAG_BYTES 4

static void append_uint(byte_array *file, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        array_push(file, (uint8_t)(value >> 8 * i));
}

/* Appends a chunk as one uncompressed block (RFC 1950 and 1951), because initializing a compressor
 * would dominate the run time. */
static void append_chunk(byte_array *file, const uint8_t *tag, const uint8_t *bytes, uint16_t size)
{
    AUTO_ARRAY byte_array stored = {};
    array_append(&stored, "\x78\x01\x01", 3);
    append_uint(&stored, size, 2);
    append_uint(&stored, ~size, 2);
    array_append(&stored, bytes, size);
    append_uint(&stored, __builtin_bswap32((uint32_t)adler32(1, bytes, size)), 4);

    size_t start = file->count;
    array_append(file, tag, TAG_BYTES);
    append_uint(file, stored.count, 4);
    append_uint(file, size, 4);
    append_uint(file, chunk_compute_checksum(file->items + start, stored.items, stored.count), 4);
    array_append(file, stored.items, stored.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARRAY byte_array file = {};
    array_append(&file, PR0F_MAGIC PR0F_VERSION_WORD, PR0F_HEADER_BYTES);
    struct byte_reader input = reader_from_bytes(data, size);
    const uint8_t *choices = reader_read_bytes(&input, CHOICE_BYTES);
    for (const uint8_t *tag; (tag = reader_read_bytes(&input, TAG_BYTES));) {
        const uint8_t *end =
            memmem(input.next, reader_get_remaining(&input), SEPARATOR, strlen(SEPARATOR));
        size_t length = (size_t)((end ? end : input.end) - input.next);
        append_chunk(&file, tag, input.next, (uint16_t)length);
        reader_read_bytes(&input, length + strlen(SEPARATOR));
    }
    if (choices)
        run_report(choices, file.items, file.count);
    return 0;
}
