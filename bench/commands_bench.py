"""The latency that each command adds to its target's run, and its peak memory.

The target is SQLite, run for a fixed time. The environment variable COMMAND_SECONDS sets the
shorter of the two durations.
"""

import contextlib
import functools
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import (
    Cost,
    measure_cost,
    read_peak_megabytes,
    print_table,
    measure_seconds,
    get_peak_memory_prefix,
)
from support.daemons import run_ctl
from support.programs import Argument, create_directory, get_program, start_process
from support.ticker import finish_process
from support.tmux import open_tmux_pane

GROWTH = 10
RUN_OPTIONS = """, --flat, --classic, --wall, --engine perf, --frames, --frames-at sqlite3_exec,
    --heap, --page-faults, --keep-last 30, --keep-last 30 --dump-over 100, --every 1,
    --no-symbolize"""
SQL = """
create table t(id integer primary key, name text, kind int, doc text);
insert into t select value, hex(randomblob(8)), value % 97, json_object('n', value, 'x', random())
    from generate_series(1, 4000);
create index by_name on t(name);
select kind, avg(json_extract(doc, '$.x')), group_concat(substr(name, 1, 2)) from t group by kind;
select sum(r) from (select rank() over (partition by kind order by name) r from t);
select count(*) from t a join t b on a.name = b.name where a.doc like '%7%1%';
create virtual table words using fts5(doc);
insert into words select doc from t limit 1000;
update t set name = printf('%s %.3f', lower(name), id / 7.0) where kind < 30;
drop table words;
drop table t;
"""


@functools.cache
def get_sqlite_command() -> list[str]:
    """Returns an SQLite command that runs longer than any recording."""
    directory = create_directory()
    (directory / "round").write_text(SQL)
    (directory / "rounds").write_text(f".read {directory / 'round'}\n" * 100_000)
    return ["sqlite3", ":memory:", f".read {directory / 'rounds'}"]


def get_timed_sqlite_command(seconds: float) -> list[Argument]:
    return ["sh", "-c", 'timeout "$@"; [ $? = 124 ]', "sh", seconds, *get_sqlite_command()]


@contextlib.contextmanager
def start_sqlite() -> Iterator[int]:
    with subprocess.Popen(get_sqlite_command(), stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def measure_added_cost(seconds: float, *command: Argument, cwd: Path) -> Cost:
    cost = measure_cost(*command, cwd=cwd)
    return cost._replace(seconds=cost.seconds - seconds)


def measure_dump_cost(pid: int, seconds: float) -> Cost:
    """Measures `ctl dump`, and the peak memory of the recorder and its symbolizer.

    The recorder runs in the foreground, because a daemon cannot be waited for.
    """
    directory = create_directory()
    peak = directory / "peak"
    with start_process(
        *get_peak_memory_prefix(peak), get_program("csamp"), "-p", pid, cwd=directory
    ) as recorder:
        time.sleep(seconds)
        latency = measure_seconds(get_program("csamp"), "ctl", pid, "dump", "dumped", cwd=directory)
        run_ctl(pid, "quit", user=[])
        finish_process(recorder)
    return Cost(latency, read_peak_megabytes(peak))


def measure_top_startup_seconds(pid: int) -> float:
    """Returns the time until `csamp top` lists a function, with a resolution of about 40 ms."""
    with open_tmux_pane() as pane:
        start = time.perf_counter()
        pane.start_command(get_program("csamp"), "top", pid)
        pane.wait_for_match(r"%.* sqlite3")
        seconds = time.perf_counter() - start
        pane.send_keys("q")
        pane.wait_for_match("status=0")
    return seconds


def measure_command_costs(seconds: float) -> dict[str, Cost]:
    csamp, directory = get_program("csamp"), create_directory()
    costs = {}
    for options in map(str.strip, RUN_OPTIONS.split(",")):
        command: list[Argument] = [
            csamp,
            "run",
            *options.split(),
            *get_timed_sqlite_command(seconds),
        ]
        costs[f"csamp run {options}".strip()] = measure_added_cost(seconds, *command, cwd=directory)
    # The last of RUN_OPTIONS leaves an unsymbolized profile.
    costs["csamp-symbolize PROFILE"] = measure_cost(
        get_program("csamp-symbolize"), directory / "profile"
    )
    with start_sqlite() as pid:
        costs["csamp -p PID -d SECONDS"] = measure_added_cost(
            seconds, csamp, "-p", pid, "-d", seconds, cwd=directory
        )
        costs["csamp ctl PID dump FILE"] = measure_dump_cost(pid, seconds)
    return costs


def format_cost(cost: Cost) -> str:
    return f"{1000 * cost.seconds:.0f} ms, {cost.peak_megabytes:.1f} MB"


def main() -> None:
    seconds = float(os.environ.get("COMMAND_SECONDS", 1))
    baseline = measure_added_cost(
        seconds, *get_timed_sqlite_command(seconds), cwd=create_directory()
    )
    short_costs, long_costs = measure_command_costs(seconds), measure_command_costs(
        GROWTH * seconds
    )
    print_table(
        ["added latency, peak memory", f"{seconds:g} s of SQLite", f"{GROWTH * seconds:g} s"]
        + [f"growth (at most {GROWTH})"],
        [
            [f"`{name}`", format_cost(short_costs[name]), format_cost(long_costs[name])]
            + [
                ", ".join(
                    f"{big / small:.1f}" for small, big in zip(short_costs[name], long_costs[name])
                )
            ]
            for name in short_costs
        ],
    )
    print(f"Lower bound for `csamp run`, from the target alone: {format_cost(baseline)}.\n")
    with start_sqlite() as pid:
        print(f"`csamp top` lists a function after {measure_top_startup_seconds(pid):.2f} s.\n")
