"""Stack unwinding and system call restart work on 32-bit x86 targets as on 64-bit ones."""

import os
import time
from pathlib import Path

import pytest
from support.platforms import (
    assert_shares_match,
    assert_sleep_is_attributed,
    assert_stacks_are_complete,
)
from support.profiles import get_report_json, record_profile
from support.programs import create_directory, run_command
from support.ticker import (
    FAST_RATE,
    attach_csamp,
    build_ticker_target,
    finish_process,
    parse_target_metrics,
    send_start_byte,
    start_target,
)
from support.transparency import (
    CALLS,
    SANDBOXED_CALLS,
    TIMED_WAITS,
    assert_timeout_duration,
    assert_undisturbed,
    assert_undisturbed_by_late_stops,
    run_sampled,
)

COMPILER = "i686-linux-gnu-gcc"
FLAGS_FOR_64_BIT_TYPES = ("-D_TIME_BITS=64", "-D_FILE_OFFSET_BITS=64")
BUILDS = ["-static", "-pie", "-O0"]

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64 to run 32-bit x86"),
]


def build_32_bit_target(name: str, *flags: str) -> Path:
    return build_ticker_target(name, *flags, compiler=COMPILER)


@pytest.mark.parametrize("build", BUILDS)
def test_shares_and_stacks_are_correct(build: str) -> None:
    profile, result = record_profile(
        build_32_bit_target("quarters", build), 2, options=["-F", 4000]
    )
    assert_shares_match(profile, result.stdout, points=4)
    assert_stacks_are_complete(profile)


@pytest.mark.parametrize("build", BUILDS)
def test_wall_time_includes_sleep(build: str) -> None:
    profile, result = record_profile(build_32_bit_target("quarters", build), 2, options=["--wall"])
    assert_sleep_is_attributed(profile, result.stdout)
    assert_stacks_are_complete(profile)


@pytest.mark.parametrize("call, name", [("recv", "recvfrom"), ("semtimedop", "semtimedop")])
def test_multiplexed_syscall_is_reported_by_operation(call: str, name: str) -> None:
    profile, _ = record_profile(
        build_32_bit_target("waits", "-static"), 1, call, "timeout", options=["--wall"]
    )
    assert name in {
        row["system_call"] for row in get_report_json("--focus", "main", profile)["functions"]
    }


@pytest.mark.parametrize("name, call", CALLS)
def test_syscall_is_not_interrupted(name: str, call: str) -> None:
    assert_undisturbed(build_32_bit_target(name, "-static"), 0.3, call)


@pytest.mark.parametrize("name, call", CALLS)
def test_only_signal_handlers_interrupt_syscall(name: str, call: str) -> None:
    assert (
        assert_undisturbed(
            build_32_bit_target(name, *FLAGS_FOR_64_BIT_TYPES), 0.3, call, "signals"
        )["handler_runs"]
        > 0
    )


@pytest.mark.parametrize("name, call", [("waits", "recv"), ("transfers", "zero_read")])
def test_target_detects_naive_tracer(name: str, call: str) -> None:
    result = run_command(
        build_ticker_target("naive_tracer"), build_32_bit_target(name, "-static"), 0.5, call
    )
    assert parse_target_metrics(result.stdout)["disturbances"] > 0


@pytest.mark.parametrize("call", TIMED_WAITS)
def test_timeout_is_not_extended(call: str) -> None:
    assert_timeout_duration(build_32_bit_target("waits", "-static"), call, [])


@pytest.mark.parametrize("call", SANDBOXED_CALLS)
def test_sandboxed_target_makes_only_its_own_syscalls(call: str) -> None:
    assert_undisturbed_by_late_stops(build_32_bit_target("sandboxed", "-static"), 1, call)


def test_restarted_connect_reports_timeout_as_einprogress() -> None:
    assert_undisturbed_by_late_stops(
        build_32_bit_target("fragile_calls", "-static"), 1, "tcp_connect"
    )


def test_thread_can_be_cancelled_in_a_long_write() -> None:
    run_sampled(build_32_bit_target("cancelled", "-fexceptions", "-static"), 1)


@pytest.mark.parametrize("call", ["pipe_write", "unix_sendmsg", "zero_readv"])
def test_byte_counts_are_correct_after_csamp_is_killed(call: str) -> None:
    with start_target(build_32_bit_target("transfers", "-static"), 0, call) as process:
        send_start_byte(process)
        for trial in range(20):
            with attach_csamp(process.pid, create_directory(), *FAST_RATE):
                time.sleep(0.002 * trial)
        assert parse_target_metrics(finish_process(process)[0])["rounds"] > 0


def test_each_signal_is_delivered_once() -> None:
    output, _, _ = run_sampled(build_32_bit_target("signals", "-static"), 1)
    assert parse_target_metrics(output)["rounds"] > 50
