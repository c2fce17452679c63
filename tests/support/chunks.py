"""Parses and builds extended profiles according to pr0f(5), independently of csamp's code."""

import struct
import zlib
from collections.abc import Iterator, Sequence

HEADER = b"PR0Fv001"
PLAIN, DELTA, MAX_DELTA = 0, 1, 2


def split_chunks(profile: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields the tag and the inflated bytes of each chunk."""
    offset = len(HEADER)
    while offset < len(profile):
        tag, length = struct.unpack_from("<4sI", profile, offset)
        offset += 16 + length
        yield tag, zlib.decompress(profile[offset - length : offset]) if length else b""


def encode_chunk(tag: bytes, inflated: bytes = b"") -> bytes:
    stored = zlib.compress(inflated) if inflated else b""
    header = struct.pack("<4sII", tag, len(stored), len(inflated))
    return header + struct.pack("<I", zlib.crc32(header + stored)) + stored


def encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)
    )


def encode_table(tag: bytes, *rows: Sequence[int]) -> bytes:
    columns = [bytes([PLAIN]) + b"".join(map(encode_varint, column)) for column in zip(*rows)]
    return encode_chunk(
        tag, encode_varint(len(rows)) + encode_varint(len(columns)) + b"".join(columns)
    )
