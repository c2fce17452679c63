"""The kernel time and page faults of slow frames, against the target's own getrusage."""

import pytest
from support.games import build_game
from support.profiles import get_report_json, record_profile

# As in cpu_kinds.c.
USER_FRAME, FAULT_FRAME, KERNEL_FRAME = 20, 30, 40
# /proc rounds kernel time down to 10 ms, and each boundary may lag by a scheduler tick of 10 ms.
KERNEL_TOLERANCE_MS = 30
PART_KEYS = ("cpu_ms", "lock_ms", "wait_ms", "runqueue_ms", "unobserved_ms")


def test_counters_match_getrusage(engine: str) -> None:
    profile, result = record_profile(build_game("cpu_kinds.c"), engine=engine)
    expected = [[float(word) for word in line.split()] for line in result.stdout.splitlines()]
    slow = {row["frame"]: row for row in get_report_json("--frames", profile)["slow"]}
    kinds = {USER_FRAME: "user", FAULT_FRAME: "page_faults", KERNEL_FRAME: "kernel"}
    for number, kind in kinds.items():
        frame = slow[number]
        _, kernel_ms, page_faults = expected[number - 1]
        assert (frame["cause"], frame["cpu_kind"]) == ("cpu", kind)
        assert frame["kernel_ms"] == pytest.approx(kernel_ms, abs=KERNEL_TOLERANCE_MS)
        # If the recorder is descheduled at a boundary, it interpolates over that time.
        assert frame["page_faults"] == pytest.approx(page_faults, rel=0.2, abs=500)
    assert "solve_constraints" in slow[USER_FRAME]["stack"]
    assert "touch_fresh_pages" in slow[FAULT_FRAME]["stack"]
    for frame in slow.values():
        assert sum(frame[key] for key in PART_KEYS) == pytest.approx(frame["ms"], abs=0.005)
