"""--only, --sort and the hiding of an interpreter's internals, on synthetic profiles."""

import re
from pathlib import Path

import pytest
from support.profiles import get_folded_stacks, get_report, get_report_json
from support.programs import Argument, assert_refused, get_program, run_command
from support.synthetic import INTERPRETER, INTERPRETER_HOST, SCRIPT, Frame, Synthetic


def get_weights(*arguments: Argument) -> dict[str, int]:
    return {";".join(stack): weight for stack, weight in get_folded_stacks(*arguments)}


def make_script_frame(name: str) -> Frame:
    return Frame(name, 7, "/srv/app.py", "/srv/app.py", role=SCRIPT)


def make_interpreter_frame(name: str) -> Frame:
    return Frame(name, module="/usr/bin/python3", role=INTERPRETER)


@pytest.fixture(name="native", scope="module")
def create_native_profile() -> Path:
    profile = Synthetic()
    profile.add_samples(["main", "game_update", Frame("dot", 2, inlined=True), "sqrt"], 40)
    profile.add_samples("main;game_update", 5)
    profile.add_samples(["main", "render", Frame("game_cull", 3, inlined=True)], 30)
    profile.add_samples([Frame("mix", module="/lib/audio.so")], 35, "audio")
    return profile.save_profile()


@pytest.fixture(name="script", scope="module")
def create_script_profile() -> Path:
    start, evaluate = make_interpreter_frame("Py_Main"), make_interpreter_frame("evaluate")
    handle = [start, make_script_frame("serve"), make_script_frame("handle"), evaluate]
    malloc = Frame("malloc", module="/lib/libc.so.6")
    profile = Synthetic().add_samples(handle, 50)
    profile.add_samples([*handle, make_interpreter_frame("list_resize"), malloc], 20)
    profile.add_samples([*handle, Frame("deflate", module="/lib/libz.so.1"), malloc], 10)
    return profile.add_samples([start, make_interpreter_frame("initialize")], 4).save_profile()


def test_only_charges_nearest_matching_caller(native: Path) -> None:
    assert get_weights(native, "--only", "^game_|^main$") == {
        "main;game_update": 45,
        "main": 30,
        "[other]": 35,
    }


def test_only_separates_inlined_frames(native: Path) -> None:
    assert get_weights(native, "--only", "^game_", "--inline") == {
        "game_update": 45,
        "game_cull": 30,
        "[other]": 35,
    }


def test_focus_matches_frames_that_only_removes(native: Path) -> None:
    assert get_weights(native, "--only", "game_", "--focus", "sqrt") == {"game_update": 40}


def test_only_without_match_says_so(native: Path) -> None:
    assert "no function matches --only" in get_report(native, "--only", "absent")


def test_only_applies_to_slow_frames() -> None:
    profile = Synthetic()
    for index in range(20):
        profile.add_samples("main;game_draw", 10)
        if index == 12:
            profile.add_samples("main;game_load;inflate", 50)
        profile.end_frame()
    path = profile.save_profile()
    assert "inflate" in get_report(path, "--frames")
    text = get_report(path, "--frames", "--only", "game_")
    assert "game_load" in text and "inflate" not in text


@pytest.mark.parametrize(
    "view, order, expected",
    [
        ("functions", "self", ["sqrt", "mix", "render"]),
        ("functions", "total", ["main", "game_update", "sqrt"]),
        ("lines", "total", ["main"]),
        ("tree", "total", ["main", "game_update"]),
        ("tree", "self", ["mix", "main", "render"]),
        ("callers", "self", ["sqrt"]),
        ("callers", "total", ["game_update"]),
        ("addresses", "self", ["sqrt", "mix", "render"]),
    ],
)
def test_sort_orders_rows(native: Path, view: str, order: str, expected: list[str]) -> None:
    rows = get_report_json(native, f"--{view}", "--sort", order)[view]
    assert [row["name"] for row in rows[: len(expected)]] == expected


def test_diff_text_shows_the_time_that_it_is_sorted_by() -> None:
    old, new = (
        Synthetic().add_samples("outer;inner", ms).add_samples("other", 50).save_profile()
        for ms in (1000, 3000)
    )
    text = get_report("--diff", old, "--sort", "total", new)
    assert "Total time." in text and re.search(r"slower +\+200\.0% +1\.000 +3\.000 .* outer", text)
    rows = get_report_json("--diff", old, "--sort", "total", new)["functions"]
    [row] = [row for row in rows if row["name"] == "outer"]
    assert (row["new_seconds"], row["new_total_seconds"]) == (0, 3)


def test_sort_orders_modules() -> None:
    profile = Synthetic().add_samples(["main", Frame("mix", module="/lib/audio.so")], 9)
    path = profile.add_samples("main", 1).save_profile()
    for order, expected in (("self", "audio.so"), ("total", "game")):
        assert get_report_json(path, "--modules", "--sort", order)["modules"][0]["name"] == expected


@pytest.mark.parametrize("option, value", [("--sort", "name"), ("--only", "(")])
def test_invalid_value_is_refused(native: Path, option: str, value: str) -> None:
    result = run_command(get_program("csamp-report"), native, option, value, check=False)
    assert_refused(result, option, status=2)


def test_interpreter_time_is_charged_to_script(script: Path) -> None:
    assert get_weights(script) == {
        "serve;handle": 70,
        "serve;handle;deflate;malloc": 10,
        "[interpreter]": 4,
    }
    assert "--interpreter-frames" in get_report(script)


def test_lines_are_those_of_the_script(script: Path) -> None:
    hottest = get_report_json(script, "--lines")["lines"][0]
    assert (hottest["name"], hottest["line"]) == ("handle", 7)


def test_diff_separates_files_and_follows_a_renamed_one() -> None:
    def save_run(sample_counts: dict[str, int]) -> Path:
        profile = Synthetic()
        for path, count in sample_counts.items():
            frame = Frame("load", 7, path, path, role=SCRIPT)
            profile.add_samples([frame, make_interpreter_frame("evaluate")], count)
        return profile.save_profile()

    old = save_run({"/srv/old.py": 900, "/lib/json/__init__.py": 100, "/lib/re/__init__.py": 500})
    new = save_run({"/srv/new.py": 900, "/lib/json/__init__.py": 500, "/lib/re/__init__.py": 100})
    rows = get_report_json("--diff", old, new)["functions"]
    assert {row["module"]: row["verdict"] for row in rows} == {
        "new.py": "same",
        "json/__init__.py": "slower",
        "re/__init__.py": "faster",
    }


def test_interpreter_frames_are_available(script: Path) -> None:
    weights = get_weights(script, "--interpreter-frames")
    assert weights["Py_Main;serve;handle;evaluate;list_resize;malloc"] == 20
    assert get_weights(script, "--only", "list_resize") == {"list_resize": 20, "[other]": 64}
    assert get_report_json(script, "--function", "list_resize")["callers"][0]["name"] == "evaluate"


def test_host_program_keeps_its_own_frames() -> None:
    main, call, evaluate, find_path = (
        Frame(name, role=INTERPRETER_HOST) for name in ("main", "lua_pcall", "execute", "search")
    )
    stack = [main, call, make_script_frame("think"), evaluate, find_path]
    assert get_weights(Synthetic().add_samples(stack, 3).save_profile()) == {"main;think;search": 3}
