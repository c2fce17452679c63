"""The slowdown of a long-lived target, with a profiler switched on and off in 0.2 s windows.

Each profiled window is compared with the mean of the unprofiled windows before and after it, which
cancels drift in the machine's speed. The switches are outside the windows. csamp and the target run
as an ordinary user. Each round attaches every profiler once, in random order.

The environment variable TARGETS selects a subset of: python stockfish xz sqlite. ROUNDS sets the
number of rounds, each of which takes about 20 s for a target.
"""

import os
import random
import statistics
from collections import defaultdict
from typing import NamedTuple, Optional

from bench.attached import (
    CSAMP_DEFAULT,
    CSAMP_NO_PERF_EVENT,
    PERF_DWARF,
    AttachedCsamp,
    AttachedPerf,
    AttachedProfiler,
)
from bench.measure import Estimate, estimate_mean, get_selected_names, print_table
from bench.slowdown_targets import TARGETS, Target
from bench.summary import Figure, add_summary_row

ROUND_COUNT = int(os.environ.get("ROUNDS", 3))
PROFILED_WINDOWS_PER_ROUND = 8
PERF_1000_HZ = AttachedPerf(f"{PERF_DWARF.name} -F 1000", *PERF_DWARF.options, "-F", 1000)
PROFILERS = [
    CSAMP_DEFAULT,
    CSAMP_NO_PERF_EVENT,
    AttachedCsamp("csamp -F 100", "-F", 100),
    PERF_DWARF,
    PERF_1000_HZ,
]


class Comparison(NamedTuple):
    slowdown_percent: float
    migrations_per_second: float
    baseline_migrations_per_second: float
    stated_cost_percent: Optional[float]


def measure_windows(target: Target, profiler: AttachedProfiler) -> list[Comparison]:
    comparisons = []
    with profiler.attach_paused(target.pid) as session:
        # An unmeasured window, in which csamp loads the target's unwind tables.
        session.start_sampling()
        target.measure_window()
        session.stop_sampling()
        before = target.measure_window()
        for _ in range(PROFILED_WINDOWS_PER_ROUND):
            session.start_sampling()
            profiled = target.measure_window()
            session.stop_sampling()
            stated_cost = session.read_stated_cost_percent()
            after = target.measure_window()
            baseline_rate = (before.work_per_second + after.work_per_second) / 2
            comparisons.append(
                Comparison(
                    100 * (baseline_rate / profiled.work_per_second - 1),
                    profiled.migrations_per_second,
                    after.migrations_per_second,
                    stated_cost,
                )
            )
            before = after
        session.finish_recording()
    return comparisons


def estimate_slowdown(comparisons: list[Comparison]) -> Estimate:
    """Consecutive comparisons share an unprofiled window. With independent noise in each window,
    that multiplies the variance of their mean by 4/3.
    """
    mean, standard_error = estimate_mean([each.slowdown_percent for each in comparisons])
    return Estimate(mean, standard_error * (4 / 3) ** 0.5)


def measure_slowdown(name: str, target: Target) -> None:
    results: dict[AttachedProfiler, list[Comparison]] = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for profiler in random.sample(PROFILERS, len(PROFILERS)):
            results[profiler] += measure_windows(target, profiler)
    slowdowns = {profiler: estimate_slowdown(results[profiler]) for profiler in PROFILERS}
    rows = []
    for profiler in PROFILERS:
        _, migrations, baseline_migrations, stated_costs = zip(*results[profiler])
        costs = [cost for cost in stated_costs if cost is not None]
        rows.append(
            [
                profiler.name,
                str(slowdowns[profiler]),
                f"{slowdowns[profiler].mean / slowdowns[PERF_DWARF].mean:.2f}",
                f"{statistics.mean(migrations):.0f}",
                f"{statistics.mean(baseline_migrations):.0f}",
                f"{statistics.mean(costs):.1f}%" if costs else "",
            ]
        )
    print_table(
        [name, "slowdown, % ± standard error", "ratio to default perf (goal: 0.5)"]
        + ["migrations a second (goal: 20)", "while paused", "cost in the health line"],
        rows,
    )
    figures = {p: Figure(s.mean, f"{s}%", 2 * s.standard_error) for p, s in slowdowns.items()}
    for peer in (PERF_DWARF, PERF_1000_HZ):
        add_summary_row(f"slowdown of {name}", figures[CSAMP_DEFAULT], {peer.name: figures[peer]})


def main() -> None:
    for name in get_selected_names("TARGETS", TARGETS):
        with TARGETS[name]() as target:
            measure_slowdown(name, target)
