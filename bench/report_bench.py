"""Time and peak memory of every view and export, on a small input and on one ten times its size.

PARTS selects among real and generated, and PROGRAMS among the keys of REAL_PROGRAMS. The last two
tables are the summary.
"""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench import recordings
from bench.measure import (
    Cost,
    get_median_cost,
    get_peak_memory_prefix,
    get_selected_names,
    measure_cost,
    print_table,
    read_peak_megabytes,
)
from support.profiles import get_report_json
from support.programs import Argument, create_directory, get_program


def parse_views(text: str, prefix: str = "") -> list[str]:
    return [f"{prefix} {view.strip()}".strip() for view in text.split(",")]


# PROFILE is replaced by the profile's path, and HOTTEST by its hottest function.
VIEWS = parse_views(
    """--functions, --sort=total, --tree, --callers, --function=HOTTEST, --lines, --addresses,
    --threads, --modules, --stalls, --focus=HOTTEST, --only=^[a-u], --from=0.01, --inline, --tui,
    --diff=PROFILE, --diff=PROFILE --tree, PROFILE PROFILE, --format=json, --format=csv,
    --format=folded, --format=pprof, --format=speedscope, --format=callgrind, --format=html"""
)
# These output every sample or path, which is gigabytes for ten million samples.
ALL_VIEWS = VIEWS + parse_views(
    """--format=perf-script, --format=chrome, --tree --format=json, --callers --format=json,
    --diff=PROFILE --format=html"""
)
ANNOTATE = ["--annotate=HOTTEST"]
WALL = parse_views("--cpu, --all-threads")
FRAMES = parse_views("--frames, --slow-frames")
ZONES = parse_views("--zones, --zone=match, --calls")
SCRIPT = ["--interpreter-frames"]
MEMORY_VIEWS = "--functions, --tree, --lines, --diff=PROFILE, --format=pprof, --format=html"
HEAP = [
    view
    for metric in ("--heap", "--heap-live", "--heap-peak")
    for view in parse_views(MEMORY_VIEWS, metric)
]
PAGE_FAULTS = parse_views(MEMORY_VIEWS, "--page-faults")


class Program(NamedTuple):
    title: str
    record: Callable[[int], Path]  # the argument is the amount of work
    views: list[str]


REAL_PROGRAMS = {
    "clang": Program("clang", recordings.record_clang, ALL_VIEWS),
    "sqlite": Program("SQLite", recordings.record_sqlite, ALL_VIEWS + ANNOTATE),
    "perl": Program("Perl", recordings.record_perl, ALL_VIEWS + ANNOTATE),
    "node": Program("Node.js", recordings.record_node, ALL_VIEWS),
    "git": Program("git, `--wall`", recordings.record_git, ALL_VIEWS + WALL),
    "redis": Program("Redis, `--wall`", recordings.record_redis, ALL_VIEWS + WALL),
    "x264": Program("x264, `--wall --frames-at`", recordings.record_x264, ALL_VIEWS + FRAMES),
    "doom": Program("Doom, `--frames`", recordings.record_doom, ALL_VIEWS + FRAMES),
    "regex": Program(
        "`std::regex`, counted calls", recordings.record_regexes, ALL_VIEWS + FRAMES + ZONES
    ),
    "lua": Program("Lua", recordings.record_lua, ALL_VIEWS + SCRIPT),
    "python": Program("Python, `--heap`", recordings.record_python, ALL_VIEWS + SCRIPT + HEAP),
    "gcc": Program(
        "g++, `--heap --page-faults`", recordings.record_gcc, ALL_VIEWS + HEAP + PAGE_FAULTS
    ),
    "recursion": Program("a random recursion, 200 deep", recordings.record_recursion, VIEWS),
}
STACK_COUNTS = (50_000, 500_000)
SAMPLE_COUNT = 10_000_000
ALLOCATION_COUNT = 500_000
GOAL_SECONDS = 1
REPEATED_UNDER_SECONDS = 0.05

# For each view, its cost on each profile.
CostTable = dict[str, list[Cost]]


def measure_terminal_cost(*command: Argument) -> Cost:
    """Runs `command` on a pty with "q" queued. The browser draws one screen before reading it."""
    record = create_directory() / "peak"
    master_fd, terminal_fd = os.openpty()
    os.write(master_fd, b"q")
    arguments = [str(word) for word in (*get_peak_memory_prefix(record), *command)]
    start = time.perf_counter()
    with subprocess.Popen(
        arguments, stdin=terminal_fd, stdout=terminal_fd, env={"TERM": "xterm"}
    ) as process:
        os.close(terminal_fd)
        output = b""
        with contextlib.suppress(OSError):  # Reading a closed pty fails with EIO.
            while more := os.read(master_fd, 65536):
                output += more
    seconds = time.perf_counter() - start
    os.close(master_fd)
    assert process.returncode == 0 and b"by self time" in output, output
    return Cost(seconds, read_peak_megabytes(record))


def measure_view_cost(view: str, profile: Path, hottest: str) -> Cost:
    arguments = [
        w.replace("PROFILE", str(profile)).replace("HOTTEST", hottest) for w in view.split()
    ]
    command: list[Argument] = [get_program("csamp-report"), *arguments, profile]
    measure: Callable[..., Cost] = measure_cost
    if view == "--tui":
        measure = measure_terminal_cost
    costs = [measure(*command)]
    if costs[0].seconds < REPEATED_UNDER_SECONDS:
        costs += [measure(*command) for _ in range(2)]
    return get_median_cost(costs)


def format_cost(cost: Cost) -> str:
    text = f"{cost.seconds:.{2 if cost.seconds >= 0.1 else 3}f} s"
    marked = f"**{text}**" if cost.seconds > GOAL_SECONDS else text
    return f"{marked}, {cost.peak_megabytes:.0f} MB"


def find_hottest_function(profile: Path) -> str:
    """Skips markers such as [kernel], which have no code."""
    rows = get_report_json("--top", 10, profile)["functions"]
    return str(next(row["name"] for row in rows if row["module"]).partition("(")[0])


def measure_views(views: Sequence[str], profiles: Sequence[Path]) -> CostTable:
    needs_name = any("HOTTEST" in view for view in views)
    names = [find_hottest_function(path) if needs_name else "" for path in profiles]
    return {
        view: [measure_view_cost(view, path, name) for path, name in zip(profiles, names)]
        for view in views
    }


def measure_program(program: Program) -> list[str]:
    """Prints each view's cost on both recordings, and returns the program's row of the summary."""
    profiles = [program.record(1), program.record(10)]
    counts = [f"{get_report_json('--top', 1, path)['samples']:,}" for path in profiles]
    costs = measure_views(program.views, profiles)
    ratios = {view: [large / small for small, large in zip(*pair)] for view, pair in costs.items()}
    sizes = [
        f"{count} samples, {path.stat().st_size / 1e6:.2f} MB"
        for count, path in zip(counts, profiles)
    ]
    rows = [
        [f"`{view}`", *map(format_cost, pair), *(f"{ratio:.1f}" for ratio in ratios[view])]
        for view, pair in costs.items()
    ]
    print_table([program.title, *sizes, "time ratio", "memory ratio"], rows)
    slowest = max(costs, key=lambda view: costs[view][-1].seconds)
    return [
        program.title,
        counts[-1],
        format_cost(costs["--functions"][-1]),
        f"`{slowest}`: {format_cost(costs[slowest][-1])}",
        *(f"{max(column):.1f}" for column in zip(*ratios.values())),
    ]


def measure_generated_profiles() -> list[list[str]]:
    """Prints each view's cost, and returns the rows of the summary."""
    with ProcessPoolExecutor(2) as pool:
        timed = [
            pool.submit(
                recordings.generate_profile, SAMPLE_COUNT, count, has_stall=True, is_wall=True
            )
            for count in STACK_COUNTS
        ]
        heaps = [
            pool.submit(recordings.generate_heap_profile, ALLOCATION_COUNT, count)
            for count in STACK_COUNTS
        ]
    costs = measure_views(VIEWS, [future.result() for future in timed])
    costs |= measure_views(HEAP, [future.result() for future in heaps])
    rows = {view: [f"`{view}`", *map(format_cost, row)] for view, row in costs.items()}
    print_generated_table(list(rows.values()))
    named = parse_views(
        """--functions, --stalls, --diff=PROFILE, --format=pprof, --format=speedscope,
        --format=html, --heap --functions, --heap --diff=PROFILE"""
    )
    others = [view for view in costs if view not in named]
    slowest = max(others, key=lambda view: costs[view][-1].seconds)
    return [rows[view] for view in named] + [
        [f"the slowest other, `{slowest}`", *rows[slowest][1:]]
    ]


def print_generated_table(rows: Sequence[Sequence[str]]) -> None:
    print_table(["generated", *(f"{count:,} distinct stacks" for count in STACK_COUNTS)], rows)


def main() -> None:
    parts = get_selected_names("PARTS", ["real", "generated"])
    names = get_selected_names("PROGRAMS", REAL_PROGRAMS) if "real" in parts else []
    real_rows = [measure_program(REAL_PROGRAMS[name]) for name in names]
    generated_rows = measure_generated_profiles() if "generated" in parts else []
    header = ["program", "samples in the longer recording", "flat listing", "slowest output"]
    if real_rows:
        print_table([*header, "worst time ratio, long to short", "worst memory ratio"], real_rows)
    if generated_rows:
        print_generated_table(generated_rows)
