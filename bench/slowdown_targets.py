"""Long-lived programs whose rate of work can be measured over a short window."""

import contextlib
import functools
import math
import random
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.python_workload import get_python_command
from support.programs import AS_ORDINARY_USER, Argument, create_directory, start_process
from support.ticker import Process, list_threads

WINDOW_SECONDS = 0.2
# The time between a profiler's switch and the start of the window.
WARM_UP_SECONDS = 0.02
# Writes rows of 1 KB without end. Each is an aggregate over 500 index lookups.
SQLITE_SOURCE = """create table t(id integer primary key, name, size);
insert into t select value, hex(randomblob(8)), abs(random() % 100) from generate_series(1, 50000);
create index sizes on t(size);
select printf('%1023d', (select count(distinct name) from t where size = value % 100))
    from generate_series(1, 2000000000);"""


class Snapshot(NamedTuple):
    seconds: float
    work: int
    migration_count: int


class Window(NamedTuple):
    work_per_second: float
    migrations_per_second: float


class Target(NamedTuple):
    pid: int
    measure_window: Callable[[], Window]


def read_proc_counter(path: str, key: str) -> int:
    return int(re.findall(rf"^{key} *: *(\d+)", Path(path).read_text(), re.MULTILINE)[0])


def count_migrations(pid: int) -> int:
    paths = (f"/proc/{pid}/task/{tid}/sched" for tid in list_threads(pid))
    return sum(read_proc_counter(path, "se.nr_migrations") for path in paths)


def compute_window(start: Snapshot, end: Snapshot) -> Window:
    seconds, work, migration_count = (after - before for before, after in zip(start, end))
    assert work > 0, f"the target made no progress in {seconds:.3f} s"
    return Window(work / seconds, migration_count / seconds)


@contextlib.contextmanager
def start_stream_target(counter: str, *command: Argument) -> Iterator[Target]:
    """Starts `command`, whose work is proportional to the field `counter` of /proc/PID/io."""
    discard_output = ["sh", "-c", 'exec "$@" >/dev/null', "sh"]
    with start_process(*AS_ORDINARY_USER, *discard_output, *command, cwd=Path("/")) as process:

        def take_snapshot() -> Snapshot:
            migration_count = count_migrations(process.pid)
            work = read_proc_counter(f"/proc/{process.pid}/io", counter)
            return Snapshot(time.monotonic(), work, migration_count)

        def measure_window() -> Window:
            time.sleep(WARM_UP_SECONDS)
            start = take_snapshot()
            time.sleep(WINDOW_SECONDS)
            return compute_window(start, take_snapshot())

        time.sleep(1)
        yield Target(process.pid, measure_window)


def start_python() -> contextlib.AbstractContextManager[Target]:
    return start_stream_target("wchar", *get_python_command(math.inf))


def start_sqlite() -> contextlib.AbstractContextManager[Target]:
    return start_stream_target("wchar", "sqlite3", ":memory:", SQLITE_SOURCE)


def start_xz() -> contextlib.AbstractContextManager[Target]:
    """Compresses the same random text repeatedly. xz reads its input 8 KB at a time."""
    generator, path = random.Random(1), create_directory() / "text"
    words = [generator.randbytes(generator.randint(1, 5)).hex() for _ in range(5000)]
    path.write_text(" ".join(generator.choices(words, k=1_000_000)))
    return start_stream_target("rchar", "xz", "-1", "--threads=1", "--stdout", *[path] * 5000)


def run_search(engine: Process, limit: str) -> list[Snapshot]:
    """Searches the initial position with cleared tables, and returns Stockfish's progress reports,
    timed by its own clock.
    """
    assert engine.stdin and engine.stdout
    engine.stdin.write(f"ucinewgame\nposition startpos\ngo {limit}\n")
    engine.stdin.flush()
    snapshots: list[Snapshot] = []
    for line in engine.stdout:
        if line.startswith("bestmove"):
            return snapshots
        if match := re.search(r" nodes (\d+) .* time (\d+)", line):
            migration_count = count_migrations(engine.pid)
            snapshots.append(Snapshot(int(match[2]) / 1000, int(match[1]), migration_count))
    raise EOFError("Stockfish exited during a search")


def measure_search_window(engine: Process, node_count: int, warm_up_node_count: int) -> Window:
    snapshots = run_search(engine, f"nodes {node_count}")
    start = next(snapshot for snapshot in snapshots if snapshot.work >= warm_up_node_count)
    return compute_window(start, snapshots[-1])


@contextlib.contextmanager
def start_stockfish() -> Iterator[Target]:
    """Each window is the same deterministic search, because the node rate varies within one."""
    with start_process(*AS_ORDINARY_USER, "/usr/games/stockfish") as engine:
        snapshots = run_search(engine, "movetime 500")
        node_rate = snapshots[-1].work / snapshots[-1].seconds
        start = next(s.work for s in snapshots if s.work >= node_rate * WARM_UP_SECONDS)
        end = start + round(node_rate * WINDOW_SECONDS)
        yield Target(engine.pid, functools.partial(measure_search_window, engine, end, start))


TARGETS: dict[str, Callable[[], contextlib.AbstractContextManager[Target]]] = {
    "python": start_python,
    "stockfish": start_stockfish,
    "xz": start_xz,
    "sqlite": start_sqlite,
}
