"""Spins below a chain of distinct functions, and prints each gap of over 2 us in its clock.

Usage: gaps.py DEPTH SECONDS
"""

import sys
import time
from typing import Any

MIN_GAP_NS = 2000


def poll_clock() -> list[int]:
    gaps = []
    read_clock = time.monotonic_ns
    last = read_clock()
    deadline = last + int(float(sys.argv[2]) * 1e9)
    while last < deadline:
        now = read_clock()
        if now - last > MIN_GAP_NS:
            gaps.append(now - last)
        last = now
    return gaps


namespace: dict[str, Any] = {"level_0": poll_clock}
depth = int(sys.argv[1])
for level in range(1, depth + 1):
    exec(f"def level_{level}(a=0, b=0, c=0):\n    return level_{level - 1}()", namespace)
for gap_ns in namespace[f"level_{depth}"]():
    print("gap_us", gap_ns / 1000)
