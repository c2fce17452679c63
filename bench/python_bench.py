"""The cost of CPython's script frames: the pause that they add, and the slowdown beside py-spy's.

The baseline of the pause is a copy of the interpreter with an unknown version number, for which
csamp records only native frames. The environment variable PARTS selects a subset of: pause
slowdown. ROUNDS sets the number of rounds.
"""

import os
import random
import re
import statistics
from collections import defaultdict
from pathlib import Path

from bench.measure import estimate_mean, get_selected_names, print_table
from bench.pauses import SECONDS, parse_pause
from bench.python_workload import get_python_command
from bench.summary import Figure, add_summary_row
from support.profiles import get_report_json, record_profile
from support.programs import TARGETS, Argument, create_directory, get_program, run_command
from support.pythons import SYSTEM_PYTHON, create_unknown_python, get_python, install_conda_package

ROUND_COUNT = int(os.environ.get("ROUNDS", 5))
DEPTH = 30
WORKLOAD_SECONDS = 1
RATES = (100, 1000)


def measure_pause_us(python: Path, depth: int) -> float:
    """The script has two frames besides the `depth` that it adds."""
    command: list[Argument] = [python, TARGETS / "python" / "gaps.py", depth, SECONDS]
    profile, result = record_profile(*command, ordinary=False)
    return parse_pause(result.stdout, get_report_json(profile)["samples"]).median_us


def measure_pauses() -> None:
    cases = {
        "system Python, native frames only": (create_unknown_python(), DEPTH - 2),
        "system Python, 2 script frames": (SYSTEM_PYTHON, 0),
        f"system Python, {DEPTH} script frames": (SYSTEM_PYTHON, DEPTH - 2),
        "Python 3.15, 2 script frames": (get_python("3.15"), 0),
        f"Python 3.15, {DEPTH} script frames": (get_python("3.15"), DEPTH - 2),
    }
    pauses = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for name, case in cases.items():
            pauses[name].append(measure_pause_us(*case))
    # Noise from the host only lengthens a pause.
    medians = {name: min(values) for name, values in pauses.items()}
    baseline = next(iter(medians.values()))
    print_table(
        ["stack", "median pause in the best round, us", f"added (goal for {DEPTH} frames: 10)"],
        [[name, f"{pause:.1f}", f"{pause - baseline:.1f}"] for name, pause in medians.items()],
    )


def run_workload(*prefix: Argument) -> tuple[int, int]:
    """Returns the workload's iterations, and the samples that the profiler `prefix` reports."""
    directory = create_directory()
    redirect = ["sh", "-c", 'exec "$@" > progress', "sh"]
    # py-spy can exit with an error when its child ends.
    result = run_command(
        *prefix, *redirect, *get_python_command(WORKLOAD_SECONDS), cwd=directory, check=False
    )
    progress = (directory / "progress").read_text()
    match = re.search(r"Samples: (\d+)|(\d+) samples at", result.stdout + result.stderr)
    assert "ended_at" in progress and (match or not prefix), result.stderr
    return progress.count(" "), int(match[1] or match[2]) if match else 0


def measure_slowdowns() -> None:
    py_spy = install_conda_package("py-spy", "py-spy") / "bin" / "py-spy"
    prefixes: dict[tuple[str, int], list[Argument]] = {}
    for rate in RATES:
        prefixes["csamp", rate] = [get_program("csamp"), "run", "-F", rate, "--"]
        prefixes["py-spy --native", rate] = [py_spy, "record", "--native", "--rate", rate]
        prefixes["py-spy --native", rate] += ["--format", "raw", "--output", "stacks", "--"]
    slowdowns, sample_counts = defaultdict(list), defaultdict(list)
    before, _ = run_workload()
    for _ in range(ROUND_COUNT):
        runs = {
            key: run_workload(*prefixes[key]) for key in random.sample([*prefixes], len(prefixes))
        }
        after, _ = run_workload()
        for key, (iterations, sample_count) in runs.items():
            slowdowns[key].append(100 * ((before + after) / 2 / iterations - 1))
            sample_counts[key].append(sample_count)
        before = after
    estimates = {key: estimate_mean(slowdowns[key]) for key in prefixes}
    print_table(
        ["profiler", "requested Hz", "samples a second", "slowdown, % ± standard error"],
        [
            [*key, f"{statistics.mean(sample_counts[key]) / WORKLOAD_SECONDS:.0f}", estimate]
            for key, estimate in estimates.items()
        ],
    )
    figures = {key: Figure(e.mean, f"{e}%", 2 * e.standard_error) for key, e in estimates.items()}
    for rate in RATES:
        add_summary_row(
            f"slowdown of Python with script frames at {rate} Hz",
            figures["csamp", rate],
            {"py-spy --native": figures["py-spy --native", rate]},
        )


def main() -> None:
    parts = {"pause": measure_pauses, "slowdown": measure_slowdowns}
    for name in get_selected_names("PARTS", parts):
        parts[name]()
