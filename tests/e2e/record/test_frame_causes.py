"""The reported cause of a slow frame, in synthetic profiles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_report, get_report_json, get_seconds_by_function
from support.programs import Argument, get_program, run_command
from support.synthetic import Synthetic

VSYNC = "main;present;poll"
EventWriter = Callable[[Synthetic], object]


def add_typical_frame(game: Synthetic, thread: str = "main") -> None:
    game.add_samples("main;render", 10, thread).add_samples("main;think", 4, thread)
    game.add_wait(VSYNC, 2, "poll", thread).end_frame(thread)


def build_profile(add_events: EventWriter) -> Path:
    """Builds 20 frames of 16 ms each, except frame 11, which `add_events` fills."""
    game = Synthetic()
    for number in range(1, 21):
        if number == 11:
            add_events(game.add_samples("main;render", 10))
            game.end_frame()
        else:
            add_typical_frame(game)
    return game.save_profile()


def get_only_slow_frame(add_events: EventWriter, *options: Argument) -> Any:
    (frame,) = get_report_json("--frames", *options, build_profile(add_events))["slow"]
    assert frame["frame"] == 11
    return frame


def test_cause_is_function_with_largest_increase() -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", 4)
        .add_samples("main;think;plan", 9)
        .add_wait(VSYNC, 9, "poll")
    )
    assert (frame["cause"], frame["stack"]) == ("cpu", ["main", "think", "plan"])
    assert frame["grew"] == [{"name": "plan", "ms": 9, "typical_ms": 0}]


def test_distributed_increase_is_attributed_to_common_caller() -> None:
    def load_level(game: Synthetic) -> None:
        for part in range(40):
            game.add_samples(f"main;load_level;part_{part}", 1)

    assert get_only_slow_frame(load_level)["stack"] == ["main", "load_level"]


def test_missed_vsync_wait_is_not_reported_as_cause() -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", 7).add_wait(VSYNC, 15, "poll")
    )
    assert (frame["cause"], frame["stack"], frame["extra_ms"]) == ("cpu", ["main", "think"], 3)


def test_short_read_before_missed_vsync_is_reported() -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", 4)
        .add_wait("main;load", 3, "read")
        .add_wait(VSYNC, 15, "poll")
    )
    assert (frame["cause"], frame["system_call"]) == ("wait", "read")


@pytest.mark.parametrize("think_ms,wait_ms", [(4, 18), (7, 63)])
def test_stalled_present_is_reported(think_ms: int, wait_ms: int) -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", think_ms).add_wait(VSYNC, wait_ms, "poll")
    )
    assert (frame["cause"], frame["stack"]) == ("wait", VSYNC.split(";"))


def test_lock_without_known_owner_has_no_holder() -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_wait("main;pthread_rwlock_wrlock", 30, "futex")
    )
    assert (frame["cause"], frame["holder"], frame["holder_stack"]) == ("lock", None, [])


def test_runqueue_is_cause_unless_cpu_time_exceeds_budget() -> None:
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", 8).add_wait("main;think", 30)
    )
    assert frame["cause"] == "runqueue"
    frame = get_only_slow_frame(
        lambda game: game.add_samples("main;think", 40).add_wait("main;think", 80)
    )
    assert (frame["cause"], frame["runqueue_ms"]) == ("cpu", 80)


def test_unsampled_time_has_empty_stack() -> None:
    game = Synthetic()
    for _ in range(10):
        add_typical_frame(game)
    game.add_samples("main;render", 15).end_frame(unseen_ms=50)
    (frame,) = get_report_json("--frames", game.save_profile())["slow"]
    assert (frame["cause"], frame["stack"]) == ("wait", [])


def test_budget_selects_slow_frames() -> None:
    profile = build_profile(lambda game: game.add_samples("main;think", 10))
    data = get_report_json("--frames", profile)
    assert [data[key] for key in ("frames", "median_ms", "p99_ms", "budget_ms")] == [20, 16, 20, 24]
    assert data["slow"] == []
    assert [
        row["frame"] for row in get_report_json("--frames", "--budget", 16.7, profile)["slow"]
    ] == [11]
    all_frames = get_report_json("--frames", "--budget", 8, profile)["slow"]
    assert [row["stack"] for row in all_frames[:10]] == [["main", "render"]] * 10
    seconds = get_seconds_by_function("--slow-frames", "--budget", 16.7, profile)
    assert seconds == pytest.approx({"main": 0, "render": 0.01, "think": 0.01})


def test_each_thread_has_separate_budget() -> None:
    game = Synthetic()
    for number in range(30):
        add_typical_frame(game)
        if number < 10:
            game.add_samples("simulate", 100 if number == 5 else 48, "physics").end_frame("physics")
    profile = game.save_profile()
    assert [row["thread"] for row in get_report_json("--frames", profile)["slow"]] == ["physics"]
    assert get_report_json("--frames", "--thread", "physics", profile)["median_ms"] == 48


def test_merged_profiles_keep_samples_per_frame() -> None:
    first = build_profile(lambda game: game.add_samples("main;first", 30))
    second = build_profile(lambda game: game.add_samples("main;second", 30))
    assert [row["frame"] for row in get_report_json("--frames", first, second)["slow"]] == [11, 31]
    assert set(get_seconds_by_function("--frame", 31, first, second)) == {
        "main",
        "render",
        "second",
    }


def test_csv_lists_frames_and_missing_frame_fails() -> None:
    profile = build_profile(lambda game: game.add_samples("main;think", 30))
    rows = get_report("--frames", "--format", "csv", profile).splitlines()
    assert len(rows) == 21 and rows[11] == "11,0.16,40,main,cpu,think"
    longest = get_report("--frames", "--format", "csv", "--top", 1, profile).splitlines()
    assert longest == [rows[0], rows[11]]
    result = run_command(get_program("csamp-report"), "--frame", 21, profile, check=False)
    assert result.returncode == 2 and "the last is 20" in result.stderr
