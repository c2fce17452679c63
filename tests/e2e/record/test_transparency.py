"""A target that is sampled at 4,000 Hz behaves as it does without csamp."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.cgroups import CgroupUnavailable, limit_to_cpu
from support.marks import mark_extended_except, needs_root
from support.profiles import get_report, get_report_json, get_seconds_by_function
from support.programs import (
    AS_ORDINARY_USER,
    NOBODY,
    Argument,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.terminal import CTRL_Z, open_terminal
from support.ticker import (
    CPUS,
    FAST_RATE,
    assert_profile_matches,
    attach_csamp,
    build_ticker_target,
    finish_process,
    get_sample_count,
    parse_target_metrics,
    read_cpu_seconds,
    read_number,
    read_status_field,
    send_start_byte,
    start_target,
    wait_until,
)
from support.transparency import (
    CALLS,
    TIMED_WAITS,
    assert_timeout_duration,
    assert_undisturbed,
    run_sampled,
)


# One call for each way of restarting or resuming.
QUICK_CALLS = [
    *(("waits", call) for call in ["epoll_wait", "sigtimedwait", "recv", "connect", "writev"]),
    *(("transfers", call) for call in ["pipe_write", "tcp_writev", "unix_sendfile", "zero_read"]),
    *(("fragile_calls", call) for call in ["vmin_read", "vectored_sendmmsg"]),
]


@pytest.mark.parametrize("name, call", mark_extended_except(CALLS, *QUICK_CALLS))
def test_syscall_is_not_interrupted(name: str, call: str) -> None:
    assert_undisturbed(build_ticker_target(name), 0.3, call)


@pytest.mark.parametrize("name, call", mark_extended_except(CALLS, *QUICK_CALLS))
def test_only_signal_handlers_interrupt_syscall(name: str, call: str) -> None:
    assert assert_undisturbed(build_ticker_target(name), 0.3, call, "signals")["handler_runs"] > 0


@pytest.mark.parametrize(
    "name, call", [("waits", "epoll_wait"), ("waits", "recv"), ("transfers", "zero_read")]
)
def test_target_detects_naive_tracer(name: str, call: str) -> None:
    result = run_command(build_ticker_target("naive_tracer"), build_ticker_target(name), 0.5, call)
    assert parse_target_metrics(result.stdout)["disturbances"] > 0


@pytest.mark.parametrize("call", mark_extended_except(TIMED_WAITS, "epoll_wait"))
def test_timeout_is_not_extended(call: str) -> None:
    assert_timeout_duration(build_ticker_target("waits"), call, [])


@pytest.mark.extended
def test_expired_receive_timeout_is_not_repeated() -> None:
    """Stopping threads that have just woken repeats about 5 of these timeouts. One is still
    possible, if an interrupt holds a thread in its call for over 100 us."""
    output, _, _ = run_sampled(build_ticker_target("receive_timeouts"), 6)
    metrics = parse_target_metrics(output)
    assert metrics["calls"] > 500 and metrics["repeated"] <= 1


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["idle", "stalled"])
def test_socket_timeout_counts_only_time_blocked_in_call(kind: str) -> None:
    assert_undisturbed(build_ticker_target("timed_socket"), 1, kind)


def test_thread_can_be_cancelled_in_a_long_write() -> None:
    run_sampled(build_ticker_target("cancelled", "-fexceptions"), 1)


def test_sleeping_thread_is_not_woken(engine: str) -> None:
    output, _, _ = run_sampled(
        build_ticker_target("undisturbed_sleeper"), 0.5, options=["--engine", engine]
    )
    assert parse_target_metrics(output)["wakeups"] <= 4  # the sleep, and stops on entry and exit


def test_each_signal_is_delivered_once(engine: str) -> None:
    output, _, _ = run_sampled(build_ticker_target("signals"), 1.5, options=["--engine", engine])
    assert parse_target_metrics(output)["rounds"] > 100


@pytest.mark.extended
def test_stop_and_continue_signals_work(engine: str) -> None:
    output, _, _ = run_sampled(build_ticker_target("job_control"), 2, options=["--engine", engine])
    assert parse_target_metrics(output)["rounds"] > 10


def test_shell_job_control_works(directory: Path, engine: str) -> None:
    with open_terminal("bash", "--norc", "-i", cwd=directory) as shell:
        csamp, split = get_program("csamp"), build_ticker_target("split")
        shell.send_keys(f"{csamp} run -F 4000 --engine {engine} {split} 0\n")
        pid = int(shell.wait_for_match(r"pid (\d+)\r")[1])
        shell.send_keys("\n")
        for _ in range(5):
            end_seconds = read_cpu_seconds(pid) + 0.05
            wait_until(lambda: read_cpu_seconds(pid) > end_seconds, "the target runs")
            shell.send_keys(CTRL_Z)
            shell.wait_for_match("Stopped")
            wait_until(lambda: read_status_field(pid, "State") == "T", "the target stops")
            time.sleep(0.05)
            assert read_status_field(pid, "State") == "T"
            shell.send_keys("fg\n")
        wait_until(lambda: read_status_field(pid, "State") != "T", "the target continues")
        shell.send_keys("echo status $?\n")  # Input ends the target; the shell then reads it.
        assert shell.wait_for_match(r"status (\d+)")[1] == "0"
    assert get_sample_count(directory / "profile") > 100


def test_stopped_target_stays_stopped(directory: Path, engine: str) -> None:
    with start_target(build_ticker_target("split"), 0) as process:
        send_start_byte(process)
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: read_status_field(process.pid, "State") == "T", "the target stops")
        with attach_csamp(
            process.pid, directory, *FAST_RATE, "--engine", engine, "-d", 0.2
        ) as csamp:
            finish_process(csamp)
        assert read_status_field(process.pid, "State") == "T"
        process.send_signal(signal.SIGCONT)
        finish_process(process)


@pytest.mark.extended
def test_other_threads_are_sampled_during_vfork(engine: str) -> None:
    output, _, profile = run_sampled(
        build_ticker_target("vfork_parent"), 1, options=["--engine", engine]
    )
    expected_seconds = parse_target_metrics(output)
    assert_profile_matches(profile, expected_seconds)
    assert get_sample_count(profile) > expected_seconds["spin_during_vfork"] * 4000 / 3


@pytest.mark.extended
def test_exec_among_exiting_threads_does_not_hang(engine: str) -> None:
    output, stderr, _ = run_sampled(
        build_ticker_target("exec_storm"), 3, options=["--engine", engine]
    )
    assert parse_target_metrics(output)["rounds"] > 20 and "debugger" not in stderr


@pytest.mark.extended
def test_exec_with_delayed_tracer_does_not_hang() -> None:
    output, stderr, _ = run_sampled(build_ticker_target("exec_storm"), 3, delay_tracer=True)
    assert parse_target_metrics(output)["rounds"] > 5 and "debugger" not in stderr


@pytest.mark.extended
def test_wait_status_reaches_parent(engine: str) -> None:
    output, _, _ = run_sampled(
        build_ticker_target("short_lived_children"), 1.5, options=["--engine", engine], status=7
    )
    assert parse_target_metrics(output)["rounds"] > 20


@needs_root
def test_unrelated_process_with_reused_id_is_not_sampled(directory: Path, engine: str) -> None:
    with start_process(build_ticker_target("reused_ids"), 1.5) as process:
        pid = read_number(process, "pid")
        with attach_csamp(pid, directory, *FAST_RATE, "--engine", engine, user=[]) as csamp:
            output, _ = finish_process(process)
            finish_process(csamp)
    assert parse_target_metrics(output)["reuses"] > 5
    seconds = get_seconds_by_function(directory / "profile")
    assert "spin_in_target" in seconds and "spin_in_unrelated_process" not in seconds


@pytest.mark.extended
@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("restriction", ["affinity", pytest.param("cpuset", marks=needs_root)])
def test_target_outside_csamp_cpu_set_is_sampled(
    directory: Path, restriction: str, engine: str
) -> None:
    def assert_accurate_under(confined: list[str]) -> None:
        user = [*confined, *AS_ORDINARY_USER]
        with start_target(
            "taskset", "-c", CPUS[-1], build_ticker_target("split"), "1.5cpu"
        ) as process:
            with attach_csamp(
                process.pid, directory, *FAST_RATE, "--engine", engine, user=user
            ) as csamp:
                output, _ = finish_process(process)
                finish_process(csamp)
        assert_profile_matches(directory / "profile", parse_target_metrics(output))

    if restriction == "affinity":
        return assert_accurate_under(["taskset", "-c", str(CPUS[0])])
    try:
        with limit_to_cpu(CPUS[0]) as command_prefix:
            assert_accurate_under(command_prefix)
    except CgroupUnavailable as reason:
        pytest.skip(str(reason))


def test_inherited_state_is_unchanged(engine: str) -> None:
    """The target inherits csamp's limits, signal dispositions, descriptors and environment."""
    setup_script = 'ulimit -Sn 300; trap "" HUP USR2; umask 027; exec nice -n 3 "$@" 7</dev/null'
    environment = ["env", "-i", "PATH=/usr/bin:/bin", "EXAMPLE=a b", "CSAMP_PUSH_TENANT=example"]
    command_prefix = [*AS_ORDINARY_USER, *environment, "sh", "-c", setup_script, "sh"]
    csamp: list[Argument] = [get_program("csamp"), "run", *FAST_RATE, "--engine", engine]
    directory = create_directory()
    baseline = run_command(
        *command_prefix, build_ticker_target("inherited_state"), 0.01, cwd=directory
    )
    profiled = run_command(
        *command_prefix, *csamp, build_ticker_target("inherited_state"), 1, cwd=directory
    )
    assert "variable CSAMP_PUSH_TENANT=example\n" in baseline.stdout
    assert profiled.stdout.splitlines()[1:] == baseline.stdout.splitlines()[1:]  # after the PID
    assert get_sample_count(directory / "profile") > 100


def test_tracer_is_an_ancestor_as_yama_requires(directory: Path) -> None:
    command: list[Argument] = [
        get_program("csamp"),
        "run",
        *FAST_RATE,
        build_ticker_target("split"),
        0,
    ]
    with start_process(*AS_ORDINARY_USER, *command, cwd=directory) as csamp:
        pid = read_number(csamp, "pid")
        send_start_byte(csamp)
        deadline = time.monotonic() + 20
        while (tracer := read_status_field(pid, "TracerPid")) == "0":
            assert time.monotonic() < deadline, "the target was not traced within 20 s"
        assert read_status_field(tracer, "Tgid") in (read_status_field(pid, "PPid"), str(csamp.pid))
        finish_process(csamp)


@pytest.mark.extended
def test_special_characters_in_thread_names_are_escaped(engine: str) -> None:
    names = ["two words", "a) R 1 (b", "new\nline", "\x1b[31mred", os.fsdecode(b"caf\xe9\xff")]
    output, _, profile = run_sampled(
        build_ticker_target("named_threads"), "2cpu", *names, options=["--engine", engine]
    )
    assert_profile_matches(profile, parse_target_metrics(output))
    listing = get_report("--threads", profile)
    assert "two words" in listing and "a) R 1 (b" in listing
    assert all(line.isprintable() for line in listing.split("\n"))
    assert any("new" in line and "line" in line for line in listing.split("\n"))
    assert "two words" in str(get_report_json("--threads", profile))


@pytest.mark.extended
def test_thread_count_may_exceed_descriptor_limit(directory: Path, engine: str) -> None:
    limit = ["prlimit", "--nofile=1024:1024", *AS_ORDINARY_USER]
    csamp: list[Argument] = [get_program("csamp"), "run", "--engine", engine]
    result = run_command(
        *limit, *csamp, build_ticker_target("named_threads"), 2, *["worker"] * 1100, cwd=directory
    )
    assert "open files" not in result.stderr
    assert_profile_matches(
        directory / "profile", {"spin_in_main": parse_target_metrics(result.stdout)["spin_in_main"]}
    )


@pytest.fixture
def setuid_program(directory: Path) -> Path:
    """A set-user-ID program that belongs to another unprivileged user."""
    path = Path(shutil.copy(build_ticker_target("privileged"), directory))
    os.chown(path, NOBODY - 1, NOBODY - 1)
    path.chmod(0o4755)
    if "kept" not in run_command(*AS_ORDINARY_USER, path).stdout:
        pytest.skip("the file system or no_new_privs disables setuid")
    return path


@needs_root
def test_setuid_command_keeps_its_privilege(setuid_program: Path, engine: str) -> None:
    for _ in range(20):
        output, _, _ = run_sampled(setuid_program, options=["--engine", engine], min_samples=0)
        assert parse_target_metrics(output) == {"kept": 1}


@pytest.mark.extended
@needs_root
@pytest.mark.parametrize("delay_tracer", [False, True])
def test_setuid_descendant_rarely_loses_privilege_and_never_silently(
    setuid_program: Path, delay_tracer: bool
) -> None:
    loop = f"for i in $(seq 1000); do {setuid_program}; done"
    output, stderr, _ = run_sampled("sh", "-c", loop, delay_tracer=delay_tracer)
    metrics = parse_target_metrics(output)
    assert metrics.get("kept", 0) >= 990, metrics
    assert "lost" not in metrics or re.search("set-?uid|privilege", stderr), (metrics, stderr)


@pytest.mark.extended
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit $?', "sh"]])
def test_leak_sanitizer_works(wrapper: list[str], engine: str) -> None:
    leaky = build_ticker_target("leaky", "-fsanitize=address")
    if "1234 byte(s) leaked" not in run_command(*AS_ORDINARY_USER, leaky, 0.01, check=False).stderr:
        pytest.skip("LeakSanitizer reports no leak even without csamp")
    options = ["--engine", engine]
    for _ in range(15 if engine == "ptrace" else 1):
        _, stderr, profile = run_sampled(
            *wrapper, leaky, 0.1, options=options, status=1, min_samples=0
        )
        # csamp selects the engine for the top-level command, so it may not sample a descendant.
        assert (wrapper and "not sampled" in stderr) or get_sample_count(profile) > 50, stderr
        assert "1234 byte(s) leaked" in stderr and "was not suspended" not in stderr, stderr


@pytest.mark.extended
def test_debugger_runs_its_own_child(engine: str) -> None:
    steps = ["-ex", "break spin_fifth", "-ex", "run", "-ex", "delete", "-ex", "continue"]
    gdb: list[Argument] = [
        "gdb",
        "-nx",
        "-batch",
        *steps,
        "--args",
        build_ticker_target("split"),
        0.1,
    ]
    for _ in range(3):
        output, stderr, _ = run_sampled(*gdb, options=["--engine", engine])
        assert "Breakpoint 1, spin_fifth" in output and "exited normally" in output, output + stderr


REAL_PROGRAMS = {
    "make": """
        for i in $(seq 24); do echo "int f$i(int x) { return x * $i; }" > f$i.c; done
        printf 'all.a: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n\\t@ar rcD $@ $(sort $^)\\n' > rules
        MAKEFLAGS= make -s -j8 -f rules && cksum all.a""",
    "git": """
        export HOME=$PWD GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000'
        git config --global user.name test; git config --global user.email test@example.invalid
        git init -q -b main origin; cd origin
        for i in 1 2 3 4 5; do seq $i 200000 | split -l 5000; git add .; git commit -qm $i; done
        git gc -q; git clone -q --no-local . ../copy; cd ../copy
        git fsck; git rev-parse HEAD; git archive HEAD | cksum""",
    "dd": """
        dd if=/dev/zero bs=8M count=40 status=none | cksum
        dd if=/dev/urandom bs=4M count=10 status=none | wc -c
        seq 2000000 | gzip -1 | cat | gunzip | sort -r | cksum""",
    "server": '"$0" 1',
}


@pytest.mark.parametrize("name", mark_extended_except(REAL_PROGRAMS, "server"))
def test_real_programs_give_the_same_results(name: str, engine: str) -> None:
    command: list[Argument] = [
        "sh",
        "-ec",
        REAL_PROGRAMS[name],
        build_ticker_target("loopback_server"),
    ]
    baseline = run_command(*AS_ORDINARY_USER, *command, cwd=create_directory()).stdout
    profiled, _, _ = run_sampled(*command, options=["--engine", engine], cwd=create_directory())
    assert re.sub(r"pid \d+\n", "", profiled) == re.sub(r"pid \d+\n", "", baseline) != ""


@pytest.mark.extended
def test_first_sample_of_thread_is_not_treated_as_socket_timeout() -> None:
    """Each run starts new threads on sockets with timeouts, and checks every byte count."""
    for _ in range(40):
        run_sampled(build_ticker_target("loopback_server"), 0.02, min_samples=1)
