"""Names and complete stacks in Go, Fortran and Pascal programs."""

import platform
from pathlib import Path

import pytest
from support.debug_forms import SOURCES, require_tools
from support.profiles import get_folded_stacks, record_profile
from support.programs import run_command
from support.symbolizers import resolve_with_csamp

pytestmark = pytest.mark.extended

GO_SOURCE = SOURCES / "hot_and_cold.go"
EXTERNAL = "-buildmode=pie", "-ldflags=-linkmode=external"


def record_hottest_stack(binary: Path) -> list[str]:
    profile, _ = record_profile(binary)
    return max(get_folded_stacks(profile), key=lambda row: row[1])[0]


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]])
def test_go_functions_keep_their_names(flags: list[str], directory: Path) -> None:
    require_tools("go")
    run_command("go", "build", *flags, "-o", directory / "work", GO_SOURCE, timeout=300)
    profile, _ = record_profile(directory / "work")
    stacks = {
        tuple(stack) for stack, _ in get_folded_stacks(profile) if stack[-1] == "main.spinRounds"
    }
    assert stacks == {
        ("runtime.goexit", "runtime.main", "main.main", name, "main.spinRounds")
        for name in ("main.cold", "main.part")
    }


@pytest.mark.parametrize("flags", [(), EXTERNAL])
def test_stripped_go_matches_symbol_table(flags: tuple[str, ...], directory: Path) -> None:
    require_tools("go")
    binary = directory / "work"
    run_command("go", "build", *flags, "-o", binary, GO_SOURCE, timeout=300)
    rows = (
        line.split()
        for line in run_command("go", "tool", "nm", "-size", binary).stdout.splitlines()
    )
    names = {
        int(row[0], 16) + int(row[1]) - 1: row[3].removesuffix(".abi0")
        for row in rows
        if len(row) == 4 and row[2] in "Tt" and int(row[1]) and row[3].startswith("runtime.gc")
    }
    assert len(names) > 30
    run_command("strip", binary)
    chains, warnings = resolve_with_csamp(binary, list(names))
    assert ([chain[0].function for chain in chains], warnings) == (list(names.values()), "")


@pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the stack switch is unwound only on x86-64"
)
def test_stripped_go_unwinds_system_stack(directory: Path) -> None:
    require_tools("go")
    run_command(
        "go", "build", "-ldflags=-s", "-o", directory / "work", SOURCES / "growing.go", timeout=300
    )
    profile, _ = record_profile(directory / "work")
    roots = {stack[0] for stack, _ in get_folded_stacks(profile) if "runtime.copystack" in stack}
    assert "runtime.morestack" in roots and "[truncated]" not in roots


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s"]])
def test_go_startup_stacks_are_complete(flags: list[str], directory: Path) -> None:
    require_tools("go")
    (directory / "empty.go").write_text("package main\nfunc main() {}\n")
    run_command("go", "build", *flags, "empty.go", cwd=directory, timeout=300)
    script = 'for i in $(seq 200); do "$0"; done'
    profile, _ = record_profile("sh", "-c", script, directory / "empty", options=["-F", 5000])
    roots = {stack[0] for stack, _ in get_folded_stacks(profile) if "runtime.schedinit" in stack}
    assert roots == {"runtime.rt0_go"}


def test_fortran_names_are_demangled(directory: Path) -> None:
    require_tools("gfortran")
    run_command("gfortran", "-g", "-o", "work", SOURCES / "physics.f90", cwd=directory)
    assert record_hottest_stack(directory / "work")[-1] == "physics::update_energy"


@pytest.mark.parametrize("has_tables", [True, False])
def test_free_pascal_with_and_without_tables(has_tables: bool, directory: Path) -> None:
    require_tools("fpc")
    run_command("fpc", "-O2", "-g", f"-FE{directory}", SOURCES / "world.pas")
    if not has_tables:
        run_command("strip", "--strip-debug", directory / "world")
    stack = record_hottest_stack(directory / "world")
    assert stack[0] != "[truncated]" and stack[-2:] == ["main", "WORLD.TBODY.UPDATEENERGY"]
