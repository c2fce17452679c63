"""Zones, counted calls and in-game statistics, against the programs' own counts and clocks."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from support.games import build_game, get_calls_by_name, get_zones_by_name
from support.marks import needs_root
from support.profiles import get_report, get_report_json, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    NOBODY,
    Argument,
    build_target,
    get_install_prefix,
    get_program,
    run_command,
    start_process,
)
from support.ticker import list_children

ONE_COUNT = {"outer": 1000, "inner": 7000}
STARTUP = {"before main": 1}


def mark_extended(*values: str) -> Any:
    return pytest.param(*values, marks=pytest.mark.extended)


def record_steps(engine: str, *steps: str) -> Path:
    return record_profile(build_game("zones.c"), *steps, engine=engine)[0]


def get_notes(profile: Path) -> str:
    return "\n".join(get_report_json("--zones", profile)["notes"])


def scale_counts(counts: dict[str, int], factor: int) -> dict[str, int]:
    return {name: count * factor for name, count in counts.items()}


@pytest.mark.parametrize("compiler", ["gcc", mark_extended("clang-22")])
@pytest.mark.parametrize("ordinary", [True, False])
def test_counts_are_exact_including_constructors(
    compiler: str, ordinary: bool, engine: str
) -> None:
    profile, _ = record_profile(
        build_game("zones.c", compiler=compiler), "count", ordinary=ordinary, engine=engine
    )
    assert get_calls_by_name(profile) == {**STARTUP, **ONE_COUNT}
    assert "unbalanced" not in get_notes(profile)


@pytest.mark.parametrize("compiler", ["g++", mark_extended("clang++-22")])
def test_exceptions_close_zones(compiler: str, engine: str) -> None:
    strict = ["-pedantic", "-Wshadow", "-Wold-style-cast", "-Werror"]
    profile, _ = record_profile(build_game("zones.cpp", *strict, compiler=compiler), engine=engine)
    attempts = {"attempt 0": 15, "attempt 1": 15, "stage": 50, "caught": 14}
    assert get_calls_by_name(profile) == {"one": 1, "two": 1, **attempts}
    assert max(row["depth"] for row in get_report_json("--zones", profile)["tree"]) == 1
    assert get_report_json("--frames", profile)["frames"] == 30


@pytest.mark.parametrize("source", ["zones.c", "zones.cpp", "stats.c"])
def test_csamp_disable_removes_all_calls(source: str) -> None:
    flags = ["-DCSAMP_DISABLE", "-O0", "-Werror", f"-I{get_install_prefix() / 'include'}"]
    built = build_target(f"games/{source}", flags)
    assert "csamp" not in run_command("nm", built).stdout
    assert "libcsamp" not in run_command("readelf", "-d", built).stdout
    run_command(built, "count", "start")


def test_zone_times_match_target_clock(engine: str) -> None:
    profile, result = record_profile(build_game("zones.c"), "timed", engine=engine)
    inside, outside = zip(*(map(float, line.split()) for line in result.stdout.splitlines()))
    data = get_report_json("--zones", profile)
    rows = {row["name"]: row for row in data["tree"]}
    physics, step = rows["physics"], rows["step"]
    summaries: dict[str, Any] = {
        "total": sum,
        "min": min,
        "max": max,
        "first": lambda values: values[0],
        "mean": lambda values: sum(values) / 4,
    }
    for key, summary in summaries.items():
        assert (
            summary(inside) * 0.999 <= physics[f"{key}_seconds"] * 1e3 <= summary(outside) * 1.001
        )
    assert physics["parent"] == step["id"]
    assert step["self_seconds"] == pytest.approx(step["total_seconds"] - physics["total_seconds"])
    share = 100 * physics["total_seconds"] / step["total_seconds"]
    assert physics["parent_percent"] == pytest.approx(share, abs=0.01)

    sampled = {(row["zone"], row["name"]) for row in data["functions"]}
    assert {("physics", "solve_contacts"), ("step", "draw_sprites")} <= sampled
    assert not {("step", "solve_contacts"), ("physics", "draw_sprites")} & sampled
    one = get_report_json("--zone", "physics", profile)
    assert [(row["name"], row["calls"]) for row in one["callers"]] == [("step", 4)]
    assert one["callees"] == [] and one["functions"][0]["name"] == "solve_contacts"
    assert [row["name"] for row in get_report_json("--zone", "step", profile)["callees"]] == [
        "physics"
    ]
    assert "solve_contacts" in get_report("--zones", profile)


def test_samples_are_attributed_to_short_zones(engine: str) -> None:
    rows = get_report_json("--zones", record_steps(engine, "short_zones"))["functions"]
    for name in ("spin_tiny", "spin_short", "spin_long"):
        assert {row["zone"] for row in rows if row["name"] == name} == {name}


def test_recursion_is_timed_once(engine: str) -> None:
    zones = get_zones_by_name(record_steps(engine, "recursion"))
    assert [zones[name]["calls"] for name in ("ping", "pong", "descend")] == [6, 5, 50]
    ping, descend, total = (zones[n]["total_seconds"] for n in ("ping", "descend", "recursion"))
    assert min(ping, descend) >= 0.02
    assert ping + descend + zones["recursion"]["self_seconds"] == pytest.approx(total)


def test_calls_past_depth_limit_are_counted(engine: str) -> None:
    profile = record_steps(engine, "deep")
    calls = get_calls_by_name(profile)
    assert (calls["descend"], calls["after deep"]) == (20000, 1)
    assert "[overflow]" in get_notes(profile)
    tree = get_report_json("--zones", profile)["tree"]
    assert [row["depth"] for row in tree if row["name"] == "after deep"] == [0]


def test_each_thread_has_its_own_tree(engine: str) -> None:
    rows = get_report_json("--zones", record_steps(engine, "threads"))["tree"]
    inner = [row for row in rows if row["name"] == "inner"]
    assert [(row["thread"], row["calls"]) for row in inner] == [("worker", 7000)] * 4
    assert len({row["tid"] for row in inner}) == 4


def test_thread_slots_are_reused(engine: str) -> None:
    profile = record_steps(engine, "churn")
    assert get_calls_by_name(profile)["job"] == 6000
    assert max(row["calls"] for row in get_report_json("--zones", profile)["tree"]) == 1


@pytest.mark.parametrize("compiler", ["gcc", mark_extended("clang-22")])
def test_zone_names_are_copied_and_escaped(compiler: str, engine: str) -> None:
    profile, _ = record_profile(build_game("zones.c", compiler=compiler), "names", engine=engine)
    unusual = {"x" * 255: 1, "one": 1, "two": 1, '=\033[2J"\n\\xff': 1, "[unnamed]": 1}
    assert get_calls_by_name(profile) == {
        **STARTUP,
        **unusual,
        **{f"level {i}": 10 for i in range(3)},
    }
    assert "\033" not in get_report("--zones", profile)
    assert ",=" not in get_report("--zones", "--format", "csv", profile)


def test_unbalanced_zones_are_reported_and_closed(engine: str) -> None:
    profile = record_steps(engine, "unbalanced", "jump", "count")
    notes = get_notes(profile)
    assert "no begin" in notes and "'forgotten' was begun and never ended" in notes
    depths = {row["name"]: row["depth"] for row in get_report_json("--zones", profile)["tree"]}
    assert [depths[name] for name in ("guard", "forgotten", "catcher", "outer")] == [0, 1, 0, 0]


def test_forked_child_has_separate_counts(engine: str) -> None:
    rows = get_report_json("--zones", record_steps(engine, "count", "forked"))["tree"]
    assert [row["calls"] for row in rows if row["name"] == "outer"] == [1000, 1000]


def test_exec_preserves_counts_and_closes_open_zones(engine: str) -> None:
    zones = get_zones_by_name(record_steps(engine, "count", "exec"))
    assert (zones["outer"]["calls"], zones["before main"]["calls"]) == (2000, 2)
    assert zones["execing"]["total_seconds"] < 0.9


def test_killed_children_with_empty_environment_are_counted(engine: str) -> None:
    loop = 'for i in 1 2 3 4 5; do env -i "$0" count crash; done; true'
    profile, _ = record_profile("sh", "-c", loop, build_game("zones.c"), engine=engine)
    assert get_calls_by_name(profile) == scale_counts({**STARTUP, **ONE_COUNT, "crashing": 1}, 5)


def test_zones_are_counted_in_signal_handlers(engine: str) -> None:
    calls = get_calls_by_name(record_steps(engine, "signals"))
    assert (calls["outer"], calls["inner"]) == (300 * 1000, 300 * 7000) and calls["alarm"] > 0


def test_corrupt_region_does_not_affect_samples(engine: str) -> None:
    profile, result = record_profile(
        build_game("zones.c"), "corrupt", "count", "frames", "timed", engine=engine
    )
    assert "corrupted" in result.stdout
    assert "overwritten" in get_notes(profile)
    assert "solve_contacts" in get_report(profile)


def test_library_preserves_errno_descriptors_and_environment(engine: str) -> None:
    plain = build_target(
        "games/zones.c", ["-DCSAMP_DISABLE", f"-I{get_install_prefix() / 'include'}"]
    )
    steps = ["print_state", "start", "stop", "dump"]
    expected = run_command(plain, *steps).stdout
    assert run_command(build_game("zones.c"), *steps).stdout == expected
    recorded = record_profile(build_game("zones.c"), "print_state", engine=engine)[1].stdout
    assert recorded == run_command(plain, "print_state").stdout


def test_file_size_limit_does_not_kill_target() -> None:
    limited: list[Argument] = ["sh", "-c", 'ulimit -f 100; exec "$0" "$@"', build_game("zones.c")]
    assert "ulimit -f" in record_profile(*limited, *["timed"] * 3, "count", "sleep")[1].stderr


class Game:
    """A zones.c process that reads its steps from a pipe."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        self.pid = process.pid

    def run_step(self, name: str) -> str:
        """Runs a step, and returns the library's state: "on" or "off"."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(name + "\n")
        self.process.stdin.flush()
        while (line := self.process.stdout.readline().strip()) not in ("on", "off"):
            assert line, "the game has exited"
        return line

    def repeat_until(self, state: str, name: str) -> None:
        deadline = time.monotonic() + 30
        while self.run_step(name) != state:
            assert time.monotonic() < deadline, f"the library never turned {state}"
            time.sleep(0.02)


@contextlib.contextmanager
def start_game(*wrapper: Argument) -> Iterator[Game]:
    with start_process(*wrapper, *AS_ORDINARY_USER, build_game("zones.c")) as process:
        game = Game(process)
        assert game.run_step("count") == "off"
        yield game


@contextlib.contextmanager
def attach_recorder(
    game: Game, engine: str, profile: Path, ordinary: bool = True
) -> Iterator["subprocess.Popen[str]"]:
    user = AS_ORDINARY_USER if ordinary else []
    with start_process(
        *user, get_program("csamp"), "-p", game.pid, "--engine", engine, "-o", profile
    ) as csamp:
        game.repeat_until("on", "nothing")
        yield csamp
        csamp.send_signal(signal.SIGINT)
        csamp.wait(60)


@pytest.mark.parametrize("ordinary", [True, False])
def test_each_attach_enables_and_then_disables_counting(
    directory: Path, ordinary: bool, engine: str
) -> None:
    with start_game() as game:
        for rounds in (1, 2):
            game.run_step("begin")
            with attach_recorder(game, engine, directory / str(rounds), ordinary):
                for step in ["end", "frames"] + ["count"] * rounds:
                    game.run_step(step)
            game.repeat_until("off", "count")
            assert get_calls_by_name(directory / str(rounds)) == scale_counts(ONE_COUNT, rounds)
            assert get_report_json("--frames", directory / str(rounds))["frames"] == 20
            assert "unbalanced" not in get_notes(directory / str(rounds))
        assert "memfd" not in Path(f"/proc/{game.pid}/maps").read_text()


def test_second_recorder_is_rejected(directory: Path, engine: str) -> None:
    with start_game() as game, attach_recorder(game, engine, directory / "first"):
        game.run_step("count")
        counts = 1
        with start_process(
            get_program("csamp"), "-p", game.pid, "-d", 0.5, cwd=directory
        ) as second:
            while second.poll() is None:
                game.run_step("count")
                counts += 1
                time.sleep(0.01)
            assert second.stderr and "another csamp is recording them" in second.stderr.read()
    assert get_calls_by_name(directory / "first") == scale_counts(ONE_COUNT, counts)


def test_counting_ends_when_the_recorder_is_killed(directory: Path, engine: str) -> None:
    with start_game() as game:
        with attach_recorder(game, engine, directory / "first") as csamp:
            game.run_step("count")
            ticker = list_children(csamp.pid)[0]
            os.kill(ticker, signal.SIGKILL)
        game.repeat_until("off", "count")
        with attach_recorder(game, engine, directory / "second"):
            game.run_step("count")
    assert get_calls_by_name(directory / "second") == ONE_COUNT


@needs_root
def test_zones_are_recorded_across_namespaces(directory: Path, engine: str) -> None:
    container = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if run_command(*container, "true", check=False).returncode != 0:
        pytest.skip("this system allows no namespaces")
    with start_game(*container) as game:
        game.pid = list_children(game.pid)[0]
        fds = os.listdir(f"/proc/{game.pid}/fd")
        with attach_recorder(game, engine, directory / "profile", ordinary=False):
            game.run_step("count")
            game.run_step("timed")
        game.repeat_until("off", "count")
        assert os.listdir(f"/proc/{game.pid}/fd") == fds
    data = get_report_json("--zones", directory / "profile")
    assert {(row["tid"], row["calls"]) for row in data["tree"] if row["name"] == "inner"} == {
        (game.pid, 7000)
    }
    assert ("physics", "solve_contacts") in {
        (row["zone"], row["name"]) for row in data["functions"]
    }


def test_target_starts_and_stops_recording(engine: str) -> None:
    steps = (
        "count start count stop threads frames start count count frames stop count frames".split()
    )
    profile, result = record_profile(
        build_game("zones.c"), *steps, options=["--paused"], engine=engine
    )
    assert result.stdout.split() == "start 1 stop 1 start 1 stop 1".split()
    assert get_calls_by_name(profile) == scale_counts(ONE_COUNT, 2), "start clears earlier counts"
    assert get_report_json("--frames", profile)["frames"] == 20


def test_target_requests_dumps(engine: str) -> None:
    steps = "count dump=first count count dump=second".split()
    profile, result = record_profile(build_game("zones.c"), *steps, engine=engine)
    assert result.stdout.split() == "dump 1 dump 1".split()
    assert get_calls_by_name(profile.with_name("first")) == {**STARTUP, **ONE_COUNT}
    assert get_calls_by_name(profile.with_name("second")) == scale_counts(ONE_COUNT, 2)


@needs_root
def test_csamp_dump_to_uses_target_permissions(directory: Path, engine: str) -> None:
    private = directory / "private"
    private.mkdir(mode=0o755)
    steps = [f"dump={private}/dump", f"dump={directory}/dump"]
    _, result = record_profile(
        *AS_ORDINARY_USER, build_game("zones.c"), "count", *steps, ordinary=False, engine=engine
    )
    assert result.stdout.split() == "dump 0 dump 1".split()
    assert os.listdir(private) == [] and (directory / "dump").stat().st_uid == NOBODY


def compute_fibonacci(n: int) -> int:
    return n if n < 2 else compute_fibonacci(n - 1) + compute_fibonacci(n - 2)


def get_expected_calls(n: int) -> dict[str, int]:
    leaves = compute_fibonacci(n + 1)
    once = dict.fromkeys(["main", "series", "catch_jump", "throw_back"], 1)
    return {**once, "leaf": leaves, "fibonacci": 2 * leaves - 1}


@pytest.mark.parametrize(
    "compiler,flag", [("gcc", "-pie"), ("gcc", "-no-pie"), mark_extended("clang-22", "-O0")]
)
def test_counted_calls_are_listed_in_order(compiler: str, flag: str, engine: str) -> None:
    built = build_game("counted.c", "-finstrument-functions", flag, compiler=compiler)
    profile, result = record_profile(built, 12, engine=engine)
    assert get_calls_by_name(profile) == get_expected_calls(12)
    listed = [
        f"{row['depth']} {row['name']}" for row in get_report_json("--calls", profile)["calls"]
    ]
    assert listed == ["0 main", "1 catch_jump", "2 throw_back", *result.stdout.splitlines()]
    assert [row["name"] for row in get_report_json("--zones", "--top", 1, profile)["tree"]] == [
        "main"
    ]


def test_counts_are_exact_past_call_quota(engine: str) -> None:
    profile, _ = record_profile(
        build_game("counted.c", "-finstrument-functions"), 28, engine=engine
    )
    assert get_calls_by_name(profile) == get_expected_calls(28)
    assert "lists only the first" not in get_notes(profile) + get_report(profile)
    data = get_report_json("--calls", "--top", 1, profile)
    assert data["calls"][0]["name"] == "main" and "lists only the first" in data["notes"][0]


def test_functions_are_symbolized_after_immediate_abort(engine: str) -> None:
    built = build_game("counted.c", "-finstrument-functions")
    profile, _ = record_profile(
        "sh", "-c", 'ulimit -c 0; "$0" 13 abort; true', built, engine=engine
    )
    assert get_calls_by_name(profile) == get_expected_calls(13)


def read_statistics(*steps: str) -> tuple[list[float], list[list[str]]]:
    """Returns the percentages that stats.c measured, and the rows printed after each step."""
    shares, *pages = run_command(build_game("stats.c"), *steps).stdout.split("\f")
    for page in pages:
        count, *rows = page.splitlines()
        assert int(count) == len(rows) and page.endswith("\n")
    return [float(share) for share in shares.split()], [page.splitlines()[2:] for page in pages]


def test_statistics_match_target_clock() -> None:
    shares, (total, own) = read_statistics("total", "self")
    names = [row[28:] for row in total]
    assert names == ["[stats]", "  game", "    physics", "      collide", "    render"]
    mean, minimum, maximum, calls = map(float, total[3][1:28].split())
    expected = (sum(shares) / len(shares), min(shares), max(shares), 3)
    assert (mean, minimum, maximum, calls) == pytest.approx(expected, abs=3)
    assert sum(float(row[1:6]) for row in own) == pytest.approx(100, abs=0.5)
    assert float(own[2][1:6]) < float(own[3][1:6]) / 2


def test_statistics_cursor_navigates_tree() -> None:
    moves = "up down down in down in out out up up up"
    _, pages = read_statistics(*moves.split())
    cursors = [next(row[28:].strip() for row in page if row[0] == ">") for page in pages]
    assert cursors[:7] == "[stats] game physics collide collide collide physics".split()
    assert cursors[7:] == ["game", "[stats]", "[stats]", "[stats]"]
    assert [len(page) for page in pages] == [5, 5, 5, 2, 2, 2, 4, 5, 5, 5, 5]


def test_statistics_are_truncated_at_row_boundary() -> None:
    _, pages = read_statistics("1", "40", "120", "off")
    assert [len(page) for page in pages] == [0, 0, 2, 0]


def test_statistics_work_during_recording(engine: str) -> None:
    profile, result = record_profile(build_game("stats.c"), "total", engine=engine)
    assert "collide" in result.stdout
    assert get_calls_by_name(profile)["collide"] == 39
