"""The cost of a zone, and of call counting compared with uftrace."""

import shutil
import time

from bench.measure import print_table
from bench.summary import Figure, add_summary_row
from support.games import build_game
from support.programs import (
    Argument,
    build_target,
    create_directory,
    get_install_prefix,
    get_program,
    run_command,
)

RUNS = 5
# Maps counted.c's Fibonacci argument to the number of calls that it makes.
SERIES = {25: 364_181, 29: 2_496_122, 33: 17_108_663}
IN_SUMMARY = (min(SERIES.values()), max(SERIES.values()))


def measure_zone_costs() -> None:
    built = build_game("zone_cost.c")
    commands: dict[str, list[Argument]] = {
        "off": [built],
        "in-game statistics": [built, "statistics"],
        "recorded": [get_program("csamp"), "run", built],
    }
    rows = []
    for name, command in commands.items():
        reads_ns, zone_ns = map(float, run_command(*command, cwd=create_directory()).stdout.split())
        target = "1 ns" if name == "off" else "1.3 times"
        rows.append(
            [name, f"{zone_ns:.2f}", f"{reads_ns:.2f}", f"{zone_ns / reads_ns:.2f}", target]
        )
    print_table(["zone", "ns", "two counter reads, ns", "ratio", "at most"], rows)


def measure_run_times(command: list[Argument]) -> tuple[float, float]:
    """Returns the program's self-measured time, and the command's, which includes writing."""
    directory = create_directory()
    start = time.perf_counter()
    own_ms = float(run_command(*command, cwd=directory).stdout)
    total_seconds = time.perf_counter() - start
    shutil.rmtree(directory)
    return own_ms / 1e3, total_seconds


def measure_call_costs() -> None:
    counted = build_game("counted.c", "-finstrument-functions")
    traced = build_target(
        "games/counted.c",
        ["-finstrument-functions", "-DCSAMP_DISABLE", f"-I{get_install_prefix()}/include"],
    )
    rows = []
    for number, calls in SERIES.items():
        commands: list[list[Argument]] = [
            [traced, number],
            [get_program("csamp"), "run", counted, number],
            ["uftrace", "record", "--no-libcall", traced, number],
        ]
        rounds = [[measure_run_times(command) for command in commands] for _ in range(RUNS)]
        for clock, name in enumerate(["the program", "the whole command"]):
            baseline, csamp_result, peer_result = (
                min(each[clock] for each in column) for column in zip(*rounds)
            )
            added_ns = [
                f"{(seconds - baseline) * 1e9 / calls:.1f}"
                for seconds in (csamp_result, peer_result)
            ]
            rows.append(
                [
                    f"{calls:,}",
                    name,
                    *added_ns,
                    f"{(csamp_result - baseline) / (peer_result - baseline):.2f}",
                ]
            )
            if name == "the whole command" and calls in IN_SUMMARY:
                csamp_figure, peer_figure = (Figure(float(ns), f"{ns} ns") for ns in added_ns)
                add_summary_row(
                    f"counting each of {calls:,} calls", csamp_figure, {"uftrace": peer_figure}
                )
    header = ["calls", "ns that a call adds to", "csamp run", "uftrace record", "ratio (goal: 0.5)"]
    print_table(header, rows)


def main() -> None:
    measure_zone_costs()
    measure_call_costs()
