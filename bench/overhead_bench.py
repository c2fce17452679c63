"""Recording overhead, compared with the peers and two reference tracers.

The environment variable PARTS selects a subset of: startup pause size idle.
"""

import os
import shutil
import statistics
import time
from collections import defaultdict

from bench.peer_failures import measure_profilers, report_not_measured, filter_usable_profilers
from bench.measure import print_table, measure_seconds
from bench.pauses import HERTZ, SECONDS, Pause, get_median_pause, parse_pause, measure_pause
from bench.profilers import CSAMP, CSAMP_PERF_ENGINE, PEERS, PERF_DEFAULT, PERF_FLAT, Profiler
from bench.python_workload import get_python_command
from bench.summary import Figure, compare_profilers
from support.programs import AS_ORDINARY_USER, IS_ROOT, Argument, create_directory, run_command
from support.ticker import (
    CPUS,
    attach_csamp,
    build_ticker_target,
    list_children,
    parse_target_metrics,
    read_cpu_seconds,
    start_target,
)

PAUSE_ROUNDS = 3


def measure_startup() -> None:
    def measure_median_ms(profiler: Profiler) -> Figure:
        runs = range(3 if profiler is PERF_DEFAULT else 15)
        arguments = [*profiler.get_command_prefix(), "true"]
        ms = 1000 * statistics.median(
            measure_seconds(*arguments, cwd=create_directory()) for _ in runs
        )
        return Figure(ms, f"{ms:.1f} ms")

    figures = measure_profilers(
        filter_usable_profilers([CSAMP, PERF_DEFAULT, *PEERS]), "startup", measure_median_ms
    )
    print_table(
        ["recording `true`", "takes", "times csamp's (goal: 25, for perf at its defaults)"],
        [[p.name, f.text, f"{f.value / figures[CSAMP].value:.1f}"] for p, f in figures.items()],
    )
    compare_profilers("recording `true`", figures)


def measure_reference_pause(*flags: str) -> Pause:
    output = run_command(
        build_ticker_target("reference_tracer", *flags), HERTZ, build_ticker_target("gaps"), SECONDS
    ).stdout
    return parse_pause(output, int(parse_target_metrics(output)["samples"]))


def measure_pauses() -> None:
    if not IS_ROOT:
        report_not_measured("the pause", "the reference tracers need root for SCHED_FIFO.")
        return
    profilers = filter_usable_profilers([CSAMP, CSAMP_PERF_ENGINE, *PEERS])
    affinity_prefix: list[Argument] = ["taskset", "-c", CPUS[-1]]
    rounds = defaultdict(list)
    for _ in range(PAUSE_ROUNDS):
        rounds["bare stop"].append(measure_reference_pause())
        rounds["libunwind-ptrace"].append(
            measure_reference_pause("-DWALK", "-lunwind-ptrace", "-lunwind-generic")
        )
        rounds["csamp, not root, target pinned"].append(
            measure_pause(CSAMP, AS_ORDINARY_USER, affinity_prefix)
        )
        rounds["csamp, not root"].append(measure_pause(CSAMP, AS_ORDINARY_USER))
        rounds["csamp, target pinned"].append(measure_pause(CSAMP, affinity_prefix=affinity_prefix))
        for profiler, measured in measure_profilers(profilers, "pause", measure_pause).items():
            rounds[profiler.name].append(measured)
    medians = {name: get_median_pause(pauses) for name, pauses in rounds.items()}
    bare, walk = medians["bare stop"].median_us, medians["libunwind-ptrace"].median_us
    print_table(
        [
            "4,000 Hz requested, 20 frames",
            "median pause",
            "time lost per sample",
            "rate (goal: 85%)",
        ]
        + ["of a bare stop (goal: 1.75)", "of a walk (goal: 0.25)"],
        [
            [name, f"{us:.1f} us", f"{lost:.1f} us", f"{hertz:,.0f} Hz, {hertz / HERTZ:.0%}"]
            + [f"{us / bare:.2f}", f"{us / walk:.2f}"]
            for name, (us, lost, hertz) in medians.items()
        ],
    )
    figures = {}
    for profiler in profilers:
        if median := medians.get(profiler.name):
            text = f"{median.median_us:.1f} us at {median.hertz:,.0f} Hz"
            figures[profiler] = Figure(median.median_us, text)
    compare_profilers("pause", figures)


def measure_size_and_latency(profiler: Profiler) -> tuple[Figure, Figure]:
    """Returns bytes per sample, and the seconds from the target's exit to the listing."""
    directory, result = profiler.record_command(*get_python_command(2))
    if profiler.has_listing:
        profiler.list_functions(directory)
    seconds = time.monotonic() - parse_target_metrics(result.stdout)["ended_at"]
    samples = profiler.count_samples(directory)
    sample_bytes = sum(file.stat().st_size for file in directory.iterdir()) / samples
    shutil.rmtree(directory)
    latency = f"{seconds:.3f} s" + ("" if profiler.has_listing else ", to a file with no names")
    return Figure(sample_bytes, f"{sample_bytes:,.1f}, of {samples:,}"), Figure(seconds, latency)


def measure_sizes() -> None:
    profilers = filter_usable_profilers([CSAMP, PERF_DEFAULT, PERF_FLAT, *PEERS])
    results = measure_profilers(profilers, "size", measure_size_and_latency)
    print_table(
        ["2 s of Python", "bytes per sample (goal: 20)", "exit to listing"],
        [
            [profiler.name, sample_bytes.text, latency.text]
            for profiler, (sample_bytes, latency) in results.items()
        ],
    )
    compare_profilers(
        "bytes per sample", {p: sample_bytes for p, (sample_bytes, _) in results.items()}
    )
    compare_profilers("exit to listing", {p: latency for p, (_, latency) in results.items()})


def measure_idle_cost() -> None:
    rows = []
    for threads in (1, 1000):
        with start_target(build_ticker_target("idle"), 0, threads) as sleeper:
            with attach_csamp(sleeper.pid, create_directory()) as csamp:
                time.sleep(1)
                processes = [csamp.pid, *list_children(csamp.pid)]
                before, start = sum(map(read_cpu_seconds, processes)), time.monotonic()
                time.sleep(4)
                used = sum(map(read_cpu_seconds, processes)) - before
                rows.append([threads, f"{used / (time.monotonic() - start):.2%}"])
    print_table(["idle threads", "csamp's share of one CPU (goal: 2%)"], rows)


def main() -> None:
    requested = os.environ.get("PARTS", "").split()
    parts = {
        "startup": measure_startup,
        "pause": measure_pauses,
        "size": measure_sizes,
        "idle": measure_idle_cost,
    }
    for name, measure_part in parts.items():
        if not requested or name in requested:
            measure_part()
