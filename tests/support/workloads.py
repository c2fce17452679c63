"""Self-timing workloads that are hard to sample accurately, and the conditions they run under."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from support.cgroups import limit_to_half_cpu
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    run_command,
    run_csamp,
)
from support.ticker import (
    CPUS,
    Recording,
    build_ticker_target,
    parse_target_metrics,
    send_start_byte,
    start_target,
)

WORKLOADS = {
    "split": "plain split",
    "clock_locked": "phases locked to a 1 ms clock",
    "dense_calls": "2 us between system calls",
    "in_kernel": "mostly inside `read`",
    "bursts": "600 us bursts, 300 sleepers",
    "nice_threads": "nine nice values",
    "short_lived_threads": "400 us threads",
}
CONDITIONS = {
    "plain": "Alone",
    "taskset": "On one CPU, under taskset",
    "quota": "Under a quota of half a CPU",
    "neighbour": "Beside an unrelated busy process",
    "no_slice": "Without the short slice",
    "no_slice_no_perf": "Without the short slice or perf_event",
}


@contextlib.contextmanager
def apply_condition(name: str) -> Iterator[list[Argument]]:
    """Yields a command prefix that runs a profiler under condition `name`, as an ordinary user."""
    with contextlib.ExitStack() as stack:
        command_prefix: list[Argument] = []
        if name == "taskset":
            command_prefix += ["taskset", "-c", CPUS[-1]]
        elif name == "quota":
            command_prefix += stack.enter_context(limit_to_half_cpu())
        elif name == "neighbour":
            send_start_byte(stack.enter_context(start_target(build_ticker_target("split"), 0)))
        elif name == "no_slice":
            command_prefix += [build_ticker_target("without"), "slice"]
        elif name == "no_slice_no_perf":
            command_prefix += [build_ticker_target("without"), "slice,perf"]
        else:
            assert name == "plain"
        yield [*command_prefix, *AS_ORDINARY_USER]


def record_workload(
    workload: str, condition_name: str, options: Sequence[Argument] = (), seconds: float = 4
) -> tuple[Path, dict[str, float], str]:
    """Returns the profile, the expected seconds of each function, and csamp's stderr."""
    directory = create_directory()
    command: list[Argument] = [
        get_program("csamp"),
        "run",
        *options,
        build_ticker_target(workload),
        f"{seconds}cpu",
    ]
    with apply_condition(condition_name) as command_prefix:
        result = run_command(*command_prefix, *command, cwd=directory)
    return directory / "profile", parse_target_metrics(result.stdout), result.stderr


def record_ping_pong(privilege: str, pair_count: int, mechanism: str, seconds: float) -> Recording:
    """`privilege` is root, user, no_perf, or no_perf_pinned, which keeps the target on one CPU."""
    command: list[Argument] = [build_ticker_target("ping_pong"), f"{seconds}cpu", pair_count]
    prefix: list[Argument] = [] if privilege == "root" else [*AS_ORDINARY_USER]
    if privilege.startswith("no_perf"):
        prefix = [build_ticker_target("without"), "perf", *prefix]
    if privilege == "no_perf_pinned":
        command = ["taskset", "-c", CPUS[-1], *command]
    directory = create_directory()
    result = run_csamp("run", *command, mechanism, cwd=directory, user=prefix)
    return directory / "profile", parse_target_metrics(result.stdout)
