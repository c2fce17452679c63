"""--annotate against objdump's instruction boundaries, and against the time of perf annotate.

PROGRAMS selects among python, stockfish and x264. PARTS selects among boundaries and speed.
"""

import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.measure import get_selected_names, measure_seconds, print_table
from bench.recordings import create_x264_command
from support.disassembly import find_boundary_mismatches
from support.profiles import get_report_json, record_profile
from support.programs import Argument, create_directory, get_program, run_command

PYTHON_WORKLOAD = """import json
table = {}
for i in range(1_000_000):
    table[str(i % 5000)] = json.dumps([i, i * 1.5]) if i % 9 == 0 else i * i
"""


def create_command(name: str) -> list[Argument]:
    if name == "python":
        return ["/usr/bin/python3", "-c", PYTHON_WORKLOAD]
    if name == "stockfish":
        return ["/usr/games/stockfish", "bench", 16, 1, 9]
    return create_x264_command(20, 1)


def check_boundaries(profile: Path) -> list[int]:
    """Returns the counts of functions, instructions, wrong boundaries and wrong sample sums."""
    modules = get_report_json("--interpreter-frames", "--modules", profile)["modules"]
    paths = {row["name"]: row["path"] for row in modules}
    counts = [0, 0, 0, 0]
    for row in get_report_json("--interpreter-frames", profile)["functions"]:
        if not row["self_samples"] or not paths.get(row["module"], "").startswith("/"):
            continue
        annotation = get_report_json("--annotate", row["name"], profile)
        function, instructions = annotation["function"], annotation["instructions"]
        counts[0] += 1
        counts[1] += len(instructions)
        counts[2] += len(find_boundary_mismatches(annotation, Path(paths[function["module"]])))
        counts[3] += sum(entry["samples"] for entry in instructions) != function["self_samples"]
    return counts


def measure_median_seconds(*command: Argument) -> float:
    return statistics.median(measure_seconds(*command) for _ in range(3))


def compare_speed(command: Sequence[Argument], profile: Path) -> list[str]:
    """Times both tools on the hottest named function, since perf cannot annotate any other."""
    perf_data = create_directory() / "perf.data"
    run_command("perf", "record", "-N", "-e", "cpu-clock", "-F", 1000, "-o", perf_data, *command)
    listing = run_command("perf", "report", "--stdio", "--sort=symbol", "-i", perf_data).stdout
    perf_names = set(listing.split())
    rows = get_report_json("--interpreter-frames", profile)["functions"]
    name = next(row["name"] for row in rows if row["name"] in perf_names)
    own = measure_median_seconds(get_program("csamp-report"), "--annotate", name, profile)
    perf = measure_median_seconds("perf", "annotate", "--stdio", "-i", perf_data, name)
    return [f"`{name}`", f"{own:.3f} s", f"{perf:.3f} s", f"{perf / own:.1f}"]


def main() -> None:
    parts = get_selected_names("PARTS", ["boundaries", "speed"])
    boundaries, speeds = [], []
    for name in get_selected_names("PROGRAMS", ["python", "stockfish", "x264"]):
        command = create_command(name)
        profile, _ = record_profile(*command)
        if "boundaries" in parts:
            boundaries.append([name, *check_boundaries(profile)])
        if "speed" in parts:
            speeds.append([name, *compare_speed(command, profile)])
    header = ["program", "functions", "instructions", "boundaries unlike objdump's", "wrong sums"]
    if boundaries:
        print_table(header, boundaries)
    if speeds:
        print_table(["program", "function", "csamp-report", "perf annotate", "ratio"], speeds)
