"""If csamp is killed or fails, the target keeps running and the profile remains readable."""

import contextlib
import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import pytest
from support.marks import mark_extended_except, needs_root
from support.profiles import get_seconds_by_function
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    start_process,
)
from support.ticker import (
    FAST_RATE,
    Process,
    build_ticker_target,
    finish_process,
    get_sample_count,
    list_children,
    list_threads,
    parse_target_metrics,
    read_cpu_seconds,
    read_number,
    read_status_field,
    send_start_byte,
    start_target,
    wait_until,
)

Outcome = TypeVar("Outcome")
TRIAL_COUNTS = mark_extended_except([20, 200], 20)
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
TARGET_CASES = [
    ("waits", "epoll_wait"),
    ("waits", "recv"),
    ("transfers", "pipe_write"),
    ("transfers", "tcp_writev"),
    ("transfers", "unix_recv_waitall"),
    ("transfers", "zero_read"),
    ("signals", ""),
]


class Session(NamedTuple):
    csamp: Process
    pid: int
    streams: Process  # the process whose stdin and stdout the target uses


@contextlib.contextmanager
def start_session(mode: str, directory: Path, *command: Argument, engine: str) -> Iterator[Session]:
    """Yields a target that runs until its stdin closes, and a csamp that may still be starting."""
    csamp: list[Argument] = [*AS_ORDINARY_USER, get_program("csamp")]
    options: list[Argument] = [*FAST_RATE, "--engine", engine]
    if mode == "attach":
        with start_target(*command) as process:
            send_start_byte(process)
            with start_process(*csamp, "-p", process.pid, *options, cwd=directory) as recorder:
                yield Session(recorder, process.pid, process)
        return
    with start_process(*csamp, "run", *options, *command, cwd=directory) as recorder:
        pid = read_number(recorder, "pid")
        pidfd = os.pidfd_open(pid)
        try:
            send_start_byte(recorder)
            yield Session(recorder, pid, recorder)
        finally:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)


def is_traced(pid: int) -> bool:
    tracers = {
        read_status_field(f"{pid}/task/{tid}", "TracerPid") for tid in list_threads(pid) * 10
    }
    return bool(tracers - {"0", ""})


def wait_for_cpu_time(pid: int, seconds: float) -> None:
    end_seconds = read_cpu_seconds(pid) + seconds
    wait_until(lambda: read_cpu_seconds(pid) > end_seconds, "the target has used the CPU time")


def finish_and_count_disturbances(session: Session) -> float:
    """Ends the target, which prints "rounds" only if every count, byte and register was correct."""
    wait_for_cpu_time(session.pid, 0.002)
    output, stderr = session.streams.communicate(timeout=30)
    metrics = parse_target_metrics(output)
    assert "rounds" in metrics, stderr
    return metrics.get("disturbances", 0)


def run_trials(
    trial: Callable[[random.Random, list[Argument]], Outcome], count: int
) -> list[Outcome]:
    get_program("csamp")  # Copy the build before the threads start.
    commands: list[list[Argument]] = [
        [build_ticker_target(name), 0, call] for name, call in TARGET_CASES
    ]

    def run_seeded_trial(seed: int) -> Outcome:
        command = commands[seed % len(commands)]
        try:
            return trial(random.Random(seed), command)
        except Exception as error:
            raise AssertionError(f"trial {seed}, {command}: {error}") from error

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run_seeded_trial, range(count)))


@pytest.mark.parametrize("mode", ["run", "attach"])
@pytest.mark.parametrize("trial_count", TRIAL_COUNTS)
def test_signal_at_random_time_detaches_csamp(trial_count: int, mode: str) -> None:
    def is_traced_after_signal(generator: random.Random, command: list[Argument]) -> bool:
        with start_session(mode, create_directory(), *command, engine="ptrace") as session:
            time.sleep(generator.uniform(0, 0.05))
            session.csamp.send_signal(generator.choice(SIGNALS))
            time.sleep(0.05)
            is_still_traced = is_traced(session.pid)
            session.csamp.wait(30)
            wait_until(lambda: not is_traced(session.pid), "csamp detaches")
            assert finish_and_count_disturbances(session) == 0
            return is_still_traced

    # A loaded machine may not schedule the ticker within 50 ms, so allow 5% of the trials.
    assert sum(run_trials(is_traced_after_signal, trial_count)) <= trial_count // 20


@pytest.mark.parametrize("mode", ["run", "attach"])
@pytest.mark.parametrize("trial_count", TRIAL_COUNTS)
def test_target_survives_ticker_kill_at_random_time(trial_count: int, mode: str) -> None:
    def kill_ticker(generator: random.Random, command: list[Argument]) -> None:
        with start_session(mode, create_directory(), *command, engine="ptrace") as session:
            wait_until(lambda: list_children(session.csamp.pid) != [], "the ticker starts")
            ticker = list_children(session.csamp.pid)[0]
            time.sleep(generator.uniform(0, 0.03))
            os.kill(ticker, signal.SIGKILL)
            assert finish_and_count_disturbances(session) <= 1
            session.csamp.wait(30)

    run_trials(kill_ticker, trial_count)


@pytest.mark.parametrize("mode", ["run", "attach"])
@pytest.mark.parametrize("number", mark_extended_except(SIGNALS, signal.SIGINT))
def test_signal_preserves_profile(mode: str, number: int, directory: Path, engine: str) -> None:
    killed = number == signal.SIGKILL
    seconds = 1.6 if killed else 0.4
    with start_session(mode, directory, build_ticker_target("split"), 0, engine=engine) as session:
        wait_until((directory / "profile").exists, "csamp starts")
        wait_for_cpu_time(session.pid, seconds)
        children = list_children(session.csamp.pid)
        session.csamp.send_signal(number)
        status = -number if killed else 128 + number if mode == "run" else 0
        assert session.csamp.wait(30) == status
        wait_until(
            lambda: all(read_status_field(pid, "State") in ("", "Z") for pid in children),
            "the ticker exits",
        )
        wait_for_cpu_time(session.pid, 0.02)
    assert sum(get_seconds_by_function(directory / "profile").values()) > 0.85 * (seconds - killed)


@pytest.mark.extended
def test_killing_both_processes_loses_at_most_one_second(directory: Path, engine: str) -> None:
    with start_session(
        "attach", directory, build_ticker_target("split"), 0, engine=engine
    ) as session:
        wait_until((directory / "profile").exists, "csamp starts")
        wait_for_cpu_time(session.pid, 2.5)
        session.csamp.send_signal(signal.SIGSTOP)
        for ticker in list_children(session.csamp.pid):
            os.kill(ticker, signal.SIGKILL)
        session.csamp.kill()
        finish_process(session.streams)
    seconds = get_seconds_by_function(directory / "profile")
    assert sum(seconds.values()) > 1.35 and "spin_half" in seconds


@needs_root
def test_full_disk_ends_the_recording(directory: Path, engine: str) -> None:
    small_disk = 'mount -t tmpfs -o size=64k none "$0" && cd "$0" && exec "$@"'
    disk_prefix: list[Argument] = ["unshare", "--mount", "sh", "-c", small_disk, directory]
    with start_target(build_ticker_target("transfers"), 0, "pipe_write") as process:
        send_start_byte(process)
        attach: list[Argument] = [
            get_program("csamp"),
            "-p",
            process.pid,
            *FAST_RATE,
            "--engine",
            engine,
        ]
        with start_process(*disk_prefix, *attach) as csamp:
            disk = Path(f"/proc/{csamp.pid}/cwd")
            wait_until((disk / "profile").exists, "csamp starts")
            with (disk / "profile").open("rb") as profile:
                wait_until(lambda: os.fstat(profile.fileno()).st_size > 1000, "the first flush")
                with pytest.raises(OSError, match="No space"):
                    (disk / "filler").write_bytes(bytes(65536))
                _, stderr = finish_process(csamp, status=125)
                (directory / "rescued").write_bytes(profile.read())
        assert "space" in stderr and "profile" in stderr
        wait_for_cpu_time(process.pid, 0.02)
        assert parse_target_metrics(finish_process(process)[0])["disturbances"] == 0
    assert get_sample_count(directory / "rescued") > 0


@pytest.mark.extended
def test_file_size_limit_does_not_kill_launched_target(directory: Path, engine: str) -> None:
    csamp: list[Argument] = [get_program("csamp"), "run", *FAST_RATE, "--engine", engine]
    command: list[Argument] = [build_ticker_target("waits"), 2.5, "epoll_wait"]
    with start_process("prlimit", "--fsize=1000", *csamp, *command, cwd=directory) as process:
        output, stderr = finish_process(process, status=125)
    assert parse_target_metrics(output)["disturbances"] == 0 and "too large" in stderr
