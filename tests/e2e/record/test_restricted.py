"""Recordings under tight resource limits and in unusual containers."""

import re
import shutil
from pathlib import Path

import pytest
from support.marks import needs_root
from support.profiles import get_seconds_by_function
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    Result,
    assert_refused,
    build_target,
    get_program,
    run_csamp,
)
from support.ticker import SPLIT_FUNCTIONS, build_ticker_target, parse_target_metrics

# RLIMIT_NPROC counts all tasks of a user, so its tests need a user who has no others.
AS_UNUSED_USER = ["setpriv", "--reuid=61234", "--regid=61234", "--clear-groups"]


def run_limited(limit: str, *arguments: Argument, cwd: Path) -> Result:
    return run_csamp("run", *arguments, cwd=cwd, user=[*AS_ORDINARY_USER, "prlimit", limit])


def assert_split_is_recorded(result: Result, directory: Path) -> None:
    assert result.returncode == 0, result.stderr
    measured = get_seconds_by_function(directory / "profile", key="total_seconds")
    assert sum(measured[name] for name in SPLIT_FUNCTIONS) == pytest.approx(
        sum(parse_target_metrics(result.stdout).values()), rel=0.1
    )


@pytest.mark.parametrize(
    "limit, flag",
    [("--stack=65536", "s"), ("--nofile=20", "n"), ("--nproc=1", "u"), (f"--as={30 << 20}", "v")],
)
def test_insufficient_limit_is_named(limit: str, flag: str, directory: Path) -> None:
    assert_refused(run_limited(limit, "echo", "ran", cwd=directory), f"ulimit -{flag}")


@needs_root
def test_insufficient_thread_limit_is_rejected(directory: Path) -> None:
    user = [*AS_UNUSED_USER, "prlimit", "--nproc=3"]
    assert_refused(run_csamp("run", "echo", "ran", cwd=directory, user=user), "ulimit -u")


@needs_root
def test_later_failure_to_start_a_thread_names_the_limit(directory: Path) -> None:
    script = 'prlimit --pid $PPID --nproc=1 && "$1" ctl $$ start && exec "$0" 0.2'
    command: list[Argument] = ["run", "--paused", "sh", "-c", script, build_ticker_target("split")]
    result = run_csamp(*command, get_program("csamp"), cwd=directory, user=AS_UNUSED_USER)
    assert re.search("sampling thread.*ulimit -u", result.stderr), result.stderr


@pytest.mark.parametrize(
    "limit", ["--stack=65536:", f"--stack={256 << 10}", f"--stack={1 << 40}:", f"--as={100 << 20}"]
)
def test_tight_limit_keeps_all_cpu_time(limit: str, directory: Path) -> None:
    result = run_limited(limit, build_ticker_target("split"), 0.3, cwd=directory)
    assert_split_is_recorded(result, directory)


@pytest.mark.parametrize(
    "limit, flag, expected", [("--stack=65536:", "s", 64), ("--nofile=99:", "n", 99)]
)
def test_command_keeps_its_soft_limit(
    limit: str, flag: str, expected: int, directory: Path
) -> None:
    assert (
        run_limited(limit, "sh", "-c", f"ulimit -{flag}", cwd=directory).stdout == f"{expected}\n"
    )


def run_many_libraries(engine: str, directory: Path, *arguments: Argument) -> Result:
    library = build_target("limits/many_libraries.c", ["-DAS_LIBRARY", "-shared", "-fPIC"])
    count = 500
    for index in range(count):
        shutil.copy(library, directory / f"{index}.so")
    host = build_target("limits/many_libraries.c")
    return run_limited("--nofile=256", "--engine", engine, host, count, *arguments, cwd=directory)


@pytest.mark.extended
def test_more_libraries_than_descriptors(engine: str, directory: Path) -> None:
    result = run_many_libraries(engine, directory)
    assert result.returncode == 0 and "ulimit" not in result.stderr, result.stderr
    measured = get_seconds_by_function(directory / "profile", key="total_seconds")
    assert measured["run_in_library"] == pytest.approx(measured["spin_under_library"], rel=0.03)
    assert measured["call_libraries"] == pytest.approx(
        sum(parse_target_metrics(result.stdout).values()), rel=0.1
    )


@pytest.mark.extended
def test_more_unlinked_libraries_than_descriptors_names_the_limit(directory: Path) -> None:
    assert "ulimit -n" in run_many_libraries("ptrace", directory, "unlink").stderr


@needs_root
@pytest.mark.parametrize("has_last_pid", [True, False])
def test_children_are_found_under_lxcfs(has_last_pid: bool, directory: Path) -> None:
    (directory / "loadavg").write_text("0.00 0.00 0.00 1/200 1\n")
    hide = "" if has_last_pid else "mount -t tmpfs none /proc/sys/kernel &&"
    script = f'mount --bind loadavg /proc/loadavg && {hide} exec "$@"'
    container = ["unshare", "--mount", "sh", "-c", script, "sh", *AS_ORDINARY_USER]
    command: list[Argument] = [
        "sh",
        "-c",
        'sleep 0.1; "$0" 0.6; true',
        build_ticker_target("split"),
    ]
    assert_split_is_recorded(run_csamp("run", *command, cwd=directory, user=container), directory)


@needs_root
@pytest.mark.parametrize("offset_seconds", [100000, -5])
def test_time_namespace(offset_seconds: int, engine: str, directory: Path) -> None:
    container = ["unshare", "--time", "--fork", f"--monotonic={offset_seconds}", *AS_ORDINARY_USER]
    command: list[Argument] = ["--engine", engine, build_ticker_target("split"), 0.3]
    assert_split_is_recorded(run_csamp("run", *command, cwd=directory, user=container), directory)


def test_old_kernel_uses_perf_engine_or_is_refused(directory: Path) -> None:
    library = build_target("limits/old_socket_names.c", ["-shared", "-fPIC"])
    user: list[Argument] = [*AS_ORDINARY_USER, "env", f"LD_PRELOAD={library}"]
    result = run_csamp("run", build_ticker_target("split"), 0.3, cwd=directory, user=user)
    assert "Linux 5.15" in result.stderr and "through perf_event" in result.stderr.splitlines()[-1]
    assert_split_is_recorded(result, directory)
    locked: list[Argument] = [build_ticker_target("without"), "perf", *user]
    assert_refused(run_csamp("run", "echo", "ran", cwd=directory, user=locked), "5.15.*perf_event")
