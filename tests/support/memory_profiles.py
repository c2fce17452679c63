"""The profile that the tests of the memory views share."""

import functools
from pathlib import Path

from support.synthetic import Frame, Stack, Synthetic

MIB = 1 << 20
LIBC = "/lib/libc.so.6"


@functools.cache
def create_memory_profile() -> Path:
    """One second in which `parse` always holds one block of 60 MiB, `load` holds 300 MiB from 0.4
    to 0.5 s, and a worker thread leaks 50 MiB at 0.2 s and at 0.8 s.
    """
    malloc = Frame("malloc", module=LIBC)
    profile = Synthetic().add_samples("main;compute", 1000)
    for start_ms in range(0, 1000, 100):
        parse: Stack = ["main", "parse", malloc]
        profile.add_allocation(parse, 60 * MIB, at_ms=start_ms, freed_ms=start_ms + 100)
    profile.add_allocation(["main", "load", malloc], 300 * MIB, at_ms=400, freed_ms=500)
    leak: Stack = ["serve", "leak", Frame("strdup", module=LIBC), malloc]
    for start_ms in [200, 800]:
        profile.add_allocation(leak, 50 * MIB, "worker", at_ms=start_ms, size=1024)
    profile.add_page_faults(["main", "load", Frame("memset", module=LIBC)], 700, at_ms=450)
    return profile.add_page_faults(leak, 300, "worker", at_ms=200).save_profile()
