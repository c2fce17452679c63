"""csamp's accuracy and cost on Redis, PostgreSQL and nginx under load, compared with perf's.

Each round applies the same load once under each profiler, in random order, so that no profiler
observes another. Standard errors come from the spread between rounds. Needs root, for perf's
kernel samples.

The environment variable SERVICES selects a subset of: redis postgresql nginx. PARTS selects a
subset of: accuracy cost. ROUNDS sets the number of rounds, which is at least 2.
"""

import os
import random
import statistics
from collections import defaultdict
from typing import Optional

from bench.attached import (
    CSAMP_DEFAULT,
    CSAMP_NO_PERF_EVENT,
    PERF_DWARF,
    AttachedCsamp,
    AttachedPerf,
    AttachedProfiler,
    Session,
)
from bench.measure import estimate_mean, get_selected_names, print_table
from bench.peer_failures import report_not_measured
from bench.self_shares import Shares, list_mapped_files, read_csamp_shares, read_perf_shares
from bench.services import SERVICES, LoadResult, Service
from bench.summary import Figure, add_summary_row
from support.programs import IS_ROOT

LOAD_SECONDS = 2
ROUND_COUNT = int(os.environ.get("ROUNDS", 6))
TOP_FUNCTION_COUNT = 10
CSAMP_PROFILERS = [AttachedCsamp("csamp as root", user=[]), CSAMP_DEFAULT, CSAMP_NO_PERF_EVENT]
# Samples user and kernel mode at about 2,000 Hz, and records the user IP of each sample.
REFERENCE = AttachedPerf("perf as root", *"-e cpu-clock -c 499000 -g --user-callchains".split())


def record_load(service: Service, session: Session) -> LoadResult:
    session.start_sampling()
    result = service.run_load(LOAD_SECONDS)
    session.stop_sampling()
    session.finish_recording()
    return result


def measure_shares(service: Service, profiler: AttachedProfiler) -> Shares:
    files = list_mapped_files(service.pid)
    with profiler.attach_paused(service.pid) as session:
        record_load(service, session)
        if profiler is REFERENCE:
            return read_perf_shares(session.directory / "perf.data", files)
        return read_csamp_shares(session.directory / "profile", files)


def measure_accuracy(name: str, service: Service) -> None:
    profilers = [REFERENCE, *CSAMP_PROFILERS]
    rounds: dict[AttachedProfiler, list[Shares]] = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for profiler in random.sample(profilers, len(profilers)):
            rounds[profiler].append(measure_shares(service, profiler))

    def list_percents(profiler: AttachedProfiler, function: str) -> list[float]:
        return [shares.percent_by_function.get(function, 0) for shares in rounds[profiler]]

    def list_top_functions(profiler: AttachedProfiler) -> list[str]:
        names = {name for shares in rounds[profiler] for name in shares.percent_by_function}
        return sorted(names, key=lambda f: -sum(list_percents(profiler, f)))[:TOP_FUNCTION_COUNT]

    # Includes csamp's top functions, so that a row that only csamp reports is also compared.
    functions = list(dict.fromkeys(f for each in profilers for f in list_top_functions(each)))
    rows = [
        [function, *(f"{statistics.mean(list_percents(p, function)):.1f}%" for p in profilers)]
        for function in functions
    ]
    worst_cells = []
    for profiler in CSAMP_PROFILERS:
        differences = (
            estimate_mean(
                [a - b for a, b in zip(list_percents(profiler, f), list_percents(REFERENCE, f))]
            )
            for f in functions
        )
        worst_cells.append(str(max(differences, key=lambda difference: abs(difference.mean))))
    rows.append(["worst difference in points (goal: 3)", "", *worst_cells])
    rows.append(["samples", *(f"{sum(s.sample_count for s in rounds[p]):,}" for p in profilers)])
    print_table([f"{name}, self share", *(profiler.name for profiler in profilers)], rows)


def measure_load(service: Service, profiler: Optional[AttachedProfiler]) -> LoadResult:
    if profiler is None:
        return service.run_load(LOAD_SECONDS)
    with profiler.attach_paused(service.pid) as session:
        return record_load(service, session)


def measure_cost(name: str, service: Service) -> None:
    profilers = [None, CSAMP_DEFAULT, PERF_DWARF]
    rounds: dict[Optional[AttachedProfiler], list[LoadResult]] = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for profiler in random.sample(profilers, len(profilers)):
            rounds[profiler].append(measure_load(service, profiler))
    rows, losses = [], {}
    for profiler in profilers:
        rate, p99_ms = (statistics.mean(column) for column in zip(*rounds[profiler]))
        if profiler is None:
            rows.append(["no profiler", f"{rate:,.0f}", f"{p99_ms:.3f} ms", "", ""])
            continue
        pairs = list(zip(rounds[profiler], rounds[None]))
        loss = estimate_mean(
            [100 * (1 - on.requests_per_second / off.requests_per_second) for on, off in pairs]
        )
        increase = estimate_mean([100 * (on.p99_ms / off.p99_ms - 1) for on, off in pairs])
        rows.append([profiler.name, f"{rate:,.0f}", f"{p99_ms:.3f} ms", str(loss), str(increase)])
        losses[profiler] = Figure(loss.mean, f"{loss}%", 2 * loss.standard_error)
    print_table([name, "requests a second", "p99", "throughput lost, %", "p99 increase, %"], rows)
    add_summary_row(
        f"throughput lost by {name}", losses[CSAMP_DEFAULT], {PERF_DWARF.name: losses[PERF_DWARF]}
    )


def main() -> None:
    if not IS_ROOT:
        report_not_measured("the services", "perf needs root to sample kernel mode.")
        return
    parts = {"accuracy": measure_accuracy, "cost": measure_cost}
    for name in get_selected_names("SERVICES", SERVICES):
        with SERVICES[name]() as service:
            service.run_load(1)
            for part_name, measure_part in parts.items():
                if part_name in get_selected_names("PARTS", parts):
                    measure_part(name, service)
