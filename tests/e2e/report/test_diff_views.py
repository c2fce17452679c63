"""--diff with --tree, --lines and --function, on profiles with a known change."""

import csv
import re
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_report, get_report_json
from support.programs import Argument, assert_refused, get_program, run_command
from support.synthetic import Frame, Synthetic


def create_run(sort_ms: int, offset: int = 0, build_id: str = "aa") -> Path:
    """`sort_ms` is the time of one line of `sort` under `physics`. `offset` moves its lines."""
    profile = Synthetic(build_id=build_id)
    for caller, line, ms in [("physics", 12, sort_ms), ("physics", 17, 500), ("render", 10, 800)]:
        profile.add_samples(["main", caller, Frame("sort", line + offset)], ms)
    profile.add_samples(["main", "physics", Frame("sort", 20 + offset), "compare"], 600)
    profile.add_samples("main;walk;walk;walk", 400).add_samples("main;rare", 2)
    return profile.save_profile()


def get_changes(rows: Any, key: str) -> dict[Any, tuple[str, float, float]]:
    return {row[key]: (row["verdict"], row["old_seconds"], row["new_seconds"]) for row in rows}


def test_tree_blames_only_the_path_that_grew() -> None:
    arguments: list[Argument] = ["--diff", create_run(1000), "--tree", create_run(2000)]
    paths = {0: ""}
    rows = get_report_json(*arguments)["tree"]
    for row in rows:
        row["path"] = paths[row["id"]] = f"{paths[row['parent']]}/{row['name']}"
    assert get_changes(rows, "path") == {
        "/main": ("slower", 3.302, 4.302),
        "/main/physics": ("slower", 2.1, 3.1),
        "/main/physics/sort": ("slower", 2.1, 3.1),
        "/main/physics/sort/compare": ("same", 0.6, 0.6),
        "/main/render": ("same", 0.8, 0.8),
        "/main/render/sort": ("same", 0.8, 0.8),
        "/main/walk": ("same", 0.4, 0.4),
        "/main/rare": ("same", 0.002, 0.002),
    }
    text = get_report(*arguments)
    assert re.search(r"slower +\+47\.6% +2\.100 +3\.100 .* \+ physics\n", text), text
    assert "rare" not in text


def test_lines_are_averaged_over_runs_with_the_change_first() -> None:
    old: list[Argument] = ["--diff", create_run(900), "--diff", create_run(1100)]
    rows = get_report_json("--lines", *old, create_run(3000), create_run(3000))["lines"]
    assert get_changes(rows[:1], "line") == {12: ("slower", 1, 3)}
    assert {row["verdict"] for row in rows[1:]} == {"same"}


@pytest.mark.parametrize("offset", [0, 5, -2])
def test_lines_follow_a_function_that_moved_in_a_rebuild(offset: int) -> None:
    new = create_run(2000, offset, build_id="bb")
    rows = get_report_json("--lines", "--diff", create_run(1000), new)["lines"]
    rows = [row for row in rows if row["name"] == "sort"]
    assert get_changes(rows, "old_line") == {
        12: ("slower", 1, 2),
        17: ("same", 0.5, 0.5),
        10: ("same", 0.8, 0.8),
    }
    assert {row["line"] - row["old_line"] for row in rows} == {offset}


def test_lines_of_one_build_are_not_moved() -> None:
    old, new = (Synthetic().add_samples([Frame("sort", n)], 900).save_profile() for n in (3, 4))
    rows = get_report_json("--lines", "--diff", old, new)["lines"]
    assert get_changes(rows, "line") == {3: ("faster", 0.9, 0), 4: ("slower", 0, 0.9)}


def test_function_compares_callers_callees_and_lines() -> None:
    arguments: list[Argument] = ["--function", "sort", "--diff", create_run(1000), create_run(2000)]
    report = get_report_json(*arguments)
    assert get_changes(report["functions"], "name") == {"sort": ("slower", 2.9, 3.9)}
    assert get_changes(report["self"], "name") == {"sort": ("slower", 2.3, 3.3)}
    assert get_changes(report["callers"], "name") == {
        "physics": ("slower", 2.1, 3.1),
        "render": ("same", 0.8, 0.8),
    }
    assert get_changes(report["callees"], "name") == {"compare": ("same", 0.6, 0.6)}
    assert [row["line"] for row in report["lines"] if row["verdict"] != "same"] == [12]
    rows = list(csv.DictReader(get_report("--format=csv", *arguments).splitlines()))
    assert [row["section"] for row in rows if row["verdict"] == "slower"] == [
        "callers",
        "functions",
        "self",
        "lines",
    ]


def test_function_that_only_the_old_run_has() -> None:
    old, new = (Synthetic().add_samples(f"main;{name}", 900).save_profile() for name in "xy")
    report = get_report_json("--diff", old, "--function", "x", new)
    assert get_changes(report["functions"], "name") == {"x": ("faster", 0.9, 0)}


@pytest.mark.parametrize(
    "options, message",
    [
        ("--function absent", "no sample is in a function named"),
        ("--tree --lines", "different views"),
        ("--threads", "different views"),
        ("--tree --format html", "has no --tree view"),
    ],
)
def test_invalid_combination_is_refused(options: str, message: str) -> None:
    profile = create_run(1000)
    command: list[Argument] = [get_program("csamp-report"), "--diff", profile, *options.split()]
    assert_refused(run_command(*command, profile, check=False), message, status=2)


def test_fail_over_applies_in_every_view() -> None:
    command: list[Argument] = [get_program("csamp-report"), "--tree", "--fail-over=10%", "--diff"]
    assert run_command(*command, create_run(1000), create_run(2000), check=False).returncode == 1
