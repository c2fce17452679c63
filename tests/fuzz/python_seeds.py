"""Seeds for python_fuzz.c: interpreter memory with one stack, and binaries with a _PyRuntime."""

import struct
from collections.abc import Iterator

from support.programs import create_directory, run_command

BASE = 0x10000
PAGE_BYTES = 4096
# Offsets in the memory. The anchors are on the native stack.
RUNTIME_HEAD, INTERPRETER, THREAD, FRAME, CODE = 0x3F0, 0x400, 0x480, 0x580, 0x600
TYPE, NAME, FILE, LINES, ANCHOR, ROOT_ANCHOR = 0x700, 0x780, 0x800, 0x880, 0xC40, 0xE00
# By index in the _Py_DebugOffsets of 3.14, offsets that resemble those of 3.12.
PUBLISHED = {1: 0x030E00F0, 5: RUNTIME_HEAD, 9: 72, 24: 8, 26: 56, 28: 144, 32: 8, 34: 56, 36: 70}
PUBLISHED |= {38: 64, 40: 112, 42: 128, 43: 136, 44: 68, 48: 192, 49: 184, 51: 8, 53: 24}
PUBLISHED |= {75: 16, 76: 32, 78: 32, 79: 16, 80: 40}


def build_memory(minor_version: int, name: str) -> bytes:
    is_311 = minor_version == 11
    memory = bytearray(PAGE_BYTES)

    def store(offset: int, value: bytes) -> None:
        memory[offset : offset + len(value)] = value

    def store_word(offset: int, value: int) -> None:
        store(offset, struct.pack("<Q", value))

    pointers = {40: INTERPRETER, RUNTIME_HEAD: INTERPRETER, CODE + 8: TYPE, TYPE + 24: TYPE + 32}
    pointers |= {CODE + 112: FILE, CODE + 128: NAME, CODE + 136: LINES, FRAME + 56: CODE + 196}
    pointers[INTERPRETER + (16 if is_311 else 72)] = THREAD
    if is_311:
        pointers |= {THREAD + 56: ANCHOR, ANCHOR + 8: FRAME, ANCHOR + 16: ROOT_ANCHOR}
        pointers[FRAME + 32] = CODE
        memory[FRAME + 68] = 1
    else:
        pointers |= {THREAD + 56: ANCHOR if minor_version == 12 else FRAME, FRAME: CODE}
        pointers |= {ANCHOR: FRAME, ANCHOR + 8: ROOT_ANCHOR, FRAME + 8: ANCHOR + 0x80}
        memory[ANCHOR + 0x80 + 70] = 3
    for offset, target in pointers.items():
        store_word(offset, BASE + target)
    if minor_version > 12:
        store(0, b"xdebugpy")
        for index, value in PUBLISHED.items():
            store_word(8 * index, value)
    store(TYPE + 32, b"code\0")
    memory[CODE + (72 if is_311 else 68)] = 7
    for offset, text in ((NAME, name), (FILE, "/app.py")):
        store_word(offset + 16, len(text))
        memory[offset + 32] = 0b1100100 if text.isascii() else 0b0101000
        data_offsets = (48, 72) if is_311 else (40, 56)
        encoded = text.encode("ascii" if text.isascii() else "utf-16-le")
        store(offset + data_offsets[not text.isascii()], encoded)
    line_table = bytes([0x80, 0, 0xD9, 4, 9, 0xE8, 0x43, 1, 0xF3, 5, 0, 1, 1, 0xF8])
    store_word(LINES + 16, len(line_table))
    store(LINES + 32, line_table)
    return bytes(memory)


def build_library(source: str) -> bytes:
    directory = create_directory()
    (directory / "python.c").write_text(source + "void Py_GetVersion(void) {}")
    flags = ["-shared", "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro"]
    run_command("gcc", *flags, "-o", "library", "python.c", cwd=directory)
    return (directory / "library").read_bytes()


def generate_python_seeds() -> Iterator[bytes]:
    for minor_version in (11, 12, 14):
        yield bytes([minor_version]) + b"".join(
            build_memory(minor_version, name) for name in ("serve", "Δt")
        )
    runtime = '[[gnu::section(".PyRuntime")]] char _PyRuntime[1024] = "{}";'
    yield build_library(runtime.format("") + "const long Py_Version = 0x030b00f0;")
    yield build_library(runtime.format("") + 'const char tag[] = "cpython-312";')
    yield build_library(runtime.format(r"xdebugpy\xf0\x00\x0e\x03"))
