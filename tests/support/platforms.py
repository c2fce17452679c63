"""Assertions on a profile of tests/targets/ticker/quarters.c, shared by all architectures."""

from pathlib import Path

from support.profiles import get_folded_stacks, get_seconds_by_function
from support.ticker import compute_deviation, parse_target_metrics


def assert_shares_match(profile: Path, output: str, points: float) -> None:
    expected_seconds = {
        name: parse_target_metrics(output)[name]
        for name in ("spin_three_quarters", "spin_one_quarter")
    }
    measured = get_seconds_by_function(profile, key="total_seconds")
    assert compute_deviation(expected_seconds, measured).points <= points, (
        expected_seconds,
        measured,
    )


def assert_stacks_are_complete(profile: Path) -> None:
    """Asserts that at least 99% of the sampled weight has `main` in its stack."""
    stacks = [
        (stack, weight) for stack, weight in get_folded_stacks(profile) if stack != ["[unsampled]"]
    ]
    under_main = sum(weight for stack, weight in stacks if "main" in stack)
    assert under_main >= 0.99 * sum(weight for _, weight in stacks) > 0, stacks
    assert ["main", "run_round", "spin_one_quarter"] in [stack[-3:] for stack, _ in stacks]


def assert_sleep_is_attributed(profile: Path, output: str) -> None:
    measured = get_seconds_by_function(profile, key="total_seconds")
    assert (
        abs(
            measured["sleep_between_rounds"] / parse_target_metrics(output)["sleep_between_rounds"]
            - 1
        )
        < 0.1
    ), (output, measured)
