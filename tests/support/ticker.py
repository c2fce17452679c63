"""Runs the targets in tests/targets/ticker, and compares profiles with the times they print."""

import contextlib
import dataclasses
import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest
from support.profiles import get_report_json, get_seconds_by_function, get_total_seconds
from support.programs import AS_ORDINARY_USER, Argument, build_target, get_program, start_process

Process = subprocess.Popen[str]
SPLIT_FUNCTIONS = {"spin_half", "spin_three_tenths", "spin_fifth"}  # the functions of split.c
CPUS = sorted(os.sched_getaffinity(0))
FAST_RATE: list[Argument] = ["-F", 4000]
SHARE_TOLERANCE_POINTS = 3
MAX_SHARE_TOLERANCE_POINTS = 5
SECONDS_TOLERANCE_PERCENT = 10
MAX_RECORDING_COUNT = 3


def build_ticker_target(name: str, *flags: Argument, compiler: str = "") -> Path:
    return build_target(f"ticker/{name}.c", flags, compiler)


def parse_target_metrics(output: str) -> dict[str, float]:
    """Parses a target's "key number" lines and sums them by key. Omits the "pid" key."""
    metrics: dict[str, float] = {}
    for key, number in map(str.split, output.splitlines()):
        metrics[key] = metrics.get(key, 0) + float(number)
    metrics.pop("pid", None)
    return metrics


def wait_until(condition: Callable[[], bool], description: str, timeout: float = 20) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert (
            time.monotonic() < deadline
        ), f"timed out after {timeout} s waiting until {description}"
        time.sleep(0.002)


def read_number(process: Process, key: str) -> int:
    """Reads the target's next line, unbuffered, and returns the number after `key`."""
    assert process.stdout and process.stderr
    line = b""
    while not line.endswith(b"\n"):
        byte = os.read(process.stdout.fileno(), 1)
        assert byte, process.stderr.read()
        line += byte
    assert line.split()[0].decode() == key, line
    return int(line.split()[1])


def send_start_byte(process: Process) -> None:
    """Sends the byte that a target waits for before it starts its work."""
    assert process.stdin
    process.stdin.write("g")
    process.stdin.flush()


def finish_process(process: Process, status: int = 0) -> tuple[str, str]:
    """Closes the process's stdin, asserts that it exits with `status`, and returns (stdout,
    stderr).
    """
    output, stderr = process.communicate(timeout=60)
    assert process.returncode == status, f"exit {process.returncode}\n{output}{stderr}"
    return output, stderr


@contextlib.contextmanager
def start_target(*command: Argument, user: Sequence[str] = AS_ORDINARY_USER) -> Iterator[Process]:
    """Starts a target, and yields it once it has printed its PID and waits for its start byte."""
    with start_process(*user, *command) as process:
        read_number(process, "pid")
        yield process


def is_non_empty_file(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


@contextlib.contextmanager
def attach_csamp(
    pid: int, directory: Path, *options: Argument, user: Sequence[str] = AS_ORDINARY_USER
) -> Iterator[Process]:
    """Attaches csamp to `pid`, and yields it once `directory`/profile is non-empty."""
    with start_process(*user, get_program("csamp"), "-p", pid, *options, cwd=directory) as csamp:
        wait_until(
            lambda: is_non_empty_file(directory / "profile") or csamp.poll() is not None,
            "csamp attaches",
        )
        yield csamp


def read_status_field(task: Argument, name: str) -> str:
    """Returns the field `name` of /proc/`task`/status, or "" if the task does not exist."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{task}/status").read_bytes().split(b"\n"):
            if line.startswith(f"{name}:".encode()):
                return line.split()[1].decode()
    return ""


def list_threads(pid: int) -> list[int]:
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def list_children(pid: int) -> list[int]:
    processes = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in processes if read_status_field(process, "PPid") == str(pid)]


def read_cpu_seconds(pid: int) -> float:
    """Returns the CPU time of the current threads of process `pid`."""
    files = (Path(f"/proc/{pid}/task/{tid}/schedstat") for tid in list_threads(pid))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def get_sample_count(profile: Path) -> int:
    return int(get_report_json(profile)["samples"])


class Deviation(NamedTuple):
    points: float  # the largest error in a function's share, in percentage points
    seconds_percent: float  # the relative error in the functions' summed time


def compute_deviation(
    expected_seconds: Mapping[str, float], measured: Mapping[str, float]
) -> Deviation:
    expected_sum = sum(expected_seconds.values())
    measured_sum = sum(measured.get(name, 0) for name in expected_seconds)
    if not measured_sum:
        return Deviation(100, -100)
    max_error = max(
        abs(measured.get(f, 0) / measured_sum - expected_seconds[f] / expected_sum)
        for f in expected_seconds
    )
    return Deviation(100 * max_error, 100 * (measured_sum / expected_sum - 1))


def assert_seconds_match(seconds: float, expected_seconds: float) -> None:
    """Allows five standard deviations of the sample count at the default rate of 1,000 Hz."""
    assert seconds == pytest.approx(expected_seconds, abs=5 * math.sqrt(expected_seconds / 1000))


def compute_resolution_points(expected_seconds: Mapping[str, float], samples: int) -> float:
    """Returns four standard errors of the least certain share, in percentage points."""
    assert samples > 0, "the profile has no samples"
    shares = [seconds / sum(expected_seconds.values()) for seconds in expected_seconds.values()]
    return 4 * 100 * math.sqrt(max(share * (1 - share) for share in shares) / samples)


def compute_share_tolerance(expected_seconds: Mapping[str, float], samples: int) -> float:
    """Returns the tolerance for a function's share, in percentage points.

    It is SHARE_TOLERANCE_POINTS, or four standard errors if that is more, as when a loaded machine
    gives fewer samples. Fails if `samples` is too low for MAX_SHARE_TOLERANCE_POINTS.
    """
    points = compute_resolution_points(expected_seconds, samples)
    assert points <= MAX_SHARE_TOLERANCE_POINTS, f"{samples} samples resolve only {points} points"
    return max(SHARE_TOLERANCE_POINTS, points)


Recording = tuple[Path, Mapping[str, float]]  # a profile and its expected seconds


@dataclasses.dataclass
class RecordingTotals:
    sample_count: int = 0
    total_seconds: float = 0
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)  # including callees
    expected_seconds: dict[str, float] = dataclasses.field(default_factory=dict)


def sum_recordings(
    record: Callable[[], Recording], max_count: int = MAX_RECORDING_COUNT
) -> Iterator[RecordingTotals]:
    """Calls `record` up to `max_count` times, and yields the totals so far after each.

    A test asks for another recording while its result is outside the tolerance. None is discarded,
    and the tolerance shrinks as the sample count grows, so only a bias fails.
    """
    totals = RecordingTotals()
    for _ in range(max_count):
        profile, expected_seconds = record()
        seconds = get_seconds_by_function(profile, key="total_seconds")
        totals.sample_count += get_sample_count(profile)
        totals.total_seconds += get_total_seconds(profile)
        for name, value in expected_seconds.items():
            totals.expected_seconds[name] = totals.expected_seconds.get(name, 0) + value
            totals.seconds[name] = totals.seconds.get(name, 0) + seconds.get(name, 0)
        yield totals


def assert_recordings_match(
    record: Callable[[], Recording], max_count: int = MAX_RECORDING_COUNT
) -> None:
    """Asserts that each function's share, and the functions' summed time, are within tolerance."""
    for count, totals in enumerate(sum_recordings(record, max_count), 1):
        points = compute_resolution_points(totals.expected_seconds, totals.sample_count)
        if points > MAX_SHARE_TOLERANCE_POINTS and count < max_count:
            continue
        error = compute_deviation(totals.expected_seconds, totals.seconds)
        tolerance = compute_share_tolerance(totals.expected_seconds, totals.sample_count)
        if error.points <= tolerance and abs(error.seconds_percent) <= SECONDS_TOLERANCE_PERCENT:
            return
    raise AssertionError(f"{error} with a tolerance of {tolerance:.2f} points: {totals}")


def assert_profile_matches(profile: Path, expected_seconds: Mapping[str, float]) -> None:
    assert_recordings_match(lambda: (profile, expected_seconds), max_count=1)
