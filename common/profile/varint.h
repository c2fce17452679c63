/* Unsigned LEB128 encoding, the inverse of reader_read_uleb128. */
#ifndef CSAMP_COMMON_PROFILE_VARINT_H
#define CSAMP_COMMON_PROFILE_VARINT_H

#include "common/base/array.h"

static inline void append_varint(byte_array *bytes, uint64_t value)
{
    array_reserve(bytes, 10);
    for (; value >= 0x80; value >>= 7)
        bytes->items[bytes->count++] = (uint8_t)(value | 0x80);
    bytes->items[bytes->count++] = (uint8_t)value;
}

#endif
