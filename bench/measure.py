"""Timing, peak memory and table printing for the benchmarks."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from support.programs import Argument, create_directory


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


class Estimate(NamedTuple):
    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.standard_error:.1f}"


def estimate_mean(values: Sequence[float]) -> Estimate:
    return Estimate(statistics.mean(values), statistics.stdev(values) / len(values) ** 0.5)


def get_selected_names(variable: str, defaults: Iterable[str]) -> list[str]:
    return os.environ.get(variable, "").split() or list(defaults)


def get_peak_memory_prefix(record: Path) -> list[Argument]:
    """Returns a command prefix that writes the peak RSS to `record`, for read_peak_megabytes().

    A child's peak RSS starts at its parent's RSS, so the parent must be a small program.
    """
    return ["/usr/bin/time", "--quiet", "--format=%M", f"--output={record}"]


def read_peak_megabytes(record: Path) -> float:
    """Returns the largest peak RSS among the command and the children that it waited for."""
    return int(record.read_text()) / 1024


def measure_seconds(
    *command: Argument, cwd: Optional[Path] = None, stdin: Optional[Path] = None
) -> float:
    arguments = [str(word) for word in command]
    with open(stdin or os.devnull, "rb") as source, open(os.devnull, "wb") as sink:
        start = time.perf_counter()
        subprocess.run(arguments, stdin=source, stdout=sink, stderr=sink, cwd=cwd, check=True)
        return time.perf_counter() - start


def measure_cost(
    *command: Argument, cwd: Optional[Path] = None, stdin: Optional[Path] = None
) -> Cost:
    """Returns elapsed time and peak RSS. Takes about 1 ms longer than measure_seconds()."""
    record = create_directory() / "peak"
    seconds = measure_seconds(*get_peak_memory_prefix(record), *command, cwd=cwd, stdin=stdin)
    return Cost(seconds, read_peak_megabytes(record))


def get_median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*costs)))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
