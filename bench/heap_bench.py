"""The cost and the accuracy of `csamp run --heap`, beside heaptrack.

PARTS selects among fast_path, slowdown, processes and sites. ROUNDS sets the number of timed runs.
"""

import math
import os
import statistics

from bench.measure import get_selected_names, measure_seconds, print_table
from support import heaptrack
from support.profiles import record_profile
from support.programs import Argument, build_target, create_directory, get_program

ROUNDS = int(os.environ.get("ROUNDS", 5))
TIMED_SCALE, COMPARED_SCALE = 4, 20
# The lowest rate leaves the cost of the hook, and that of starting csamp.
HOOK_ONLY: list[Argument] = ["--heap", "-F", 1, "--no-symbolize"]


def measure_fast_path() -> None:
    rows = []
    for live_mebibytes in 0, 1024:
        target = build_target("memory/fast_path.c")
        output = record_profile(target, live_mebibytes, options=HOOK_ONLY)[1].stdout
        alone_ns, hooked_ns = map(float, output.split())
        rows.append(
            [f"{live_mebibytes} MiB", f"{alone_ns:.1f} ns", f"{hooked_ns - alone_ns:.1f} ns"]
        )
    print_table(["live heap", "`malloc` and `free`", "the hook adds"], rows)


def measure_slowdown() -> None:
    csamp: list[Argument] = [get_program("csamp"), "run", "--no-symbolize"]
    prefixes: list[list[Argument]] = [
        [],
        ["heaptrack", "-o", "data"],
        [*csamp, *HOOK_ONLY],
        [*csamp, "--heap"],
    ]
    rows = []
    for program in heaptrack.PROGRAMS:
        command, directory = heaptrack.get_command(program, TIMED_SCALE), create_directory()
        rounds = [
            [measure_seconds(*prefix, *command, cwd=directory) for prefix in prefixes]
            for _ in range(ROUNDS)
        ]
        added = [statistics.median(row[i] - row[0] for row in rounds) for i in (1, 2, 3)]
        times = [statistics.median(row[0] for row in rounds), *added]
        rows.append([program, *(f"{1000 * seconds:.0f} ms" for seconds in times)])
    print_table(["program", "alone", "heaptrack adds", "the hook adds", "with CPU samples"], rows)


def measure_processes() -> None:
    process_count, directory, rows = 500, create_directory(), []
    csamp: list[Argument] = [get_program("csamp"), "run"]
    for shell, calls in ("dash", "`vfork` and `exec`"), ("bash", "`fork` and `exec`"):
        command = [shell, "-c", f"for i in $(seq {process_count}); do /bin/true; done"]
        added_seconds = statistics.median(
            measure_seconds(*csamp, *HOOK_ONLY, *command, cwd=directory)
            - measure_seconds(*csamp, *HOOK_ONLY[1:], *command, cwd=directory)
            for _ in range(ROUNDS)
        )
        rows.append([calls, f"{1000 * added_seconds / process_count:.2f} ms"])
    print_table(["a new process", "the hook adds"], rows)


def compare_sites() -> None:
    rows = []
    for program in heaptrack.PROGRAMS:
        command = heaptrack.get_command(program, COMPARED_SCALE)
        expected = heaptrack.record_heaptrack_sites(*command)
        sampled = heaptrack.read_sampled_sites(record_profile(*command, options=["--heap"])[0])
        top_sites = dict(expected.most_common(10))
        shared_count = len(top_sites.keys() & dict(sampled.most_common(10)).keys())
        errors = [
            abs(sampled[site] / sampled.total() - size / expected.total())
            for site, size in top_sites.items()
        ]
        totals = [f"{sites.total() >> 20} MiB" for sites in (expected, sampled)]
        tenth, eleventh = (size for _, size in expected.most_common(11)[9:])
        margin = (tenth - eleventh) / math.sqrt((tenth + eleventh) * heaptrack.MEAN_GAP_BYTES)
        cells = [
            str(shared_count),
            f"{margin:.1f} standard errors",
            f"{100 * max(errors):.1f} points",
        ]
        rows.append([program, *totals, *cells])
    headings = ["top ten in common", "rank 10 above rank 11", "worst share"]
    print_table(["program", "heaptrack", "csamp", *headings], rows)


def main() -> None:
    os.environ.update(heaptrack.ENVIRONMENT)
    parts = {
        "fast_path": measure_fast_path,
        "slowdown": measure_slowdown,
        "processes": measure_processes,
        "sites": compare_sites,
    }
    for name in get_selected_names("PARTS", list(parts)):
        parts[name]()
