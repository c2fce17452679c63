"""Reports a missing or failing peer profiler and lets the benchmark continue without it."""

import shutil
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from bench.profilers import Profiler
from support.programs import Argument, create_directory, run_command

Measured = TypeVar("Measured")
REASON_CHARACTERS = 160


def report_not_measured(what: str, reason: str) -> None:
    print(f"Not measured, {what}: {textwrap.shorten(reason, REASON_CHARACTERS)}\n", flush=True)


def filter_usable_profilers(
    profilers: Iterable[Profiler], under: Sequence[Argument] = ()
) -> list[Profiler]:
    """Returns `profilers` without the peers that cannot record `true`."""
    kept = []
    for profiler in profilers:
        directory = create_directory()
        result = run_command(
            *under, *profiler.get_command_prefix(), "true", cwd=directory, check=False
        )
        if not profiler.is_peer or (result.returncode == 0 and any(directory.iterdir())):
            kept.append(profiler)
        elif result.returncode == 127:
            report_not_measured(profiler.name, "it is not on PATH.")
        else:
            report_not_measured(profiler.name, result.stderr)
        shutil.rmtree(directory)
    return kept


def measure_profilers(
    profilers: Iterable[Profiler], what: str, measure: Callable[[Profiler], Measured]
) -> dict[Profiler, Measured]:
    """Calls `measure` for each profiler. Omits peers that raise; propagates csamp's failures."""
    results = {}
    for profiler in profilers:
        try:
            results[profiler] = measure(profiler)
        except Exception as error:
            if not profiler.is_peer:
                raise
            # The message starts with the command line, which can contain a whole script.
            reason = str(error).rpartition("'] ")[2] or repr(error)
            report_not_measured(f"{profiler.name}, {what}", reason)
    return results
