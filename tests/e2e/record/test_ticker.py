"""The ticker finds the running thread among queued ones, and leaves it on its CPU."""

import functools
import math
import os
import signal
import time
from pathlib import Path

import pytest
from support.marks import needs_root
from support.ticker import (
    SHARE_TOLERANCE_POINTS,
    attach_csamp,
    build_ticker_target,
    list_children,
    list_threads,
    read_cpu_seconds,
    read_status_field,
    send_start_byte,
    start_target,
    sum_recordings,
    wait_until,
)
from support.workloads import record_ping_pong

EXTENDED = [pytest.mark.extended]
PING_PONG_CASES = [
    ("user", 8, "epoll", 2),
    pytest.param("user", 1, "epoll", 1.5, marks=EXTENDED),
    pytest.param("user", 32, "epoll", 6, marks=EXTENDED),
    pytest.param("user", 8, "condition", 2, marks=EXTENDED),
    pytest.param("user", 8, "futex", 2, marks=EXTENDED),
    pytest.param("user", 8, "io_uring", 2, marks=EXTENDED),
    pytest.param("root", 8, "epoll", 1.5, marks=[*EXTENDED, needs_root]),
    pytest.param("root", 32, "epoll", 1.5, marks=[*EXTENDED, needs_root]),
    pytest.param("no_perf", 1, "epoll", 1.5, marks=EXTENDED),
    pytest.param("no_perf_pinned", 1, "epoll", 1.5, marks=EXTENDED),
    pytest.param("no_perf", 8, "epoll", 6, marks=EXTENDED),
    pytest.param("no_perf", 32, "epoll", 10, marks=EXTENDED),
]


@pytest.mark.parametrize("privilege, pair_count, mechanism, cpu_seconds", PING_PONG_CASES)
def test_queued_threads_are_not_sampled(
    privilege: str, pair_count: int, mechanism: str, cpu_seconds: float
) -> None:
    """The limit is the accuracy goal plus three standard errors. Sampling the queued threads in
    their blocking call gives an error of over 40 points."""
    record = functools.partial(record_ping_pong, privilege, pair_count, mechanism, cpu_seconds)
    for totals in sum_recordings(record):
        expected_share = totals.expected_seconds["do_work"] / totals.expected_seconds["all"]
        share = totals.seconds["do_work"] / totals.total_seconds
        standard_error = math.sqrt(expected_share * (1 - expected_share) / totals.sample_count)
        tolerance = SHARE_TOLERANCE_POINTS / 100 + 3 * standard_error
        if standard_error < 0.04 and abs(share - expected_share) <= tolerance:
            return
    pytest.fail(f"do_work has {share:.1%}, expected {expected_share:.1%}: {totals}")


def test_one_busy_thread_needs_at_most_two_tickers(directory: Path) -> None:
    with start_target(build_ticker_target("split"), 0) as process:
        with attach_csamp(process.pid, directory) as csamp:
            send_start_byte(process)
            wait_until(lambda: read_cpu_seconds(process.pid) > 0.5, "the target has run")
            (worker,) = list_children(csamp.pid)
            # With no idle CPU, a ticker may also have a thread named csamp-resched.
            names = [read_status_field(tid, "Name") for tid in list_threads(worker)]
            assert names.count("csamp-ticker") - 1 in (1, 2)


@pytest.mark.parametrize("trial_count", [3, pytest.param(20, marks=EXTENDED)])
def test_stopping_csamp_does_not_stop_target(trial_count: int, directory: Path) -> None:
    """At this rate the target is stopped for a large part of the time. Trials are repeated until
    `trial_count` of them have caught it in a stop."""
    with start_target(build_ticker_target("deep_stack"), 60, 200) as process:
        with attach_csamp(process.pid, directory, "-F", 20000) as csamp:
            send_start_byte(process)
            (worker,) = list_children(csamp.pid)

            def stop_worker_during_sample() -> bool:
                os.kill(worker, signal.SIGSTOP)
                time.sleep(0.005)
                if any(read_status_field(tid, "State") == "t" for tid in list_threads(process.pid)):
                    return True
                os.kill(worker, signal.SIGCONT)
                return False

            for _ in range(trial_count):
                wait_until(stop_worker_during_sample, "csamp is stopped during a sample")
                seconds = read_cpu_seconds(process.pid)
                wait_until(
                    lambda: read_cpu_seconds(process.pid) > seconds + 0.001, "the target runs", 1
                )
