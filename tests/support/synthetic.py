"""Builds profiles with exactly known contents, without running a target."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Optional, Union

from support.programs import BUILD, create_directory

MS = 1_000_000
MARKER, ELF, GENERATED = 0, 1, 2
SCRIPT, INTERPRETER, INTERPRETER_HOST = 1, 2, 3
STRIPPED, WITH_LINES = 2, 4
BLOCKED, RUNQUEUE = 1, 2
WITH_STACKS, WITH_WALL, WITH_HEAP, WITH_PAGE_FAULTS = 1, 2, 4, 8
FLAGS_WORD = 2
Word = Union[str, int]


class Frame(NamedTuple):
    """A stack frame. A bracketed name is a marker, and one with +0x is an unnamed function."""

    name: str
    line: int = 1
    file: str = "/src/game.c"
    module: str = "/opt/game"
    inlined: bool = False  # into the frame before it
    copy: int = 0  # different values give functions of the same name different addresses
    role: int = 0  # of the module


class Usage(NamedTuple):
    """The increase of a thread's kernel counters during a frame."""

    cpu_ms: float
    kernel_ms: float
    page_faults: int


# Root first. A string is names joined by semicolons.
Stack = Union[str, Sequence[Union[str, Frame]]]


class Synthetic:
    """A profile with a period of 1 ms. Each thread's events follow one another from time 0."""

    def __init__(
        self, wall: bool = False, command: str = "./game", build_id: str = "", owner: int = 0
    ) -> None:
        self.words: list[Word] = ["recording", MS, WITH_STACKS | WITH_WALL * wall, command]
        self.ids: dict[str, dict[tuple[Word, ...], int]] = {}
        self.clocks: dict[int, int] = {}
        self.frame_starts: dict[int, int] = {}
        self.build_id = build_id
        self.owner = owner
        self.samples = 0
        self.allocation_count = 0

    def intern_row(self, table: str, *row: Word) -> int:
        ids = self.ids.setdefault(table, {})
        if row not in ids:
            ids[row] = len(ids) + 1
            self.words += [table, *row]
        return ids[row]

    def add_thread(self, name: str) -> int:
        names = self.ids.setdefault("thread names", {})
        return self.intern_row(
            "thread", 100, 100 + names.setdefault((name,), len(names)), name, "game"
        )

    def add_source_location(self, frame: Frame, inlined_at: int) -> tuple[int, int, int]:
        """Returns the module ID, the function's start address and the source location ID."""
        unnamed = "+0x" in frame.name
        if frame.name.startswith("["):
            module, file, start = self.intern_row("module", frame.name, MARKER, 0, "", 0), "", 0
        else:
            kind = GENERATED if frame.role == SCRIPT else ELF
            quality = STRIPPED if unnamed else WITH_LINES
            module = self.intern_row(
                "module", frame.module, kind, quality, self.build_id, self.owner
            )
            self.intern_row("module_role", module, frame.role)
            starts = self.ids.setdefault("starts", {})
            start = starts.setdefault((frame.name, frame.file, frame.copy), len(starts) + 1) << 20
            file = "" if unnamed else frame.file
        address = 0 if frame.inlined else start
        function = self.intern_row("function", module, address, frame.name, file, int(unnamed))
        line = frame.line if file else 0
        return module, start, self.intern_row("source_location", function, file, line, inlined_at)

    def add_call(self, parent: int, *frames: Frame) -> int:
        """Returns the ID of `parent` extended by frames[0], with the other frames inlined."""
        module, start, source_location = self.add_source_location(frames[0], 0)
        for frame in frames[1:]:
            source_location = self.add_source_location(frame, source_location)[2]
        location = self.intern_row(
            "location", module, start and start + source_location, source_location
        )
        return self.intern_row("stack", parent, location)

    def add_stack(self, stack: Stack) -> int:
        groups: list[list[Frame]] = []
        for item in stack.split(";") if isinstance(stack, str) else stack:
            frame = Frame(item) if isinstance(item, str) else item
            if not frame.inlined:
                groups.append([])
            groups[-1].append(frame)
        node = 0
        for group in groups:
            node = self.add_call(node, *group)
        return node

    def add_event(
        self, kind: str, stack: Stack, ms: float, thread: str, *rest: Word
    ) -> "Synthetic":
        thread_id, stack_id = self.add_thread(thread), self.add_stack(stack)
        now = self.clocks.get(thread_id, 0)
        self.clocks[thread_id] = now + round(ms * MS)
        self.words += [kind, thread_id, stack_id, now, round(ms * MS), *rest]
        return self

    def add_samples(
        self, stack: Stack, ms: float, thread: str = "main", samples: Optional[int] = None
    ) -> "Synthetic":
        """Adds `ms` of CPU time in `samples` samples: by default one per ms; 0 is unattributed."""
        count = round(ms) if samples is None else samples
        self.samples += count
        return self.add_event("samples", stack, ms, thread, count)

    def add_wait(
        self, stack: Stack, ms: float, call: str = "", thread: str = "main"
    ) -> "Synthetic":
        """Adds `ms` blocked in the system call `call`, or on the run queue if `call` is empty."""
        return self.add_event("wait", stack, ms, thread, BLOCKED if call else RUNQUEUE, call)

    def add_wakeup(
        self, source: int, wakers: Optional[dict[str, int]] = None, resource: int = 0
    ) -> "Synthetic":
        """Adds the WAKE row of the wait just added. `wakers` maps thread names to evidence."""
        candidates = [(self.add_thread(name), bits) for name, bits in (wakers or {}).items()]
        self.words += ["wakeup", source, resource, len(candidates)]
        self.words += [word for candidate in candidates for word in candidate]
        return self

    def end_frame(
        self, thread: str = "main", unseen_ms: float = 0, usage: Optional[Usage] = None
    ) -> "Synthetic":
        """Ends a frame: the thread's events since its last frame, then `unseen_ms` of no events."""
        thread_id = self.add_thread(thread)
        start = self.frame_starts.get(thread_id, 0)
        end = self.clocks.get(thread_id, 0) + round(unseen_ms * MS)
        self.frame_starts[thread_id] = self.clocks[thread_id] = end
        cpu_ms, kernel_ms, page_faults = usage or Usage(0, 0, 0)
        self.words += ["frame", thread_id, start, end - start, int(usage is not None)]
        self.words += [round(cpu_ms * MS), round(kernel_ms * MS), page_faults]
        return self

    def add_random_samples(self, samples: int) -> "Synthetic":
        """Adds `samples` random samples over the existing threads and stacks."""
        self.words += ["random", samples]
        self.samples += samples
        self.clocks[0] = samples // len(self.ids["thread"]) * MS
        return self

    def add_random_allocations(self, count: int) -> "Synthetic":
        """Adds `count` random allocations over the existing threads and stacks."""
        self.words += ["random_allocations", count]
        self.clocks[0] = max(self.clocks.get(0, 0), count // len(self.ids["thread"]) * MS)
        return self.add_flag(WITH_HEAP)

    def add_flag(self, flag: int) -> "Synthetic":
        self.words[FLAGS_WORD] = int(self.words[FLAGS_WORD]) | flag
        return self

    def get_time_ns(self, thread: str, at_ms: Optional[float]) -> int:
        """Returns `at_ms`, or else the thread's clock. The recording lasts at least that long."""
        time_ns = self.clocks.get(self.add_thread(thread), 0) if at_ms is None else at_ms * MS
        self.clocks[0] = max(self.clocks.get(0, 0), round(time_ns))
        return round(time_ns)

    def add_allocation(
        self,
        stack: Stack,
        weight_bytes: int,
        thread: str = "main",
        *,
        at_ms: Optional[float] = None,
        freed_ms: Optional[float] = None,
        exited_ms: Optional[float] = None,
        size: Optional[int] = None,
        is_carried: bool = False,
        allocation_id: Optional[int] = None,
    ) -> "Synthetic":
        """Adds an allocation, which stays live unless `freed_ms` or `exited_ms` is given."""
        self.allocation_count += 1
        row_id = allocation_id or self.allocation_count
        row = [self.add_thread(thread), self.add_stack(stack), self.get_time_ns(thread, at_ms)]
        row += [size or weight_bytes, weight_bytes, int(is_carried)]
        self.words += ["allocation", row_id, *row]
        for ending, end_ms in enumerate([freed_ms, exited_ms]):
            if end_ms is not None:
                self.words += ["deallocation", row_id, self.get_time_ns(thread, end_ms), ending]
        return self.add_flag(WITH_HEAP)

    def add_page_faults(
        self, stack: Stack, count: int, thread: str = "main", at_ms: Optional[float] = None
    ) -> "Synthetic":
        row = [self.add_thread(thread), self.add_stack(stack), self.get_time_ns(thread, at_ms)]
        self.words += ["page_faults", *row, count]
        return self.add_flag(WITH_PAGE_FAULTS)

    def add_note(self, text: str, subject: str = "", reason: str = "") -> "Synthetic":
        self.words += ["note", text, subject, reason]
        return self

    def save_profile(self, lost: int = 0, truncated: int = 0) -> Path:
        path = create_directory() / "profile"
        end = max(self.clocks.values(), default=0)
        words = [*self.words, "health", end, self.samples, lost, truncated]
        script = b"".join(os.fsencode(str(word)) + b"\0" for word in words)
        with path.open("wb") as file:
            subprocess.run(
                [BUILD / "tests" / "write_profile"], input=script, stdout=file, check=True
            )
        return path
