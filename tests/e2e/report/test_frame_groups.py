"""The summary of slow frames, their kind of CPU time, and growth by subtree and module."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_report, get_report_json
from support.synthetic import Frame, Synthetic, Usage

FrameWriter = Callable[[Synthetic], object]
TYPICAL_USAGE = Usage(cpu_ms=10, kernel_ms=1, page_faults=4)
NANOSLEEP = Frame("clock_nanosleep", module="/lib/libc.so.6")


def build_profile(*slow_frames: FrameWriter) -> Path:
    """Each of `slow_frames` ends one frame, and follows four typical frames of 16 ms."""
    game = Synthetic()
    for add_slow_frame in slow_frames:
        for _ in range(4):
            game.add_samples("main;render", 10).add_wait("main;present", 6, "poll")
            game.end_frame(usage=TYPICAL_USAGE)
        add_slow_frame(game.add_samples("main;render", 10))
    return game.save_profile()


def get_slow_frame(add_slow_frame: FrameWriter) -> Any:
    (frame,) = get_report_json("--frames", build_profile(add_slow_frame))["slow"]
    return frame


def make_cpu_frame(function: str, ms: int) -> FrameWriter:
    return lambda game: game.add_samples(f"main;{function}", ms).end_frame()


def make_sleeping_frame(function: str, ms: int) -> FrameWriter:
    return lambda game: game.add_wait(["main", function, NANOSLEEP], ms, "nanosleep").end_frame()


def test_groups_are_ordered_by_total_lost_time() -> None:
    profile = build_profile(
        make_cpu_frame("load_level", 56),
        *[make_cpu_frame("find_path", ms) for ms in (26, 36, 26)],
        make_sleeping_frame("fetch", 36),
        make_sleeping_frame("retry", 26),
    )
    groups = get_report_json("--frames", profile)["groups"]
    assert [(row["function"], row["frames"], row["lost_ms"]) for row in groups] == [
        ("find_path", [10, 15, 20], 70),
        ("load_level", [5], 50),
        ("fetch", [25], 30),
        ("retry", [30], 20),
    ]
    assert (groups[0]["worst_frame"], groups[0]["count"], groups[2]["cause"]) == (15, 3, "wait")
    assert "cpu: computed in find_path\n  70.0 ms in 3 frames: 10, 15, 20\n" in get_report(
        "--frames", profile
    )


def test_full_list_requires_top_0() -> None:
    profile = build_profile(*[make_cpu_frame("find_path", 30)] * 40)
    text = get_report("--frames", profile)
    assert text.count("\nframe ") == 1 and "(39 more; --top 0 lists them all)" in text
    assert get_report("--frames", "--top", 0, profile).count("\nframe ") == 40
    assert get_report("--frames", "--top", 3, profile).count("\nframe ") == 3
    assert len(get_report_json("--frames", profile)["slow"]) == 40


@pytest.mark.parametrize(
    "usage,kind",
    [
        (Usage(50, 0, 4), "user"),
        (Usage(50, 10, 300), "user"),
        (Usage(50, 40, 4), "kernel"),
        (Usage(50, 40, 24000), "page_faults"),
    ],
)
@pytest.mark.parametrize("sampled_ms", [40, 2])
def test_counters_give_kind_of_cpu_time(usage: Usage, kind: str, sampled_ms: int) -> None:
    frame = get_slow_frame(
        lambda game: game.add_samples("main;spawn", sampled_ms).end_frame(
            unseen_ms=40 - sampled_ms, usage=usage
        )
    )
    assert (frame["cause"], frame["cpu_kind"], frame["stack"][-1]) == ("cpu", kind, "spawn")
    assert (frame["cpu_ms"], frame["extra_ms"], frame["unobserved_ms"]) == (50, 40, 0)
    assert (frame["kernel_ms"], frame["page_faults"]) == (usage.kernel_ms, usage.page_faults)
    assert (frame["typical_kernel_ms"], frame["typical_page_faults"]) == (1, 4)


def test_frame_without_counters_has_null_usage() -> None:
    frame = get_slow_frame(lambda game: game.add_samples("main;spawn", 30).end_frame(unseen_ms=5))
    assert [frame[key] for key in ("kernel_ms", "page_faults", "cpu_kind")] == [None] * 3
    assert (frame["ms"], frame["cpu_ms"], frame["unobserved_ms"]) == (45, 40, 5)


def test_parts_and_growth_do_not_exceed_frame() -> None:
    def add_overweight_samples(game: Synthetic) -> None:
        game.add_samples("main;spawn", 70, samples=30).end_frame(unseen_ms=-40)

    frame = get_slow_frame(add_overweight_samples)
    assert (frame["ms"], frame["cpu_ms"], frame["grew"][0]["ms"]) == (40, 40, 35)


def test_diffuse_subtrees_are_one_entry_each() -> None:
    def compile_and_load(game: Synthetic) -> None:
        for index in range(500):
            game.add_samples(f"main;draw;compile;pass_{index % 2};step_{index}", 1)
        for index in range(200):
            game.add_samples(f"main;load;decode_{index}", 1)
        game.add_samples("main;sort", 100).end_frame()

    frame = get_slow_frame(compile_and_load)
    assert frame["grew"] == [
        {"name": "compile", "ms": 500, "typical_ms": 0, "scope": "subtree", "functions": 500},
        {"name": "load", "ms": 200, "typical_ms": 0, "scope": "subtree", "functions": 200},
        {"name": "sort", "ms": 100, "typical_ms": 0},
    ]
    assert frame["stack"] == ["main", "draw", "compile"]


def test_diffuse_growth_without_common_caller_is_attributed_to_module() -> None:
    def compile_shader(game: Synthetic) -> None:
        for index in range(60):
            game.add_samples(["[truncated]", Frame(f"pass_{index}", module="/lib/libLLVM.so")], 1)
        game.end_frame()

    assert get_slow_frame(compile_shader)["grew"] == [
        {"name": "libLLVM.so", "ms": 60, "typical_ms": 0, "scope": "module", "functions": 60}
    ]
    assert "60 functions in libLLVM.so" in get_report("--frames", build_profile(compile_shader))
