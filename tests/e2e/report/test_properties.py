"""Invariants of the views and exports, tested on seeded random profiles."""

import json
import random
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_folded_stacks, get_report, get_report_json
from support.programs import Argument
from support.synthetic import Frame, Synthetic

SEEDS = range(4)
# The JSON members that identify a row of each view.
KEYS = {
    "functions": ("module", "name"),
    "lines": ("module", "name", "file", "line"),
    "modules": ("path",),
    "threads": ("name",),
}


def create_random_profile(seed: int, wall: bool) -> tuple[Path, int]:
    """Returns the path and total ms of a profile with recursion, inlining, markers and waits."""
    rng = random.Random(seed)
    profile = Synthetic(wall, build_id=f"{seed:08x}")
    total_ms = 0
    for _ in range(80):
        stack = [Frame("[truncated]")] if rng.random() < 0.1 else []
        for name in rng.choices("abcdef", k=rng.randint(1, 6)):
            module = "/lib/libz.so" if name > "d" else "/opt/game"
            stack.append(Frame(name, rng.randint(1, 3), module=module))
            if rng.random() < 0.3:
                stack.append(Frame("inner", module=module, inlined=True))
        thread, ms = rng.choice(["main", "audio", "loader"]), rng.randint(1, 9)
        if rng.random() < 0.25:
            profile.add_wait(stack, ms, rng.choice(["", "read"]), thread)
            total_ms += ms * wall
        else:
            profile.add_samples(stack, ms, thread, samples=rng.randint(0, ms))
            total_ms += ms
    return profile.save_profile(), total_ms


def get_row_ms(row: dict[str, Any]) -> int:
    return round(1000 * float(row["self_seconds" if "self_seconds" in row else "seconds"]))


def get_ms_by_view(*arguments: Argument) -> dict[str, int]:
    totals = {
        view: sum(map(get_row_ms, get_report_json(f"--{view}", *arguments)[view]))
        for view in (*KEYS, "addresses", "tree")
    }
    callers = get_report_json("--callers", *arguments)["callers"]
    totals["callers"] = round(1000 * sum(r["total_seconds"] for r in callers if not r["depth"]))
    totals["folded"] = sum(weight for _, weight in get_folded_stacks(*arguments))
    script = get_report("--format", "perf-script", *arguments)
    totals["perf-script"] = len(re.findall(r"-clock:$", script, re.MULTILINE))
    speedscope = json.loads(get_report("--format", "speedscope", *arguments))["profiles"]
    per_ms = {"nanoseconds": 1e6, "microseconds": 1e3, "milliseconds": 1, "seconds": 1e-3}
    totals["speedscope"] = round(sum(sum(p["weights"]) / per_ms[p["unit"]] for p in speedscope))
    return totals


@pytest.mark.parametrize("seed", SEEDS)
def test_every_view_and_export_has_the_same_total(seed: int) -> None:
    path, total_ms = create_random_profile(seed, wall=seed % 2 == 1)
    totals = get_ms_by_view(path, *["--inline"] * (seed // 2))
    assert totals == dict.fromkeys(totals, total_ms)


@pytest.mark.parametrize("seed", SEEDS)
def test_selection_and_complement_sum_to_total(seed: int) -> None:
    path, total_ms = create_random_profile(seed, wall=seed % 2 == 1)
    for first, second in [("--focus=^c$", "--ignore=^c$"), ("--to=0.0505", "--from=0.0505")]:
        parts = [get_report_json(option, path)["seconds"] for option in (first, second)]
        assert all(parts) and sum(parts) * 1000 == pytest.approx(total_ms)


@pytest.mark.parametrize("seed", SEEDS)
def test_caller_tree_contains_each_stack_reversed(seed: int) -> None:
    path = create_random_profile(seed, wall=seed % 2 == 1)[0]
    expected: Counter[tuple[str, ...]] = Counter()
    for stack, weight in get_folded_stacks(path):
        for length in range(1, len(stack) + 1):
            expected[tuple(stack[::-1][:length])] += weight
    # A --top limit builds the full inverted tree; --top=0 builds one subtree per function.
    for top in (0, 99999):
        rows = get_report_json("--callers", f"--top={top}", path)["callers"]
        paths: dict[int, tuple[str, ...]] = {0: ()}
        for row in rows:
            paths[row["id"]] = (*paths[row["parent"]], row["name"])
        assert {paths[r["id"]]: round(1000 * r["total_seconds"]) for r in rows} == expected
        assert all(r["parent_percent"] == r["total_percent"] for r in rows if not r["parent"])


def get_ms_by_row(view: str, *paths: Path) -> Counter[Any]:
    rows: Counter[Any] = Counter()
    if view == "folded":
        for stack, weight in get_folded_stacks(*paths):
            rows[tuple(stack)] += weight
    else:
        for row in get_report_json(f"--{view}", *paths)[view]:
            rows[tuple(row[key] for key in KEYS[view])] += get_row_ms(row)
    return +rows


@pytest.mark.parametrize("seed", SEEDS)
def test_merging_adds_row_by_row_in_any_order(seed: int) -> None:
    first, second = (create_random_profile(10 * seed + i, wall=seed % 2 == 1)[0] for i in range(2))
    for view in (*KEYS, "folded"):
        separate = [get_ms_by_row(view, path) for path in (first, second)]
        assert get_ms_by_row(view, first, second) == separate[0] + separate[1], view
        assert (
            get_ms_by_row(view, second, first, second) == separate[1] + separate[0] + separate[1]
        ), view
