"""The stalls found in services and batch jobs.

PARTS selects among redis, postgresql, batch and monitor.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import recordings, services
from bench.annotate_bench import PYTHON_WORKLOAD
from bench.measure import get_selected_names, print_table
from support.daemons import start_daemon
from support.profiles import get_report_json, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.ticker import wait_until

LISTED_STALLS = 4
MONITORED_SECONDS = 30
KEY_COUNT = 500_000


def format_waker(stall: dict[str, Any]) -> str:
    return ", ".join(
        f"{link['function']}{'' if link['exact'] else ' (inferred)'}"
        for link in stall["waited_for"]
    )


@contextlib.contextmanager
def record_process(title: str, pid: int) -> Iterator[None]:
    """Records `pid` during the block, and then prints its longest stalls."""
    profile: Path = create_directory() / "profile"
    with start_process(*AS_ORDINARY_USER, get_program("csamp"), "-p", pid, "-o", profile) as csamp:
        wait_until(profile.exists, "csamp has attached")
        time.sleep(0.5)
        yield
        time.sleep(0.5)
        csamp.terminate()
        csamp.wait()
    stalls = get_report_json("--stalls", "--top", LISTED_STALLS, profile)["stalls"]
    rows = [
        [row["function"], row["cause"], f"{row['ms']:.0f}", format_waker(row)] for row in stalls
    ]
    print_table([title, "cause", "ms", "waited for"], rows)


def measure_redis() -> None:
    with services.start_debug_redis() as (pid, address):
        run_command("redis-cli", *address, "DEBUG", "POPULATE", KEY_COUNT)
        with start_process("redis-benchmark", *address, *"-c 8 -t get,set -q -l".split()) as load:
            with record_process("Redis", pid):
                run_command("redis-cli", *address, "KEYS", "*absent*")
                time.sleep(0.5)
                run_command("redis-cli", *address, "DEBUG", "SLEEP", 0.1)
            load.kill()


def read_cpu_seconds(pid: int) -> float:
    """Includes the children that `pid` has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def measure_monitor_cost() -> None:
    rows = []
    with services.start_redis() as service:
        for options in "--keep-last 30", "--keep-last 30 --dump-over 1000":
            directory = create_directory()
            with start_daemon(service.pid, directory, "-o", "profile", *options.split()) as pid:
                start = time.monotonic()
                service.run_load(MONITORED_SECONDS)
                percent = 100 * read_cpu_seconds(pid) / (time.monotonic() - start)
            rows.append([f"`{options}`", f"{percent:.1f}%"])
    print_table(["daemon on a loaded Redis", "share of one CPU"], rows)


def record_row_lock(title: str, pid: int, address: list[str]) -> None:
    """The longer transaction outlasts deadlock_timeout, which wakes the waiter after 1 s."""
    update = "UPDATE pgbench_branches SET bbalance = 1 WHERE bid = 1"
    for seconds in (1, 2):
        transaction = f"BEGIN; {update}; SELECT pg_sleep({seconds}); END"
        with record_process(f"{title}, row locked for {seconds} s", pid):
            with start_process("psql", *address, "-c", transaction) as holder:
                time.sleep(0.3)
                run_command("psql", *address, "-c", update)
                holder.wait()


def measure_postgresql() -> None:
    with services.start_postgresql() as service:
        address = f"-h {services.HOST} -p {service.port} -U bench postgres".split()
        record_row_lock("PostgreSQL", service.pid, address)
        with start_process("pgbench", *"-S -n -c 4 -T 60".split(), *address) as load:
            record_row_lock("PostgreSQL under pgbench", service.pid, address)
            load.kill()


def measure_batch_jobs() -> None:
    """These programs have no requests, so any stall with the cause `cpu` is a false one."""
    source = create_directory() / "regex.cpp"
    source.write_text('#include <regex>\nint main() { return std::regex("a+").mark_count(); }')
    commands: dict[str, list[Argument]] = {
        "g++": ["g++", "-O1", "-c", source, "-o", "/dev/null"],
        "Python": ["/usr/bin/python3", "-c", PYTHON_WORKLOAD],
        "SQLite": ["sqlite3", ":memory:", recordings.SQL],
    }
    rows = []
    for name, command in commands.items():
        stalls = get_report_json("--stalls", record_profile(*command)[0])["stalls"]
        rows.append([name, str(len(stalls)), str(sum(row["cause"] == "cpu" for row in stalls))])
    print_table(["batch job", "stalls", "with the cause `cpu`"], rows)


def main() -> None:
    parts = {
        "redis": measure_redis,
        "postgresql": measure_postgresql,
        "batch": measure_batch_jobs,
        "monitor": measure_monitor_cost,
    }
    for name in get_selected_names("PARTS", list(parts)):
        parts[name]()
