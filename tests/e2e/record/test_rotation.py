"""--every, --keep-last and --push. The server is a mock on loopback."""

import base64
import gzip
import json
import os
import re
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.daemons import (
    run_ctl,
    start_daemon,
    start_workload_server,
    get_status,
    list_window_files,
    run_workload,
)
from support.profiles import get_seconds_by_function, get_total_seconds, record_profile
from support.programs import (
    ROOT,
    Argument,
    build_target,
    get_install_prefix,
    get_program,
    run_command,
    start_process,
)
from support.pyroscope import NO_PROXY_ENV, get_pprof_seconds, run_mock_server
from support.ticker import Process, build_ticker_target, finish_process, wait_until

UNIT = ROOT / "examples" / "csamp@.service"


@pytest.fixture
def process() -> Iterator[Process]:
    with start_workload_server() as started_process:
        yield started_process


def test_windows_have_no_gap_and_keep_their_names(directory: Path, engine: str) -> None:
    copy = directory / "workload_server"
    run_command("cp", build_target("daemon/workload_server.c"), copy)
    csamp: list[Argument] = [get_program("csamp"), "run", "--every", "0.25", "--engine", engine]
    expected_seconds = float(
        run_command(*csamp, copy, cwd=directory, stdin="first 1.5\n").stdout.split()[-1]
    )
    copy.unlink()
    assert len(list_window_files(directory)) >= 5 and list_window_files(directory) == sorted(
        directory.iterdir()
    )
    assert get_total_seconds(*list_window_files(directory)) == pytest.approx(
        expected_seconds, rel=0.03
    )
    assert get_seconds_by_function(*list_window_files(directory))["first"] > 0.85 * expected_seconds


def test_dump_stop_and_start_preserve_window_samples(process: Process, directory: Path) -> None:
    with start_daemon(process.pid, directory, "--every", "60"):
        expected_seconds = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "dump", directory / "dump")
        run_ctl(process.pid, "stop")
        run_workload(process, "third", 0.1)
        run_ctl(process.pid, "start")
        expected_seconds += run_workload(process, "second", 0.3)
    assert len(list_window_files(directory)) == 2
    assert get_total_seconds(*list_window_files(directory)) == pytest.approx(
        expected_seconds, rel=0.03
    )


def test_only_the_newest_windows_are_kept(process: Process, directory: Path) -> None:
    unrelated_file = directory / "profile.20000101T000000.000Z"
    unrelated_file.write_text("notes\n")
    seen: set[Path] = set()
    for runs in (1, 2):
        with start_daemon(process.pid, directory, "--every", "0.1", "--max-files", "3"):
            while len(seen) < 7 * runs:
                run_workload(process, "first", 0.02)
                seen.update(list_window_files(directory))
        seen.update(list_window_files(directory))
        assert list_window_files(directory) == [unrelated_file, *sorted(seen)[-3:]]


@pytest.mark.parametrize(
    "engine", ["ptrace", pytest.param("perf", marks=pytest.mark.extended)], indirect=True
)
def test_keep_last_dumps_only_recent_samples(
    process: Process, directory: Path, engine: str
) -> None:
    with start_daemon(process.pid, directory, "--keep-last", "1", "--engine", engine):
        run_workload(process, "first", 0.2)
        time.sleep(1.5)
        expected_seconds = run_workload(process, "second", 0.02)
        run_ctl(process.pid, "stop")
        stored_seconds = float(get_status(process.pid)["seconds"])
        time.sleep(1.2)
        assert list(directory.iterdir()) == []
        for name in ("dump", "again"):
            run_ctl(process.pid, "dump", directory / name)
    assert 1 <= stored_seconds < 1.6
    for name in ("dump", "again", "profile"):
        assert "first" not in get_seconds_by_function(directory / name)
        assert get_total_seconds(directory / name) == pytest.approx(expected_seconds, rel=0.15)


@pytest.mark.extended
def test_every_window_is_pushed_once_despite_failures(process: Process, directory: Path) -> None:
    labels = ["--label", "region=eu west&co", "--label", "host=box"]
    with run_mock_server(503, 429) as (address, pushes):
        url = f"http://user:hunter2@{address}/base/"
        start_time = time.time()
        options = ["--push", url, "--every", "0.5", "-F", "1000", *labels]
        with start_daemon(process.pid, directory, *options, env=NO_PROXY_ENV) as recorder:
            expected_seconds = run_workload(process, "first", 1)
            assert b"hunter2" not in Path(f"/proc/{recorder}/cmdline").read_bytes()
            run_ctl(process.pid, "stop")
            wait_until(lambda: get_status(process.pid)["seconds"] == "0.000", "the window closes")
            wait_until(
                lambda: get_status(process.pid)["backlog"] == "0", "the backlog is empty", 60
            )
    accepted_bodies = [push.body for push in pushes[2:]]
    assert accepted_bodies.count(pushes[0].body) == accepted_bodies.count(pushes[1].body) == 1
    for push in pushes:
        assert push.path == "/base/ingest" and push.query["format"] == "pprof"
        assert push.query["name"] == "workload_server{host=box,region=eu west&co}"
        assert (
            start_time - 1 <= int(push.query["from"]) < int(push.query["until"]) <= time.time() + 1
        )
        assert (
            push.headers["Authorization"].split()[1] == base64.b64encode(b"user:hunter2").decode()
        )
    assert any(b"first" in gzip.decompress(push.body) for push in pushes)
    assert get_pprof_seconds(pushes[2:], directory) == pytest.approx(expected_seconds, rel=0.03)


@pytest.mark.parametrize(
    "listens",
    [
        pytest.param(True, id="unresponsive", marks=pytest.mark.extended),
        pytest.param(False, id="refused"),
    ],
)
def test_unreachable_server_does_not_block_recording(directory: Path, listens: bool) -> None:
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        url = f"http://user:hunter2@127.0.0.1:{port.getsockname()[1]}"
        csamp: list[Argument] = [
            get_program("csamp"),
            "run",
            "--push",
            url,
            "--every",
            "0.1",
            "--max-files",
            "4",
            "--frequency=1000",
        ]
        command = build_target("daemon/workload_server.c")
        result = run_command(*csamp, command, cwd=directory, stdin="first 1\n", env=NO_PROXY_ENV)
    assert len(list_window_files(directory)) == 4 and "first" in get_seconds_by_function(
        *list_window_files(directory)
    )
    assert "hunter2" not in result.stderr and "not pushed" in result.stderr
    assert len(result.stderr.splitlines()) <= 3


@pytest.mark.parametrize(
    "options, rate_hz", [("--push -", 100), ("-F 1000 --push -", 1000), ("--push - -F 250", 250)]
)
def test_push_defaults_to_100_hz(directory: Path, options: str, rate_hz: int) -> None:
    command: list[Argument] = [*options.split(), "run", build_target("daemon/workload_server.c")]
    with run_mock_server() as (address, _):
        env = {**NO_PROXY_ENV, "CSAMP_PUSH_URL": f"http://{address}"}
        run_command(get_program("csamp"), *command, cwd=directory, stdin="first 0.1\n", env=env)
    [window] = list_window_files(directory)
    report = json.loads(run_command(get_program("csamp-report"), "--format=json", window).stdout)
    assert report["recordings"][0]["period_seconds"] == 1 / rate_hz


@pytest.mark.parametrize("http_status, exit_status", [(200, 0), (302, 2), (401, 2), (500, 3)])
def test_pushing_one_profile(http_status: int, exit_status: int) -> None:
    profile, _ = record_profile(build_ticker_target("split"), 0.1)
    with run_mock_server(http_status) as (address, pushes):
        secrets = {"CSAMP_PUSH_TOKEN": "hunter2\r\n", "CSAMP_PUSH_TENANT": "team"}
        env = {**NO_PROXY_ENV, **secrets, "CSAMP_PUSH_URL": f"http://{address}/ingest?key=value"}
        arguments = ["--push", "-", "--label", "service_name=my game", "--label", "host=box"]
        result = run_command(get_program("csamp-report"), *arguments, profile, env=env, check=False)
    assert result.returncode == exit_status and not result.stdout
    assert len(result.stderr.splitlines()) == bool(exit_status) and "hunter2" not in result.stderr
    [push] = pushes
    assert (push.path, push.query["key"]) == ("/ingest", "value")
    assert push.query["name"] == "my_game{host=box}"
    assert push.headers["Authorization"] == "Bearer hunter2"
    assert push.headers["X-Scope-OrgID"] == "team"


@pytest.mark.extended
def test_systemd_accepts_the_unit(directory: Path) -> None:
    (directory / UNIT.name).write_text(UNIT.read_text())
    (directory / "api.service").write_text("[Service]\nExecStart=/bin/true\n")
    result = run_command("systemd-analyze", "verify", "--man=no", directory / "csamp@api.service")
    assert "csamp@" not in result.stdout + result.stderr


def test_systemd_unit_pushes_on_stop(process: Process, directory: Path) -> None:
    (script,) = re.findall(r"^ExecStart=/bin/sh -c '([^']*)'$", UNIT.read_text(), re.MULTILINE)
    script = script.replace("%i", "api").replace("$$", "$")
    systemctl = f"systemctl() {{ echo {process.pid}; }}; "
    with run_mock_server() as (address, pushes):
        path = f"{get_install_prefix()}/bin:{os.environ['PATH']}"
        env = {**NO_PROXY_ENV, "CSAMP_PUSH_URL": f"http://{address}", "PATH": path}
        with start_process("sh", "-c", systemctl + script, cwd=directory, env=env) as csamp:
            wait_until((directory / "profile.part").exists, "csamp attaches")
            run_workload(process, "first", 0.3)
            csamp.terminate()
            finish_process(csamp)
    assert {push.query["name"].split("{")[0] for push in pushes} == {"api"}
    assert any(b"first" in gzip.decompress(push.body) for push in pushes)


@pytest.mark.parametrize("name", ["csamp", "csamp-report"])
def test_libcurl_is_not_loaded_at_start(name: str) -> None:
    assert "curl" not in run_command("ldd", get_program(name)).stdout
