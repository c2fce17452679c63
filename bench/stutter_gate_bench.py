"""How often --diff --frames --fail-over 10% gives each exit status, with three runs per side."""

from collections import Counter
from pathlib import Path

from bench.measure import print_table
from support.games import build_game
from support.profiles import record_profile
from support.programs import get_program, run_command

COMPARISONS = 10
STUTTER_INTERVAL = 33
STATUS_HEADINGS = {0: "passes", 4: "inconclusive", 1: "fails"}


def get_gate_status(old: list[Path], new: list[Path]) -> int:
    options = [f"--diff={path}" for path in old] + ["--frames", "--fail-over=10%"]
    result = run_command(get_program("csamp-report"), *options, *new, check=False)
    assert result.returncode in STATUS_HEADINGS, result.stderr
    return result.returncode


def main() -> None:
    target = build_game("paced.c")
    unchanged: Counter[int] = Counter()
    stuttering: Counter[int] = Counter()
    for _ in range(COMPARISONS):
        rounds = [
            [record_profile(target, interval)[0] for interval in (0, 0, STUTTER_INTERVAL)]
            for _ in range(3)
        ]
        old, same, slower = (list(runs) for runs in zip(*rounds))
        unchanged[get_gate_status(old, same)] += 1
        stuttering[get_gate_status(old, slower)] += 1
    print_table(
        ["new build", *STATUS_HEADINGS.values()],
        [
            [name, *(counts[status] for status in STATUS_HEADINGS)]
            for name, counts in (("unchanged", unchanged), ("3% of frames stutter", stuttering))
        ],
    )
