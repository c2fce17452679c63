"""csamp on ARM64. `make test-arm64` runs these; the file's name keeps them out of `make test`."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.guest import (
    ARM64,
    DELAY_TRACER,
    INSTRUCTION_CLOCK,
    Guest,
    boot_guest,
    build_initramfs,
    list_kernels,
)
from support.platforms import (
    assert_shares_match,
    assert_sleep_is_attributed,
    assert_stacks_are_complete,
)
from support.profiles import get_seconds_by_function
from support.programs import TARGETS, create_directory, run_command
from support.ticker import build_ticker_target, parse_target_metrics
from support.transparency import CALLS, SANDBOXED_CALLS, TIMED_WAITS

COMPILER = "aarch64-linux-gnu-gcc"
QUARTERS_BUILDS: dict[str, list[str]] = {
    "dynamic": [],
    "static": ["-static"],
    "unoptimized": ["-O0"],
    "signed": ["-mbranch-protection=standard"],
}
PLAIN_TARGETS = [
    "waits",
    "transfers",
    "naive_tracer",
    "signals",
    "job_control",
    "handler_returns",
    "fragile_calls",
    "sandboxed",
]
# The newest kernel for each page size.
KERNELS = {"16k" if path.name.endswith("16k") else "4k": path for path in list_kernels(ARM64)}


@functools.cache
def get_initramfs() -> Path:
    foreign = create_directory() / "foreign"
    arm_compiler = [
        "clang-22",
        "--target=armv7-linux-gnueabi",
        "-fuse-ld=lld-22",
        "-nostdlib",
        "-static",
    ]
    run_command(*arm_compiler, "-o", foreign, TARGETS / "ticker/foreign.S")
    targets = {name: build_ticker_target(name, compiler=COMPILER) for name in PLAIN_TARGETS}
    targets["tracer_delays"] = build_ticker_target(
        "tracer_delays", "-shared", "-fPIC", compiler=COMPILER
    )
    targets["cancelled"] = build_ticker_target(
        "cancelled", "-fexceptions", "-Wl,--no-as-needed,-lgcc_s", compiler=COMPILER
    )
    for name, flags in QUARTERS_BUILDS.items():
        targets[name] = build_ticker_target("quarters", *flags, compiler=COMPILER)
    return build_initramfs(ARM64, {**targets, "foreign": foreign})


@pytest.fixture(scope="module", params=sorted(KERNELS))
def guest(request: pytest.FixtureRequest) -> Iterator[Guest]:
    with boot_guest(ARM64, KERNELS[request.param], get_initramfs(), INSTRUCTION_CLOCK) as booted:
        page_size = booted.run_command("grep -m1 KernelPageSize /proc/self/smaps").stdout.split()[1]
        assert f"{page_size}k" == request.param
        yield booted


@pytest.mark.parametrize("build", QUARTERS_BUILDS)
def test_shares_and_stacks_are_correct(guest: Guest, build: str) -> None:
    result = guest.run_sampled(f"{build} 1")
    assert_shares_match(result.profile, result.stdout, points=7)
    assert_stacks_are_complete(result.profile)


@pytest.mark.parametrize("build", QUARTERS_BUILDS)
def test_wall_time_includes_sleep(guest: Guest, build: str) -> None:
    result = guest.run_sampled(f"{build} 1", "--wall")
    assert_sleep_is_attributed(result.profile, result.stdout)
    assert_stacks_are_complete(result.profile)


def test_perf_engine_is_accurate(guest: Guest) -> None:
    result = guest.run_sampled("signed 1", "--engine perf", user="root")
    assert_shares_match(result.profile, result.stdout, points=7)
    assert_stacks_are_complete(result.profile)


def test_attach_and_report(guest: Guest) -> None:
    result = guest.run_command(
        "signed 1 >/dev/null & sleep 0.1; csamp -p $! && csamp-report", user="root"
    )
    assert result.stdout.index("spin_three_quarters") < result.stdout.index(
        " spin_one_quarter"
    ), result


@pytest.mark.parametrize("name, call", CALLS)
def test_syscall_is_not_interrupted(guest: Guest, name: str, call: str) -> None:
    guest.assert_undisturbed(f"{name} 0.05 {call}")


@pytest.mark.parametrize("name, call", CALLS)
def test_only_signal_handlers_interrupt_syscall(guest: Guest, name: str, call: str) -> None:
    assert guest.assert_undisturbed(f"{name} 0.05 {call} signals")["handler_runs"] > 0


@pytest.mark.parametrize("command", ["waits 0.2 epoll_wait", "transfers 0.2 zero_read"])
def test_target_detects_naive_tracer(guest: Guest, command: str) -> None:
    assert (
        parse_target_metrics(guest.run_command(f"naive_tracer /targets/{command}").stdout)[
            "disturbances"
        ]
        > 0
    )


@pytest.mark.parametrize("stack", ["same", "alternate"])
def test_sigreturn_is_not_decoded_as_interrupted_syscall(guest: Guest, stack: str) -> None:
    assert (
        parse_target_metrics(guest.run_sampled(f"handler_returns 0.5 {stack}").stdout)["rounds"] > 0
    )


@pytest.mark.parametrize("call", TIMED_WAITS)
def test_timeout_is_not_extended(guest: Guest, call: str) -> None:
    assert (
        0.99
        < parse_target_metrics(guest.run_sampled(f"waits 1 {call} timeout").stdout)["waited"]
        < 1.15
    )


@pytest.mark.parametrize("command", ["signals 0.3", "job_control 0.3", "cancelled 0.3 again"])
def test_target_passes_its_own_checks(guest: Guest, command: str) -> None:
    guest.run_sampled(command)


@pytest.mark.parametrize("call", ["pipe_write", "tcp_writev", "zero_read"])
def test_byte_counts_are_correct_after_csamp_is_killed(guest: Guest, call: str) -> None:
    attach_and_kill = "csamp -p $work & sleep 0.0$i; kill -9 $!; wait $!"
    trials = f"for i in 1 2 3 4 5 6 7 8 9; do {attach_and_kill}; done"
    result = guest.run_command(f"transfers 0.6 {call} & work=$!; {trials}; wait $work")
    assert result.status == 0 and parse_target_metrics(result.stdout)["rounds"] > 0, result


@pytest.mark.parametrize("call", SANDBOXED_CALLS)
def test_sandboxed_target_makes_only_its_own_syscalls(guest: Guest, call: str) -> None:
    guest.assert_undisturbed(f"sandboxed 0.5 {call}", wrapper=DELAY_TRACER)


def test_restarted_connect_reports_timeout_as_einprogress(guest: Guest) -> None:
    guest.assert_undisturbed("fragile_calls 0.7 tcp_connect", wrapper=DELAY_TRACER)


def test_process_with_cancellation_handler_switches_to_perf_engine(guest: Guest) -> None:
    with restrict_guest(guest, ptrace_scope=0, perf_event_paranoid=2):
        result = guest.run_sampled("cancelled 0.3 again")
    assert "through perf_event" in result.stderr and "cannot be resumed" in result.stderr, result


def test_32_bit_arm_is_refused_and_never_stopped(guest: Guest) -> None:
    if guest.run_command("foreign").status != 0:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit ARM" in guest.run_sampled("foreign").stderr
    result = guest.run_command("foreign & sleep 0.1; csamp -p $! && exit 1; wait $!")
    assert result.status == 0 and "32-bit ARM" in result.stderr, result


@contextlib.contextmanager
def restrict_guest(guest: Guest, ptrace_scope: int, perf_event_paranoid: int) -> Iterator[None]:
    """Applies a distribution's settings to the guest's kernel, and then restores Debian's."""
    guest.set_security_levels(ptrace_scope, perf_event_paranoid)
    try:
        yield
    finally:
        guest.set_security_levels(ptrace_scope=0, perf_event_paranoid=3)


def test_yama_allows_a_launched_command_and_its_orphans(guest: Guest) -> None:
    with restrict_guest(guest, ptrace_scope=1, perf_event_paranoid=3):
        result = guest.run_sampled("sh -c '(dynamic 1 &) | cat'", "--wall")
        guest.assert_undisturbed("transfers 0.05 unix_write_with_timeout")
    assert "perf_event" not in result.stderr, result
    assert_sleep_is_attributed(result.profile, result.stdout)
    assert "spin_three_quarters" in get_seconds_by_function(result.profile)


def test_attach_under_yama_uses_perf_engine_or_reports_cause(guest: Guest) -> None:
    attach = "dynamic 1 >/dev/null & sleep 0.1; csamp -p $!; status=$?; wait; exit $status"
    with restrict_guest(guest, ptrace_scope=1, perf_event_paranoid=2):
        result = guest.run_command(attach)
    assert result.status == 0 and "through perf_event" in result.stderr, result
    assert_stacks_are_complete(result.profile)
    with restrict_guest(guest, ptrace_scope=1, perf_event_paranoid=3):
        result = guest.run_command(attach)
    assert result.status == 125 and "ptrace_scope" in result.stderr, result
    assert "perf_event_paranoid is 3" in result.stderr, result


def test_launch_under_admin_only_yama_uses_perf_engine(guest: Guest) -> None:
    with restrict_guest(guest, ptrace_scope=2, perf_event_paranoid=2):
        result = guest.run_sampled("dynamic 1")
    assert "through perf_event" in result.stderr, result
    assert_shares_match(result.profile, result.stdout, points=7)
