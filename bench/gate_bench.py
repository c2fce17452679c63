"""How often --fail-over 10% gives the correct result, with three runs on each side."""

import json
from pathlib import Path

from bench.measure import print_table
from support.profiles import record_profile
from support.programs import build_target, get_program, run_command

COMPARISONS = 20
MILLION_STEPS = 200


def compare_runs(old: list[Path], new: list[Path]) -> tuple[bool, dict[str, str]]:
    """Returns whether the gate failed, and each function's verdict."""
    options = [f"--diff={path}" for path in old] + ["--fail-over=10%", "--format=json"]
    result = run_command(get_program("csamp-report"), *options, *new, check=False)
    assert result.returncode in (0, 1, 4), result.stderr
    rows = json.loads(result.stdout)["functions"]
    return result.returncode != 0, {row["name"]: row["verdict"] for row in rows}


def main() -> None:
    target = build_target("two_loops.c")
    steps = [MILLION_STEPS, MILLION_STEPS, MILLION_STEPS * 13 // 10]
    passed = caught = 0
    for _ in range(COMPARISONS):
        rounds = [
            [record_profile(target, count, MILLION_STEPS)[0] for count in steps] for _ in range(3)
        ]
        old, same, slower = (list(runs) for runs in zip(*rounds))
        passed += not compare_runs(old, same)[0]
        failed, verdicts = compare_runs(old, slower)
        caught += failed and verdicts["varied"] == "slower" and verdicts["steady"] == "same"
    print_table(
        ["comparison", f"correct, of {COMPARISONS}", "target"],
        [
            ["a binary with itself passes", passed, 19],
            ["a function 30% slower fails, and its neighbour is the same", caught, 19],
        ],
    )
