"""How often --frames names the right threads and function, and what recording frames costs.

The environment variable MODES selects a subset of: ptrace perf locked slowdown. ROUNDS sets the
number of runs for the slowdown. BASELINE names another build's csamp to compare the slowdown with.
"""

import os
import random
import time
from pathlib import Path

from bench.measure import estimate_mean, get_selected_names, print_table
from support.games import build_game
from support.handoffs import SHAPES, record_stutters
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.ticker import list_children, read_status_field

STUTTERS_PER_RUN = 8
STUTTER_MS = 25
ROUND_COUNT = int(os.environ.get("ROUNDS", 100))
FRAMES_PER_RUN = 32
MAIN_THREAD_FRAME_COUNT = 300


def measure_accuracy(mode: str) -> list[object]:
    stutters = [
        stutter
        for shape in SHAPES
        for has_busy_thread in (False, True)
        for stutter in record_stutters(shape, STUTTERS_PER_RUN, STUTTER_MS, mode, has_busy_thread)
    ]
    bystander_links = [link for stutter in stutters for link in stutter.get_bystander_links()]
    return [
        mode,
        len(stutters),
        sum(stutter.is_right() for stutter in stutters),
        sum(stutter.has_right_origin() for stutter in stutters),
        sum(not link["exact"] for link in bystander_links),
        sum(link["exact"] for link in bystander_links),
    ]


def measure_main_thread(command: list[Argument]) -> list[str]:
    """Returns the share of a CPU that the recorder's main thread uses, and its wake-up rate."""
    with start_process(
        *AS_ORDINARY_USER, *command, MAIN_THREAD_FRAME_COUNT, cwd=create_directory()
    ) as csamp:
        time.sleep(0.3)
        (worker,) = list_children(csamp.pid)

        def read_counters() -> tuple[float, int, int]:
            run_ns = Path(f"/proc/{worker}/schedstat").read_text().split()[0]
            return (
                time.monotonic(),
                int(run_ns),
                int(read_status_field(worker, "voluntary_ctxt_switches")),
            )

        before = read_counters()
        time.sleep(1)
        seconds, run_ns, wakeup_count = (b - a for a, b in zip(before, read_counters()))
        csamp.wait()
    return [f"{run_ns / 1e9 / seconds:.1%}", f"{wakeup_count / seconds:.0f}"]


def measure_slowdown() -> None:
    game = build_game("frame_cost.c")
    unmarked_game = build_game("frame_cost.c", "-DCSAMP_DISABLE")
    csamp: list[Argument] = [get_program("csamp"), "run", "-o", "/dev/null"]
    commands: dict[str, list[Argument]] = {
        "alone": [game],
        "no frames": [*csamp, unmarked_game],
        "CSAMP_FRAME()": [*csamp, game],
        "--frames-at": [*csamp, "--frames-at", "end_frame", unmarked_game],
    }
    if "BASELINE" in os.environ:
        commands["CSAMP_FRAME(), BASELINE"] = [os.environ["BASELINE"], *csamp[1:], game]
    directory = create_directory()
    frame_ms: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUND_COUNT):
        for name in random.sample(list(commands), len(commands)):
            result = run_command(*AS_ORDINARY_USER, *commands[name], FRAMES_PER_RUN, cwd=directory)
            frame_ms[name].append(float(result.stdout))

    def estimate_difference(name: str, other: str) -> str:
        rounds = zip(frame_ms[name], frame_ms[other], frame_ms["alone"])
        return str(estimate_mean([100 * (ms - other_ms) / alone for ms, other_ms, alone in rounds]))

    print_table(
        ["recording", "slowdown, % ± standard error", "points that frames add (goal: 1)"]
        + ["main thread's CPU", "its wake-ups per second"],
        [
            [name, estimate_difference(name, "alone"), estimate_difference(name, "no frames")]
            + measure_main_thread(commands[name])
            for name in list(commands)[1:]
        ],
    )


def main() -> None:
    modes = get_selected_names("MODES", ["ptrace", "perf", "locked", "slowdown"])
    rows = [measure_accuracy(mode) for mode in modes if mode != "slowdown"]
    if rows:
        print_table(
            ["mode", "stutters", "whole path right (goal: 95%)", "last thread and function right"]
            + ["bystanders, inferred", "bystanders, exact (goal: 0)"],
            rows,
        )
    if "slowdown" in modes:
        measure_slowdown()
