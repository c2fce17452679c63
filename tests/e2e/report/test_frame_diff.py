"""--diff --frames, and its gate on the median and p99 frame times."""

import json
from collections.abc import Sequence
from pathlib import Path

import pytest
from support.programs import Argument, Result, get_program, run_command
from support.synthetic import Synthetic


def build_run(frame_ms: float = 16, stutter_count: int = 0, frame_count: int = 400) -> Path:
    """Every run has the same CPU time, and `stutter_count` frames of 50 ms."""
    game = Synthetic().add_samples("main;render", 10)
    for index in range(frame_count):
        game.end_frame(unseen_ms=50 if 0 < index <= stutter_count else frame_ms)
    return game.save_profile()


def run_gate(old: Sequence[Path], new: Sequence[Path], *options: Argument) -> Result:
    old_options = [f"--diff={path}" for path in old]
    command: list[Argument] = [*old_options, "--frames", "--fail-over=10%", *options, *new]
    return run_command(get_program("csamp-report"), *command, check=False)


@pytest.mark.parametrize(
    "old_counts,new_counts,status,verdict",
    [
        ([0], [12], 1, "slower"),
        ([0, 1, 0], [8, 9, 8], 1, "slower"),
        ([12], [0], 0, "faster"),
        ([0], [2], 0, "same"),
        ([0, 0, 0], [0, 30, 0], 0, "same"),
        ([3], [5], 4, "inconclusive"),
        ([0, 20, 0], [20, 0, 20], 4, "inconclusive"),
    ],
)
def test_p99_verdict_allows_for_noise(
    old_counts: list[int], new_counts: list[int], status: int, verdict: str
) -> None:
    old, new = [[build_run(16, count) for count in side] for side in (old_counts, new_counts)]
    result = run_gate(old, new, "--format=json")
    data = json.loads(result.stdout)
    assert (result.returncode, data["verdict"]) == (status, verdict), result.stderr
    assert {row["name"]: row["verdict"] for row in data["frame_times"]} == {
        "median": "same",
        "p99": verdict,
    }
    assert ("p99 frame time went from 16.00 to 50.00 ms" in result.stderr) == (status != 0)


@pytest.mark.parametrize("old_ms,new_ms,status", [(16, 18, 1), (16, 17, 0), (1, 1.2, 1)])
def test_median_is_compared_with_threshold(old_ms: float, new_ms: float, status: int) -> None:
    result = run_gate([build_run(old_ms)], [build_run(new_ms)])
    assert result.returncode == status and "Frame times: slower" in result.stdout
    message = f"median frame time went from {old_ms:.2f} to {new_ms:.2f} ms"
    assert (message in result.stderr) == bool(status)


def test_frames_option_may_precede_diff() -> None:
    path = build_run()
    result = run_command(get_program("csamp-report"), "--frames", "--diff", path, path)
    assert "Frame times: same" in result.stdout


@pytest.mark.parametrize("frame_count,message", [(0, "has no frames"), (5, "at least 10")])
def test_run_without_enough_frames_is_rejected(frame_count: int, message: str) -> None:
    short_run = build_run(frame_count=frame_count)
    result = run_gate([build_run()], [short_run])
    assert result.returncode == 2 and message in result.stderr and str(short_run) in result.stderr
