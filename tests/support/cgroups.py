"""Creates a temporary cgroup, with either version 1 or version 2 of the interface."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")


class CgroupUnavailable(Exception):
    """The cgroup cannot be created on this machine or by this user."""


@contextlib.contextmanager
def _create_cgroup(
    controller: str, v1: Mapping[str, str], v2: Mapping[str, str]
) -> Iterator[list[str]]:
    unified = (MOUNT / "cgroup.controllers").exists()
    group = (MOUNT if unified else MOUNT / controller) / f"csamp-test-{os.getpid()}"
    try:
        try:
            group.mkdir()
            for name, value in (v2 if unified else v1).items():
                (group / name).write_text(value)
        except OSError as error:
            raise CgroupUnavailable(f"cannot create a {controller} cgroup: {error}") from error
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        # rmdir fails with EBUSY until the last process in the group has been reaped.
        deadline = time.monotonic() + 10
        while group.exists() and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                group.rmdir()
            time.sleep(0.01)


def limit_to_half_cpu() -> contextlib.AbstractContextManager[list[str]]:
    """Yields a command prefix that applies a quota of half a CPU."""
    v1 = {"cpu.cfs_period_us": "100000", "cpu.cfs_quota_us": "50000"}
    return _create_cgroup("cpu", v1, {"cpu.max": "50000 100000"})


def limit_to_cpu(cpu: int) -> contextlib.AbstractContextManager[list[str]]:
    """Yields a command prefix that applies a cpuset of `cpu`. Unlike an affinity mask, the command
    cannot change it.
    """
    settings = {"cpuset.cpus": str(cpu), "cpuset.mems": "0"}
    return _create_cgroup("cpuset", settings, settings)
