"""csamp-report --tui, in tmux."""

import os
import re
import shutil
import signal
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.browsing import (
    THREAD_COUNT,
    create_classic_profile,
    create_small_profile,
    record_slow_frames,
    create_large_profile,
    record_zone_profile,
)
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    build_target,
    get_program,
    run_command,
    start_process,
)
from support.synthetic import Frame, Synthetic
from support.terminal import open_terminal
from support.tmux import Pane, open_tmux_pane

# The line below the horizontal rule describes the row at the cursor.
CURSOR = r"^─+\n "


@pytest.fixture
def pane() -> Iterator[Pane]:
    with open_tmux_pane() as new_pane:
        yield new_pane


def start_browser(pane: Pane, *arguments: Argument) -> None:
    pane.start_command(*AS_ORDINARY_USER, get_program("csamp-report"), "--tui", *arguments)
    pane.wait_for_match(CURSOR)


def get_browser_pid(pane: Pane) -> int:
    shell = pane.get_variable("pane_pid")
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


def test_requires_a_terminal() -> None:
    result = run_command(get_program("csamp-report"), "--tui", create_small_profile(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and "needs a terminal" in result.stderr


def test_draws_and_exits_on_a_pseudoterminal(directory: Path) -> None:
    command: list[Argument] = [
        "env",
        "TERM=xterm",
        get_program("csamp-report"),
        "--tui",
        create_small_profile(),
    ]
    with open_terminal(*command, cwd=directory) as session:
        session.wait_for_match(r"1000 samples(?s:.*)physics(?s:.*)q quit")
        session.send_keys("?")
        session.wait_for_match("collapse")
        session.send_keys("q")
        assert session.process.wait(timeout=20) == 0


@pytest.mark.extended
@pytest.mark.parametrize("order, tab, first", [("self", "2", "mix"), ("total", "3", "update")])
def test_sort_option_orders_the_trees(pane: Pane, order: str, tab: str, first: str) -> None:
    profile = Synthetic().add_samples("update;draw", 50).add_samples("update", 10)
    start_browser(pane, "--sort", order, profile.add_samples("mix", 30).save_profile())
    pane.send_keys(tab)
    pane.wait_for_match(rf"function, then .*\n.* {first}$")


@pytest.mark.extended
def test_function_list_sorts_and_opens_details(pane: Pane) -> None:
    start_browser(pane, create_small_profile())
    pane.wait_for_match(r"1000 samples, 1\.000 s CPU")
    pane.wait_for_match(r"40\.0% +0\.400 +40\.0% +physics +game\n +30\.0% +0\.300 +30\.0% +walk")
    pane.send_keys("Down", "Enter")
    pane.wait_for_match(
        r"Called by\n +66\.7% .* update .*\n +66\.7% .* visit .*\n +33\.3% +0\.100 .* draw"
    )
    pane.wait_for_match(r"Calls\n +66\.7% +0\.200 +20\.0% +visit")
    pane.send_keys("Down", "Enter")
    pane.wait_for_match(r"Calls\n +66\.7% +0\.400 +40\.0% +physics")
    pane.send_keys("Left", "Escape")
    pane.wait_for_match(rf"by self time(?s:.*){CURSOR}walk$")
    pane.send_keys("s")
    pane.wait_for_match(r"by total time\n +0\.0% +0\.000 +90\.0% +main")
    pane.send_keys("4")
    pane.wait_for_match(r"40\.0% +0\.400 +40\.0% +game\.c:3 +physics")


@pytest.mark.extended
def test_arrow_keys_navigate_trees(pane: Pane) -> None:
    start_browser(pane, create_small_profile())
    for key, path in [
        ("2", "90.0%  main"),
        ("Right", "60.0%  main > update"),
        ("Right", "40.0%  main > update > physics"),
        ("Down", "20.0%  main > update > walk"),
        ("Left", "60.0%  main > update"),
        ("Down", "30.0%  main > draw"),
        ("Up", "60.0%  main > update"),
        ("3", "40.0%  physics"),
        ("Right", "40.0%  physics < update"),
        ("End", "10.0%  inflate"),
    ]:
        pane.send_keys(key)
        pane.wait_for_match(f"{CURSOR}{re.escape(path)}$")


@pytest.mark.extended
def test_search_expands_tree_and_wraps(pane: Pane) -> None:
    start_browser(pane, create_small_profile())
    pane.send_keys("2", "Space", "/", "WALx", "BSpace", "Enter")
    for key, path in [("n", "update > walk"), ("N", "update > walk > visit > walk")]:
        pane.wait_for_match(f"{CURSOR}20.0%  main > {path}$")
        pane.send_keys(key)
    pane.send_keys("N")
    pane.wait_for_match(f"{CURSOR}10.0%  main > draw > walk$")
    pane.send_keys("/", "a", "l", "Enter")
    pane.wait_for_match(f"{CURSOR}20.0%  main > update > walk$")
    pane.send_keys("/", "quux", "Enter")
    pane.wait_for_match("No match for 'quux'")


@pytest.mark.extended
def test_thread_function_and_inline_filters(pane: Pane) -> None:
    start_browser(pane, create_small_profile())
    pane.send_keys("5", "Down", "Enter")
    pane.wait_for_match(
        r"100 samples.* thread loader(?s:.*)100\.0% +0\.100 +100\.0% +inflate +libz\.so"
    )
    pane.send_keys("a", "/", "walk", "Enter", "f")
    pane.wait_for_match(r"300 samples.* focus walk")
    pane.send_keys("a", "i")
    pane.wait_for_match(r"40\.0% +0\.400 +40\.0% +dot")


@pytest.mark.extended
def test_focus_escapes_regex_metacharacters(pane: Pane) -> None:
    name = "operator[](int*, a|b)"
    start_browser(
        pane,
        Synthetic()
        .add_samples([name], 30)
        .add_samples(["b)"], 20)
        .add_samples([f"my_{name}"], 10)
        .save_profile(),
    )
    pane.send_keys("f")
    pane.wait_for_match(" 30 samples")


@pytest.mark.extended
def test_help_lists_keys_and_notes(pane: Pane) -> None:
    start_browser(
        pane,
        Synthetic()
        .add_samples("main", 10)
        .add_note("the clock " + "drifted " * 20 + "far")
        .save_profile(),
    )
    pane.wait_for_match(r"Note \(\? for all\): the clock")
    pane.send_keys("?")
    pane.wait_for_match(r"Space +expand or collapse(?s:.*)drifted far")
    pane.send_keys("?")
    pane.wait_for_match("by self time")


@pytest.mark.extended
def test_names_are_escaped_and_wide_characters_align(pane: Pane) -> None:
    names = ["関数" * 40, "e\u0301" * 9, "\x1b]2;owned\x07\x1b[2J", "bad\udcff\n%s%n"]
    profile = Synthetic(command="\x1b]2;owned\x07")
    for name in names:
        profile.add_samples([Frame(name, file=f"/{name}.c")], 10, thread=name)
    start_browser(pane, profile.save_profile())
    screen = pane.wait_for_match(r"\\x1b\]2;owned\\x07\\x1b\[2J(?s:.*)bad\\xff\\x0a%s%n").string
    rows = [row for row in screen.splitlines() if row.endswith(" game")]
    widths = {
        sum((unicodedata.east_asian_width(c) == "W") + (not unicodedata.combining(c)) for c in row)
        for row in rows
    }
    assert len(rows) == len(names) and len(widths) == 1
    for key, heading in zip("2345", ["what it calls", "its callers", "  line$", "  thread$"]):
        pane.send_keys(key)
        pane.wait_for_match(rf"{heading}(?s:.*)bad\\xff")
    pane.send_keys("1", "Down", "/", "数関数", "BSpace", "Enter")
    pane.wait_for_match(f"{CURSOR}関数")
    assert "owned" not in pane.get_variable("pane_title")


@pytest.mark.extended
def test_handles_any_window_size(pane: Pane) -> None:
    start_browser(pane, create_small_profile())
    for columns, lines in [(1, 1), (9, 3), (20, 7)]:
        pane.run_tmux("resize-window", "-x", columns, "-y", lines)
        pane.send_keys(*"2l3l45671", "Enter", "?", "?", "/", "a", "Enter")
    pane.send_keys("2", "Home")
    pane.run_tmux("resize-window", "-x", 150, "-y", 40)
    screen = pane.wait_for_match(r"^─{150}\n 90\.0%  main$").string
    assert "━━━━━━━━━  - main" in screen and "q quit" in screen.splitlines()[39]


@pytest.mark.parametrize("exit_trigger", ["q", "C-c", "SIGTERM", "SIGHUP", "SIGSEGV", "C-z"])
@pytest.mark.extended
def test_terminal_state_is_restored(pane: Pane, exit_trigger: str) -> None:
    settings = ["stty", "-g", "-F", pane.get_variable("pane_tty")]
    before = run_command(*settings).stdout
    start_browser(pane, create_small_profile())
    assert pane.get_variable("alternate_on") == "1" and run_command(*settings).stdout != before
    if exit_trigger.startswith("SIG"):
        os.kill(get_browser_pid(pane), signal.Signals[exit_trigger])
    else:
        pane.send_keys(exit_trigger)
    pane.wait_for_match("status=0" if exit_trigger == "q" else "^ready")
    assert (pane.get_variable("alternate_on"), pane.get_variable("cursor_flag")) == ("0", "1")
    assert run_command(*settings).stdout == before
    if exit_trigger == "C-z":
        pane.send_keys("fg", "Enter")
        pane.wait_for_match(f"{CURSOR}physics")
        pane.send_keys("Down")
        pane.wait_for_match(f"{CURSOR}walk")


@pytest.mark.extended
def test_no_color_disables_colour(pane: Pane) -> None:
    for setting, coloured in [("", True), ("1", False)]:
        pane.start_command(
            "env",
            f"NO_COLOR={setting}",
            get_program("csamp-report"),
            "--tui",
            create_small_profile(),
        )
        pane.wait_for_match(CURSOR)
        assert bool(re.search(r"\x1b\[3[0-7]m", pane.capture_screen("-e"))) == coloured
        pane.send_keys("q")
        pane.wait_for_match("status=0")


@pytest.mark.extended
def test_rejects_terminal_without_cursor_addressing(pane: Pane) -> None:
    for terminal_type in ("dumb", "no-such-terminal"):
        pane.start_command(
            "env",
            f"TERM={terminal_type}",
            get_program("csamp-report"),
            "--tui",
            create_small_profile(),
        )
        pane.wait_for_match("cannot draw on this terminal type.*\nstatus=2")
        pane.send_keys("clear; echo next", "Enter")
        pane.wait_for_match("^next")


@pytest.mark.extended
def test_deep_stacks_and_many_threads(pane: Pane) -> None:
    start_browser(pane, create_large_profile())
    pane.send_keys("2", "/", "bottom", "Enter")
    pane.wait_for_match(rf" bottom\n(?s:.*){CURSOR}50\.0%  .* ping > pong > bottom$")
    pane.send_keys("Enter")
    pane.wait_for_match(r"Called by\n +100\.0% .* pong")
    pane.send_keys("5", "End")
    pane.wait_for_match(f"{CURSOR}worker-{THREAD_COUNT - 1}$")


@pytest.mark.extended
def test_classic_profile_shows_sample_counts(pane: Pane) -> None:
    start_browser(pane, create_classic_profile())
    pane.wait_for_match(r"400 samples\n(?s:.*) samples .*\n +75\.0% +300 ")


@pytest.mark.extended
def test_slow_frames_and_zones(pane: Pane) -> None:
    start_browser(pane, record_slow_frames())
    pane.send_keys("7")
    pane.wait_for_match(r"Causes, by time lost(?s:.*) frames? .* cpu: computed in rebuild_navmesh")
    pane.send_keys("/", "compress_save", "Enter", "Enter")
    pane.wait_for_match(r"Frame 35 took(?s:.*)lock: ")
    pane.send_keys("End", "/", "compress_save", "Enter")
    pane.wait_for_match(f"{CURSOR}compress_save")
    pane.send_keys("f")
    pane.wait_for_match(r" frame 35(?s:.*)by self time")
    pane.send_keys("q")
    pane.wait_for_match("status=0")
    start_browser(pane, record_zone_profile())
    pane.send_keys("6")
    pane.wait_for_match(r" 250 .* - update\n.* 750 .* physics")


@pytest.mark.extended
def test_live_reload_preserves_cursor(pane: Pane, directory: Path) -> None:
    path, switch, target = directory / "profile", directory / "switch", directory / "phases"
    shutil.copy(build_target("phases.c"), target)
    with start_process(get_program("csamp"), "run", "-o", path, target, switch) as recorder:
        while (
            "run_early_loop"
            not in run_command(get_program("csamp-report"), path, check=False).stdout
        ):
            assert recorder.poll() is None
            time.sleep(0.1)
        pane.start_command(get_program("csamp-report"), "--tui", path)
        pane.wait_for_match(r"recording(?s:.*)run_early_loop")
        pane.send_keys("2", "/", "early", "Enter")
        samples = pane.wait_for_match(rf"(\d+) samples(?s:.*){CURSOR}.* main > run_early_loop$")[1]
        pane.wait_for_match(rf" (?!{samples} )\d+ samples")
        # The symbol cache already has the executable open, so reloads do not need its path.
        target.unlink()
        switch.touch()
        pane.wait_for_match(
            rf" run_late_loop\n(?s:.*) run_early_loop\n(?s:.*){CURSOR}.* main > run_early_loop$"
        )
        switch.unlink()
        assert recorder.wait() == 0
    pane.wait_for_match(rf"s CPU$(?s:.*){CURSOR}.* main > run_early_loop$")
