"""Compatibility with profiles from earlier builds. The files in tests/stored never change.

classic.pr0f was recorded from tests/targets/two_loops.c, and v001.pr0f from
tests/targets/games/stutters.c.
"""

from support.games import get_calls_by_name
from support.profiles import get_folded_stacks, get_report_json
from support.programs import ROOT, Argument

STORED = ROOT / "tests" / "stored"
V001 = STORED / "v001.pr0f"


def test_classic_bucket_counts() -> None:
    """The expected counts come from `od -Ad -td4`."""
    arguments: list[Argument] = ["--map", STORED / "classic.nm", STORED / "classic.pr0f"]
    buckets = get_report_json("--addresses", *arguments)["addresses"]
    assert [(int(row["address"], 16), row["name"], row["self_samples"]) for row in buckets] == [
        (0x11F0, "varied", 216),
        (0x1200, "varied", 37),
        (0x1230, "steady", 76),
        (0x1240, "steady", 15),
    ]


def test_v001_samples_names_and_threads() -> None:
    listing = get_report_json(V001)
    assert (listing["samples"], listing["seconds"]) == (196, 0.782593835)
    assert listing["recordings"][0]["ending"] == "complete"
    hottest = get_report_json("--lines", V001)["lines"][0]
    assert (hottest["name"], hottest["location"]) == ("update_world", "busy.h:29")
    assert (hottest["self_samples"], hottest["self_seconds"]) == (70, 0.294685617)
    threads = get_report_json("--threads", V001)["threads"]
    assert (threads[0]["name"], threads[0]["samples"]) == ("stutters", 107)
    assert (len(threads), threads[0]["seconds"]) == (17, 0.450953916)
    stacks = [stack[-2:] for stack, _ in get_folded_stacks("--thread", "saver", V001)]
    assert ["serve", "compress_save"] in stacks


def test_v001_frames_waits_and_zones() -> None:
    frames = get_report_json("--frames", V001)
    assert (frames["frames"], frames["median_ms"], frames["worst_ms"]) == (95, 16.669, 587.178)
    slow = {row["frame"]: row for row in frames["slow"]}
    expected_causes = {20: "cpu", 35: "lock", 50: "wait", 65: "lock", 80: "runqueue"}
    assert {frame: slow[frame]["cause"] for frame in expected_causes} == expected_causes
    assert "compress_save" in slow[35]["holder_stack"] and "load_texture" in slow[50]["stack"]
    assert get_calls_by_name(V001) == {"update": 95, "navmesh": 1}
    assert get_report_json("--zones", V001)["zones"][0]["total_seconds"] == 0.835418899
