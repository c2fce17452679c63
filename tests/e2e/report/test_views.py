"""The views of csamp-report, on profiles whose contents are known exactly."""

import csv
import functools
import io
import random
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_folded_stacks, get_report, get_report_json, get_seconds_by_function
from support.programs import IS_ROOT, NOBODY, get_program, run_command
from support.synthetic import Frame, Synthetic

VIEWS = "--functions --tree --callers --lines --addresses --threads --modules".split()
TEMPLATE = (
    "std::_Rb_tree<int, std::pair<int const, std::vector<long, std::allocator<long> > >, "
    "std::less<int> >::_M_insert_unique(std::pair<int const, std::vector<long> > const&)"
)
SPECIAL_NAMES = [
    '=cmd|"x",y',
    "a;b c",
    "\x1b]0;title\x07\x1b[31m",
    "new\nline",
    "\u202eevil",
    "関数" * 40,
]


@functools.cache
def create_game_profile() -> Path:
    """The main thread's events start at 0, 0.5, 0.8 and 0.9 s."""
    return (
        Synthetic()
        .add_samples(["main", "update", Frame("physics", 7)], 500)
        .add_samples("main;update;walk;walk;visit;walk", 300, samples=100)
        .add_samples(
            ["main", Frame("draw", 20), Frame("blend", 3, "/src/blend.h", inlined=True)], 100
        )
        .add_wait("main;draw", 2000, "poll")
        .add_samples(["start", Frame("inflate", module="/lib/libz.so")], 80, thread="loader")
        .add_samples("[kernel]", 20, thread="loader", samples=0)
        .save_profile()
    )


def index_by_name(rows: list[dict[str, Any]], key: str) -> dict[str, Any]:
    return {row["name"]: row[key] for row in rows}


def get_nonzero_seconds(*arguments: Any) -> dict[str, float]:
    return {
        name: seconds for name, seconds in get_seconds_by_function(*arguments).items() if seconds
    }


def test_flat_listing_ranks_by_time_and_counts_recursion_once() -> None:
    listing = get_report_json(create_game_profile())
    rows = listing["functions"]
    assert (listing["samples"], listing["seconds"]) == (780, 1)
    assert [row["name"] for row in rows[:5]] == ["physics", "walk", "draw", "inflate", "[kernel]"]
    assert (
        index_by_name(rows, "total_seconds")["walk"]
        == index_by_name(rows, "self_seconds")["walk"]
        == 0.3
    )
    assert index_by_name(rows, "total_seconds")["main"] == 0.9
    assert index_by_name(rows, "self_samples")["walk"] == 100
    assert index_by_name(rows, "self_samples")["[kernel]"] == 0
    assert index_by_name(rows, "module")["inflate"] == "libz.so"
    assert "30.0% 0.300 30.0% 100 walk game" in " ".join(get_report(create_game_profile()).split())


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--thread loader", {"inflate": 0.08, "[kernel]": 0.02}),
        ("--thread 101 --thread nobody", {"inflate": 0.08, "[kernel]": 0.02}),
        ("--from 0.4 --to 0.55", {"physics": 0.1, "walk": 0.15}),
        ("--focus ^upd", {"physics": 0.5, "walk": 0.3}),
        ("--focus update|start --ignore visit", {"physics": 0.5, "inflate": 0.08}),
        ("--inline --focus blend", {"blend": 0.1}),
    ],
)
def test_selection_applies_to_every_view(options: str, expected: dict[str, float]) -> None:
    arguments = [*options.split(), str(create_game_profile())]
    assert get_nonzero_seconds(*arguments) == expected
    for view in VIEWS:
        rows = get_report_json(view, *arguments)[view[2:]]
        if view == "--callers":
            seconds = [row["total_seconds"] for row in rows if row["depth"] == 0]
        else:
            seconds = [row["seconds" if view == "--threads" else "self_seconds"] for row in rows]
        assert sum(seconds) == pytest.approx(sum(expected.values())), view


@pytest.mark.parametrize("view", VIEWS)
def test_top_limits_every_view_and_csv_matches_json(view: str) -> None:
    assert len(get_report_json(view, "--top", 1, create_game_profile())[view[2:]]) == 1
    rows = get_report_json(view, create_game_profile())[view[2:]]
    table = list(
        csv.DictReader(io.StringIO(get_report(view, "--format", "csv", create_game_profile())))
    )
    assert len(rows) > 1
    assert table == [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]


def get_ms_by_path(rows: list[dict[str, Any]]) -> dict[tuple[str, ...], float]:
    paths: dict[int, tuple[str, ...]] = {0: ()}
    for row in rows:
        paths[row["id"]] = (*paths[row["parent"]], row["name"])
    return {paths[row["id"]]: round(row["total_seconds"] * 1000) for row in rows}


@pytest.mark.parametrize("seed", range(4))
def test_totals_match_reference_on_random_stacks(seed: int) -> None:
    rng = random.Random(seed)
    profile = Synthetic()
    stacks: Counter[tuple[str, ...]] = Counter()
    for _ in range(150):
        stack, ms = tuple(rng.choices("abcde", k=rng.randint(1, 7))), rng.randint(1, 9)
        profile.add_samples([Frame(name, rng.randint(1, 3)) for name in stack], ms)
        stacks[stack] += ms
    path = profile.save_profile()

    def sum_by_key(get_keys: Any) -> dict[Any, int]:
        sums: Counter[Any] = Counter()
        for stack, ms in stacks.items():
            sums.update(dict.fromkeys(get_keys(stack), ms))
        return dict(sums)

    def get_ms_by_name(rows: list[dict[str, Any]]) -> dict[str, int]:
        return {row["name"]: round(row["total_seconds"] * 1000) for row in rows}

    assert get_ms_by_name(get_report_json(path)["functions"]) == sum_by_key(set)
    assert {tuple(stack): weight for stack, weight in get_folded_stacks(path)} == stacks
    tree, callers = (
        get_report_json("--tree", path)["tree"],
        get_report_json("--callers", path)["callers"],
    )
    assert get_ms_by_path(tree) == sum_by_key(lambda s: [s[: i + 1] for i in range(len(s))])
    assert get_ms_by_path(callers) == sum_by_key(
        lambda s: [s[::-1][: i + 1] for i in range(len(s))]
    )
    top_rows = get_report_json("--callers", "--top", 4, path)["callers"]
    assert (
        sorted(get_ms_by_path(top_rows).values()) == sorted(get_ms_by_path(callers).values())[-4:]
    )
    function_view = get_report_json("--function", "c", path)
    assert get_ms_by_name(function_view["callers"]) == sum_by_key(
        lambda s: [a for a, b in zip(s, s[1:]) if b == "c"]
    )
    assert get_ms_by_name(function_view["callees"]) == sum_by_key(
        lambda s: [b for a, b in zip(s, s[1:]) if a == "c"]
    )


def test_tree_shows_total_and_parent_percentages() -> None:
    assert get_report("--tree", create_game_profile()).splitlines()[5:16] == [
        "total  seconds  parent   self  function",
        "90.0%    0.900   90.0%   0.0%  + main",
        "80.0%    0.800   88.9%   0.0%  | + update",
        "50.0%    0.500   62.5%  50.0%  | | + physics",
        "30.0%    0.300   37.5%   0.0%  | | + walk",
        "30.0%    0.300  100.0%   0.0%  | |   visit",
        "30.0%    0.300  100.0%  30.0%  | |   walk",
        "10.0%    0.100   11.1%  10.0%  | + draw",
        " 8.0%    0.080    8.0%   0.0%  + start",
        " 8.0%    0.080  100.0%   8.0%  | inflate",
        " 2.0%    0.020    2.0%   2.0%  + [kernel]",
    ]


def test_text_callers_keep_forks_and_truncate_long_chains() -> None:
    path = (
        Synthetic()
        .add_samples("r;s;t;u;x;e;d;c;b;a", 60)
        .add_samples("y;e;d;c;b;a", 40)
        .save_profile()
    )
    rows = [
        line.split()[-1] for line in get_report("--callers", path).splitlines() if "%  " in line
    ]
    assert "".join(rows) == "abcdexutsy"
    assert " r\n" in get_report("--callers", "--top", 0, path)


def test_inlined_code_has_line_rows_and_optional_function_rows() -> None:
    lines = {
        row["location"]: row for row in get_report_json("--lines", create_game_profile())["lines"]
    }
    assert (lines["blend.h:3"]["name"], lines["blend.h:3"]["self_seconds"]) == ("draw", 0.1)
    assert (lines["game.c:20"]["self_seconds"], lines["game.c:20"]["total_seconds"]) == (0, 0.1)
    assert (["main", "draw", "blend"], 100) in get_folded_stacks("--inline", create_game_profile())
    assert (["main", "draw"], 100) in get_folded_stacks(create_game_profile())
    own = get_report_json("--function", "draw", create_game_profile())["lines"]
    assert [(row["location"], row["self_seconds"]) for row in own] == [("game.c:20", 0.1)]


def test_inlined_and_physical_copies_merge() -> None:
    path = (
        Synthetic()
        .add_samples("main;f", 10)
        .add_samples(["main", Frame("f", inlined=True)], 30)
        .save_profile()
    )
    assert index_by_name(get_report_json("--inline", path)["functions"], "self_samples")["f"] == 40


def test_static_functions_with_equal_names_have_separate_rows() -> None:
    profile = Synthetic()
    for ms, file in enumerate(["/a/one.c", "/a/two.c", "/b/two.c"], 1):
        profile.add_samples(["main", Frame("helper", file=file)], ms)
    path = profile.save_profile()
    assert [row["self_samples"] for row in get_report_json(path)["functions"]] == [3, 2, 1, 0]
    labels = ["helper (/b/two.c)", "helper (/a/two.c)", "helper (one.c)"]
    assert re.findall(r"helper \S+", get_report(path)) == labels
    assert get_report_json("--function", labels[2], path)["functions"][0]["self_seconds"] == 0.001


def test_one_static_function_compiled_twice_is_two_rows() -> None:
    profile = (
        Synthetic()
        .add_samples([Frame("helper", copy=1)], 20)
        .add_samples([Frame("helper", copy=2)], 10)
    )
    stacks = get_folded_stacks(profile.save_profile())
    assert stacks == [(["helper (0x100000)"], 20), (["helper (0x200000)"], 10)]


def test_thread_option_matches_kernel_truncated_name() -> None:
    path = (
        Synthetic()
        .add_samples("a", 10, thread="background-load")
        .add_samples("b", 10, thread="back")
        .save_profile()
    )
    assert get_nonzero_seconds("--thread", "background-loader", path) == {"a": 0.01}


def test_profiles_merge_even_across_rebuilds() -> None:
    paths = [
        Synthetic(build_id=build).add_samples("main;f", 100).save_profile()
        for build in ("aa", "bb")
    ]
    assert index_by_name(get_report_json(*paths)["functions"], "total_samples") == {
        "f": 200,
        "main": 200,
    }
    assert len(get_report_json("--modules", *paths)["modules"]) == 1


def test_wall_time_shows_waits_and_their_states() -> None:
    profile = Synthetic(wall=True).add_samples("main;work", 400).add_wait("main;work", 100)
    path = (
        profile.add_wait("main;nap", 1500, "nanosleep").add_wait("main;starved", 200).save_profile()
    )
    rows = get_report_json(path)["functions"]
    assert get_nonzero_seconds(path) == {"nap": 1.5, "work": 0.5, "starved": 0.2}
    states = {"nap": "blocked", "work": "running", "starved": "runqueue", "main": None}
    assert index_by_name(rows, "state") == states
    assert index_by_name(rows, "system_call")["nap"] == "nanosleep"
    assert index_by_name(rows, "runqueue_seconds")["work"] == 0.1
    assert re.search(
        r"1\.500 .* nap .* in nanosleep\n.* running 80%\n.* for CPU\n", get_report(path)
    )
    assert get_nonzero_seconds("--cpu", path) == {"work": 0.4}
    assert get_nonzero_seconds("--from", 1, "--to", 2.1, path) == {"nap": 1, "starved": 0.1}
    assert get_report_json("--threads", path)["threads"][0]["blocked_seconds"] == 1.5


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_function_view_reads_source_with_bom_and_cr(newline: bytes, directory: Path) -> None:
    source = directory / "hot.c"
    source.write_bytes(b"\xef\xbb\xbfint hot(void) {" + newline * 9001 + b"\tspin();" + newline)
    name = "ns::Engine<int>::hot(int)"
    profile = Synthetic().add_samples(["main", Frame(name, 9002, str(source)), "spin"], 60)
    profile.add_samples(["other", Frame(name, 1, str(source))], 30).add_samples("main;hotter", 500)
    path = profile.add_samples(["main", Frame(name, 99999, str(source))], 10).save_profile()
    lines = get_report_json("--function", "hot", path)["lines"]
    assert [row["source"] for row in lines] == ["spin();", "int hot(void) {", None]
    pattern = r"70\.0% .* main .*other .*Engine<int>::hot.*60\.0% .* spin .*hot.c:9002 +spin\(\);"
    assert re.search(pattern, get_report("--function", "hot", path), re.DOTALL)


@pytest.mark.skipif(not IS_ROOT, reason="only root can read what the target's owner cannot")
def test_root_shows_no_source_that_the_owner_could_not_read(directory: Path) -> None:
    source = directory / "private.c"
    source.write_text("classified\n")
    path = Synthetic(owner=NOBODY).add_samples([Frame("f", 1, str(source))], 10).save_profile()
    source.chmod(0o644)
    assert "classified" in get_report("--function", "f", path)
    source.chmod(0o640)
    assert "classified" not in get_report("--function", "f", path)


def get_display_width(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) == "W" else 1 for char in line)


@functools.cache
def create_special_name_profile(wall: bool = False) -> Path:
    profile = Synthetic(wall, command="./game " + "\x1b[2J argument" * 30).add_note("\x1b[5m" * 50)
    for name in [*SPECIAL_NAMES, TEMPLATE, "bad\udcffbyte"]:
        frame = Frame(name, 12345, f"/src/{name}.c", f"/lib/{name}.so")
        profile.add_samples(["main", frame] * 30, 123456, thread=name, samples=10)
        profile.add_wait(["main", frame], 1e6, "restart_syscall", thread=name)
    return profile.save_profile()


@pytest.mark.parametrize("wall", [False, True])
@pytest.mark.parametrize("view", [*VIEWS, "--function=main", "--function=_M_insert", "--diff"])
def test_text_fits_80_columns_and_escapes_control_characters(view: str, wall: bool) -> None:
    text = get_report(view, *[create_special_name_profile(wall)] * (2 if view == "--diff" else 1))
    assert max(map(get_display_width, text.split("\n"))) <= 80
    assert text.replace("\n", "").isprintable()


def test_long_names_are_truncated_in_text_but_not_json() -> None:
    assert "::_M_insert_unique" in get_report(create_special_name_profile())
    assert "std::_Rb_tree<..>::_M_insert_unique " in get_report(
        Synthetic().add_samples([TEMPLATE], 9).save_profile()
    )
    assert set(get_seconds_by_function(create_special_name_profile())) == {
        *SPECIAL_NAMES,
        TEMPLATE,
        "bad\\xffbyte",
        "main",
    }
    assert get_nonzero_seconds("--focus", TEMPLATE, create_special_name_profile()) == {
        TEMPLATE: 123.456
    }


def test_truncated_names_remain_distinct() -> None:
    profile = Synthetic()
    for element in "Sound", "Texture":
        profile.add_samples([f"Pool<{'Option, ' * 12}{element}>::acquire(int)"], 9)
    profile.add_samples([f"py::score:{'/directory' * 12}/app.py"], 9)
    path = profile.save_profile()
    for text in get_report(path), get_report("--tree", path):
        assert "::acquire(int) [Sound]" in text and "::acquire(int) [Texture]" in text
        assert "py::score:../app.py" in text


def test_names_are_escaped_in_csv_and_folded_stacks() -> None:
    names = [
        row["name"]
        for row in csv.DictReader(
            io.StringIO(get_report("--format=csv", create_special_name_profile()))
        )
    ]
    assert len(names) == 9 and "'" + SPECIAL_NAMES[0] in names and "new\\x0aline" in names
    assert [len(stack) for stack, _ in get_folded_stacks(create_special_name_profile())] == [60] * 8


def test_folded_weights_keep_their_sum_when_rounded() -> None:
    profile = Synthetic()
    for number in range(100):
        profile.add_samples(f"main;short;f{number}", 0.4, samples=1)
    stacks = get_folded_stacks(profile.add_samples("main;long", 60).save_profile())
    assert sum(weight for stack, weight in stacks if "short" in stack) == 40


def test_views_handle_max_stack_depth_with_low_stack_limit() -> None:
    path = Synthetic().add_samples(["ping", "pong"] * 32768, 5).save_profile()
    formats = "folded pprof speedscope chrome callgrind"
    exports = [f"--format={name}" for name in formats.split()]
    for view in [*VIEWS, "--function=ping", *exports]:
        assert run_command(
            "prlimit", "--stack=262144", get_program("csamp-report"), view, path
        ).stdout
    assert get_seconds_by_function(path, key="total_seconds") == {"ping": 0.005, "pong": 0.005}
    assert get_report_json("--callers", path)["callers"][-1]["depth"] == 65535


def test_notes_are_grouped_by_reason() -> None:
    profile = Synthetic().add_samples("main", 10)
    for pid in range(1000):
        profile.add_note(f"tool ({pid}) is not sampled: unsupported ABI", "tool", "unsupported ABI")
    assert get_report_json(profile.add_note("game: zones overflowed").save_profile())["notes"] == [
        *(f"tool ({pid}) is not sampled: unsupported ABI" for pid in range(3)),
        "game: zones overflowed",
        "also in 997 more processes: unsupported ABI",
    ]


def test_notes_report_missing_symbols_and_lost_samples() -> None:
    profile = Synthetic().add_samples(
        ["main", Frame("libfoo.so+0x1a40", module="/lib/libfoo.so")], 100
    )
    path = profile.add_note("used perf").add_note("used perf").save_profile(lost=100, truncated=25)
    text = " ".join(get_report(path).split())
    assert re.search(r"100% of the time has no symbol, in /lib/libfoo.so: .*debug package", text)
    assert "50% of the expected samples" in text and "25.0% of the stacks" in text
    assert "100 at 1000 Hz, 100 lost, 75.0% complete stacks" in text
    assert text.count("used perf") == 1
    assert len(get_report_json(path)["notes"]) == 4
    assert "Note" not in get_report(create_game_profile())
