"""--wall attributes blocked time to the full stack, and does not affect the target."""

import pytest
from support.marks import mark_extended_except
from support.profiles import get_seconds_by_function, record_profile
from support.ticker import build_ticker_target, parse_target_metrics
from support.transparency import (
    CALLS,
    TIMED_WAITS,
    assert_timeout_duration,
    assert_undisturbed,
    run_sampled,
)

WALL = ["--wall"]


@pytest.mark.parametrize("level", mark_extended_except(["-O0", "-O2"], "-O0"))
def test_sleep_is_attributed_to_function_and_callers(level: str, engine: str) -> None:
    profile, result = record_profile(
        build_ticker_target("sleeper", level), 1, options=WALL, engine=engine
    )
    seconds = get_seconds_by_function(profile, key="total_seconds")
    expected_seconds = parse_target_metrics(result.stdout)
    assert {name: seconds.get(name) for name in expected_seconds} == pytest.approx(
        expected_seconds, rel=0.1
    )


@pytest.mark.extended
def test_sleep_is_excluded_by_default(engine: str) -> None:
    profile, _ = record_profile(build_ticker_target("sleeper", "-O2"), 1, engine=engine)
    seconds = get_seconds_by_function(profile, key="total_seconds")
    assert seconds.get("sleep_30_ms", 0) < 0.05 and "spin_between_sleeps" in seconds


def test_short_lived_sleeping_process_keeps_its_name(engine: str) -> None:
    script = "for i in 1 2 3 4 5; do sleep 0.1; done"
    profile, _ = record_profile("sh", "-c", script, options=[*WALL, "-F", 200], engine=engine)
    asleep = get_seconds_by_function(profile)["clock_nanosleep"]
    assert get_seconds_by_function("--thread", "sleep", profile)["clock_nanosleep"] == asleep


# At -O0, unwinding a blocked thread needs its frame pointer, so csamp must stop the thread.
@pytest.mark.parametrize(
    "name, call", mark_extended_except(CALLS, ("waits", "epoll_wait"), ("transfers", "pipe_write"))
)
def test_syscall_is_not_interrupted(name: str, call: str) -> None:
    assert_undisturbed(build_ticker_target(name, "-O0"), 0.2, call, "signals", options=WALL)


@pytest.mark.extended
@pytest.mark.parametrize("call", TIMED_WAITS)
def test_timeout_is_not_extended(call: str) -> None:
    assert_timeout_duration(build_ticker_target("waits", "-O0"), call, WALL)


def test_sleeping_thread_is_stopped_at_most_once(engine: str) -> None:
    options = [*WALL, "--engine", engine]
    output, _, _ = run_sampled(
        build_ticker_target("undisturbed_sleeper", "-O0"), 0.5, options=options
    )
    assert parse_target_metrics(output)["wakeups"] <= 6


@pytest.mark.extended
@pytest.mark.parametrize("name", ["signals", "job_control", "exec_storm", "vfork_parent"])
def test_target_passes_its_own_checks(name: str) -> None:
    run_sampled(build_ticker_target(name), 1, options=WALL)
