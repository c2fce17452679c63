"""Seed inputs for each fuzzer."""

import functools
import shutil
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from fuzz.python_seeds import generate_python_seeds
from support.chunks import split_chunks
from support.debug_forms import build_binary
from support.games import build_game
from support.luas import RUNTIMES, build_host
from support.profiles import record_profile
from support.programs import ROOT, TARGETS, build_target, create_directory, run_command
from support.synthetic import Frame, Synthetic
from support.wine import MINGW

STORED = ROOT / "tests" / "stored"
# Upper bounds on csamp-report's numbers of views and formats.
VIEWS, FORMATS = 16, 12
OPTIONS = 13  # bits that choose a selection
METRICS = 5  # chosen by the bits above those
STYLES = 3  # the first formats, which every view has


def generate_proc_seeds() -> Iterator[bytes]:
    for name in ("schedstat", "stat", "status", "syscall"):
        yield Path("/proc/self", name).read_bytes()
    yield from Path("/proc/self/maps").read_bytes().splitlines(keepends=True)[-8:]
    yield b"7f10-7f20 r-xp 0001a000 fe:01 42      /opt/my game/lib.so (deleted)\n"


def generate_control_seeds() -> Iterator[bytes]:
    for order in (b"start", b"stop", b"dump", b"status", b"quit"):
        yield b"csamp1 " + order + b"\0\0"
    for length in (10, 4094, 4200):
        yield b"csamp1 dump\0/" + b"a" * length + b"\0"


def generate_maps_seeds() -> Iterator[bytes]:
    jit_directory = create_directory()
    run_command(build_target("code/jit.c"), "dump", cwd=jit_directory)
    yield next(jit_directory.glob("jit-*.dump")).read_bytes()
    for linker in ("bfd", "lld", "mold"):
        binary = build_binary(f"gcc -ffunction-sections -fuse-ld={linker} -Wl,-Map=work.map")
        lines = binary.with_suffix(".map").read_bytes().splitlines(keepends=True)
        for first in range(0, len(lines), 20):
            yield b"".join(lines[first : first + 20])
    yield run_command("nm", "-S", binary).stdout.encode()
    yield "00001000 T _ZN5World4stepEv.cold\n00001040 t _RNvCs1_4game4tick\n".encode("utf-16")
    yield b" 0001:00000100 _WinMain@16 00401100 f a.obj\r\n"
    yield b" 0001:00000200 ??1W@g@@QAE@XZ 00401200 f b.obj\n"
    yield b" 0001:00000280 ??$max@H@@YAHHH@Z 00401280 f i b.obj\n 0002:00000000 _n 00402000\n"
    yield b"7f001000 40 JS:*count game.js:7\n0x7f001020 0x80 again\r\n"


def generate_zones_seeds() -> Iterator[bytes]:
    """A thread with a root, a named zone and a counted function: see zones_fuzz.c."""

    def encode_write(part: int, offset: int, data: bytes) -> bytes:
        return bytes([part, offset // 4, len(data)]) + data

    def encode_zone(index: int, function: int, parent: int) -> bytes:
        row = struct.pack("<6Q3I", 3, 4000, 900, 2**64 - 500, 900, function, 0, parent, 1)
        return encode_write(2, 64 * index, row)

    script = encode_write(0, 40, struct.pack("<II", 1, 3)) + encode_write(6, 0, b"update")
    script += encode_write(1, 0, struct.pack("<3I16s", 1, 1, 2, b"main"))
    script += encode_zone(0, 0, 0) + encode_zone(1, 0, 0) + encode_zone(2, 0x1000, 1)
    script += encode_write(3, 0, struct.pack("<2Q2I", 10, 900, 0, 1)) + encode_write(0, 84, b"\1")
    script += encode_write(4, 0, struct.pack("<2Q2I", 10, 900, 2, 1)) + encode_write(0, 88, b"\1")
    script += encode_write(5, 0, struct.pack("<I4x2Q2I", 1, 0, 900, 1, 1)) + encode_write(
        1, 40, b"\0\4"
    )
    yield script + bytes([8, 2, 12, 5, 12, 0, 9, 2, 10, 2, 11, 2, 11, 1]) + encode_write(
        1, 0, b"\2"
    )


def generate_unwind_seeds() -> Iterator[bytes]:
    """Small libraries, with each kind of table and with none."""
    small = "-Os -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"
    tables = ["-g0 -s", "-g1 -fno-asynchronous-unwind-tables -fno-unwind-tables"]
    for compiler in ("gcc", "i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc"):
        for flags in (*tables, tables[1] + " -s", tables[1] + " -gz=zlib-gnu", "-g0 -s -O0"):
            if shutil.which(compiler):
                yield build_binary(f"{compiler} {small} {flags}", ("work.c",)).read_bytes()
    yield from generate_pe_seeds()


def generate_pe_seeds() -> Iterator[bytes]:
    """Small DLLs, with DWARF and COFF symbols, and with exports alone."""
    output = create_directory() / "seed.dll"
    source = TARGETS / "windows" / "call_paths.c"
    small = "-shared -nostartfiles -Wl,--export-all-symbols,--build-id,--entry=spin".split()
    for flags in ("-Os -s", "-O0 -s", "-O2 -g1"):
        run_command(f"{MINGW}-gcc", *small, *flags.split(), "-o", output, source)
        yield output.read_bytes()


def generate_lua_seeds() -> Iterator[bytes]:
    """The heap of each runtime during a call, and libraries with an interpreter."""
    for runtime in RUNTIMES:
        dumper = build_host("dump_heap.c", runtime, is_static=False)
        for mode in ("interpreted", "compiled")[: 2 if runtime == "luajit" else 1]:
            path = create_directory() / "heap"
            run_command(dumper, runtime, mode, path)
            yield path.read_bytes()
    for library in ("liblua5.4.so", "libluajit-5.1.so"):
        path = Path(run_command("gcc", f"-print-file-name={library}").stdout.strip())
        yield path.read_bytes()


@functools.cache
def build_extended_profiles() -> list[bytes]:
    small = Synthetic(wall=True).add_note("a note")
    for ms in (2, 2, 9, 2):
        small.add_samples(["main", "update", Frame("mix", 2, inlined=True)], ms)
        small.add_allocation("main;update;malloc", ms << 20, size=64, freed_ms=20)
        small.add_allocation("main;load", ms << 20).add_page_faults("main;update", ms)
        small.add_wait("main;load", ms, "read").add_wait("main", 1).end_frame()
        small.add_samples("[truncated];game+0x40", 1, "worker").add_samples(
            "[kernel]", 1, "worker", 0
        )
    counted, _ = record_profile(build_game("counted.c", "-finstrument-functions"), 3)
    return [path.read_bytes() for path in (small.save_profile(), counted, STORED / "v001.pr0f")]


def add_selector_prefixes(*contents: bytes) -> Iterator[bytes]:
    """Prefixes `contents` with the selector bytes that run_report() in reports.c reads."""
    choices = [(view, style) for view in range(VIEWS) for style in range(STYLES)]
    for view, output_format in choices + [(0, export) for export in range(STYLES, FORMATS)]:
        for content in contents:
            yield bytes([view, output_format, 0, 0]) + content
    for view in range(VIEWS):
        for export in range(STYLES, FORMATS):
            yield bytes([view, export, 0, 0]) + contents[0]
        for option in range(OPTIONS):
            yield struct.pack("<BBH", view, 0, 1 << option) + contents[0]
    for view, output_format in choices[::STYLES] + [(0, export) for export in range(FORMATS)]:
        for metric in range(1, METRICS):
            yield struct.pack("<BBH", view, output_format, metric << OPTIONS) + contents[0]


def generate_file_seeds() -> Iterator[bytes]:
    classic = [b"PR0F" + struct.pack(order + "6i", 2, 1, 0, 7, 30, 2) for order in "<>"]
    return add_selector_prefixes(*build_extended_profiles()[:2], *classic)


def generate_chunks_seeds() -> Iterator[bytes]:
    def strip_chunk_framing(profile: bytes) -> bytes:
        return b"\xfe\xed\xfe\xed".join(tag + body for tag, body in split_chunks(profile))

    return add_selector_prefixes(*map(strip_chunk_framing, build_extended_profiles()))


def generate_heap_seeds() -> Iterator[bytes]:
    """See heap_fuzz.c for the operations, and common/protocol/heap.h for the records."""
    block, mapping, free, unmap, owns_site = 0, 1, 2, 3, 1 << 10

    def pack_record(kind: int, key: int, size: int, stack_bytes: int = 0) -> bytes:
        return struct.pack("<B6Q3IB3x", 0, 0, 1000, key, size, size, size, 1, stack_bytes, 0, kind)

    deferred = struct.pack("<B4Q", 1, 1 << 12 | owns_site, 1000, 64, 64)
    blocks = [pack_record(block, owns_site, 64, 65536), b"\2", deferred]
    blocks.append(pack_record(free, owns_site, 0))
    ranges = [pack_record(mapping, 1 << 20, 1 << 20), b"\2", pack_record(unmap, 3 << 19, 4096)]
    for operations in (blocks, ranges, blocks + ranges):
        yield b"".join(operations)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "proc": generate_proc_seeds,
    "control": generate_control_seeds,
    "maps": generate_maps_seeds,
    "zones": generate_zones_seeds,
    "heap": generate_heap_seeds,
    "python": generate_python_seeds,
    "unwind": generate_unwind_seeds,
    "pe": generate_pe_seeds,
    "lua": generate_lua_seeds,
    "file": generate_file_seeds,
    "chunks": generate_chunks_seeds,
}
