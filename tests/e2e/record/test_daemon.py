"""`csamp ctl` and --daemon, against the target's own clock."""

import contextlib
import os
import shutil
import signal
import socket
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest
from support.daemons import (
    start_workload,
    get_control_address,
    run_ctl,
    start_daemon,
    wait_for_workload,
    has_exited,
    start_workload_server,
    get_status,
    run_workload,
)
from support.marks import needs_root
from support.profiles import get_report_json, get_seconds_by_function
from support.programs import (
    AS_ORDINARY_USER,
    NOBODY,
    Argument,
    Result,
    assert_refused,
    build_target,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.terminal import open_terminal
from support.ticker import (
    Process,
    attach_csamp,
    finish_process,
    list_threads,
    read_number,
    read_status_field,
    start_target,
    wait_until,
)

AS_OTHER_USER = ["setpriv", "--reuid=65533", "--regid=65533", "--clear-groups"]


@pytest.fixture
def process() -> Iterator[Process]:
    with start_workload_server() as started_process:
        yield started_process


def assert_workload_seconds(profile: Path, expected: Mapping[str, float]) -> None:
    """Asserts that `profile` has exactly the `expected` workload functions, each within 15%."""
    seconds = get_seconds_by_function(profile, key="total_seconds")
    actual = {name: seconds[name] for name in ("first", "second", "third") if name in seconds}
    assert actual == pytest.approx(expected, rel=0.15)


def list_file_names(directory: Path) -> list[str]:
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("engine", ["ptrace", pytest.param("perf", marks=pytest.mark.extended)])
def test_dump_covers_only_start_to_stop(process: Process, directory: Path, engine: str) -> None:
    with start_daemon(process.pid, directory, "--paused", "--engine", engine):
        for function, seconds in [("first", 1), ("second", 2)]:
            run_workload(process, "third", 0.1)
            run_ctl(process.pid, "start")
            expected = run_workload(process, function, seconds)
            run_ctl(process.pid, "stop")
            run_workload(process, "third", 0.1)
            run_ctl(process.pid, "dump", function, cwd=directory)
            assert_workload_seconds(directory / function, {function: expected})
        run_ctl(process.pid, "quit")
        assert list_file_names(directory) == ["first", "second"]


def test_start_clears_samples(process: Process, directory: Path) -> None:
    with start_daemon(process.pid, directory):
        run_workload(process, "first", 0.2)
        run_ctl(process.pid, "start")
        expected = run_workload(process, "second", 0.3)
        run_ctl(process.pid, "quit")
        assert_workload_seconds(directory / "profile", {"second": expected})


def test_consecutive_dumps_partition_samples(
    process: Process, directory: Path, engine: str
) -> None:
    with start_daemon(process.pid, directory, "--engine", engine):
        start_workload(process, "first", 1)
        for number in range(8):
            run_ctl(process.pid, "dump", directory / str(number))
        expected = wait_for_workload(process)
        assert get_status(process.pid)["state"] == "recording"
        run_ctl(process.pid, "quit")
    seconds = get_seconds_by_function(*directory.iterdir())
    assert sum(seconds.values()) == pytest.approx(expected, rel=0.03)
    assert seconds["first"] > 0.8 * expected


def test_new_epoch_preserves_samples(process: Process, directory: Path) -> None:
    """Each status command flushes, and a daemon starts a new epoch after 60 flushes."""
    with start_daemon(process.pid, directory):
        expected = {"first": run_workload(process, "first", 0.3)}
        for _ in range(60):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(get_control_address(process.pid))
                client.send(b"csamp1 status\0\0")
                assert b"recording" in client.recv(4096)
        expected["second"] = run_workload(process, "second", 0.3)
    assert_workload_seconds(directory / "profile", expected)


def test_dump_defaults_to_output_path(process: Process, directory: Path) -> None:
    with start_daemon(process.pid, directory, "-o", "out"):
        expected = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "stop")
        run_ctl(process.pid, "dump", cwd=create_directory())
    assert list_file_names(directory) == ["out"]
    assert_workload_seconds(directory / "out", {"first": expected})


@pytest.mark.parametrize(
    "fault", ["directory", "other file", "file size", "temp directory", "disconnect"]
)
def test_failed_dump_keeps_the_samples(process: Process, directory: Path, fault: str) -> None:
    other_directory, temp_directory = create_directory(), create_directory()
    (other_directory / "notes").write_text("notes\n")
    with start_daemon(process.pid, directory, env={"TMPDIR": str(temp_directory)}) as recorder:
        expected = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "stop")
        if fault == "disconnect":
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(get_control_address(process.pid))
                with (temp_directory / "abandoned").open("wb") as file:
                    socket.send_fds(client, [b"csamp1 dump\0\0"], [file.fileno()])
                assert client.recv(4096)[0] == 1
            (temp_directory / "abandoned").unlink()
        else:
            limit = [*AS_ORDINARY_USER, "prlimit", f"--pid={recorder}"]
            run_command(*limit, "--fsize=100:" if fault == "file size" else "--fsize=unlimited:")
            temp_directory.chmod(0o555 if fault == "temp directory" else 0o777)
            path = {"directory": "missing/dump", "other file": "notes"}.get(fault, "dump")
            result = run_ctl(process.pid, "dump", path, cwd=other_directory, check=False)
            assert_refused(result, "")
            assert " -o" not in result.stderr, "ctl has no such option"
            run_command(*limit, "--fsize=unlimited:")
            temp_directory.chmod(0o777)
        run_ctl(process.pid, "dump", "kept", cwd=other_directory)
    assert_workload_seconds(other_directory / "kept", {"first": expected})
    assert (
        list_file_names(other_directory) == ["kept", "notes"]
        and list_file_names(temp_directory) == []
    )
    assert (other_directory / "notes").read_text() == "notes\n"


def test_dump_is_symbolized_after_binary_is_deleted(directory: Path) -> None:
    copy = Path(shutil.copy(build_target("daemon/workload_server.c"), create_directory()))
    with start_target(copy) as process, start_daemon(process.pid, directory):
        expected = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "stop")
        copy.unlink()
        run_ctl(process.pid, "dump", directory / "dump")
    assert_workload_seconds(directory / "dump", {"first": expected})


def test_classic_dump_clears_samples(process: Process, directory: Path) -> None:
    def count_samples(name: str) -> int:
        words = (directory / name).read_bytes()[8:]
        return sum(struct.unpack(f"{len(words) // 4}i", words))

    with start_daemon(process.pid, directory, "--classic"):
        run_workload(process, "first", 0.2)
        run_ctl(process.pid, "stop")
        stored_count = int(get_status(process.pid)["samples"])
        run_ctl(process.pid, "dump", directory / "full")
        run_ctl(process.pid, "dump", directory / "empty")
    assert count_samples("full") == stored_count > 0 and count_samples("empty") == 0


def test_paused_daemon_never_wakes(process: Process, directory: Path) -> None:
    def read_context_switches() -> str:
        return read_status_field(recorder, "voluntary_ctxt_switches")

    with start_daemon(process.pid, directory) as recorder:
        run_workload(process, "first", 0.05)
        run_ctl(process.pid, "stop")
        wait_until(lambda: list_threads(recorder) == [recorder], "the tickers exit")
        wait_until(lambda: read_status_field(recorder, "State") == "S", "the daemon sleeps")
        before = read_context_switches()
        run_workload(process, "first", 0.5)
        assert (
            read_context_switches() == before and read_status_field(process.pid, "TracerPid") == "0"
        )


@pytest.mark.parametrize("ending", ["exit", "term", "quit"])
def test_daemon_exit_writes_profile_and_cleans_up(
    process: Process, directory: Path, ending: str
) -> None:
    with start_daemon(process.pid, directory) as recorder:
        expected = run_workload(process, "first", 0.3)
        if ending == "exit":
            finish_process(process)
        elif ending == "term":
            os.kill(recorder, signal.SIGTERM)
        else:
            run_ctl(process.pid, "quit")
        wait_until(lambda: has_exited(recorder), "the daemon exits")
    assert list_file_names(directory) == ["profile"]
    assert_workload_seconds(directory / "profile", {"first": expected})
    assert_refused(run_ctl(process.pid, "status", check=False), str(process.pid))


def test_killed_daemon_leaves_partial_profile_and_allows_restart(
    process: Process, directory: Path
) -> None:
    with start_daemon(process.pid, directory) as recorder:
        expected = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "stop")
        os.kill(recorder, signal.SIGKILL)
    assert_workload_seconds(directory / "profile.part", {"first": expected})
    with start_daemon(process.pid, directory):
        assert get_status(process.pid)["state"] == "recording"


@pytest.mark.parametrize("options", ["", "--keep-last 1", "--every 1"])
def test_empty_recording_preserves_existing_profile(
    process: Process, directory: Path, options: str
) -> None:
    run_command(*AS_ORDINARY_USER, get_program("csamp"), "run", "true", cwd=directory)
    before = (directory / "profile").read_bytes()
    with start_daemon(process.pid, directory, "--paused", *options.split()):
        pass
    assert (
        list_file_names(directory) == ["profile"] and (directory / "profile").read_bytes() == before
    )


def test_daemon_reports_startup_errors(process: Process, directory: Path) -> None:
    def try_start_daemon(*words: str) -> Result:
        csamp: list[Argument] = [*AS_ORDINARY_USER, get_program("csamp"), "--daemon"]
        return run_command(*csamp, "-p", process.pid, *words, cwd=directory, check=False)

    assert_refused(try_start_daemon("-o", "missing/profile"), "missing/profile")
    assert_refused(try_start_daemon("-o", "/dev/full"), "/dev/full")
    assert_refused(try_start_daemon("-p", "2147483647"), "no such process")
    assert list_file_names(directory) == []
    with start_daemon(process.pid, directory):
        assert_refused(try_start_daemon("-o", "other"), "already")


def test_output_can_be_discarded(directory: Path) -> None:
    command: list[Argument] = [
        get_program("csamp"),
        "run",
        "-o",
        "/dev/null",
        build_target("daemon/workload_server.c"),
    ]
    result = run_command(
        *command, cwd=directory, stdin="first 0.1\n", env={"TMPDIR": str(directory)}
    )
    assert len(result.stderr.splitlines()) == 1 and " Hz of " in result.stderr
    assert list_file_names(directory) == [] and Path("/dev/null").is_char_device()


def test_foreground_run_accepts_commands(directory: Path) -> None:
    csamp: list[Argument] = [
        *AS_ORDINARY_USER,
        get_program("csamp"),
        "run",
        build_target("daemon/workload_server.c"),
    ]
    with start_process(*csamp, cwd=directory) as process:
        pid = read_number(process, "pid")
        first = run_workload(process, "first", 0.3)
        run_ctl(pid, "dump")
        assert_workload_seconds(directory / "profile", {"first": first})
        second = run_workload(process, "second", 0.3)
        run_ctl(pid, "quit")
        run_workload(process, "third", 0.05)
        finish_process(process)
    assert list_file_names(directory) == ["profile", "profile.old"]
    assert_workload_seconds(directory / "profile", {"second": second})


def test_foreground_attach_accepts_commands(process: Process, directory: Path) -> None:
    with attach_csamp(process.pid, directory) as csamp:
        get_status(process.pid)
        first = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "dump", directory / "dump")
        second = run_workload(process, "second", 0.3)
        run_ctl(process.pid, "quit")
        finish_process(csamp)
    assert_workload_seconds(directory / "dump", {"first": first})
    assert_workload_seconds(directory / "profile", {"second": second})


def test_idle_and_malformed_clients_do_not_block_server(process: Process, directory: Path) -> None:
    with start_daemon(process.pid, directory), contextlib.ExitStack() as stack:
        for message in [None] * 40 + [b"csamp1 quit", b"csamp1 dump\0relative\0", bytes(9000)]:
            client = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            client.connect(get_control_address(process.pid))
            if message:
                client.send(message)
                assert client.recv(4096)[0] == 0
        expected = run_workload(process, "first", 0.3)
        run_ctl(process.pid, "quit")
    assert_workload_seconds(directory / "profile", {"first": expected})


@needs_root
@pytest.mark.parametrize("owner", [AS_ORDINARY_USER, []], ids=["ordinary", "root"])
def test_other_user_is_rejected(process: Process, directory: Path, owner: list[str]) -> None:
    other_directory = create_directory()
    with start_daemon(process.pid, directory, user=owner):
        for user in [AS_OTHER_USER] if owner else [AS_OTHER_USER, AS_ORDINARY_USER]:
            for words in (["stop"], ["start"], ["status"], ["dump", "dump"], ["quit"]):
                result = run_ctl(process.pid, *words, cwd=other_directory, user=user, check=False)
                assert_refused(result, "permission denied")
        assert get_status(process.pid, user=[])["state"] == "recording"
    assert list_file_names(other_directory) == []


@needs_root
def test_dump_uses_client_permissions(process: Process, directory: Path, tmp_path: Path) -> None:
    with start_daemon(process.pid, directory):
        run_workload(process, "first", 0.1)
        assert_refused(run_ctl(process.pid, "dump", tmp_path / "dump", check=False), "dump")
        run_ctl(process.pid, "dump", "dump", cwd=tmp_path, user=[])
    assert (tmp_path / "dump").stat().st_uid == 0 and get_report_json(tmp_path / "dump")["samples"]


@needs_root
def test_target_dump_uses_target_permissions(directory: Path) -> None:
    own, locked = create_directory(), create_directory()
    locked.chmod(0o755)
    client = build_target(
        "daemon/control_client.c", [Path(__file__).parents[3] / "common/protocol/control.c"]
    )
    command: list[Argument] = [
        get_program("csamp"),
        "run",
        *AS_ORDINARY_USER,
        client,
        own / "dump",
        locked / "dump",
    ]
    assert run_command(*command, cwd=directory).stdout.split() == ["done", "refused", "refused"]
    assert (own / "dump").stat().st_uid == NOBODY and list_file_names(locked) == []


def test_recorder_that_cannot_listen_still_records(process: Process, directory: Path) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as conflicting_socket:
        conflicting_socket.bind(get_control_address(process.pid))
        start_workload(process, "first", 1)
        result = run_command(get_program("csamp"), "-p", process.pid, "-d", "0.5", cwd=directory)
    assert "will not reach" in result.stderr and get_report_json(directory / "profile")["samples"]


@pytest.mark.parametrize(
    "words, named",
    [
        ("ctl", "ctl PID"),
        ("ctl x stop", "'x'"),
        ("ctl 1 halt", "halt"),
        ("ctl 1 stop file", "file"),
        ("top", "PID"),
        ("top 1", "terminal"),
        ("--every 0 run true", "--every"),
        ("--every 1 --keep-last 1 run true", "--keep-last"),
        ("--classic --every 1 run true", "--classic"),
        ("--max-files 3 run true", "--every"),
        ("--paused --delay 1 run true", "--delay"),
        ("--push ftp://127.0.0.1 run true", "http"),
        ("--label a=b run true", "--push"),
        ("--label a=b,c run true", "a=b,c"),
    ],
)
def test_invalid_arguments_are_rejected(words: str, named: str, directory: Path) -> None:
    assert_refused(
        run_command(get_program("csamp"), *words.split(), cwd=directory, check=False), named
    )
    assert list_file_names(directory) == []


def test_top_shows_the_live_profile_and_cleans_up(process: Process, directory: Path) -> None:
    settings = ["env", "TERM=xterm", f"TMPDIR={directory}"]
    with open_terminal(
        *settings, get_program("csamp"), "top", process.pid, cwd=directory
    ) as screen:
        wait_until(
            lambda: run_ctl(process.pid, "status", check=False).returncode == 0, "it attaches"
        )
        run_workload(process, "second", 0.3)
        screen.wait_for_match("second")
        screen.send_keys("q")
        assert screen.process.wait(30) == 0
    assert list_file_names(directory) == [] and run_workload(process, "first", 0.01)
