"""Measures sampling pauses as gaps in the clock of a thread that spins at stack depth 20."""

import shutil
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bench.profilers import Profiler
from support.programs import Argument
from support.ticker import build_ticker_target

HERTZ = 4000
SECONDS = 1


class Pause(NamedTuple):
    median_us: float
    lost_us: float  # sum of all gaps, divided by the sample count
    hertz: float


def parse_pause(output: str, samples: int) -> Pause:
    """Takes the `samples` longest gaps as the pauses, since interrupts also cause gaps."""
    gaps = sorted(float(line.split()[1]) for line in output.splitlines() if "gap_us" in line)
    return Pause(statistics.median(gaps[-samples:]), sum(gaps) / samples, samples / SECONDS)


def measure_pause(
    profiler: Profiler, under: Sequence[Argument] = (), affinity_prefix: Sequence[Argument] = ()
) -> Pause:
    directory, result = profiler.record_command(
        *affinity_prefix, build_ticker_target("gaps"), SECONDS, hertz=HERTZ, under=under
    )
    pause = parse_pause(result.stdout, profiler.count_samples(directory))
    shutil.rmtree(directory)
    return pause


def get_median_pause(pauses: Iterable[Pause]) -> Pause:
    return Pause(*(statistics.median(column) for column in zip(*pauses)))
