"""System call restart in sandboxes and with FRED, and the fallback where it is impossible."""

import os
from pathlib import Path

import pytest
from support.marks import mark_extended_except
from support.programs import Argument
from support.ticker import build_ticker_target, get_sample_count, parse_target_metrics
from support.transparency import (
    SANDBOXED_CALLS,
    assert_undisturbed,
    assert_undisturbed_by_late_stops,
    get_preload_wrapper,
    run_sampled,
)

UNRESUMABLE_CALLS = ["vtime_read", "recvmsg_with_control"]


@pytest.mark.parametrize("call", mark_extended_except(SANDBOXED_CALLS, "poll", "send"))
def test_sandboxed_target_makes_only_its_own_syscalls(call: str) -> None:
    assert_undisturbed_by_late_stops(build_ticker_target("sandboxed"), 1, call)


def test_restarted_connect_reports_timeout_as_einprogress() -> None:
    assert_undisturbed_by_late_stops(build_ticker_target("fragile_calls"), 1, "tcp_connect")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="FRED is an x86-64 feature")
@pytest.mark.parametrize(
    "name, arguments",
    [
        ("waits", "epoll_wait"),
        ("transfers", "pipe_write"),
        ("transfers", "tcp_writev signals"),
        ("fragile_calls", "vmin_read"),
    ],
)
def test_syscall_is_restarted_with_fred(name: str, arguments: str) -> None:
    wrapper = get_preload_wrapper("fred_registers")
    assert_undisturbed(build_ticker_target(name), 0.3, *arguments.split(), wrapper=wrapper)


def run_unresumable_call(call: str, wrapper: list[Argument]) -> tuple[float, str, Path]:
    """Returns the number of short counts, csamp's stderr and the profile."""
    output, stderr, profile = run_sampled(
        build_ticker_target("fragile_calls"), 1, call, wrapper=wrapper, min_samples=1
    )
    return parse_target_metrics(output)["disturbances"], stderr, profile


@pytest.mark.parametrize("call", UNRESUMABLE_CALLS)
def test_unresumable_call_switches_process_to_perf_engine(call: str) -> None:
    short_count, stderr, profile = run_unresumable_call(call, [])
    assert "through perf_event" in stderr and "cannot be resumed" in stderr, stderr
    assert short_count <= 2  # The switch can take longer than the first backoff.
    assert get_sample_count(profile) >= 100


def test_unresumable_call_is_stopped_less_often_without_perf_event() -> None:
    wrapper: list[Argument] = [build_ticker_target("without"), "perf"]
    short_count, stderr, _ = run_unresumable_call(UNRESUMABLE_CALLS[0], wrapper)
    assert "may get EINTR or a short count" in stderr, stderr
    assert short_count <= 40  # one for each backoff of at least 25 ms
