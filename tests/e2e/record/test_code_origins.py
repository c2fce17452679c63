"""Names and callers of code that is not mapped from a file that can be opened."""

from pathlib import Path

import pytest
from support.marks import mark_extended_except
from support.profiles import get_folded_stacks, record_profile
from support.programs import Result, build_target
from support.ticker import assert_seconds_match, parse_target_metrics

DEFAULT_RATE_HZ = 1000
LAYOUTS = [
    "-Wl,--build-id=none",
    "-Wl,--build-id,--hash-style=sysv,-z,noseparate-code",
    "-B/usr/lib/llvm-22/bin -fuse-ld=lld",
]


def assert_work_is_named(profile: Path, result: Result) -> None:
    """Compares the time of the functions of work.h under main with the target's own clock."""
    expected_seconds = parse_target_metrics(result.stdout)
    weights = dict.fromkeys(expected_seconds, 0)
    for stack, weight in get_folded_stacks(profile):
        if stack[-1] in weights and "main" in stack:
            weights[stack[-1]] += weight
    for name, seconds in expected_seconds.items():
        assert_seconds_match(weights[name] / DEFAULT_RATE_HZ, seconds)


@pytest.mark.parametrize("layout", mark_extended_except(LAYOUTS, *LAYOUTS[:2]))
def test_code_moved_onto_anonymous_memory(layout: str, engine: str) -> None:
    target = build_target("code/moved_text.c", layout.split())
    assert_work_is_named(*record_profile(target, "fork", engine=engine))


@pytest.mark.parametrize("storage", mark_extended_except(["memfd", "unlinked"], "memfd"))
@pytest.mark.parametrize("layout", mark_extended_except(LAYOUTS, *LAYOUTS[:2]))
def test_library_without_file(layout: str, storage: str, engine: str) -> None:
    library = build_target("code/library.c", ["-shared", "-fPIC", *layout.split()])
    loader = build_target("code/library_loader.c")
    profile, result = record_profile(loader, library, storage, 1, 0, engine=engine)
    assert_work_is_named(profile, result)
    assert "no names" not in result.stderr


def test_libraries_beside_many_mappings(engine: str) -> None:
    """The ptrace engine reads the mappings of such a process one at a time."""
    library = build_target("code/library.c", ["-shared", "-fPIC"])
    loader = build_target("code/library_loader.c")
    profile, result = record_profile(loader, library, "file", 100, 5000, engine=engine)
    assert_work_is_named(profile, result)
    in_copies = [row for row in get_folded_stacks(profile) if row[0][-1] == "run_briefly"]
    assert in_copies and all("main" in stack for stack, _ in in_copies)
