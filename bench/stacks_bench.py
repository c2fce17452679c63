"""The share of stacks that reach their thread's entry point, for csamp and the peers."""

import functools
import shutil

from bench.peer_failures import measure_profilers, filter_usable_profilers
from bench.measure import print_table
from bench.profilers import CSAMP, PEERS, Profiler
from bench.summary import Figure, compare_profilers
from support.programs import Argument
from support.stacks import PROGRAMS

NODE_WORK = """
for (let round = 0; round < 100; round++) {
    const rows = Array.from({length: 5000}, (_, id) => ({id, name: `row ${Math.random()}`}));
    JSON.parse(JSON.stringify(rows.sort((a, b) => (a.name < b.name ? -1 : 1))));
}
"""
X264 = "x264 --quiet --demuxer raw --input-res 320x240 --frames 60 -o /dev/null /usr/bin/python3"
MORE_PROGRAMS: dict[str, list[Argument]] = {
    "Node.js": ["node", "-e", NODE_WORK],
    "x264": [*X264.split()],
    "OpenSSL": ["openssl", "speed", "-seconds", 1, "rsa2048"],
}


def measure_complete_stacks(command: list[Argument], profiler: Profiler) -> Figure:
    recording = profiler.record_command(*command)
    percent, samples = profiler.get_complete_percent(recording), profiler.count_samples(
        recording.directory
    )
    shutil.rmtree(recording.directory)
    return Figure(percent, f"{percent:.1f}% of {samples:,}")


def main() -> None:
    profilers = filter_usable_profilers([CSAMP, *PEERS])
    results = {
        name: measure_profilers(
            profilers, name, functools.partial(measure_complete_stacks, command)
        )
        for name, command in {**PROGRAMS, **MORE_PROGRAMS}.items()
    }
    print_table(
        ["complete stacks (goal: 99.5%)", *(profiler.name for profiler in profilers)],
        [
            [name, *(each[p].text if p in each else "failed" for p in profilers)]
            for name, each in results.items()
        ],
    )
    worst = {}
    for profiler in profilers:
        if own := [(each[profiler], name) for name, each in results.items() if profiler in each]:
            figure, name = min(own)
            worst[profiler] = Figure(figure.value, f"{figure.value:.1f}% ({name})")
    compare_profilers("complete stacks, in each one's worst program", worst, more_is_better=True)
