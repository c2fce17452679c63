"""Runs targets that check their own system calls, at a high rate that exposes faults quickly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Optional

import pytest
from support.programs import AS_ORDINARY_USER, Argument, create_directory, get_program, run_command
from support.ticker import FAST_RATE, build_ticker_target, get_sample_count, parse_target_metrics

EXIT_UNAVAILABLE = 77  # a target's exit status when the system lacks a feature that it needs


def _list_calls(name: str) -> list[tuple[str, str]]:
    calls = run_command(build_ticker_target(name), "--list").stdout.split()
    assert calls, f"`{name} --list` printed no calls"
    return [(name, call) for call in calls]


# (target, system call case) pairs
CALLS = _list_calls("waits") + _list_calls("transfers") + _list_calls("fragile_calls")
SANDBOXED_CALLS = ["poll", "nanosleep", "futex", "send"]  # of sandboxed.c
TIMED_WAITS = ["epoll_wait", "sigtimedwait", "semtimedop", "io_getevents", "io_uring_enter", "recv"]


def get_preload_wrapper(name: str) -> list[Argument]:
    """Returns a command prefix that preloads the library tests/targets/ticker/`name`.c."""
    return ["env", f"LD_PRELOAD={build_ticker_target(name, '-shared', '-fPIC')}"]


def run_sampled(
    *command: Argument,
    options: Sequence[Argument] = (),
    status: int = 0,
    min_samples: int = 30,
    cwd: Optional[Path] = None,
    delay_tracer: bool = False,
    wrapper: Sequence[Argument] = (),
) -> tuple[str, str, Path]:
    """Runs `command` under csamp, and asserts its exit `status` and at least `min_samples` samples.
    Returns (stdout, stderr, profile). `delay_tracer` adds random delays to csamp's ptrace calls.
    `wrapper` is a command prefix for csamp.
    """
    profile = create_directory() / "profile"
    csamp: list[Argument] = [get_program("csamp"), "run", *FAST_RATE, "-o", profile, *options, "--"]
    if delay_tracer:
        csamp = [*get_preload_wrapper("tracer_delays"), *csamp]
    result = run_command(
        *AS_ORDINARY_USER, *wrapper, *csamp, *command, check=False, cwd=cwd or profile.parent
    )
    if result.returncode == EXIT_UNAVAILABLE:
        pytest.skip(f"not available on this system: {result.stderr.splitlines()[0]}")
    assert result.returncode == status, result.stdout[-1000:] + result.stderr
    assert not min_samples or get_sample_count(profile) >= min_samples, result.stderr
    return result.stdout, result.stderr, profile


def assert_undisturbed(
    *command: Argument, options: Sequence[Argument] = (), wrapper: Sequence[Argument] = ()
) -> dict[str, float]:
    output, stderr, _ = run_sampled(*command, options=options, wrapper=wrapper)
    metrics = parse_target_metrics(output)
    assert metrics["rounds"] > 0 and metrics["disturbances"] == 0, output + stderr
    return metrics


def assert_undisturbed_by_late_stops(*command: Argument) -> None:
    """Delays each stop at random, so that some arrive after the thread has started to sleep."""
    assert_undisturbed(*command, wrapper=get_preload_wrapper("tracer_delays"))


def assert_timeout_duration(waits: Path, call: str, options: Sequence[Argument]) -> None:
    """Asserts that a 1 s timeout lasts 1 s. The margin allows for load; a late restart would exceed
    it.
    """
    output, _, _ = run_sampled(waits, 1, call, "timeout", options=options, min_samples=1)
    assert 0.99 < parse_target_metrics(output)["waited"] < 1.15, output
