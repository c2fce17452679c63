"""Compiles libcsamp into a sanitized program. The shared library is never built with sanitizers."""

import pytest
from support.games import get_calls_by_name
from support.profiles import record_profile
from support.programs import ROOT, build_target

LIBCSAMP = ROOT / "libcsamp"
LIBRARY_SOURCES = [
    *sorted(LIBCSAMP.glob("library/*.c")),
    ROOT / "common" / "protocol" / "control.c",
]


@pytest.mark.extended
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
@pytest.mark.parametrize(
    "source, step, zone, calls",
    [("zones.c", "threads", "inner", 28000), ("stats.c", "total", "collide", 39)],
)
def test_library_has_no_sanitizer_reports(
    source: str, step: str, zone: str, calls: int, sanitizers: str
) -> None:
    flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-std=gnu23", f"-I{LIBCSAMP}"]
    profile, result = record_profile(
        build_target(f"games/{source}", [*flags, *LIBRARY_SOURCES], "clang-22"), step
    )
    assert get_calls_by_name(profile)[zone] == calls
    assert "SUMMARY" not in result.stderr
