"""Recordings name the threads that a frame waited for."""

import pytest
from support.handoffs import SHAPES, record_stutters
from support.marks import mark_extended_except

STUTTER_COUNT = 7
# Long enough that a pause of the machine does not hide a stutter.
STUTTER_MS = 80
# A thread that yields has no samples while another one can use its CPU.
CASES = [(shape, "ptrace") for shape in SHAPES if shape != "yield"] + [
    ("chain", "locked"),
    ("chain", "perf"),
    ("condition", "locked"),
    ("join", "locked"),
]


@pytest.mark.parametrize("shape,mode", mark_extended_except(CASES, ("chain", "ptrace")))
def test_planted_stutters_are_explained(shape: str, mode: str) -> None:
    stutters = record_stutters(shape, STUTTER_COUNT, STUTTER_MS, mode)
    assert len(stutters) == STUTTER_COUNT
    # Only one stutter is the main thread's own, so a report without paths gets one right.
    assert sum(stutter.is_right() for stutter in stutters) >= STUTTER_COUNT - 2, stutters
    links = [link for stutter in stutters for link in stutter.frame["waited_for"]]
    assert any(link["exact"] for link in links) == (shape in ("join", "mutex"))
    assert not [link for each in stutters for link in each.get_bystander_links() if link["exact"]]
