"""The pause that Lua's script frames add, and the accuracy of their shares.

The baseline of the pause is a copy of the interpreter that csamp does not support, for which it
records only native frames. The environment variable PARTS selects a subset of: pause accuracy.
ROUNDS sets the number of rounds.
"""

import os
import statistics
from collections import defaultdict

from bench.measure import get_selected_names, print_table
from bench.pauses import HERTZ, SECONDS, parse_pause
from support.luas import RUNTIMES, copy_script, create_unknown_build, get_header_flags
from support.profiles import (
    get_folded_stacks,
    get_report_json,
    get_seconds_by_function,
    record_profile,
)
from support.programs import Argument, build_target

ROUND_COUNT = int(os.environ.get("ROUNDS", 5))
DEPTH = 30


def measure_pause_us(program: Argument, runtime: str) -> float:
    clock = build_target("lua/clock.c", ["-shared", "-fPIC", *get_header_flags(runtime)])
    command: list[Argument] = [program, copy_script("gaps.lua"), clock, DEPTH, SECONDS]
    profile, result = record_profile(*command, options=["-F", HERTZ])
    return parse_pause(result.stdout, get_report_json(profile)["samples"]).median_us


def measure_pauses() -> None:
    rows = []
    for runtime in RUNTIMES:
        programs: list[Argument] = [create_unknown_build(runtime), runtime]
        pauses = defaultdict(list)
        for program in programs * ROUND_COUNT:
            pauses[program].append(measure_pause_us(program, runtime))
        native, scripted = (statistics.median(pauses[program]) for program in programs)
        rows.append([runtime, f"{native:.1f}", f"{scripted:.1f}", f"{scripted - native:.1f}"])
    print_table(
        ["runtime", "native pause, us", f"with {DEPTH} script frames", "added (goal: 10)"], rows
    )


def measure_accuracy() -> None:
    rows = []
    for command in [*RUNTIMES, "luajit -joff"]:
        profile, result = record_profile(*command.split(), copy_script("self_timing.lua"), 0.3)
        expected = {name: float(text) for name, text in map(str.split, result.stdout.splitlines())}
        seconds = get_seconds_by_function(profile, key="total_seconds")
        total_seconds = sum(seconds[name] for name in expected)
        error = max(
            abs(seconds[name] / total_seconds - expected[name] / sum(expected.values()))
            for name in expected
        )
        stacks = get_folded_stacks(profile)
        complete_count = sum(weight for stack, weight in stacks if stack[0] != "[truncated]")
        complete_share = complete_count / sum(weight for _, weight in stacks)
        rows.append([command, f"{100 * error:.1f}", f"{complete_share:.1%}"])
    print_table(["runtime", "largest error, points (goal: 3)", "complete stacks (goal: 99%)"], rows)


def main() -> None:
    parts = {"pause": measure_pauses, "accuracy": measure_accuracy}
    for name in get_selected_names("PARTS", parts):
        parts[name]()
