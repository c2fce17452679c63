"""csamp's command line: exit statuses, standard streams, Ctrl-C and invalid arguments."""

import os
import re
import signal
from pathlib import Path

import pytest
from support.marks import needs_root
from support.profiles import get_seconds_by_function, get_total_seconds
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    assert_refused,
    get_program,
    run_command,
    run_csamp,
    start_process,
)
from support.terminal import CTRL_C, open_terminal
from support.ticker import (
    SPLIT_FUNCTIONS,
    build_ticker_target,
    finish_process,
    read_cpu_seconds,
    send_start_byte,
    start_target,
    wait_until,
)


@pytest.mark.parametrize(
    "script, status",
    [
        ("exit 0", 0),
        ("exit 2", 2),
        ("exit 7", 7),
        ("exit 255", 255),
        ("kill -TERM $$", 143),
        ("kill -9 $$", 137),
    ],
)
def test_exit_status_is_propagated(script: str, status: int, directory: Path) -> None:
    assert run_csamp("run", "sh", "-c", script, cwd=directory).returncode == status
    assert (directory / "profile").read_bytes().startswith(b"PR0F")


def test_arguments_and_streams_pass_through(directory: Path) -> None:
    script = 'cat; printf "[%s]" "$@"; echo own >&2'
    command: list[Argument] = [get_program("csamp"), "run", "-q", "sh", "-c", script, "sh"]
    result = run_command(*command, "-o", "", "a b", "--help", stdin="input", cwd=directory)
    assert (result.stdout, result.stderr) == ("input[-o][][a b][--help]", "own\n")


def test_run_does_not_wait_for_orphans(directory: Path) -> None:
    command: list[Argument] = [
        get_program("csamp"),
        "run",
        "sh",
        "-c",
        "exec 3<&0; cat <&3 & exit 3",
    ]
    with start_process(*command, cwd=directory) as recorder:
        assert recorder.wait(20) == 3
        assert recorder.communicate("still here", timeout=20)[0] == "still here"


BAD_VALUES = {
    "-F": ["0", "-5", "fast", "10x", "", "99999999999999999999"],
    "-d": ["0", "-1", "soon", "nan", "1e999", "ms", "0ms", "2 m", "5x"],
    "--delay": ["-1", "nan"],
    "-g": ["-1", "99", "2.5"],
    "--tid": ["0", "main"],
    "--engine": ["steam"],
}


@pytest.mark.parametrize("option, value", [(o, v) for o in BAD_VALUES for v in BAD_VALUES[o]])
def test_invalid_option_value_is_rejected(option: str, value: str, directory: Path) -> None:
    assert_refused(run_csamp("run", option, value, "echo", "ran", cwd=directory), option, value)
    assert not os.listdir(directory)


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["run"], "command"),
        (["run", "--bogus", "echo", "ran"], "--bogus"),
        (["run", "-F"], "-F"),
        (["-p"], "-p"),
        (["-p", "game"], "game"),
        (["-p", "0"], "0"),
        (["-p", "-1"], "-1"),
        (["echo", "ran"], "run"),
        (["-p", "12,game"], "game"),
        (["-p", "12", "34"], "-p 12,34"),
        (["-p", "12,34", "--classic"], "single PID"),
        (["report"], "use `csamp-report`"),
        (["record", "-g", "./game"], "use `csamp run COMMAND`"),
    ],
    ids=str,
)
def test_bad_usage(arguments: list[str], named: str, directory: Path) -> None:
    assert_refused(run_csamp(*arguments, cwd=directory), named)
    assert not os.listdir(directory)


NO_PID = str(2**22 + 1)  # above the kernel's limit


@pytest.mark.parametrize(
    "arguments, status",
    [
        (["run", "no-such-command"], 127),
        (["run", "./missing"], 127),
        (["run", "./data"], 126),
        (["run", "./subdirectory"], 126),
        (["-p", NO_PID], 125),
    ],
    ids=str,
)
def test_missing_target_preserves_existing_profiles(
    arguments: list[str], status: int, directory: Path
) -> None:
    (directory / "data").write_text("data\n")
    (directory / "subdirectory").mkdir()
    for _ in range(2):
        run_csamp("run", "true", cwd=directory)
    before = {path: path.read_bytes() for path in directory.glob("profile*")}
    # A directory on PATH that this user cannot search would turn "not found" into "denied".
    user = [*AS_ORDINARY_USER, "env", "PATH=/usr/bin:/bin"]
    assert_refused(run_csamp(*arguments, cwd=directory, user=user), arguments[1], status=status)
    assert {path: path.read_bytes() for path in directory.glob("profile*")} == before


@needs_root
def test_process_of_another_user_is_rejected(directory: Path) -> None:
    with start_target(build_ticker_target("split"), 0, user=[]) as process:
        result = run_csamp("-p", process.pid, cwd=directory)
        assert_refused(result, str(process.pid), "root|sudo")
    assert not os.listdir(directory)


def test_denied_ptrace_is_reported(directory: Path) -> None:
    with start_target(build_ticker_target("split"), 0) as process:
        send_start_byte(process)
        locked: list[Argument] = [build_ticker_target("without"), "ptrace,perf", *AS_ORDINARY_USER]
        result = run_csamp("-p", process.pid, "-d", 1, cwd=directory, user=locked)
        assert_refused(result, "ptrace|trace", "SYS_PTRACE|seccomp|ptrace_scope")


def test_tid_of_another_process_is_rejected(directory: Path) -> None:
    with start_target(build_ticker_target("split"), 0) as process, start_target(
        build_ticker_target("split"), 0
    ) as other:
        result = run_csamp("-p", process.pid, "--tid", other.pid, "-d", 1, cwd=directory)
        assert_refused(result, str(other.pid))


@pytest.mark.parametrize("option, expected", [("--help", "csamp run"), ("--version", r"\d+\.\d+")])
def test_help_and_version(option: str, expected: str) -> None:
    assert re.search(expected, run_command(get_program("csamp"), option).stdout)


@pytest.mark.parametrize("ignored", [False, True])
def test_ctrl_c_reaches_the_command(ignored: bool, directory: Path, engine: str) -> None:
    script = ('trap "" INT; ' if ignored else "") + 'exec "$0" 0'
    command: list[Argument] = [
        "run",
        "--engine",
        engine,
        "sh",
        "-c",
        script,
        build_ticker_target("split"),
    ]
    with open_terminal(get_program("csamp"), *command, cwd=directory) as user:
        pid = int(user.wait_for_match(r"pid (\d+)\r")[1])
        user.send_keys("\n")
        wait_until(lambda: read_cpu_seconds(pid) > 0.3, "the target uses CPU time")
        user.send_keys(CTRL_C)
        if ignored:
            wait_until(lambda: read_cpu_seconds(pid) > 0.6, "the target continues to run")
            user.send_keys("\n")
        assert user.process.wait(20) == (0 if ignored else 128 + signal.SIGINT)
    assert get_total_seconds(directory / "profile") > (0.54 if ignored else 0.27)


def test_ctrl_c_leaves_an_attached_target_running(directory: Path, engine: str) -> None:
    with start_target(build_ticker_target("split"), 0) as process:
        command: list[Argument] = [get_program("csamp"), "-p", process.pid, "--engine", engine]
        with open_terminal(*command, cwd=directory) as user:
            wait_until((directory / "profile").exists, "csamp starts")
            send_start_byte(process)
            wait_until(lambda: read_cpu_seconds(process.pid) > 0.4, "the target uses CPU time")
            user.send_keys(CTRL_C)
            assert user.process.wait(20) == 0
        assert process.poll() is None
        finish_process(process)
    assert SPLIT_FUNCTIONS <= set(get_seconds_by_function(directory / "profile"))


def test_pid_list_is_recorded_until_the_last_process_exits(directory: Path, engine: str) -> None:
    program = build_ticker_target("split")
    with start_target(program, 0) as first, start_target(program, 0) as second:
        options: list[Argument] = ["-p", f"{first.pid},{second.pid}", "--engine", engine]
        command: list[Argument] = [*AS_ORDINARY_USER, get_program("csamp"), *options]
        with start_process(*command, cwd=directory) as recorder:
            wait_until((directory / "profile").exists, "csamp starts")
            for process in (first, second):
                send_start_byte(process)
                wait_until(lambda: read_cpu_seconds(process.pid) > 0.25, "the target runs")
                finish_process(process)
            finish_process(recorder)
    for process in (first, second):
        functions = get_seconds_by_function("--thread", process.pid, directory / "profile")
        assert "spin_half" in functions


@pytest.mark.parametrize("pids", ["12,34", "12 34", "12\n34\n", "   12\n   34", "12\t34\r\n"])
def test_pid_list_separators(pids: str, directory: Path) -> None:
    assert_refused(run_csamp("-p", pids, "--classic", cwd=directory), "single PID")


def test_unsearchable_directory_on_path_does_not_hide_a_missing_command(directory: Path) -> None:
    (directory / "closed").mkdir(mode=0)
    (directory / "data").write_text("data\n")
    user = [*AS_ORDINARY_USER, "env", f"PATH={directory}/closed:{directory}"]
    assert run_csamp("run", "no-such-command", cwd=directory, user=user).returncode == 127
    assert run_csamp("run", "data", cwd=directory, user=user).returncode == 126
    (directory / "closed").rmdir()
