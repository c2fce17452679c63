"""Every sample-selection option, with every view and format."""

import csv
import functools
import gzip
import io
import json
from pathlib import Path

import pytest
from support.browsing import create_small_profile, record_zone_profile
from support.games import build_game
from support.profiles import get_report, get_report_json, get_seconds_by_function, record_profile
from support.programs import Argument, Result, assert_refused, get_program, run_command
from support.synthetic import Synthetic

SAMPLED_VIEWS = """--functions --tree --callers --function=physics --lines --addresses --threads
    --modules""".split()
EXPORTS = "folded pprof speedscope perf-script chrome callgrind html".split()
# Options that select nothing, and the expected message of each.
EMPTY_SELECTIONS = {
    "--thread=nosuch": "no thread has the name or ID 'nosuch'",
    "--from=1000": "earlier --from",
    "--focus=nosuch": "check the patterns",
    "--ignore=.": "check the patterns",
}


@functools.cache
def create_game_profile() -> Path:
    """Frame 4 is slow from CPU time and frame 7 from a blocked write. A second thread runs mix."""
    profile = Synthetic().add_samples("start;mix", 200, thread="audio")
    for number in range(1, 11):
        if number == 7:
            profile.add_wait("main;save", 30, "write")
        profile.add_samples("main;physics", 10)
        if number == 4:
            profile.add_samples("main;load", 40)
        profile.end_frame()
    return profile.save_profile()


@functools.cache
def record_instrumented_profile() -> Path:
    return record_profile(build_game("counted.c", "-finstrument-functions"), 3)[0]


def get_profile_for_view(view: str) -> Path:
    return (
        record_instrumented_profile()
        if view == "--calls"
        else record_zone_profile()
        if view.startswith("--zone")
        else create_game_profile()
    )


def run_report(*arguments: Argument) -> Result:
    return run_command(get_program("csamp-report"), *arguments, check=False)


@pytest.mark.parametrize(
    "view", [*SAMPLED_VIEWS, "--frames", "--zones", "--zone=update", "--calls"]
)
def test_every_view_diagnoses_empty_selection(view: str) -> None:
    path = get_profile_for_view(view)
    keys = get_report_json(view, path).keys()
    for option, cause in EMPTY_SELECTIONS.items():
        assert_refused(run_report(view, option, path), "match the selection", cause, status=2)
        results = [run_report(view, option, f"--format={style}", path) for style in ("json", "csv")]
        assert all(r.returncode == 0 and r.stderr.count(cause) == 1 for r in results), results
        data = json.loads(results[0].stdout)
        assert data.keys() == keys and cause in data["notes"][0]
        filled = {key for key, value in data.items() if value and isinstance(value, list)}
        assert filled == {"recordings", "notes"}
        assert len(list(csv.reader(io.StringIO(results[1].stdout)))) == 1


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_diagnoses_empty_selection(export: str, directory: Path) -> None:
    for option, cause in EMPTY_SELECTIONS.items():
        result = run_report(
            option, "--format", export, "-o", directory / "out", create_game_profile()
        )
        assert result.returncode == 0 and result.stderr.count(cause) == 1
        content = (directory / "out").read_bytes()
        assert b"physics" not in (gzip.decompress(content) if export == "pprof" else content)


def test_tui_and_diff_reject_empty_selection() -> None:
    for option, cause in EMPTY_SELECTIONS.items():
        assert_refused(run_report("--tui", option, create_game_profile()), cause, status=2)
        assert_refused(
            run_report("--diff", create_game_profile(), option, create_game_profile()),
            "check the selection",
            status=2,
        )


@pytest.mark.parametrize("view", ["--frames", "--zones", "--zone=update", "--calls"])
def test_json_notes_report_missing_view_data(view: str) -> None:
    assert "the profile has no" in get_report_json(view, create_small_profile())["notes"][0]


def test_unknown_zone_is_rejected_before_output() -> None:
    for style in ("text", "json"):
        result = run_report("--zone=nosuch", "--to=100", f"--format={style}", record_zone_profile())
        assert_refused(result, "no zone 'nosuch'", status=2)


def test_unknown_thread_among_valid_threads_logs_warning() -> None:
    result = run_report("--thread=audio", "--thread=mian", create_game_profile())
    assert "mix" in result.stdout and result.stderr.count("'mian'") == 1


def test_empty_frame_and_zone_views_report_cause() -> None:
    assert_refused(
        run_report("--slow-frames", "--budget=99", create_game_profile()), "over 99.00 ms", status=2
    )
    assert_refused(
        run_report("--frames", "--thread=audio", create_game_profile()), "no frames match", status=2
    )
    assert_refused(
        run_report("--zones", "--to=0.00001", record_zone_profile()), "once a second", status=2
    )
    assert "once a second" in get_report("--zones", "--to=100", record_zone_profile())


@pytest.mark.parametrize(
    "options, frames",
    [
        ("--focus=load", [4]),
        ("--focus=save", [7]),
        ("--focus=physics --ignore=load|save", [1, 2, 3, 5, 6, 8, 9, 10]),
        ("--ignore=mix", list(range(1, 11))),
        ("--slow-frames --ignore=save", [4]),
        ("--frame=5", [5]),
    ],
)
def test_patterns_select_entire_frames(options: str, frames: list[int]) -> None:
    listing = get_report("--frames", "--format=csv", *options.split(), create_game_profile())
    assert [int(row["frame"]) for row in csv.DictReader(io.StringIO(listing))] == frames
    data = get_report_json("--frames", *options.split(), create_game_profile())
    assert data["worst_ms"] == max({4: 50, 7: 40}.get(frame, 10) for frame in frames)


def test_slow_frames_of_one_profile_select_nothing_in_another() -> None:
    other = Synthetic(build_id="07").add_samples("start;idle", 300, thread="audio").save_profile()
    expected = {"mix": 0.09, "load": 0.04, "physics": 0.02}
    for paths in (
        [create_game_profile()],
        [other, create_game_profile()],
        [create_game_profile(), other],
    ):
        found = get_seconds_by_function("--slow-frames", *paths)
        assert {name: seconds for name, seconds in found.items() if seconds} == expected


def test_long_zone_names_hide_first_and_min_columns() -> None:
    assert "first" in get_report("--zones", record_zone_profile()).split()
    profile = record_profile(build_game("long_name.c"))[0]
    listing = get_report("--zones", profile)
    assert listing.count("rebuild_the_navigation_mesh") == 2 and "--zone NAME" in listing
    assert "first" in get_report("--zone=rebuild_the_navigation_mesh", profile).split()


def test_mostly_off_cpu_listing_suggests_cpu_option() -> None:
    path = (
        Synthetic(wall=True)
        .add_samples("main", 10)
        .add_wait("idle", 90, "futex", thread="pool")
        .save_profile()
    )
    assert "--cpu excludes" in get_report("--all-threads", path)
    assert "--cpu" not in get_report("--cpu", path) + get_report("--thread=main", path)


def test_patterns_select_calls_by_ancestor_names() -> None:
    def get_call_names(*options: str) -> list[str]:
        return [
            row["name"]
            for row in get_report_json("--calls", *options, record_instrumented_profile())["calls"]
        ]

    assert get_call_names("--focus=catch_jump") == ["catch_jump", "throw_back"]
    assert get_call_names("--focus=series", "--ignore=leaf") == ["fibonacci"] * 5
