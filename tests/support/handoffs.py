"""Records the stutters that games/handoffs.c plants, and compares their critical paths."""

from typing import Any, NamedTuple

from support.games import build_game
from support.profiles import get_report_json
from support.programs import AS_ORDINARY_USER, Argument, create_directory, get_program, run_command
from support.ticker import build_ticker_target

SHAPES = (
    "condition semaphore futex pipe eventfd socket join mutex chain process spin yield sleep_loop"
).split()


class Stutter(NamedTuple):
    function: str
    threads: list[str]  # that were waited for, nearest first
    frame: Any  # from the "slow" array of --frames

    def get_reported_threads(self) -> list[str]:
        return [link["thread"] for link in self.frame["waited_for"]]

    def has_right_origin(self) -> bool:
        """Returns whether the last thread of the path and its function are right."""
        links = self.frame["waited_for"]
        stack = links[-1]["stack"] if links else self.frame["stack"]
        return self.get_reported_threads()[-1:] == self.threads[-1:] and self.function in stack

    def is_right(self) -> bool:
        return self.has_right_origin() and self.get_reported_threads() == self.threads

    def get_bystander_links(self) -> list[Any]:
        return [link for link in self.frame["waited_for"] if link["thread"] not in self.threads]


def record_stutters(
    shape: str, count: int, ms: int, mode: str = "ptrace", has_busy_thread: bool = False
) -> list[Stutter]:
    """Records as an ordinary user. `mode` is an engine, or "locked" to deny perf_event."""
    directory = create_directory()
    game = build_game("handoffs.c")
    prefix: list[Argument] = [build_ticker_target("without"), "perf"] if mode == "locked" else []
    engine = "perf" if mode == "perf" else "ptrace"
    csamp: list[Argument] = [get_program("csamp"), "run", "--engine", engine]
    command: list[Argument] = [game, shape, count, ms, *(["busy"] if has_busy_thread else [])]
    result = run_command(*prefix, *AS_ORDINARY_USER, *csamp, "--", *command, cwd=directory)
    report = get_report_json("--frames", "--budget", ms * 0.9, directory / "profile")
    frames = {frame["frame"]: frame for frame in report["slow"]}
    rows = (line.split() for line in result.stdout.splitlines())
    return [Stutter(function, threads, frames[int(number)]) for number, function, *threads in rows]
