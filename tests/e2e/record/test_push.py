"""--push within Pyroscope's limits and through its failures. The server is a mock on loopback."""

from collections.abc import Sequence
from pathlib import Path
from typing import Optional

import pytest
from support.daemons import (
    get_status,
    list_window_files,
    run_ctl,
    run_workload,
    start_daemon,
    start_workload_server,
)
from support.profiles import get_total_seconds
from support.programs import Argument, Result, build_target, get_program, run_command, start_process
from support.pyroscope import (
    ACCEPTED,
    BACKEND_OUTAGE,
    NO_PROXY_ENV,
    PUSH_FAILED,
    Pprof,
    Push,
    Response,
    get_pprof_seconds,
    get_stored_samples,
    run_mock_server,
    sum_stored_ns,
)
from support.synthetic import MS, Synthetic
from support.ticker import wait_until

LIMITS_TARGET = "daemon/push_limits.c"
LONG_NAMES = [f"f{index}_" + "x" * 50_000 for index in range(50)]


def get_synthetic_unix_time() -> float:
    """Returns a time shortly after the start of every synthetic profile."""
    return 1_700_000_100


def push_profile(address: str, path: Path, *options: str) -> Result:
    arguments = ["--push", f"http://{address}", *options]
    return run_command(get_program("csamp-report"), *arguments, path, env=NO_PROXY_ENV, check=False)


def push_synthetic_profile(profile: Synthetic) -> list[Push]:
    with run_mock_server(get_unix_time=get_synthetic_unix_time) as (address, pushes):
        result = push_profile(address, profile.save_profile())
    assert (result.returncode, result.stderr) == (0, "")
    return pushes


def create_flat_profile(names: Sequence[str]) -> Synthetic:
    """Creates a profile with 1 ms in each function."""
    profile = Synthetic()
    for name in names:
        profile.add_samples(["main", name], 1)
    return profile


def get_recorder_command(address: str, *arguments: Argument) -> list[Argument]:
    return [get_program("csamp"), "--push", f"http://{address}", "-F", "1000", *arguments]


def run_recorder(address: str, directory: Path, *arguments: Argument) -> Result:
    command = get_recorder_command(address, *arguments)
    return run_command(*command, cwd=directory, env=NO_PROXY_ENV, check=False)


def approximate_window_seconds(directory: Path) -> object:
    """Matches the total time of the window files, which the report rounds."""
    return pytest.approx(get_total_seconds(*list_window_files(directory)), abs=1e-4)


def get_stored_seconds(pushes: Sequence[Push]) -> float:
    return sum(sample.ns for sample in get_stored_samples(pushes)) / 1e9


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(LONG_NAMES, id="over-burst"),
        pytest.param(
            [f"{prefix}{name}" for prefix in "abc" for name in LONG_NAMES],
            id="over-size",
            marks=pytest.mark.extended,
        ),
        pytest.param([f"f{index}" for index in range(17_000)], id="over-sample-count"),
    ],
)
def test_large_profile_is_split_without_loss(names: list[str]) -> None:
    pushes = push_synthetic_profile(create_flat_profile(names))
    assert sum_stored_ns(pushes, lambda sample: sample.function) == dict.fromkeys(names, MS)
    assert {sample.depth for sample in get_stored_samples(pushes)} == {2}


@pytest.mark.extended
def test_pprof_reads_every_part(directory: Path) -> None:
    pushes = push_synthetic_profile(create_flat_profile(LONG_NAMES))
    assert get_pprof_seconds(pushes, directory) == len(LONG_NAMES) / 1000


def test_oversized_stack_keeps_its_innermost_frames() -> None:
    profile = Synthetic().add_samples([*LONG_NAMES, "leaf"], 7).add_samples("main;other", 3)
    pushes = push_synthetic_profile(profile)
    assert sum_stored_ns(pushes, lambda sample: sample.function) == {
        "leaf": 7 * MS,
        "other": 3 * MS,
    }


def test_partial_push_resumes_without_duplicates() -> None:
    path = create_flat_profile(LONG_NAMES).save_profile()
    server = run_mock_server(ACCEPTED, BACKEND_OUTAGE, get_unix_time=get_synthetic_unix_time)
    with server as (address, pushes):
        result = push_profile(address, path)
        assert result.returncode == 3 and result.stderr.endswith("--skip-requests 1\n")
        assert push_profile(address, path, "--skip-requests", "9").returncode == 2
        assert push_profile(address, path, "--skip-requests", "1").returncode == 0
    accepted = [sample for push in pushes if push.status == 200 for sample in push.profile.samples]
    assert sorted(sample.function for sample in accepted) == sorted(LONG_NAMES)


@pytest.mark.extended
def test_recorder_resumes_a_large_window_after_an_outage(directory: Path) -> None:
    command: list[Argument] = ["sh", "-c", '"$0"; echo $$; read line', build_target(LIMITS_TARGET)]
    with run_mock_server(ACCEPTED, BACKEND_OUTAGE) as (address, pushes):
        arguments = get_recorder_command(address, "--every", "600", "run", *command)
        with start_process(*arguments, cwd=directory, env=NO_PROXY_ENV) as recorder:
            assert recorder.stdout
            pid = int(recorder.stdout.readline())
            # Restarting closes the window.
            run_ctl(pid, "stop", user=())
            run_ctl(pid, "start", user=())
            wait_until(lambda: get_status(pid, user=())["pushed"] == "1", "the retry succeeds", 60)
            recorder.communicate("\n", timeout=60)
    accepted_times_ns = [push.profile.time_ns for push in pushes if push.status == 200]
    assert len(accepted_times_ns) == len(set(accepted_times_ns)) >= 3
    assert get_stored_seconds(pushes) == approximate_window_seconds(directory)


def test_recorder_names_the_rest_of_a_partial_window(directory: Path) -> None:
    with run_mock_server(ACCEPTED, BACKEND_OUTAGE) as (address, pushes):
        result = run_recorder(address, directory, "--every=600", "run", build_target(LIMITS_TARGET))
        [window] = list_window_files(directory)
        assert f"{window.name} was not pushed" in result.stderr
        assert "--skip-requests 1`" in result.stderr
        assert push_profile(address, window, "--skip-requests", "1").returncode == 0
    assert get_stored_seconds(pushes) == approximate_window_seconds(directory)


@pytest.mark.parametrize(
    "response, exit_status, cause",
    [
        (BACKEND_OUTAGE, 3, "backend"),
        (Response(422, PUSH_FAILED + "deadline_exceeded: context deadline exceeded"), 3, "backend"),
        (Response(422, PUSH_FAILED + "empty ring" + " " * 20_000), 3, "backend"),
        (Response(422, PUSH_FAILED + "resource_exhausted: push rate limit"), 3, "rate limit"),
        (Response(429, "Maximum active series limit exceeded (5000/5000)"), 3, "series"),
        (Response(422, PUSH_FAILED + "invalid_argument: {job=unavailable}"), 2, "rejected"),
        (Response(422, "parsing IngestInput-pprof failed unexpected EOF"), 2, "parse"),
        (Response(422), 2, "log"),
        (Response(404, "unavailable"), 2, "URL"),
        (ACCEPTED, 2, "over an hour ago"),
    ],
    ids="outage timeout ring rate series invalid unparsable empty not-found too-old".split(),
)
def test_response_body_decides_the_retry(response: Response, exit_status: int, cause: str) -> None:
    with run_mock_server(response) as (address, _):
        result = push_profile(address, create_flat_profile(["f"]).save_profile())
    assert result.returncode == exit_status and cause in result.stderr
    assert "IngestInput" not in result.stderr


def test_threads_beyond_the_series_limit_are_merged() -> None:
    profile = Synthetic()
    for index in range(5100):
        profile.add_samples("main", 1, thread=f"job-{index}")
    pushes = push_synthetic_profile(profile.add_samples("main", 50, thread="busy"))
    ns_by_thread = sum_stored_ns(pushes, lambda sample: dict(sample.labels)["thread"])
    assert len(ns_by_thread) == 101 and ns_by_thread["busy"] == 50 * MS
    assert sum(ns_by_thread.values()) == 5150 * MS


@pytest.mark.extended
def test_series_limit_spans_windows(directory: Path) -> None:
    target = build_target(LIMITS_TARGET)
    with run_mock_server() as (address, pushes):
        run_recorder(address, directory, "--every", "0.5", "run", target, "series")
    assert len({sample.labels for sample in get_stored_samples(pushes)}) == 101
    assert get_stored_seconds(pushes) == approximate_window_seconds(directory)


@pytest.mark.extended
def test_failing_window_does_not_block_newer_ones(directory: Path) -> None:
    def reject_first_window(profile: Pprof) -> Optional[Response]:
        is_first = not pushes or profile.time_ns == pushes[0].profile.time_ns
        return Response(429, "push rate limit") if is_first and is_failing else None

    is_failing = True
    with run_mock_server(get_fault=reject_first_window) as (address, pushes):
        options = ["--push", f"http://{address}", "--every", "0.2"]
        with start_workload_server() as process:
            with start_daemon(process.pid, directory, *options, env=NO_PROXY_ENV):
                run_workload(process, "first", 1)
                run_ctl(process.pid, "stop")
                wait_until(lambda: int(get_status(process.pid)["pushed"]) >= 3, "newer ones pass")
                is_failing = False
                wait_until(lambda: get_status(process.pid)["backlog"] == "0", "all are pushed", 90)
    assert get_stored_seconds(pushes) == approximate_window_seconds(directory)


def test_empty_windows_do_not_hide_an_outage(directory: Path) -> None:
    with run_mock_server(get_fault=lambda _: BACKEND_OUTAGE) as (address, _):
        options = ["--push", f"http://{address}", "--every", "0.1"]
        with start_workload_server() as process:
            with start_daemon(process.pid, directory, *options, env=NO_PROXY_ENV):
                run_workload(process, "first", 0.1)
                wait_until(lambda: "backend" in get_status(process.pid)["last push"], "it fails")
                empty_count = int(get_status(process.pid)["pushed"])
                wait_until(
                    lambda: int(get_status(process.pid)["pushed"]) > empty_count,
                    "an empty window completes",
                )
                assert "backend" in get_status(process.pid)["last push"]


@pytest.mark.parametrize(
    "options, exit_status", [("--every 3600", 125), ("--every 3540", 0), ("--every 7200 -d 60", 0)]
)
def test_window_longer_than_the_maximum_age_is_refused(
    directory: Path, options: str, exit_status: int
) -> None:
    with run_mock_server() as (address, _):
        result = run_recorder(address, directory, *options.split(), "run", "true")
    assert result.returncode == exit_status
    assert ("--every 3540 or less" in result.stderr) == bool(exit_status)
