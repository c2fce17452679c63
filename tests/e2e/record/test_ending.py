"""The end of a recording: background processes, and signals during symbolization."""

import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from support.daemons import get_status, has_exited, run_ctl, run_workload, start_workload_server
from support.games import build_game, get_calls_by_name
from support.profiles import get_seconds_by_function, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    build_target,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.terminal import CTRL_C, open_terminal
from support.ticker import (
    SPLIT_FUNCTIONS,
    build_ticker_target,
    finish_process,
    is_non_empty_file,
    list_children,
    parse_target_metrics,
    read_number,
    wait_until,
)

DUPLICATE_INTERVAL_SECONDS = 0.1  # see SIGNALS in csamp(1)
# Leaves `cat` running until stdin is closed.
LEAVE_CAT: list[Argument] = ["sh", "-c", "echo pid $$; exec 3<&0; cat <&3 & exit 3"]


def test_background_process_is_followed(engine: str) -> None:
    script = '("$0" 0.4 &) & exit 0'
    profile, result = record_profile(
        "sh", "-c", script, build_ticker_target("split"), options=["-d", 600], engine=engine
    )
    measured = get_seconds_by_function(profile, key="total_seconds")
    assert sum(measured[name] for name in SPLIT_FUNCTIONS) == pytest.approx(
        sum(parse_target_metrics(result.stdout).values()), rel=0.1
    )


def test_duration_ends_following(directory: Path) -> None:
    with start_process(get_program("csamp"), "run", "-d", 0.5, *LEAVE_CAT, cwd=directory) as csamp:
        assert csamp.wait(20) == 3
        assert csamp.communicate("still here", timeout=20)[0].endswith("still here")


def test_following_accepts_commands_and_reaps_orphans(directory: Path) -> None:
    script = "echo pid $$; exec 3<&0; (read _ <&3; (true &); (true &); echo done 0; cat <&3) &"
    command: list[Argument] = [get_program("csamp"), "run", "-d", 600, "sh", "-c", script]
    with start_process(*AS_ORDINARY_USER, *command, cwd=directory) as csamp:
        pid = read_number(csamp, "pid")
        wait_until(lambda: has_exited(pid), "the command exits")
        recorder = int(get_status(pid)["recorder"])
        assert csamp.stdin
        os.write(csamp.stdin.fileno(), b"\n")
        read_number(csamp, "done")
        wait_until(
            lambda: len(set(list_children(recorder)) - {pid}) == 1, "the exited orphans are reaped"
        )
        run_ctl(pid, "quit")
        assert csamp.wait(20) == 0


def test_ctl_finds_recorder_of_reaped_command() -> None:
    pid = 2**22 + os.getpid()  # above the kernel's limit
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as mock_recorder:
        mock_recorder.settimeout(20)
        mock_recorder.bind(f"\0csamp/control/{pid}/12345")
        mock_recorder.listen()
        with start_process(get_program("csamp"), "ctl", pid, "status") as ctl:
            with mock_recorder.accept()[0] as connection:
                assert b"status" in connection.recv(4096)
                connection.send(b"\1state: recording")
            assert finish_process(ctl)[0] == "state: recording\n"


def test_ctrl_c_ends_following(directory: Path) -> None:
    command: list[Argument] = ["run", "-d", 600, "sh", "-c", "exec 3<&0; cat <&3 & exit 3"]
    with open_terminal(get_program("csamp"), *command, cwd=directory) as user:
        user.wait_for_match("the recording continues")
        user.send_keys(CTRL_C)
        assert user.process.wait(20) == 3


def test_zones_of_background_process_are_recorded() -> None:
    game = build_game("counted.c", "-finstrument-functions")
    script = '(sleep 0.1; exec "$0" 12) &'
    profile, result = record_profile("sh", "-c", script, game, options=["-d", 600])
    assert get_calls_by_name(profile)["fibonacci"] == result.stdout.count("fibonacci")


def test_background_process_is_named_without_duration(directory: Path) -> None:
    script = "exec 3<&0; cat <&3 & echo pid $!"
    with start_process(get_program("csamp"), "run", "sh", "-c", script, cwd=directory) as csamp:
        pid = read_number(csamp, "pid")
        assert csamp.wait(20) == 0
        assert re.search(rf"\({pid}\) running.* -d .* -p {pid}", finish_process(csamp)[1])


@pytest.fixture(scope="module")
def stalling_csamp() -> Path:
    """A copy of csamp whose symbolizer is a mock that never finishes."""
    directory = create_directory()
    shutil.copy(build_target("daemon/stalled_symbolizer.c"), directory / "csamp-symbolize")
    return Path(shutil.copy(get_program("csamp"), directory))


def wait_for_symbolizer(directory: Path) -> int:
    wait_until(lambda: is_non_empty_file(directory / "symbolizer"), "the symbolizer starts")
    return int((directory / "symbolizer").read_text())


def assert_profile_has_names(profile: Path) -> None:
    assert SPLIT_FUNCTIONS <= set(get_seconds_by_function(profile))


@pytest.mark.parametrize("options", [[], ["--every", 60]], ids=str)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_interrupts_symbolization(
    number: signal.Signals, options: list[Argument], stalling_csamp: Path, directory: Path
) -> None:
    command: list[Argument] = ["run", *options, "sh", "-c", 'echo | "$0" 0.2cpu']
    with start_process(
        stalling_csamp, *command, build_ticker_target("split"), cwd=directory
    ) as csamp:
        symbolizer = wait_for_symbolizer(directory)
        csamp.send_signal(number)
        assert csamp.wait(20) == 0
        assert "not symbolized" in finish_process(csamp)[1] and has_exited(symbolizer)
    (profile,) = directory.glob("profile*")
    assert_profile_has_names(profile)


def test_second_ctrl_c_interrupts_symbolization(stalling_csamp: Path, directory: Path) -> None:
    with start_workload_server() as process, open_terminal(
        stalling_csamp, "-p", process.pid, cwd=directory
    ) as user:
        wait_until((directory / "profile").exists, "csamp attaches")
        expected_seconds = run_workload(process, "first", 0.2)
        user.send_keys(CTRL_C)
        symbolizer = wait_for_symbolizer(directory)
        time.sleep(DUPLICATE_INTERVAL_SECONDS)
        assert not has_exited(symbolizer)
        user.send_keys(CTRL_C)
        assert user.process.wait(20) == 0
    measured = get_seconds_by_function(directory / "profile", key="total_seconds")
    assert measured["first"] == pytest.approx(expected_seconds, rel=0.1)


def test_symbolizer_cpu_time_limit_applies(stalling_csamp: Path, directory: Path) -> None:
    (directory / "spin").touch()
    result = run_command(stalling_csamp, "run", build_ticker_target("split"), 0.1, cwd=directory)
    assert f"({signal.strsignal(signal.SIGPROF)})" in result.stderr


def test_cancelled_dump_gets_a_reply(stalling_csamp: Path, directory: Path) -> None:
    with start_workload_server() as process, start_process(
        stalling_csamp, "-p", process.pid, cwd=directory
    ) as csamp:
        wait_until((directory / "profile").exists, "csamp attaches")
        expected_seconds = run_workload(process, "first", 0.2)
        with start_process(stalling_csamp, "ctl", process.pid, "dump", directory / "dump") as ctl:
            wait_for_symbolizer(directory)

            def signal_until_exit() -> bool:
                csamp.terminate()
                return csamp.poll() is not None

            wait_until(signal_until_exit, "csamp exits")
            assert "the dump was interrupted" in finish_process(ctl, status=125)[1]
    measured = get_seconds_by_function(directory / "profile", key="total_seconds")
    assert measured["first"] == pytest.approx(expected_seconds, rel=0.1)
