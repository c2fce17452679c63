/* A bounds-checked reader for untrusted bytes. A read past the end returns 0 and sets `failed`,
 * which stays set, so a caller can check once after many reads. */
#ifndef CSAMP_COMMON_BASE_BYTE_READER_H
#define CSAMP_COMMON_BASE_BYTE_READER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct byte_reader {
    const uint8_t *next, *end;
    bool failed;
};

static inline struct byte_reader reader_from_bytes(const void *bytes, size_t size)
{
    const uint8_t *start = bytes ? bytes : "";
    return (struct byte_reader){start, start + size, false};
}

static inline size_t reader_get_remaining(const struct byte_reader *reader)
{
    return (size_t)(reader->end - reader->next);
}

static inline void reader_fail(struct byte_reader *reader)
{
    reader->next = reader->end;
    reader->failed = true;
}

/* Returns the next `size` bytes, or nullptr if fewer remain. */
static inline const uint8_t *reader_read_bytes(struct byte_reader *reader, uint64_t size)
{
    if (size > reader_get_remaining(reader)) {
        reader_fail(reader);
        return nullptr;
    }
    reader->next += size;
    return reader->next - size;
}

/* Reads a little-endian integer of `size` bytes, at most 8. */
static inline uint64_t reader_read_uint(struct byte_reader *reader, unsigned size)
{
    const uint8_t *bytes = reader_read_bytes(reader, size);
    uint64_t value = 0;
    for (unsigned i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static inline uint64_t reader_read_uleb128(struct byte_reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        uint8_t byte = *reader->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader_fail(reader);
    return 0;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits && bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

/* Wraps `value` to the target's word size of `word_bytes`. */
static inline uint64_t truncate_to_word(uint64_t value, unsigned word_bytes)
{
    return word_bytes == 4 ? (uint32_t)value : value;
}

static inline int64_t reader_read_int(struct byte_reader *reader, unsigned size)
{
    return sign_extend(reader_read_uint(reader, size), 8 * size);
}

static inline int64_t reader_read_sleb128(struct byte_reader *reader)
{
    const uint8_t *start = reader->next;
    uint64_t value = reader_read_uleb128(reader);
    return sign_extend(value, 7 * (unsigned)(reader->next - start));
}

/* Reads a NUL-terminated string. Returns "" and fails if there is no terminator. */
static inline const char *reader_read_string(struct byte_reader *reader)
{
    size_t length = strnlen((const char *)reader->next, reader_get_remaining(reader));
    const uint8_t *text = reader_read_bytes(reader, length + 1);
    return text ? (const char *)text : "";
}

#endif
