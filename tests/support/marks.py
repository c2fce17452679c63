"""Pytest marks that several test files share."""

from collections.abc import Iterable
from typing import Any

import pytest
from support.programs import IS_ROOT

needs_root = pytest.mark.skipif(
    not IS_ROOT, reason="needs root to change user, mount, create a cgroup or use SCHED_FIFO"
)


def mark_extended_except(cases: Iterable[Any], *quick_cases: Any) -> list[Any]:
    """Returns `cases` for parametrize, with all but `quick_cases` marked as extended."""
    cases = list(cases)
    unknown = [case for case in quick_cases if case not in cases]
    assert not unknown, f"quick_cases {unknown} are not in cases"
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[] if case in quick_cases else [pytest.mark.extended],
        )
        for case in cases
    ]
