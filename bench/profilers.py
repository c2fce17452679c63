"""How to record with each profiler, and how to read what it recorded."""

import gzip
import json
import re
import struct
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from support.profiles import get_folded_stacks, get_seconds_by_function
from support.programs import Argument, Result, create_directory, get_program, run_command
from support.stacks import parse_complete_percent
from support.ticker import get_sample_count

HERTZ = 1000
CLOCK_MONOTONIC_COARSE = 6
KERNEL_HERTZ = round(1 / time.clock_getres(CLOCK_MONOTONIC_COARSE))
# The peers do not report how a walk ended. A stack counts as complete if it reaches the startup
# code of the C library or the dynamic linker.
NEAR_ROOT = re.compile(r"__libc_start_\w+|start_thread|\w*clone3?|_start|_dl_start\w*")

# A stack's function names, in any order, and its time in seconds.
Stack = tuple[list[str], float]


class Recording(NamedTuple):
    directory: Path
    result: Result


class Profiler(ABC):
    name: str
    is_peer = True
    has_listing = True

    @abstractmethod
    def get_command_prefix(self, hertz: int = HERTZ) -> list[Argument]:
        """Returns the command prefix that records into the current directory.

        gperftools needs `env`, so every prefix starts with it to have the same overhead.
        """

    @abstractmethod
    def count_samples(self, directory: Path) -> int:
        pass

    @abstractmethod
    def list_functions(self, directory: Path) -> None:
        """Runs the profiler's usual command for a flat listing."""

    @abstractmethod
    def read_stacks(self, directory: Path) -> list[Stack]:
        pass

    def record_command(
        self, *command: Argument, hertz: int = HERTZ, under: Sequence[Argument] = ()
    ) -> Recording:
        directory = create_directory()
        return Recording(
            directory, run_command(*under, *self.get_command_prefix(hertz), *command, cwd=directory)
        )

    def get_total_seconds(self, directory: Path) -> dict[str, float]:
        """Returns each function's time, including its callees."""
        totals: dict[str, float] = defaultdict(float)
        for functions, seconds in self.read_stacks(directory):
            for function in set(functions):
                totals[function] += seconds
        return totals

    def get_complete_percent(self, recording: Recording) -> float:
        stacks = self.read_stacks(recording.directory)
        complete_seconds = sum(
            seconds for names, seconds in stacks if any(map(NEAR_ROOT.fullmatch, names))
        )
        return 100 * complete_seconds / sum(seconds for _, seconds in stacks)


class Csamp(Profiler):
    is_peer = False

    def __init__(self, *options: str) -> None:
        self.name = " ".join(["csamp", *options])
        self.options = options

    def get_command_prefix(self, hertz: int = HERTZ) -> list[Argument]:
        return ["env", get_program("csamp"), "run", "-F", hertz, *self.options, "--"]

    def count_samples(self, directory: Path) -> int:
        return get_sample_count(directory / "profile")

    def list_functions(self, directory: Path) -> None:
        run_command(get_program("csamp-report"), cwd=directory)

    def read_stacks(self, directory: Path) -> list[Stack]:
        stacks = get_folded_stacks(directory / "profile")
        seconds = sum(get_seconds_by_function(directory / "profile").values())
        period_seconds = seconds / sum(periods for _, periods in stacks)
        return [(names, periods * period_seconds) for names, periods in stacks]

    def get_total_seconds(self, directory: Path) -> dict[str, float]:
        return get_seconds_by_function(directory / "profile", key="total_seconds")

    def get_complete_percent(self, recording: Recording) -> float:
        return parse_complete_percent(recording.result)


class Perf(Profiler):
    # By default, perf waits 1 s for BPF events at exit and copies binaries to its cache.
    FAST_EXIT_OPTIONS = ("-e", "cpu-clock", "--no-bpf-event", "--no-buildid", "--no-buildid-cache")

    def __init__(self, name: str, *options: str) -> None:
        self.name = name
        self.options = options

    def get_command_prefix(self, hertz: int = HERTZ) -> list[Argument]:
        # Without -o, perf writes to standard output when that is a pipe.
        return ["env", "perf", "record", "-q", "-o", "perf.data", "-F", hertz, *self.options, "--"]

    @staticmethod
    def run_perf(directory: Path, *arguments: str) -> str:
        return run_command("perf", *arguments, "--force", "-i", "perf.data", cwd=directory).stdout

    def count_samples(self, directory: Path) -> int:
        return len(self.run_perf(directory, "script", "-F", "tid").split())

    def list_functions(self, directory: Path) -> None:
        self.run_perf(directory, "report", "--stdio", "--no-children", "-g", "none", "--no-inline")

    def read_stacks(self, directory: Path) -> list[Stack]:
        """Parses `perf script`: a line with the period, then the frames. A single frame is on the
        period's line.
        """
        options = ["-F", "period,ip,sym", "--no-inline", "--max-stack", "4096"]
        stacks: list[Stack] = []
        for line in self.run_perf(directory, "script", *options).splitlines():
            arguments = line.split()
            if arguments and not line.startswith("\t"):
                stacks.append(([], int(arguments.pop(0)) / 1e9))
            if arguments:
                stacks[-1][0].append(" ".join(arguments[1:]).partition("@")[0])
        return stacks


class Gperftools(Profiler):
    """gperftools uses ITIMER_PROF, which the kernel checks only at its own tick.

    At a higher requested rate it takes no more samples but gives each less weight, so the rate is
    capped at KERNEL_HERTZ. Its per-thread timers have the same limit and need a call from each
    thread.
    """

    name = "gperftools"
    # From its cpuprofile-fileformat.html: a header, then records of a count, a depth and that many
    # addresses, then the text of /proc/self/maps.
    HEADER = struct.Struct("5P")
    RECORD = struct.Struct("3P")

    class Process(NamedTuple):
        file: Path
        executable: str
        samples: int
        period_seconds: float

    def get_command_prefix(self, hertz: int = HERTZ) -> list[Argument]:
        rate = f"CPUPROFILE_FREQUENCY={min(hertz, KERNEL_HERTZ)}"
        return ["env", "LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=cpu.prof", rate]

    def read_processes(self, directory: Path) -> Iterator[Process]:
        """Yields the processes with samples. One that calls _exit() leaves an empty file."""
        files = sorted(directory.glob("cpu.prof*"))
        if not files:
            raise FileNotFoundError("libprofiler.so.0 wrote no profile")
        for file in files:
            if not (content := file.read_bytes()):
                continue
            offset, samples = self.HEADER.size, 0
            while (record := self.RECORD.unpack_from(content, offset)) != (0, 1, 0):
                samples += record[0]
                offset += struct.calcsize(f"{2 + record[1]}P")
            if samples:
                maps = content[offset + self.RECORD.size :].decode()
                executable = maps[maps.index("/") :].splitlines()[0]
                period_us = self.HEADER.unpack_from(content)[3]
                yield self.Process(file, executable, samples, period_us / 1e6)

    @staticmethod
    def run_pprof(process: Process, view: str) -> str:
        # Without --no-auto-signal-frm, pprof drops callers that all samples share.
        return run_command(
            "google-pprof", view, "--no-auto-signal-frm", process.executable, process.file
        ).stdout

    def count_samples(self, directory: Path) -> int:
        return sum(process.samples for process in self.read_processes(directory))

    def list_functions(self, directory: Path) -> None:
        for process in self.read_processes(directory):
            self.run_pprof(process, "--text")

    def read_stacks(self, directory: Path) -> list[Stack]:
        stacks: list[Stack] = []
        for process in self.read_processes(directory):
            for line in self.run_pprof(process, "--collapsed").splitlines():
                names, _, count = re.sub(r"<[0-9a-f]+>|\[inline\]", "", line).rpartition(" ")
                stacks.append((names.split(";"), int(count) * process.period_seconds))
        return stacks


class Samply(Profiler):
    """samply writes the Firefox Profiler's processed format, with unsymbolized addresses."""

    name = "samply"
    has_listing = False
    FILE = "profile.json.gz"

    def get_command_prefix(self, hertz: int = HERTZ) -> list[Argument]:
        return ["env", "samply", "record", "--save-only", "-o", self.FILE, "--rate", hertz, "--"]

    def load_profile(self, directory: Path) -> Any:
        return json.loads(gzip.decompress((directory / self.FILE).read_bytes()))

    @staticmethod
    def count_running_samples(thread: Any) -> Counter[int]:
        """Counts samples per stack, omitting off-CPU samples, whose CPU delta is 0."""
        samples = zip(thread["samples"]["stack"], thread["samples"]["threadCPUDelta"])
        return Counter(stack for stack, cpu_us in samples if cpu_us)

    def count_samples(self, directory: Path) -> int:
        threads = self.load_profile(directory)["threads"]
        return sum(sum(self.count_running_samples(thread).values()) for thread in threads)

    def list_functions(self, directory: Path) -> None:
        raise NotImplementedError("samply lists functions only in a browser")

    @staticmethod
    def resolve_frame_names(profile: Any, thread: Any) -> dict[int, str]:
        frames_by_library = defaultdict(list)
        for frame, function in enumerate(thread["frameTable"]["func"]):
            if (resource := thread["funcTable"]["resource"][function]) >= 0:
                library = profile["libs"][thread["resourceTable"]["lib"][resource]]
                frames_by_library[library["path"]].append(frame)
        names: dict[int, str] = {}
        for path, frames in frames_by_library.items():
            if Path(path).is_file():
                first_segment = run_command("readelf", "-lW", path).stdout.partition(" LOAD ")[2]
                base = int(first_segment.split()[1], 16)
                addresses = (base + thread["frameTable"]["address"][frame] for frame in frames)
                command = ["llvm-symbolizer-22", "--no-inlines", f"--obj={path}"]
                lines = run_command(*command, stdin="".join(f"{a:#x}\n" for a in addresses)).stdout
                names.update(zip(frames, lines.splitlines()[::3]))
        return names

    def read_stacks(self, directory: Path) -> list[Stack]:
        profile = self.load_profile(directory)
        stacks: list[Stack] = []
        for thread in profile["threads"]:
            names, table = self.resolve_frame_names(profile, thread), thread["stackTable"]
            for stack, count in self.count_running_samples(thread).items():
                functions = []
                while stack is not None:
                    functions.append(names.get(table["frame"][stack], "??"))
                    stack = table["prefix"][stack]
                stacks.append((functions, count * profile["meta"]["interval"] / 1e3))
        return stacks


CSAMP = Csamp()
CSAMP_PERF_ENGINE = Csamp("--engine", "perf")
PERF_DEFAULT = Perf("perf at its defaults, no stacks")
PERF_FLAT = Perf("perf, no stacks", *Perf.FAST_EXIT_OPTIONS)
PERF = Perf("perf with DWARF stacks", *Perf.FAST_EXIT_OPTIONS, "--call-graph", "dwarf")
GPERFTOOLS = Gperftools()
SAMPLY = Samply()
# Each of these can unwind a program that has no frame pointers.
PEERS = [PERF, GPERFTOOLS, SAMPLY]
