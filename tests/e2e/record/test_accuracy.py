"""Profiles match the CPU clocks of targets that are hard to sample."""

import math
import re

import pytest
from support.cgroups import CgroupUnavailable
from support.marks import mark_extended_except, needs_root
from support.profiles import get_report_json, get_seconds_by_function, record_profile
from support.programs import Argument
from support.ticker import (
    CPUS,
    Recording,
    assert_profile_matches,
    assert_recordings_match,
    build_ticker_target,
    get_sample_count,
    parse_target_metrics,
    send_start_byte,
    start_target,
)
from support.workloads import WORKLOADS, record_workload

ADVERSE_CASES = [
    ("dense_calls", "taskset"),
    ("bursts", "taskset"),
    ("paced_frames", "taskset"),
    pytest.param("clock_locked", "quota", marks=needs_root),
    ("dense_calls", "neighbour"),
    ("clock_locked", "no_slice"),
    ("dense_calls", "no_slice"),
    ("clock_locked", "no_slice_no_perf"),
]


@pytest.mark.parametrize("workload", mark_extended_except(WORKLOADS, "clock_locked", "dense_calls"))
def test_shares_and_seconds_are_accurate(workload: str) -> None:
    assert_recordings_match(lambda: record_workload(workload, "plain")[:2])


@pytest.mark.extended
@pytest.mark.parametrize("workload, condition", ADVERSE_CASES)
def test_accuracy_under_adverse_conditions(workload: str, condition: str) -> None:
    try:
        assert_recordings_match(lambda: record_workload(workload, condition)[:2])
    except CgroupUnavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.extended
def test_seconds_are_accurate_when_rate_is_unreachable() -> None:
    hertz = 20000
    profile, expected_seconds, stderr = record_workload(
        "nice_threads", "taskset", ["-F", hertz], seconds=2
    )
    assert_profile_matches(profile, expected_seconds)
    reported_rates = [int(rate.replace(",", "")) for rate in re.findall(r"([\d,]+) Hz", stderr)]
    achieved = get_sample_count(profile) / sum(expected_seconds.values())
    assert any(rate == pytest.approx(achieved, rel=0.25) for rate in reported_rates), (
        achieved,
        stderr,
    )


# Each worker computes for 1 ms in every 800 ms, while the main thread computes continuously.
POOL = ["worker"] * 200


@pytest.mark.extended
@needs_root
def test_running_pool_thread_is_sampled() -> None:
    """Root's ticks are not delayed by load, so a missed sample is a fault of the thread search."""
    profile, result = record_profile(build_ticker_target("named_threads"), 5, *POOL, ordinary=False)
    expected_seconds = parse_target_metrics(result.stdout)
    rows = {row["name"]: row for row in get_report_json(profile)["functions"]}
    assert (
        rows["spin_in_worker"]["self_samples"] > 0.6 * expected_seconds["spin_in_worker"] * 1000
    ), result.stderr
    assert_profile_matches(profile, expected_seconds)


@pytest.mark.extended
def test_unsampled_pool_threads_keep_their_cpu_time() -> None:
    threads = len(POOL)
    profile, result = record_profile(build_ticker_target("named_threads"), 3, *POOL)
    expected_seconds = parse_target_metrics(result.stdout)
    rows = {row["name"]: row for row in get_report_json(profile)["functions"]}
    samples, sampled_seconds = (
        rows["spin_in_worker"]["self_samples"],
        rows["spin_in_worker"]["self_seconds"],
    )
    unsampled = rows.get("[unsampled]", {}).get("self_seconds", 0)
    assert rows["spin_in_main"]["self_seconds"] == pytest.approx(
        expected_seconds["spin_in_main"], rel=0.05
    )
    assert sampled_seconds + unsampled == pytest.approx(expected_seconds["spin_in_worker"], rel=0.1)
    # By chance alone, this fraction of the threads has no sample.
    expected_fraction = math.exp(-samples / threads)
    assert unsampled / (sampled_seconds + unsampled) < expected_fraction + 4 * 0.5 / math.sqrt(
        threads
    )


@pytest.mark.extended
def test_burst_after_long_sleep_is_sampled_from_its_start() -> None:
    profile, result = record_profile(
        build_ticker_target("sporadic"), 6, "sleeps", options=["-F", 4000]
    )
    expected_seconds, measured = parse_target_metrics(result.stdout), get_seconds_by_function(
        profile, key="total_seconds"
    )
    for name in ("parse_request", "render_response"):
        assert measured[name] == pytest.approx(expected_seconds[name], rel=0.4)


@pytest.mark.extended
def test_pool_time_is_not_attributed_to_short_lived_thread() -> None:
    profile, result = record_profile(build_ticker_target("sporadic"), 1, "pool", ordinary=False)
    expected_seconds, measured = parse_target_metrics(result.stdout), get_seconds_by_function(
        profile, key="total_seconds"
    )
    assert measured["parse_request"] > 0.5 * expected_seconds["parse_request"]
    assert measured.get("render_response", 0) < 0.1 * expected_seconds["parse_request"]
    assert sum(get_seconds_by_function(profile).values()) == pytest.approx(
        expected_seconds["all"], rel=0.1
    )


def test_short_lived_children_keep_cpu_time_and_names() -> None:
    profile, result = record_profile(build_ticker_target("sporadic"), 2, "children")
    expected_seconds = parse_target_metrics(result.stdout)["all"]
    assert sum(get_seconds_by_function(profile).values()) == pytest.approx(
        expected_seconds, rel=0.1
    )
    assert (
        sum(get_seconds_by_function("--thread", "helper", profile).values())
        > 0.5 * expected_seconds
    )


@pytest.mark.extended
def test_cpu_contention_does_not_bias_wall_clock_phases() -> None:
    """Each sample ends the time slice, so the time of the next tick must be unpredictable."""
    pinned: list[Argument] = ["taskset", "-c", CPUS[-1]]

    def record() -> Recording:
        profile, result = record_profile(*pinned, build_ticker_target("in_kernel"), "5cpu")
        return profile, parse_target_metrics(result.stdout)

    with start_target(*pinned, build_ticker_target("split"), 0) as neighbour:
        send_start_byte(neighbour)
        assert_recordings_match(record)
