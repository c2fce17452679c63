"""Behaviour specific to the perf_event engine, and the automatic fallback to it."""

import contextlib
import os
import platform
import re
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.marks import needs_root
from support.profiles import get_folded_stacks, get_report, get_seconds_by_function, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    IS_ROOT,
    NOBODY,
    Argument,
    get_program,
    run_command,
    start_process,
)
from support.ticker import (
    FAST_RATE,
    SPLIT_FUNCTIONS,
    Process,
    assert_profile_matches,
    attach_csamp,
    build_ticker_target,
    finish_process,
    get_sample_count,
    list_children,
    parse_target_metrics,
    read_cpu_seconds,
    read_number,
    read_status_field,
    send_start_byte,
    start_target,
    wait_until,
)

PERF: list[Argument] = ["--engine", "perf"]
# Context switches count as kernel time, and a loaded machine makes many.
MAX_CONTEXT_SWITCH_SHARE = 0.08


def make_seccomp_prefix(features: str) -> list[Argument]:
    return [build_ticker_target("without"), features, *AS_ORDINARY_USER]


def get_share(profile: Path, name: str) -> float:
    seconds = get_seconds_by_function(profile)
    return seconds.get(name, 0) / sum(seconds.values())


def wait_until_sampling(csamp: Process) -> int:
    """Waits until csamp's worker process has opened its events, and returns the worker's PID."""
    (ticker,) = list_children(csamp.pid)
    wait_until(lambda: int(read_status_field(ticker, "Threads")) > 1, "the reader thread starts")
    time.sleep(0.2)
    return ticker


@contextlib.contextmanager
def pause_reader(csamp: Process) -> Iterator[None]:
    """Stops csamp's worker process during the block, so that it reads the records late."""
    ticker = wait_until_sampling(csamp)
    os.kill(ticker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(ticker, signal.SIGCONT)


def run_script_with_reader_paused(
    script: str, directory: Path, *options: Argument
) -> dict[str, float]:
    """Profiles `script`, which starts and exits while csamp is stopped. Returns its metrics."""
    with start_target("sh", "-c", f"cd {directory}; echo pid $$; head -c1 >&2; {script}") as shell:
        with attach_csamp(shell.pid, directory, *PERF, *options) as csamp:
            with pause_reader(csamp):
                output, _ = finish_process(shell)
            finish_process(csamp)
    return parse_target_metrics(output)


@pytest.mark.extended
@pytest.mark.parametrize("kilobytes", [[40], [1, 40]], ids=str)
def test_stack_copy_size_adapts_to_target(kilobytes: list[int]) -> None:
    profile, _ = record_profile(
        build_ticker_target("deep_stack"), 1.2, *kilobytes, options=[*PERF, *FAST_RATE]
    )
    deep = [(s, n) for s, n in get_folded_stacks(profile) if s.count("grow_stack") > 1]
    complete = sum(n for s, n in deep if s.count("grow_stack") == 40 and "run_each_depth" in s)
    truncated = sum(n for s, n in deep if s[0] == "[truncated]")
    assert complete + truncated == sum(n for _, n in deep) and complete > 19 * truncated


def test_stack_over_maximum_copy_size_is_truncated() -> None:
    profile, _ = record_profile(build_ticker_target("deep_stack"), 0.2, 100, options=PERF)
    stacks = [stack for stack, _ in get_folded_stacks(profile) if "spin_at_leaf" in stack]
    assert stacks and all(s[0] == "[truncated]" and s.count("grow_stack") > 60 for s in stacks)


@pytest.mark.extended
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 to run 32-bit x86")
def test_32_bit_target_is_sampled() -> None:
    binary = build_ticker_target("split", "-static", compiler="i686-linux-gnu-gcc")
    profile, result = record_profile(binary, "1cpu", options=[*PERF, *FAST_RATE])
    assert_profile_matches(profile, parse_target_metrics(result.stdout))
    assert all("main" in stack for stack, _ in get_folded_stacks(profile) if "spin_half" in stack)


@pytest.mark.extended
def test_kernel_time_has_its_own_row() -> None:
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        pytest.skip("perf_event_paranoid is below 2, so every user can sample the kernel")
    profile, result = record_profile(
        build_ticker_target("in_kernel"), "2cpu", options=[*PERF, *FAST_RATE]
    )
    expected_seconds = parse_target_metrics(result.stdout)
    assert_profile_matches(
        profile,
        {
            "spin_in_user_mode": expected_seconds["spin_in_user_mode"],
            "[kernel]": expected_seconds["read_file"],
        },
    )


@needs_root
def test_root_attributes_kernel_time_to_caller() -> None:
    profile, result = record_profile(
        build_ticker_target("in_kernel"), "2cpu", options=[*PERF, *FAST_RATE], ordinary=False
    )
    assert_profile_matches(profile, parse_target_metrics(result.stdout))
    assert get_share(profile, "[kernel]") < 0.02


@pytest.mark.extended
def test_clock_locked_phases_do_not_alias() -> None:
    profile, result = record_profile(build_ticker_target("clock_locked"), "2cpu", options=PERF)
    assert_profile_matches(profile, parse_target_metrics(result.stdout))
    assert get_share(profile, "[kernel]") < MAX_CONTEXT_SWITCH_SHARE


@pytest.mark.extended
def test_short_lived_processes_keep_their_cpu_time() -> None:
    script = "for i in {1..1000}; do /bin/true; done; times"
    profile, result = record_profile("bash", "-c", script, engine="perf")
    seconds = [float(text) for text in re.findall(r"0m([\d.]+)s", result.stdout.replace(",", "."))]
    assert sum(get_seconds_by_function(profile).values()) == pytest.approx(sum(seconds), rel=0.1)
    children_seconds = sum(get_seconds_by_function("--thread", "true", profile).values())
    assert children_seconds == pytest.approx(sum(seconds[2:]), rel=0.15)


def test_short_lived_threads_do_not_reduce_parent_time() -> None:
    profile, result = record_profile(build_ticker_target("short_lived_threads"), 1.5, options=PERF)
    expected_seconds, seconds = parse_target_metrics(result.stdout), get_seconds_by_function(
        profile
    )
    assert seconds["spin_in_main_thread"] == pytest.approx(
        expected_seconds["spin_in_main_thread"], rel=0.25
    )
    short_thread_seconds = seconds["[unsampled]"] + seconds.get("spin_in_short_thread", 0)
    assert short_thread_seconds > 0.9 * expected_seconds["spin_in_short_thread"]
    assert "raise -F" in " ".join(get_report(profile).split())


@pytest.mark.extended
def test_exits_on_one_cpu_lose_no_samples_on_another() -> None:
    profile, result = record_profile(
        build_ticker_target("vfork_parent"), 1.5, options=[*PERF, "-F", 10000]
    )
    assert_profile_matches(profile, parse_target_metrics(result.stdout))


def test_lost_samples_are_counted_and_are_not_kernel_time(directory: Path) -> None:
    """The kernel reports a loss with its next sample, which is delayed here until after a flush."""
    with start_target(build_ticker_target("split"), "1.2cpu") as process:
        with attach_csamp(process.pid, directory, *PERF) as csamp:
            with pause_reader(csamp):
                send_start_byte(process)
                wait_until(lambda: read_cpu_seconds(process.pid) > 0.7, "the ring buffer overflows")
                process.send_signal(signal.SIGSTOP)
                size = (directory / "profile").stat().st_size
            wait_until(lambda: (directory / "profile").stat().st_size > size, "csamp flushes")
            process.send_signal(signal.SIGCONT)
            output, _ = finish_process(process)
            _, stderr = finish_process(csamp)
    profile, expected_total = directory / "profile", sum(parse_target_metrics(output).values())
    (lost,) = map(int, re.findall(r"(\d+) lost", stderr))
    assert lost > get_sample_count(profile) / 10
    assert lost + get_sample_count(profile) == pytest.approx(1000 * expected_total, rel=0.1)
    assert sum(get_seconds_by_function(profile).values()) == pytest.approx(expected_total, rel=0.1)
    assert get_share(profile, "[kernel]") < MAX_CONTEXT_SWITCH_SHARE


@pytest.mark.extended
def test_children_that_exit_before_read_are_symbolized(directory: Path) -> None:
    """Both programs load at the same addresses, and the second is started by exec."""
    first, second = build_ticker_target("split", "-no-pie"), build_ticker_target(
        "clock_locked", "-no-pie"
    )
    expected_seconds = run_script_with_reader_paused(
        f"{first} 1cpu; sh -c 'exec {second} 1cpu'; :", directory, "--flat", *FAST_RATE
    )
    assert_profile_matches(directory / "profile", expected_seconds)


def test_program_overwritten_before_it_is_read_gets_no_wrong_name(directory: Path) -> None:
    first, second = build_ticker_target("split"), build_ticker_target("clock_locked")
    script = f"cp {first} it; ./it 0.2; cp {second} it; ./it 0.2; :"
    expected_seconds = run_script_with_reader_paused(script, directory, "--flat")
    seconds = get_seconds_by_function(directory / "profile")
    phases = ["run_early_phase", "run_late_phase"]
    assert not SPLIT_FUNCTIONS & set(seconds)
    assert sum(seconds[f] for f in phases) == pytest.approx(
        sum(expected_seconds[f] for f in phases), rel=0.2
    )


@pytest.mark.extended
def test_library_replaced_during_record_loss_is_resolved(directory: Path) -> None:
    libraries = [
        build_ticker_target("plugin", "-shared", "-fPIC", f"-DNAME={name}")
        for name in ("one", "two")
    ]
    with start_target(
        build_ticker_target("plugin_host"), 0.9, 1, libraries[0], "one", libraries[1], "two"
    ) as host:
        with attach_csamp(host.pid, directory, *PERF, *FAST_RATE) as csamp:
            with pause_reader(csamp):
                send_start_byte(host)
                assert host.stdout and host.stdout.readline().startswith("one")
                time.sleep(0.1)
            finish_process(host)
            finish_process(csamp)
    folded = get_folded_stacks(directory / "profile")
    one, two = (sum(n for stack, n in folded if name in stack) for name in ("one", "two"))
    assert one > 0 and two > 2 * one
    assert get_share(directory / "profile", "[unsampled]") > 0.1


@pytest.mark.extended
def test_compiler_run_has_symbols_and_complete_stacks(directory: Path) -> None:
    script = f"cd {directory}; for i in $(seq 12); do echo 'int f;' | gcc -xc -c -o $i.o -; done"
    profile, _ = record_profile("sh", "-c", script, options=[*PERF, *FAST_RATE])
    folded = [
        (s, n) for s, n in get_folded_stacks(profile) if s[0] not in ("[kernel]", "[unsampled]")
    ]
    assert sum(n for s, n in folded if s[0] == "[truncated]") < 0.05 * sum(n for _, n in folded)
    assert "cc1" in get_report("--modules", profile)
    assert any("_dl_start" in stack or "__libc_start_call_main" in stack for stack, _ in folded)


def test_recording_works_with_zero_memlock_limit(directory: Path) -> None:
    """perf_event_mlock_kb is shared by a user's processes, so root selects an unused user ID."""
    unused_id = NOBODY - 2
    user = ["setpriv", f"--reuid={unused_id}", f"--regid={unused_id}", "--clear-groups"]
    limited = ["prlimit", "--memlock=0:0", *(user if IS_ROOT else [])]
    run_command(
        *limited,
        get_program("csamp"),
        "run",
        *PERF,
        build_ticker_target("split"),
        "0.3cpu",
        cwd=directory,
    )
    assert SPLIT_FUNCTIONS <= set(get_seconds_by_function(directory / "profile"))


def assert_perf_fallback(profile: Path, stderr: str, reason: str) -> None:
    notices = [line for line in stderr.splitlines() if line.startswith("csamp:")]
    assert len(notices) == 2 and all("perf_event" in line for line in notices), stderr
    assert reason in notices[0] and reason in " ".join(get_report(profile).split())


@pytest.mark.parametrize("features", ["ptrace", "ptrace,memory"])
def test_attach_falls_back_when_ptrace_is_denied(features: str, directory: Path) -> None:
    with start_target(build_ticker_target("clock_locked"), 0) as process:
        send_start_byte(process)
        command: list[Argument] = [get_program("csamp"), "-p", process.pid, "-d", 0.5]
        stderr = run_command(*make_seccomp_prefix(features), *command, cwd=directory).stderr
    assert_perf_fallback(directory / "profile", stderr, "may not trace")
    folded = get_folded_stacks(directory / "profile")
    assert any(stack[-2:] == ["main", "run_late_phase"] for stack, _ in folded)
    assert not any(stack[0] == "[truncated]" for stack, _ in folded)


@pytest.mark.parametrize("options", [[], ["--classic"]], ids=str)
def test_run_falls_back_when_ptrace_is_denied(options: list[str], directory: Path) -> None:
    binary = Path(shutil.copy(build_ticker_target("split"), directory))
    command: list[Argument] = [get_program("csamp"), "run", *options, binary, "0.4cpu"]
    run_command(*make_seccomp_prefix("ptrace,memory"), *command, cwd=directory)
    names: list[Argument] = ["-e", binary] if options else []
    listing = get_report(*names, directory / "profile")
    assert all(name in listing for name in SPLIT_FUNCTIONS)


def test_vdso_is_unwound_without_reading_target_memory(directory: Path) -> None:
    run_command(
        *make_seccomp_prefix("ptrace,memory"),
        get_program("csamp"),
        "run",
        build_ticker_target("gaps"),
        0.2,
        cwd=directory,
    )
    assert "[vdso]" in get_report("--modules", directory / "profile")
    assert not any(
        stack[0] == "[truncated]" for stack, _ in get_folded_stacks(directory / "profile")
    )


@pytest.mark.extended
def test_debugger_child_falls_back_to_perf() -> None:
    gdb: list[Argument] = [
        "gdb",
        "-nx",
        "-batch",
        "-ex",
        "run",
        "--args",
        build_ticker_target("split"),
        "2.5cpu",
    ]
    profile, result = record_profile(*gdb)
    assert_perf_fallback(profile, result.stderr, "debugger")
    expected_seconds = parse_target_metrics(
        "\n".join(re.findall(r"^\w+ [\d.]+$", result.stdout, re.MULTILINE))
    )
    assert_profile_matches(profile, expected_seconds)


@pytest.mark.extended
def test_sanitized_descendants_get_one_notice(directory: Path) -> None:
    script = (
        f"for i in 1 2 3; do {build_ticker_target('leaky', '-fsanitize=address')} 0.5cpu; done; :"
    )
    profile, result = record_profile("sh", "-c", script)
    assert_perf_fallback(profile, result.stderr, "LeakSanitizer")
    measured = get_seconds_by_function(profile, key="total_seconds")["main"]
    assert measured == pytest.approx(parse_target_metrics(result.stdout)["main"], rel=0.2)


@pytest.mark.parametrize("features, options", [("perf", PERF), ("ptrace,perf", [])])
def test_permission_error_precedes_command(
    features: str, options: list[Argument], directory: Path
) -> None:
    command: list[Argument] = [get_program("csamp"), "run", *options, "echo", "ran"]
    with start_process(*make_seccomp_prefix(features), *command, cwd=directory) as csamp:
        output, stderr = finish_process(csamp, 125)
    assert not output and len(stderr.splitlines()) == 1 and "perf_event_paranoid" in stderr
    assert not list(directory.iterdir())


@pytest.mark.extended
def test_attach_to_more_threads_than_descriptors(directory: Path) -> None:
    limited = ["prlimit", "--nofile=512:512", *AS_ORDINARY_USER]
    with start_target(build_ticker_target("bursts"), "1.5cpu") as process:
        with attach_csamp(process.pid, directory, *PERF, *FAST_RATE, user=limited) as csamp:
            output, _ = finish_process(process)
            finish_process(csamp)
    assert_profile_matches(directory / "profile", parse_target_metrics(output))


def test_threads_that_end_before_the_first_flush_keep_their_names(directory: Path) -> None:
    with start_process(
        *AS_ORDINARY_USER, build_ticker_target("named_threads"), 0.2, "worker"
    ) as process:
        read_number(process, "pid"), read_number(process, "pid")
        with attach_csamp(process.pid, directory, *PERF) as csamp:
            finish_process(process)
            finish_process(csamp)
    assert "worker" in get_report("--threads", directory / "profile")


def test_threads_created_during_attach_are_sampled_once(directory: Path) -> None:
    """The target is still creating threads when csamp attaches, but computes only afterwards."""
    with start_target(build_ticker_target("named_threads"), 1, *["worker"] * 200) as process:
        with attach_csamp(process.pid, directory, *PERF, *FAST_RATE) as csamp:
            wait_until_sampling(csamp)
            output, _ = finish_process(process)
            finish_process(csamp)
    expected_samples = 4000 * sum(parse_target_metrics(output).values())
    # Each of the 200 threads exits with part of a period unsampled.
    assert (
        0.9 * expected_samples - 200
        < get_sample_count(directory / "profile")
        < 1.1 * expected_samples
    )
