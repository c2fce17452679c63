"""Reads each function's share of self time from csamp's and perf's output.

Both profilers supply only addresses. readelf groups them by FDE, so that aliases and functions
without a symbol are grouped identically for both.
"""

import bisect
import functools
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from support.profiles import get_report_json
from support.programs import run_command
from support.symbolizers import get_system_debug_path, list_functions

FDE_RANGE = re.compile(r" FDE .* pc=(\w+)\.\.(\w+)")
LOAD_SEGMENT = re.compile(r"^ +LOAD +(\w+) (\w+) \w+ (\w+)", re.MULTILINE)
PERF_FRAME = re.compile(r"\s*(\w+) \((.*)\)")


class Shares(NamedTuple):
    percent_by_function: dict[str, float]
    sample_count: int


class Module:
    def __init__(self, path: Path) -> None:
        self.name = path.name
        frames = run_command("readelf", "--debug-dump=frames,no-follow-links", path).stdout
        self.ranges = sorted((int(a, 16), int(b, 16)) for a, b in FDE_RANGE.findall(frames))
        headers = run_command("readelf", "-lnW", path).stdout
        self.segments = [[int(n, 16) for n in row] for row in LOAD_SEGMENT.findall(headers)]
        debug_path = get_system_debug_path(path) if "Build ID: " in headers else path
        symbols = list_functions(debug_path if debug_path.exists() else path)
        # Of several aliases, the shortest is assigned last.
        symbols.sort(key=lambda symbol: -len(symbol.name.partition("@")[0]))
        self.names = {symbol.start: symbol.name.partition("@")[0] for symbol in symbols}

    def convert_to_vaddr(self, file_offset: int) -> int:
        for offset, vaddr, size in self.segments:
            if offset <= file_offset < offset + size:
                return file_offset - offset + vaddr
        raise ValueError(f"no segment of {self.name} contains file offset {file_offset:#x}")

    def get_function_label(self, elf_vaddr: int) -> str:
        index = bisect.bisect_right(self.ranges, elf_vaddr, key=lambda bounds: bounds[0]) - 1
        if index < 0 or elf_vaddr >= self.ranges[index][1]:
            return f"no FDE ({self.name})"
        start = self.ranges[index][0]
        return f"{self.names.get(start, hex(start))} ({self.name})"


@functools.cache
def load_module(path: Path) -> Module:
    return Module(path)


def list_mapped_files(pid: int) -> dict[str, Path]:
    """Maps the base name of each executable file mapping of `pid` to its path."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return {Path(path).name: Path(path) for path in re.findall(r" r-xp [^/\n]*(/.*)", maps)}


def read_csamp_shares(profile: Path, files: dict[str, Path]) -> Shares:
    """Time outside `files` is grouped by module, or by a row name such as [unsampled]."""
    report = get_report_json("--addresses", "--top", 0, profile)
    percents: dict[str, float] = defaultdict(float)
    for row in report["addresses"]:
        label = row["module"] or row["name"]
        if label in files:
            label = load_module(files[label]).get_function_label(int(row["address"], 16))
        percents[label] += 100 * row["self_seconds"] / report["seconds"]
    return Shares(dict(percents), report["samples"])


def read_perf_shares(perf_data: Path, files: dict[str, Path]) -> Shares:
    """`perf_data` has a fixed period and user call chains, whose first entry is the user IP.

    `perf script` prints that entry as a file offset, and ends each sample with an empty line.
    """
    options = "--force -F tid,ip,dso --max-stack 1 --no-inline".split()
    output = run_command("perf", "script", *options, "-i", perf_data).stdout
    counts: Counter[str] = Counter()
    for sample in output.strip().split("\n\n"):
        label = "[kernel]"  # an exiting process has no user IP
        if frame := PERF_FRAME.match(sample.partition("\n")[2]):
            label = Path(frame[2]).name
            if label in files:
                module = load_module(files[label])
                label = module.get_function_label(module.convert_to_vaddr(int(frame[1], 16)))
        counts[label] += 1
    total = counts.total()
    return Shares({label: 100 * count / total for label, count in counts.items()}, total)
