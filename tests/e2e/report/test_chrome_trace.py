"""csamp-report --format chrome."""

import json
from typing import Any

import pytest
from support.browsing import (
    create_classic_profile,
    create_gap_profile,
    create_interrupted_wait_profile,
    record_slow_frames,
    record_zone_profile,
)
from support.profiles import get_report
from support.programs import Argument, get_program, run_command
from support.synthetic import Synthetic

Slice = tuple[str, int, int]  # name, start and end in microseconds


def export_trace(*arguments: Argument) -> list[dict[str, Any]]:
    return list(json.loads(get_report("--format=chrome", *arguments))["traceEvents"])


def get_tracks(events: list[dict[str, Any]]) -> dict[str, list[Slice]]:
    """Returns each track's slices in file order, by track name. Checks that they nest."""
    names = {row["tid"]: row["args"]["name"] for row in events if row["name"] == "thread_name"}
    slices: dict[int, list[Slice]] = {tid: [] for tid in names}
    for row in events:
        if row["ph"] == "X":
            slices[row["tid"]].append((row["name"], row["ts"], row["ts"] + row["dur"]))
    for track in slices.values():
        open_ends: list[int] = []
        for _, start, end in sorted(track, key=lambda row: (row[1], -row[2])):
            open_ends = [other for other in open_ends if other > start]
            assert all(end <= other for other in open_ends)
            open_ends.append(end)
    return {names[tid]: track for tid, track in slices.items()}


def test_slices_follow_stacks_waits_and_frames() -> None:
    profile = Synthetic().add_samples("main;update", 5).add_samples("main;draw", 3).end_frame()
    profile.add_wait("main;save", 20, "write").add_wait("main;save", 2).end_frame(unseen_ms=10)
    path = profile.add_samples("main;update", 4).add_samples("mix", 6, "audio").save_profile()
    assert get_tracks(export_trace("--budget=20", path)) == {
        "main": [
            ("main", 0, 30_000),
            ("update", 0, 5000),
            ("draw", 5000, 8000),
            ("save", 8000, 30_000),
            ("[blocked in write]", 8000, 28_000),
            ("[queued for a CPU]", 28_000, 30_000),
            ("main", 40_000, 44_000),
            ("update", 40_000, 44_000),
        ],
        "main frames": [("Frame 1", 0, 8000), ("Slow frame 2", 8000, 40_000)],
        "audio": [("mix", 0, 6000)],
    }
    cpu_slices = get_tracks(export_trace("--cpu", path))["main"]
    assert {name for name, _, _ in cpu_slices} == {"main", "update", "draw"}


def test_common_callers_continue_across_short_gap() -> None:
    expected = [("main", 0, 100_000), ("update", 0, 46_000), ("draw", 54_000, 100_000)]
    assert get_tracks(export_trace(create_gap_profile()))["main"] == expected


def test_sample_interrupts_run_queue_wait() -> None:
    slices = get_tracks(export_trace(create_interrupted_wait_profile()))["main"]
    assert [row for row in slices if not row[0].startswith("[")] == [
        ("main", 0, 100_000),
        ("queued", 0, 40_000),
        ("sampled", 40_000, 60_000),
        ("queued", 60_000, 100_000),
    ]


def test_threads_with_one_id_get_separate_tracks() -> None:
    paths = [Synthetic().add_samples("work", 5, name).save_profile() for name in ("old", "new")]
    assert get_tracks(export_trace(*paths)) == dict.fromkeys(("old", "new"), [("work", 0, 5000)])


def test_classic_profile_is_rejected() -> None:
    result = run_command(
        get_program("csamp-report"), "--format=chrome", create_classic_profile(), check=False
    )
    assert result.returncode != 0 and "needs sample times" in result.stderr and not result.stdout


@pytest.mark.extended
def test_flow_leads_from_lock_holder_to_slow_frame() -> None:
    events = export_trace(record_slow_frames())
    get_tracks(events)
    frame = next(row for row in events if row["name"] == "Slow frame 35")
    holder_tid = next(row["tid"] for row in events if row["name"] == "compress_save")
    starts = {row["id"]: row for row in events if row["ph"] == "s"}
    flows = [
        (starts[row["id"]]["tid"], row["tid"])
        for row in events
        if row["ph"] == "f" and 0 <= row["ts"] - frame["ts"] <= frame["dur"]
    ]
    assert (holder_tid, frame["pid"]) in flows


@pytest.mark.extended
def test_zones_have_their_own_track() -> None:
    tracks = get_tracks(export_trace(record_zone_profile()))
    [zones] = [track for name, track in tracks.items() if name.endswith(" zones")]
    assert {name for name, _, _ in zones} == {"update", "physics"}
