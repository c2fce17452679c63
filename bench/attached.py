"""Profilers that attach to a running process in a paused state, and are switched on and off."""

import contextlib
import os
import re
import select
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Optional

from support.daemons import get_status, run_ctl
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    start_process,
)
from support.ticker import Process, build_ticker_target, finish_process, list_children, wait_until

ACK_TIMEOUT_SECONDS = 30
# The clause of the health line that states a cost, such as "stops took 4.0% of the ...".
COST_CLAUSE = re.compile(r"[a-z] ([\d.]+)%")


class Session(ABC):
    """One recorder process, which writes its output into `directory`."""

    def __init__(self, process: Process, directory: Path) -> None:
        self.process = process
        self.directory = directory

    @abstractmethod
    def start_sampling(self) -> None:
        pass

    @abstractmethod
    def stop_sampling(self) -> None:
        pass

    @abstractmethod
    def finish_recording(self) -> None:
        """Detaches, and returns once the output is complete."""

    def read_stated_cost_percent(self) -> Optional[float]:
        """Returns the cost that the profiler states for its last sampling interval, if any."""
        return None


class AttachedProfiler(ABC):
    name: str

    @abstractmethod
    def start_session(
        self, pid: int, directory: Path
    ) -> contextlib.AbstractContextManager[Session]:
        pass

    @contextlib.contextmanager
    def attach_paused(self, pid: int) -> Iterator[Session]:
        """Attaches to `pid` and its children. The output is deleted when the block ends."""
        directory = create_directory()
        with self.start_session(pid, directory) as session:
            yield session
        shutil.rmtree(directory)


class CsampSession(Session):
    def __init__(self, process: Process, directory: Path, pid: int, user: Sequence[str]) -> None:
        super().__init__(process, directory)
        self.pid = pid
        self.user = user

    def is_listening(self) -> bool:
        assert self.process.poll() is None, self.process.communicate()[1]
        return run_ctl(self.pid, "status", user=self.user, check=False).returncode == 0

    def start_sampling(self) -> None:
        run_ctl(self.pid, "start", user=self.user)

    def stop_sampling(self) -> None:
        run_ctl(self.pid, "stop", user=self.user)

    def finish_recording(self) -> None:
        run_ctl(self.pid, "quit", user=self.user)
        finish_process(self.process)

    def read_stated_cost_percent(self) -> Optional[float]:
        match = COST_CLAUSE.search(get_status(self.pid, self.user)["health"])
        return float(match[1]) if match else None


class AttachedCsamp(AttachedProfiler):
    def __init__(
        self,
        name: str,
        *options: Argument,
        user: Sequence[str] = AS_ORDINARY_USER,
        refuse_perf_event: bool = False,
    ) -> None:
        self.name = name
        self.options = options
        self.user = user
        self.refuse_perf_event = refuse_perf_event

    @contextlib.contextmanager
    def start_session(self, pid: int, directory: Path) -> Iterator[Session]:
        prefix: list[Argument] = [*self.user]
        if self.refuse_perf_event:
            prefix += [build_ticker_target("without"), "perf"]
        command: list[Argument] = [get_program("csamp"), "-p", pid, "--paused", *self.options]
        with start_process(*prefix, *command, cwd=directory) as process:
            session = CsampSession(process, directory, pid, self.user)
            wait_until(session.is_listening, "csamp accepts commands")
            yield session


class PerfSession(Session):
    def __init__(self, process: Process, directory: Path, control_fd: int, ack_fd: int) -> None:
        super().__init__(process, directory)
        self.control_fd = control_fd
        self.ack_fd = ack_fd

    def send_command(self, command: str) -> None:
        os.write(self.control_fd, f"{command}\n".encode())
        if not select.select([self.ack_fd], [], [], ACK_TIMEOUT_SECONDS)[0]:
            self.process.kill()
            stderr = self.process.communicate()[1]
            raise TimeoutError(f"perf did not acknowledge {command}: {stderr}")
        os.read(self.ack_fd, select.PIPE_BUF)

    def start_sampling(self) -> None:
        self.send_command("enable")

    def stop_sampling(self) -> None:
        self.send_command("disable")

    def finish_recording(self) -> None:
        self.send_command("stop")
        finish_process(self.process)


class AttachedPerf(AttachedProfiler):
    """Runs as the current user. The fixed options shorten perf's exit and leave sampling as is."""

    FIXED_OPTIONS = "-o perf.data --no-bpf-event --no-buildid --no-buildid-cache".split()

    def __init__(self, name: str, *options: Argument) -> None:
        self.name = name
        self.options = options

    @contextlib.contextmanager
    def start_session(self, pid: int, directory: Path) -> Iterator[Session]:
        pids = ",".join(map(str, [pid, *list_children(pid)]))
        command = ["perf", "record", "-p", pids, "--delay=-1", "--control=fifo:control,ack"]
        with contextlib.ExitStack() as stack:
            fds = []
            for name in ("control", "ack"):
                os.mkfifo(directory / name)
                fds.append(os.open(directory / name, os.O_RDWR))
                stack.callback(os.close, fds[-1])
            process = stack.enter_context(
                start_process(*command, *self.FIXED_OPTIONS, *self.options, cwd=directory)
            )
            session = PerfSession(process, directory, *fds)
            session.send_command("ping")
            yield session


CSAMP_DEFAULT = AttachedCsamp("csamp")
CSAMP_NO_PERF_EVENT = AttachedCsamp("csamp, perf_event refused", refuse_perf_event=True)
PERF_DWARF = AttachedPerf("perf --call-graph dwarf", "--call-graph", "dwarf")
