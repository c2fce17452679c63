"""Starts csamp as a daemon, sends it commands, and makes a target use known amounts of CPU time."""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Optional

from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    Result,
    build_target,
    get_program,
    run_command,
)
from support.ticker import Process, read_status_field, start_target, wait_until


def run_ctl(
    pid: int,
    *words: Argument,
    cwd: Optional[Path] = None,
    user: Sequence[str] = AS_ORDINARY_USER,
    check: bool = True,
) -> Result:
    return run_command(*user, get_program("csamp"), "ctl", pid, *words, cwd=cwd, check=check)


def get_status(pid: int, user: Sequence[str] = AS_ORDINARY_USER) -> dict[str, str]:
    lines = run_ctl(pid, "status", user=user).stdout.splitlines()
    return dict(line.split(": ", 1) for line in lines)


def has_exited(pid: int) -> bool:
    return read_status_field(pid, "State") in ("", "Z")


@contextlib.contextmanager
def start_daemon(
    pid: int,
    directory: Path,
    *options: Argument,
    user: Sequence[str] = AS_ORDINARY_USER,
    env: Optional[Mapping[str, str]] = None,
) -> Iterator[int]:
    """Yields the daemon's PID, and terminates the daemon on exit."""
    run_command(
        *user, get_program("csamp"), "-p", pid, "--daemon", *options, cwd=directory, env=env
    )
    recorder = int(get_status(pid, user)["recorder"])
    handle = os.pidfd_open(recorder)
    try:
        yield recorder
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGTERM)
        os.close(handle)
        wait_until(lambda: has_exited(recorder), "the daemon exits", 60)


@contextlib.contextmanager
def start_workload_server(user: Sequence[str] = AS_ORDINARY_USER) -> Iterator[Process]:
    """Starts a target that is idle except while it runs a workload."""
    with start_target(build_target("daemon/workload_server.c"), user=user) as process:
        yield process


def start_workload(process: Process, function: str, seconds: float) -> None:
    assert process.stdin
    process.stdin.write(f"{function} {seconds}\n")
    process.stdin.flush()


def wait_for_workload(process: Process) -> float:
    """Waits for the workload, and returns its CPU seconds by the target's own clock."""
    assert process.stdout
    return float(process.stdout.readline().split()[1])


def run_workload(process: Process, function: str, seconds: float) -> float:
    """`function` is "first", "second" or "third". Returns the measured CPU seconds."""
    start_workload(process, function, seconds)
    return wait_for_workload(process)


def list_window_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("profile.*Z"))


def get_control_address(pid: int) -> bytes:
    start_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return f"\0csamp/control/{pid}/{start_ticks}".encode()
