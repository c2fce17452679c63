"""The perf_event engine at 4,000 Hz, compared with `perf record --call-graph dwarf`."""

import shutil

from bench.peer_failures import measure_profilers, filter_usable_profilers
from bench.measure import print_table
from bench.pauses import HERTZ, SECONDS, get_median_pause, measure_pause
from bench.profilers import CSAMP_PERF_ENGINE, PERF, Profiler
from support.ticker import build_ticker_target

ROUNDS = 3


def measure_complete_share(profiler: Profiler, *kilobytes: int) -> str:
    directory, _ = profiler.record_command(
        build_ticker_target("deep_stack"), SECONDS, *kilobytes, hertz=HERTZ
    )
    working = [stack for stack in profiler.read_stacks(directory) if "spin_at_leaf" in stack[0]]
    shutil.rmtree(directory)
    complete_seconds = sum(seconds for names, seconds in working if "run_each_depth" in names)
    return f"{complete_seconds / sum(seconds for _, seconds in working):.1%}"


def main() -> None:
    profilers = filter_usable_profilers([CSAMP_PERF_ENGINE, PERF])
    shares = measure_profilers(
        profilers,
        "stacks",
        lambda p: [measure_complete_share(p, 40), measure_complete_share(p, 1, 40)],
    )
    rounds = [measure_profilers(shares, "pause", measure_pause) for _ in range(ROUNDS)]
    pauses = {
        profiler: get_median_pause(each[profiler] for each in rounds)
        for profiler in shares
        if all(profiler in each for each in rounds)
    }
    print_table(
        ["at 4,000 Hz", "median pause", "of perf's (goal: 1.1)", "rate (goal: 90%)"]
        + ["complete 40 KB stacks (goal: 95%)", "1 KB, then 40 KB"],
        [
            [profiler.name, f"{us:.1f} us"]
            + [f"{us / pauses[PERF].median_us:.2f}" if PERF in pauses else ""]
            + [f"{hertz / HERTZ:.0%}", *shares[profiler]]
            for profiler, (us, _, hertz) in pauses.items()
        ],
    )
