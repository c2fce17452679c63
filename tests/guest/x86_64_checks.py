"""csamp on Debian's x86-64 Linux 6.1, as an ordinary user, with Yama on and perf_event locked.

`make test-kernels` runs these. The file's name keeps them out of `make test`.
"""

import contextlib
import functools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from support.guest import (
    DELAY_TRACER,
    INSTRUCTION_CLOCK,
    X86_64,
    Guest,
    boot_guest,
    build_initramfs,
    list_kernels,
)
from support.platforms import assert_sleep_is_attributed, assert_stacks_are_complete
from support.ticker import (
    MAX_RECORDING_COUNT,
    Recording,
    assert_recordings_match,
    build_ticker_target,
    get_sample_count,
    parse_target_metrics,
)
from support.transparency import CALLS, SANDBOXED_CALLS, TIMED_WAITS
from support.workloads import WORKLOADS

CALL_TARGETS = sorted({name for name, _ in CALLS})
OTHER_TARGETS = ["quarters", "sandboxed", "naive_tracer", "signals", "job_control"]
# One call for each path through the stub.
STUB_CALLS = [
    ("transfers", "pipe_write"),
    ("transfers", "tcp_writev"),
    ("fragile_calls", "vectored_sendmmsg"),
    ("fragile_calls", "fallocate"),
    ("fragile_calls", "tcdrain"),
    ("fragile_calls", "tcp_connect"),
]
KNOWN_ERRORS = {
    "in_kernel": "`read` is understated by 5 points on this kernel, which does not preempt it",
    "bursts": "before Linux 6.6, the ticker cannot preempt a thread that has just woken",
    "short_lived_threads": "the main thread's function gets a sixth of its time on one CPU",
}
# Fewer ticks become samples in these, so they need more CPU time.
DURATIONS = {
    "nice_threads": "9cpu",
    "short_lived_threads": "5cpu",
    "fallocate": "0.3cpu",
}
STRESSORS = "epoll fallocate fork futex nanosleep pipe poll pty sem-sysv sock"


@functools.cache
def get_initramfs() -> Path:
    targets = {
        name: build_ticker_target(name) for name in [*CALL_TARGETS, *OTHER_TARGETS, *WORKLOADS]
    }
    targets["tracer_delays"] = build_ticker_target("tracer_delays", "-shared", "-fPIC")
    targets["cancelled"] = build_ticker_target("cancelled", "-fexceptions")
    for name in ("transfers", "fragile_calls", "cancelled"):
        targets[f"{name}_32"] = build_ticker_target(
            name, "-static", "-fexceptions", compiler="i686-linux-gnu-gcc"
        )
    stress_ng = shutil.which("stress-ng")
    assert stress_ng, "stress-ng is not installed; run `make deps test-kernels`"
    return build_initramfs(X86_64, {**targets, "stress-ng": Path(stress_ng)})


@contextlib.contextmanager
def boot_restricted_guest(qemu_options: Sequence[str]) -> Iterator[Guest]:
    with boot_guest(X86_64, list_kernels(X86_64)[-1], get_initramfs(), qemu_options) as booted:
        assert booted.run_command("uname -r").stdout.startswith("6.1.")
        booted.set_security_levels(ptrace_scope=1, perf_event_paranoid=3)
        yield booted


@pytest.fixture(scope="module")
def guest() -> Iterator[Guest]:
    """One CPU, and a clock that does not depend on the host."""
    with boot_restricted_guest(INSTRUCTION_CLOCK) as booted:
        yield booted


@pytest.fixture(scope="module")
def real_time_guest() -> Iterator[Guest]:
    """Two CPUs and the host's clock, by which emulation makes every tick late."""
    with boot_restricted_guest(["-smp", "2"]) as booted:
        yield booted


def format_call_command(name: str, call: str) -> str:
    return f"{name} {DURATIONS.get(call, 0.05)} {call}"


def mark_known_error(workload: str) -> Any:
    marks = [pytest.mark.xfail(reason=KNOWN_ERRORS[workload])] if workload in KNOWN_ERRORS else []
    return pytest.param(workload, marks=marks)


@pytest.mark.parametrize("workload", map(mark_known_error, WORKLOADS))
def test_shares_and_seconds_are_accurate(guest: Guest, workload: str) -> None:
    def record() -> Recording:
        result = guest.run_sampled(f"{workload} {DURATIONS.get(workload, '2.5cpu')}")
        return result.profile, parse_target_metrics(result.stdout)

    assert_recordings_match(record, 1 if workload in KNOWN_ERRORS else MAX_RECORDING_COUNT)


def test_wall_time_includes_sleep(guest: Guest) -> None:
    result = guest.run_sampled("quarters 1", "--wall")
    assert_sleep_is_attributed(result.profile, result.stdout)
    assert_stacks_are_complete(result.profile)


@pytest.mark.parametrize("name, call", CALLS)
def test_syscall_is_not_interrupted(guest: Guest, name: str, call: str) -> None:
    guest.assert_undisturbed(format_call_command(name, call))


@pytest.mark.parametrize("name, call", STUB_CALLS)
def test_32_bit_syscall_is_not_interrupted(guest: Guest, name: str, call: str) -> None:
    guest.assert_undisturbed(format_call_command(f"{name}_32", call))


@pytest.mark.parametrize("name, call", [("waits", "epoll_wait"), *STUB_CALLS])
def test_only_signal_handlers_interrupt_syscall(guest: Guest, name: str, call: str) -> None:
    assert (
        guest.assert_undisturbed(f"{format_call_command(name, call)} signals")["handler_runs"] > 0
    )


@pytest.mark.parametrize("call", ["fallocate", "tcdrain"])
def test_target_detects_naive_tracer(guest: Guest, call: str) -> None:
    result = guest.run_command(f"naive_tracer /targets/fragile_calls 0.05 {call}")
    assert parse_target_metrics(result.stdout)["disturbances"] > 0


@pytest.mark.parametrize("call", SANDBOXED_CALLS)
def test_sandboxed_target_makes_only_its_own_syscalls(guest: Guest, call: str) -> None:
    guest.assert_undisturbed(f"sandboxed 0.5 {call}", wrapper=DELAY_TRACER)


def test_restarted_connect_reports_timeout_as_einprogress(guest: Guest) -> None:
    guest.assert_undisturbed("fragile_calls 0.7 tcp_connect", wrapper=DELAY_TRACER)


@pytest.mark.parametrize("call", TIMED_WAITS)
def test_timeout_is_not_extended(guest: Guest, call: str) -> None:
    result = guest.run_sampled(f"waits 1 {call} timeout", "--no-symbolize")
    assert 0.99 < parse_target_metrics(result.stdout)["waited"] < 1.15


@pytest.mark.parametrize("name", ["signals", "job_control", "cancelled", "cancelled_32"])
def test_target_passes_its_own_checks(guest: Guest, name: str) -> None:
    assert get_sample_count(guest.run_sampled(f"{name} 0.3", "--no-symbolize").profile) > 0


def test_late_ticks_give_samples(real_time_guest: Guest) -> None:
    result = real_time_guest.run_sampled("split 2cpu")
    assert get_sample_count(result.profile) >= 100, result


@pytest.mark.parametrize("stressor", STRESSORS.split())
def test_stress_ng_verifies_its_results(real_time_guest: Guest, stressor: str) -> None:
    command = f"stress-ng --verify --timeout 1 --{stressor} 1 --fallocate-bytes 16m"
    result = real_time_guest.run_sampled(command, "--no-symbolize")
    assert "successful run completed" in result.stderr and " fail: " not in result.stderr, result
    assert "unsuccessful" not in result.stderr and get_sample_count(result.profile) > 0, result
