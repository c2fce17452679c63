"""Input and output of csamp-report: classic files, invalid input, terminals and pipes."""

import os
import pty
import re
import signal
import struct
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import pytest
from support.profiles import get_report, get_report_json, record_profile
from support.programs import Argument, build_target, get_program, run_command, start_process
from support.synthetic import Synthetic

SYMBOLS = "00000100 T decode\r\n00000124 T mix\r\n00000200 T _end_of_code\r\n"


def write_classic_profile(path: Path, counts: Mapping[int, int], order: str = "<") -> Path:
    """Writes `counts`, which maps addresses to sample counts, in buckets of 16 bytes."""
    buckets = [0] * (max(counts) // 16 + 1)
    for address, count in counts.items():
        buckets[address // 16] = count
    path.write_bytes(b"PR0F" + struct.pack(f"{order}{1 + len(buckets)}i", 2, *buckets))
    return path


def create_small_profile() -> Path:
    return Synthetic().add_samples("main;early", 300).add_samples("main;late", 200).save_profile()


def get_error_message(*arguments: Argument, cwd: Path | None = None) -> str:
    result = run_command(get_program("csamp-report"), *arguments, check=False, cwd=cwd)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("csamp-report: ") and result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize("order", "<>")
def test_classic_file_is_symbolized_from_map(order: str, directory: Path) -> None:
    path = write_classic_profile(
        directory / "profile", {0: 10, 0x100: 20, 0x120: 30, 0x130: 40}, order
    )
    (directory / "map").write_text(SYMBOLS)
    listing = get_report_json("--map", directory / "map", path)
    rows = [(row["name"], row["self_samples"], row["self_seconds"]) for row in listing["functions"]]
    assert rows == [("decode", 50, None), ("mix", 40, None), ("[outside]", 10, None)]
    assert listing["seconds"] is None and "straddle" in listing["notes"][0]
    text = get_report("--addresses", "--map", directory / "map", path)
    assert [line.split()[:4] for line in text.splitlines() if line.startswith("0x")] == [
        ["0x00000000", "10.0%", "10", "[outside]"],
        ["0x00000100", "20.0%", "20", "decode+0x0"],
        ["0x00000120", "30.0%", "30", "decode+0x20"],
        ["0x00000130", "40.0%", "40", "mix+0xc"],
    ]
    assert "seconds" not in get_report("--map", directory / "map", path)


def test_classic_file_is_symbolized_from_executable(directory: Path) -> None:
    binary = build_target("two_loops.c", ["-falign-functions=16"])
    symbols = {
        line.split()[-1]: line.split()[0] for line in run_command("nm", binary).stdout.splitlines()
    }
    path = write_classic_profile(directory / "profile", {int(symbols["steady"], 16): 7})
    assert get_report_json("-e", binary, path)["functions"][0]["name"] == "steady"
    assert "add -e BINARY or --map FILE" in " ".join(get_report(path).split())
    assert "no timestamps" in get_error_message("--from", 1, path)
    assert "cannot merge" in get_error_message(path, create_small_profile())


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "is empty"),
        (b"#!/bin/sh\n", "is not a profile"),
        (b"PR0F", "truncated"),
        (b"PR0Fv999", "newer csamp"),
        (b"PR0F\x02\0\0\0\0\0\0\0", "no samples"),
    ],
)
def test_invalid_file_reports_one_line_error(content: bytes, cause: str, directory: Path) -> None:
    (directory / "profile").write_bytes(content)
    assert cause in get_error_message(cwd=directory)


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--nonsense", "unknown option --nonsense"),
        ("-Z", "unknown option -Z"),
        ("--top many", "whole number"),
        ("--from soon", "number of seconds"),
        ("--from 2 --to 1", "greater than --from"),
        ("--focus (", "not a regular expression"),
        ("--focus a --focus b", "given twice"),
        ("--format yaml", "choose from: text json"),
        ("--tree --lines", "choose one"),
        ("--tree --format pprof", "no --tree view"),
        ("--top 3 --format callgrind", "no rows"),
        ("--thread nobody", "no samples match"),
        ("--function absent", "named 'absent'"),
        ("--function absent --format json", "named 'absent'"),
        ("--fail-over 10%", "requires --diff"),
        ("--diff x --fail-over lots", "percentage"),
        ("--map /nonexistent", "/nonexistent"),
        ("-o /nonexistent/report", "cannot write"),
        ("-o /dev/full", "cannot write"),
        ("/nonexistent", "cannot open"),
        ("/", "not a regular file"),
        ("--format", "requires a value"),
    ],
)
def test_invalid_option_reports_one_line_error(options: str, cause: str) -> None:
    assert cause in get_error_message(create_small_profile(), *options.split())


def list_complete_sizes(content: bytes) -> list[int]:
    """A file is complete at the end of its DONE chunk, and of each chunk of names after that."""
    sizes, offset = [], content.index(b"DONE")
    while offset < len(content):
        offset += 16 + int.from_bytes(content[offset + 4 : offset + 8], "little")
        sizes.append(offset)
    return sizes


def test_truncated_or_damaged_profile_shows_valid_prefix(directory: Path) -> None:
    original = create_small_profile().read_bytes()
    seen = set()
    for size in sorted(set(range(8, len(original), 13)) - set(list_complete_sizes(original))):
        flipped = original[:size] + bytes([original[size] ^ 0x10]) + original[size + 1 :]
        for content in (original[:size], flipped):
            (directory / "profile").write_bytes(content)
            result = run_command(get_program("csamp-report"), cwd=directory, check=False)
            errors = [line for line in result.stderr.splitlines() if "profile is" in line]
            assert len(errors) == 1, (size, result.stderr)
            assert re.search("truncated|damaged", errors[0])
            seen.add((result.returncode, result.stdout.partition(" samples")[0][-3:]))
    assert seen == {(2, ""), (0, "300"), (0, "500")}


def test_profile_without_samples_is_still_valid_json() -> None:
    path = Synthetic().add_wait("main", 100, "read").save_profile()
    assert "no samples" in get_error_message(path)
    listing = get_report_json(path)
    assert (listing["samples"], listing["functions"]) == (0, [])


def test_output_preserves_inputs_and_previous_report(directory: Path) -> None:
    path, other, symbols = create_small_profile(), create_small_profile(), directory / "map"
    before = path.read_bytes()
    (directory / "link").symlink_to(path)
    symbols.write_text(SYMBOLS)
    for output in (path, other, directory / "link", symbols):
        assert "would overwrite" in get_error_message("--map", symbols, "-o", output, path)
    assert path.read_bytes() == other.read_bytes() == before
    assert get_report("-o", directory / "report", path) == ""
    get_error_message("-o", directory / "report", "--thread", "nobody", path)
    assert (directory / "report").read_text() == get_report(path)
    assert sorted(os.listdir(directory)) == ["link", "map", "report"]


def test_interrupted_export_leaves_no_file(directory: Path) -> None:
    long_profile = Synthetic(wall=True).add_wait("main", 9e7, "read").save_profile()
    command = (get_program("csamp-report"), "--format=perf-script", "-o", "out", long_profile)
    with start_process("prlimit", f"--fsize={2**31}", "nice", *command, cwd=directory) as process:
        while process.poll() is None and not any(f.stat().st_size for f in directory.iterdir()):
            time.sleep(0.001)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert os.listdir(directory) == []


def test_merge_raises_open_file_soft_limit() -> None:
    listing = run_command(
        "prlimit", "--nofile=16:100", get_program("csamp-report"), *[create_small_profile()] * 50
    ).stdout
    assert "25000 samples" in listing


def run_in_terminal(*arguments: Argument, no_color: str = "") -> str:
    master_fd, slave_fd = pty.openpty()
    command = [str(word) for word in (get_program("csamp-report"), *arguments)]
    env = {"TERM": "xterm", "NO_COLOR": no_color}
    chunks = []
    with subprocess.Popen(command, stdout=slave_fd, stderr=slave_fd, env=env), open(
        master_fd, "rb", 0
    ) as tty:
        os.close(slave_fd)
        try:
            while chunk := tty.read(4096):
                chunks.append(chunk)
        except OSError:  # a pty master reports end of file as EIO
            pass
    return b"".join(chunks).decode()


def test_colour_and_the_row_limit_are_only_for_a_terminal() -> None:
    profile = Synthetic()
    for number in range(50):
        profile.add_samples(f"f{number}", 100 - number)
    path = profile.save_profile()
    assert "\x1b[" in run_in_terminal(path) and "(20 more;" in run_in_terminal(path)
    assert "\x1b" not in run_in_terminal(path, no_color="1") + run_in_terminal("--format=csv", path)
    assert "f49" in run_in_terminal("--top", 0, path)
    assert "\x1b" not in get_report(path) and "f49" in get_report(path)
    assert "add -o FILE" in run_in_terminal("--format", "pprof", path)


def test_progress_shows_only_at_a_terminal_and_is_erased(directory: Path) -> None:
    path = write_classic_profile(directory / "profile", {0x100: 1})
    (directory / "map").write_text("00000100 T decode\n")
    arguments = ["--map", str(directory / "map"), "-o", os.devnull, str(path)]
    shown, erased, rest = run_in_terminal(*arguments).split("\r")[-3:]
    assert shown.startswith("csamp-report: ") and erased.isspace() and not rest
    assert run_command(get_program("csamp-report"), *arguments).stderr == ""


def test_closed_pipe_terminates_without_message() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    command = [get_program("csamp-report"), create_small_profile()]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, restore_signals=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


def test_unsymbolized_profile_is_symbolized_in_memory_only() -> None:
    path = record_profile(build_target("two_loops.c"), 100, 0, options=["--no-symbolize"])[0]
    before = path.read_bytes()
    hottest = get_report_json("--function", "varied", path)["lines"][0]
    assert hottest["location"].startswith("two_loops.c:") and hottest["self_seconds"] > 0
    assert path.read_bytes() == before
