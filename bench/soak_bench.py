"""A daemon's memory and descriptor count over SOAK_MINUTES (default 20).

The target starts about 20 threads per second, and each loads a new library.
"""

import contextlib
import os
import sys
import time

from bench.measure import print_table
from support.daemons import run_ctl, start_daemon, get_status
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    build_target,
    create_directory,
    start_process,
)
from support.ticker import build_ticker_target, read_number, read_status_field, send_start_byte

ON_REQUEST = True
READINGS = 10
MODES: dict[str, list[str]] = {
    "plain": [],
    "--keep-last 30": ["--keep-last", "30"],
    "--every 10": ["--every", "10", "--max-files", "5"],
}


def read_resource_usage(recorder: int) -> str:
    megabytes = int(read_status_field(recorder, "VmRSS")) / 1024
    return f"{megabytes:.1f} MB, {len(os.listdir(f'/proc/{recorder}/fd'))} descriptors"


def main() -> None:
    minutes = float(os.environ.get("SOAK_MINUTES", 20))
    library = build_ticker_target(
        "plugin", "-shared", "-fPIC", f"-Wl,--build-id=0x{b'to be replaced'.hex()}"
    )
    command: list[Argument] = [build_target("daemon/churn.c"), 0, library]
    with contextlib.ExitStack() as stack:
        recorders = {}
        for options in MODES.values():
            directory = create_directory()
            process = stack.enter_context(start_process(*AS_ORDINARY_USER, *command, cwd=directory))
            read_number(process, "pid")
            recorders[process.pid] = stack.enter_context(
                start_daemon(process.pid, directory, *options)
            )
            send_start_byte(process)
        rows = []
        for step in range(1, READINGS + 1):
            time.sleep(minutes * 60 / READINGS)
            rows.append(
                [f"{minutes * step / READINGS:.1f}", *map(read_resource_usage, recorders.values())]
            )
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
        print_table(["minute", *MODES], rows)
        for mode, pid in zip(MODES, recorders):
            print(f"{mode}: {get_status(pid)['health']}")
            run_ctl(pid, "quit")
