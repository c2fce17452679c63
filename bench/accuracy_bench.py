"""Each profiler's error against the workloads' own CPU clocks, as an unprivileged user.

The environment variables WORKLOADS and CONDITIONS select subsets by name. The peers run only under
the condition "plain".
"""

import functools
import shutil
from typing import NamedTuple

from bench.peer_failures import measure_profilers, report_not_measured, filter_usable_profilers
from bench.measure import get_selected_names, print_table
from bench.profilers import CSAMP, PEERS, PERF_FLAT, Profiler
from bench.summary import Figure, compare_profilers
from support.cgroups import CgroupUnavailable
from support.programs import AS_ORDINARY_USER
from support.ticker import Deviation, build_ticker_target, compute_deviation, parse_target_metrics
from support.workloads import CONDITIONS, WORKLOADS, apply_condition

SECONDS = 3
# The results of no_slice are bounded by those of plain and no_slice_no_perf.
DEFAULT_CONDITIONS = [name for name in CONDITIONS if name != "no_slice"]


class Accuracy(NamedTuple):
    error: Deviation
    samples: int

    def __str__(self) -> str:
        return f"{self.error.points:.1f}, {self.error.seconds_percent:+.1f}%, {self.samples}"


def measure_accuracy(workload: str, condition_name: str, profiler: Profiler) -> Accuracy:
    command = build_ticker_target(workload)
    with apply_condition(condition_name) as arguments:
        directory, result = profiler.record_command(command, SECONDS, under=arguments)
    error = compute_deviation(
        parse_target_metrics(result.stdout), profiler.get_total_seconds(directory)
    )
    samples = profiler.count_samples(directory)
    shutil.rmtree(directory)
    return Accuracy(error, samples)


def summarize_results(profilers: list[Profiler], results: list[dict[Profiler, Accuracy]]) -> None:
    points, seconds = {}, {}
    for profiler in profilers:
        if errors := [each[profiler].error for each in results if profiler in each]:
            worst = max(error.points for error in errors)
            points[profiler] = Figure(worst, f"{worst:.1f} points")
            worst = max(abs(error.seconds_percent) for error in errors)
            seconds[profiler] = Figure(worst, f"{worst:.1f}%")
    compare_profilers("worst error in a function's share", points)
    compare_profilers("worst error in the seconds", seconds)


def measure_condition(name: str) -> None:
    # Some kernels allow an unprivileged user to run perf only without stacks.
    peers = [PERF_FLAT, *PEERS] if name == "plain" else []
    profilers = filter_usable_profilers([CSAMP, *peers], AS_ORDINARY_USER)
    results = {
        WORKLOADS[workload]: measure_profilers(
            profilers, workload, functools.partial(measure_accuracy, workload, name)
        )
        for workload in get_selected_names("WORKLOADS", WORKLOADS)
    }
    print_table(
        ["share error (points), time error, samples", *(profiler.name for profiler in profilers)],
        [[label, *(each.get(p, "failed") for p in profilers)] for label, each in results.items()],
    )
    if name == "plain":
        summarize_results(profilers, list(results.values()))


def main() -> None:
    for name in get_selected_names("CONDITIONS", DEFAULT_CONDITIONS):
        print(f"### {CONDITIONS[name]}\n", flush=True)
        try:
            measure_condition(name)
        except CgroupUnavailable as reason:
            report_not_measured(name, str(reason))
