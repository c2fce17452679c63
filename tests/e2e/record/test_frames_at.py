"""--frames-at, against the target's own clock."""

import re
from pathlib import Path

import pytest
from support.daemons import get_status, has_exited, start_daemon
from support.games import build_game
from support.marks import mark_extended_except
from support.profiles import get_report, get_report_json, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    assert_refused,
    build_target,
    run_command,
    run_csamp,
    start_process,
)
from support.ticker import build_ticker_target, wait_until

FRAME_COUNT = 120
FRAMES_PER_LOAD = 20  # as in plugin.c
# A hit is between two clock readings, which the target prints to the microsecond.
ROUNDING_MS = 0.005


def build_unmarked_game() -> Path:
    return build_target("games/unmarked.cpp")


def assert_frames_match(profile: Path, target_output: str) -> None:
    entries = [[float(word) for word in line.split()] for line in target_output.splitlines()]
    data = get_report_json("--frames", profile)
    assert data["frames"] == FRAME_COUNT == len(entries) and data["frame_ms"][0] is None
    for ms, start, end in zip(data["frame_ms"][1:], entries, entries[1:]):
        assert end[0] - start[1] - ROUNDING_MS <= ms <= end[1] - start[0] + ROUNDING_MS
    (frame,) = [row for row in data["slow"] if row["frame"] == FRAME_COUNT // 2]
    assert "load_level()" in frame["stack"] and frame["page_faults"] is not None


@pytest.mark.parametrize("mode", mark_extended_except(["main", "thread", "fork"], "thread"))
def test_each_entry_ends_a_frame(mode: str, engine: str) -> None:
    profile, result = record_profile(
        build_unmarked_game(), mode, FRAME_COUNT, options=["--frames-at", "tick"], engine=engine
    )
    assert_frames_match(profile, result.stdout)


@pytest.mark.extended
def test_function_is_found_after_exec() -> None:
    command: list[Argument] = ["sh", "-c", 'sleep 0.1; exec "$@"', "sh", build_unmarked_game()]
    profile, result = record_profile(
        *command, "late", FRAME_COUNT, options=["--frames-at", "Game::tick()"]
    )
    assert_frames_match(profile, result.stdout)


@pytest.mark.extended
def test_function_is_found_in_library() -> None:
    profile, _ = record_profile(
        build_unmarked_game(), "late", FRAME_COUNT, options=["--frames-at", "getppid"]
    )
    assert get_report_json("--frames", profile)["frames"] == FRAME_COUNT


@pytest.mark.extended
def test_function_is_followed_across_reloads() -> None:
    library = build_target("games/plugin.c", ["-DPLUGIN", "-shared", "-fPIC"])
    profile, result = record_profile(
        build_target("games/plugin.c"), library, 2, options=["--frames-at", "end_plugin_frame"]
    )
    assert get_report_json("--frames", profile)["frames"] == 2 * FRAMES_PER_LOAD
    assert re.search("no function has this name so far.*found in plugin", result.stderr, re.DOTALL)


@pytest.mark.extended
def test_loop_beside_breakpoint_is_not_slowed(engine: str) -> None:
    """On a CPU without this effect, the breakpoint stays."""
    _, result = record_profile(
        build_target("games/entry_loop.c"), options=["--frames-at", "run_frame"], engine=engine
    )
    watched_us, reference_us = map(float, result.stdout.split())
    # The effect is a factor of 12 for this loop.
    assert watched_us < 4 * reference_us, result.stderr


@pytest.mark.extended
def test_problem_is_noted_in_last_seconds() -> None:
    options = ["--frames-at", "tick", "--keep-last", "1"]
    profile, result = record_profile(build_unmarked_game(), "hot", 3000, options=options)
    assert "too hot to watch" in result.stderr
    assert "too hot to watch" in " ".join(get_report(profile).split())


@pytest.mark.extended
def test_running_process_is_watched(directory: Path) -> None:
    program = build_unmarked_game()
    with start_process(*AS_ORDINARY_USER, program, "main", FRAME_COUNT) as target:
        wait_until(lambda: Path(f"/proc/{target.pid}/exe").resolve() == program.resolve(), "exec")
        refused = run_csamp("-p", target.pid, "--frames-at", "no_such_name", cwd=directory)
        assert_refused(refused, "no_such_name", "no function with this name")
        # A daemon has set its breakpoints when the command returns.
        with start_daemon(target.pid, directory, "--frames-at", "_ZN4Game4tickEv") as recorder:
            assert "never entered" in get_status(target.pid)["frames"]
            output, _ = target.communicate("\n")
            wait_until(lambda: has_exited(recorder), "the daemon exits")
    assert_frames_match(directory / "profile", output)


@pytest.mark.extended
def test_marked_frames_are_replaced() -> None:
    profile, _ = record_profile(build_game("stutters.c"), options=["--frames-at", "load_texture"])
    assert get_report_json("--frames", profile)["frames"] == 1


def test_ambiguous_name_lists_addresses(directory: Path) -> None:
    program = build_unmarked_game()
    result = run_csamp("run", "--frames-at", "draw", program, "main", 1, cwd=directory)
    symbols = run_command("nm", program).stdout
    addresses = re.findall(r"^0*(\w+) T _Z4draw.$", symbols, re.MULTILINE)
    assert len(addresses) == 2
    assert_refused(result, "ambiguous", r"draw\(int\)", *[rf"unmarked\+0x{a}" for a in addresses])


@pytest.mark.extended
def test_address_selects_function() -> None:
    program = build_unmarked_game()
    (address,) = re.findall(r"(\w+) W _ZN4Game4tickEv", run_command("nm", program).stdout)
    profile, result = record_profile(
        program, "main", FRAME_COUNT, options=["--frames-at", f"unmarked+0x{address}"]
    )
    assert_frames_match(profile, result.stdout)


def test_inlined_function_is_refused(directory: Path) -> None:
    result = run_csamp("run", "--frames-at", "poll_input", build_unmarked_game(), cwd=directory)
    assert_refused(result, "poll_input", "inlined")


def test_locked_perf_event_is_refused(directory: Path) -> None:
    user: list[Argument] = [*AS_ORDINARY_USER, build_ticker_target("without"), "perf"]
    result = run_csamp("run", "--frames-at", "main", "echo", "ran", cwd=directory, user=user)
    assert_refused(result, "--frames-at main: perf_event is refused")


@pytest.mark.extended
@pytest.mark.parametrize(
    "name,mode,status,message",
    [
        ("no_such_name", "main", 125, "no function with this name"),
        ("shut_down", "main", 0, "never entered"),
        ("tick", "hot", 0, "too hot to watch"),
    ],
)
def test_unusable_function_is_reported(
    name: str, mode: str, status: int, message: str, directory: Path
) -> None:
    count = 500 if mode == "hot" else 9
    result = run_csamp(
        "run", "--frames-at", name, build_unmarked_game(), mode, count, cwd=directory
    )
    assert result.returncode == status and message in result.stderr, result.stderr
    assert get_report_json(directory / "profile")["samples"] > 0
    assert message in " ".join(get_report(directory / "profile").split())
