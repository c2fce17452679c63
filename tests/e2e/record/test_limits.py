"""csamp works at each limit in docs/limits.md, and fails quickly and clearly above it."""

import json
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest
from support.chunks import DELTA, HEADER, encode_chunk, encode_table, encode_varint
from support.marks import mark_extended_except
from support.profiles import get_folded_stacks, record_profile
from support.programs import Argument, Result, build_target, get_program, run_command

ROWS = 65536  # the maximum rows in a chunk, and the maximum stack depth
RESOURCE_LIMITS = ["prlimit", f"--as={2**30}", "--cpu=5"]
# Strings 1 to 3; module, location, stack and thread 1; one sample.
START = (
    HEADER
    + encode_chunk(b"STRS", b"/no/such/game\0main\0" + b"n" * 60000 + b"\0")
    + encode_table(b"INFO", [0, 0, 1_000_000, 0, 1])
    + encode_table(b"MODS", [1, 0, 1])
    + encode_table(b"LOCS", [1, 0x1000])
    + encode_table(b"STAK", [0, 1])
    + encode_table(b"THRD", [1, 1, 1, 2])
    + encode_table(b"SMPL", [0, 1, 1])
)
END = encode_chunk(b"DONE") + encode_chunk(b"NAME") + encode_chunk(b"DONE")


def run_limited_report(directory: Path, middle: bytes, *options: Argument) -> Result:
    (directory / "profile").write_bytes(START + middle + END)
    return run_command(
        *RESOURCE_LIMITS, get_program("csamp-report"), *options, cwd=directory, check=False
    )


def encode_series(tag: bytes, *columns: tuple[int, int], rows: int = ROWS) -> bytes:
    """Encodes a chunk of `rows` rows. Each of `columns` is (first value, step)."""
    coded = (
        bytes([DELTA]) + encode_varint(2 * first) + encode_varint(2 * step) * (rows - 1)
        for first, step in columns
    )
    return encode_chunk(tag, encode_varint(rows) + encode_varint(len(columns)) + b"".join(coded))


def encode_deep_stack(depth: int) -> bytes:
    """Extends stack 1 to `depth` frames, and adds a sample of the deepest stack."""
    return encode_series(b"STAK", (1, 1), (1, 0), rows=depth - 1) + encode_table(
        b"SMPL", [0, 1, depth]
    )


def encode_inline_chain(depth: int) -> bytes:
    source_locations = encode_series(b"PLAC", (1, 0), (1, 0), (1, 0), (0, 1), rows=depth)
    return (
        encode_table(b"FUNC", [1, 0, 2])
        + source_locations
        + encode_table(b"LOCS", [1, 0x1000, depth])
    )


def encode_padding(size: int) -> bytes:
    return encode_chunk(b"NOTE", bytes(size))


@pytest.mark.parametrize(
    "encode, limit",
    [
        (encode_deep_stack, ROWS),
        (encode_inline_chain, 256),
        (encode_padding, 16 << 20),
        (lambda rows: encode_series(b"FRAM", (0, 1), rows=rows), ROWS),
    ],
    ids=["stack depth", "inlining", "inflated bytes", "rows"],
)
def test_chunk_over_limit_is_reported_as_damaged(
    encode: Callable[[int], bytes], limit: int, directory: Path
) -> None:
    for amount, ending in [(limit, "complete"), (limit + 1, "damaged")]:
        result = run_limited_report(directory, encode(amount), "--format", "json")
        assert json.loads(result.stdout)["recordings"][0]["ending"] == ending
        assert ("damaged" in result.stderr) == (amount > limit)


def test_chunk_exceeding_declared_length_is_reported_as_damaged(directory: Path) -> None:
    stored = zlib.compress(bytes(64 << 20))
    header = struct.pack("<4sII", b"NOTE", len(stored), 100)
    malformed_chunk = header + struct.pack("<I", zlib.crc32(header + stored)) + stored
    assert "damaged" in run_limited_report(directory, malformed_chunk).stderr


def encode_chunks(encode: Callable[[int], bytes], chunks: int = 300) -> bytes:
    return b"".join(encode(1 + number * ROWS) for number in range(chunks))


COMPRESSION_BOMBS: dict[str, Callable[[], bytes]] = {
    "locations": lambda: encode_chunks(lambda first: encode_series(b"LOCS", (1, 0), (first, 1))),
    "functions": lambda: encode_chunks(
        lambda first: encode_series(b"FUNC", (1, 0), (first, 1), (2, 0))
    ),
    "long names": lambda: encode_series(b"FUNC", (1, 0), (1, 1), (3, 0)),
    "threads": lambda: encode_chunks(lambda first: encode_series(b"THRD", (1, 0), (first, 1))),
    "stacks": lambda: encode_series(b"LOCS", (1, 0), (1, 1))
    + encode_chunks(lambda first: encode_series(b"STAK", (1 + first // ROWS, 0), (1, 1))),
    "inlined stacks": lambda: encode_inline_chain(256) + encode_deep_stack(ROWS),
    "frames": lambda: encode_series(b"FRAM", (0, 1)) * 2000,
    "zone totals": lambda: encode_series(b"ZTOT", (0, 1)) * 2000,
    "notes": lambda: encode_series(b"NOTE", (3, 0)),
    "strings": lambda: encode_chunk(b"STRS", b"a\0" * (8 << 20)) * 60,
    "samples": lambda: encode_series(b"SMPL", (0, 1)) * 10000,
    "padding": lambda: encode_chunk(b"SMPL", bytes(16 << 20)) * 100,
}


@pytest.mark.parametrize(
    "kind", mark_extended_except(COMPRESSION_BOMBS, "long names", "frames", "notes")
)
def test_compression_bomb_is_rejected(kind: str, directory: Path) -> None:
    result = run_limited_report(directory, COMPRESSION_BOMBS[kind](), "--inline")
    assert (directory / "profile").stat().st_size < 2 << 20
    assert result.returncode == 2
    assert "unpacks to over 512 times its size" in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("view", ["--functions", "--zones"])
def test_zone_totals_are_not_loaded_into_memory(view: str, directory: Path) -> None:
    """Loaded into memory, these rows would take 330 MB."""
    totals = encode_table(b"ZONE", [1, 0, 2]) + encode_series(b"ZTOT", (0, 1), (1, 0)) * 90
    (directory / "profile").write_bytes(START + totals + END)
    data_limit = ["prlimit", f"--data={2**27}"]
    assert (
        "1 sample"
        in run_command(*data_limit, get_program("csamp-report"), view, cwd=directory).stdout
    )


def test_long_path_is_not_copied_into_every_name(directory: Path) -> None:
    module = encode_table(b"MODS", [3, 0, 1]) + encode_series(b"LOCS", (2, 0), (1, 1))
    assert run_limited_report(directory, module).returncode == 0


@pytest.mark.parametrize("count", [5, 300])
def test_missing_module_warnings_are_limited(count: int, directory: Path) -> None:
    extra_count = count - 1
    paths = encode_chunk(
        b"STRS", b"".join(b"/no/such/%d.so\0" % number for number in range(extra_count))
    )
    modules = encode_series(b"MODS", (4, 1), (0, 0), (1, 0), rows=extra_count)
    locations = encode_series(b"LOCS", (2, 1), (0x1000, 0), rows=extra_count)
    (directory / "profile").write_bytes(START + paths + modules + locations + END)
    lines = run_command(get_program("csamp-symbolize"), directory / "profile").stderr.splitlines()
    assert sum("no names for /no/such/" in line for line in lines) == 5
    assert [" 295 more" in line for line in lines[5:]] == [True] * (count > 5)


def test_oversized_name_is_truncated(directory: Path) -> None:
    named = encode_chunk(b"STRS", b"x" * (1 << 20) + b"\0") + encode_table(b"TNAM", [1, 4])
    result = run_limited_report(directory, named, "--threads", "--format", "json")
    assert json.loads(result.stdout)["threads"][0]["name"] == "x" * 65535


@pytest.mark.parametrize("weights", [[2**50], [2**63, 2**63]])
def test_perf_script_export_rejects_excessive_sample_count(
    weights: list[int], directory: Path
) -> None:
    unattributed = encode_table(b"CPUT", *([0, 1, 0, 0, weight, 1] for weight in weights))
    result = run_limited_report(
        directory, unattributed, "--format", "perf-script", "-o", "/dev/null"
    )
    assert result.returncode == 2 and "its limit is 100000000" in result.stderr


def test_rate_over_limit_is_rejected(directory: Path) -> None:
    for hertz, status in [(20000, 0), (20001, 125)]:
        command: list[Argument] = [get_program("csamp"), "run", "-F", hertz, "true"]
        result = run_command(*RESOURCE_LIMITS, *command, cwd=directory, check=False)
        assert result.returncode == status
    assert "20000" in result.stderr and len(result.stderr.splitlines()) == 1


def test_stack_over_depth_limit_keeps_innermost_frames() -> None:
    profile, _ = record_profile(build_target("limits/deep.c"), ROWS + 1000, options=["-F", 20])
    stack, _ = max(
        get_folded_stacks("--focus", "^spin_at_leaf$", profile), key=lambda line: line[1]
    )
    assert stack[0] == "[truncated]" and len(stack) <= ROWS
    assert stack.count("grow_stack") > ROWS - 10
