"""Stack completeness: at every instruction of a small program, and in recordings of large ones."""

import json
import math
import platform
import re
from pathlib import Path
from typing import Any

import pytest
from support.profiles import get_folded_stacks, get_report_json, record_profile
from support.programs import BUILD, TARGETS, Argument, build_target, run_command
from support.stacks import PROGRAMS, parse_complete_percent

X86 = platform.machine() == "x86_64"
I386 = "i686-linux-gnu-gcc"
NO_CFI = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
FRAME_POINTERS = "-fno-omit-frame-pointer"
EXTENDED = pytest.mark.extended
NO_STACK = ("[unsampled]", "[kernel]")


def build_with_command(source: str, compile_command: str) -> Argument:
    compiler, *flags = compile_command.split()
    if compiler == I386 and not X86:
        pytest.skip("only an x86-64 machine runs 32-bit x86 programs")
    return build_target(source, flags, compiler)


def run_stepper(start: str, *command: Argument) -> tuple[Any, str]:
    """Returns the counts of complete, truncated and wrong walks, and the first 20 failures."""
    *lines, totals = run_command(
        BUILD / "tests/unwind-stepper", start, *command
    ).stdout.splitlines()
    return json.loads(totals), "\n".join(sorted(lines)[:20])


@pytest.mark.parametrize(
    "start, compile_command",
    [
        pytest.param("exec", "gcc", marks=EXTENDED),  # slow: includes the dynamic linker's startup
        ("entry", "gcc"),
        pytest.param("entry", "gcc -O0 -static -s", marks=EXTENDED),  # slow
        ("entry", f"gcc {NO_CFI} -gz"),
        pytest.param("entry", "clang-22 -fuse-ld=lld-22", marks=EXTENDED),
        pytest.param("entry", f"gcc -fuse-ld=mold {FRAME_POINTERS}", marks=EXTENDED),
        pytest.param("entry", f"clang-22 {NO_CFI} -g0 -s", marks=EXTENDED),
        pytest.param("entry", I386, marks=EXTENDED),
        pytest.param("entry", f"{I386} -O0 -static", marks=EXTENDED),
    ],
)
def test_walk_is_correct_at_every_instruction(start: str, compile_command: str) -> None:
    totals, details = run_stepper(start, build_with_command("stacks_tour.c", compile_command))
    complete, truncated, wrong = totals["running"]
    assert complete > 5000 and (truncated, wrong) == (0, 0), details
    assert totals["blocked"][2] == 0, details


@pytest.mark.parametrize(
    "compile_command",
    [
        "gcc",
        "gcc -O0",
        f"gcc {FRAME_POINTERS} -fstack-clash-protection -fstack-protector-all",
        pytest.param("clang-22 -O0", marks=EXTENDED),
        pytest.param(f"clang-22 {FRAME_POINTERS} -fstack-clash-protection", marks=EXTENDED),
        pytest.param(f"{I386} -O0", marks=EXTENDED),
    ],
)
def test_walk_needs_only_stack_pointer(
    compile_command: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LD_BIND_NOW", "1")  # the resolver's frame has no fixed size
    totals, details = run_stepper(
        "entry", build_with_command("stacks_tour.c", compile_command), "fixed"
    )
    complete, truncated, wrong = totals["blocked"]
    assert complete > 15 and (truncated, wrong) == (0, 0), details


def get_matching_fraction(profile: Path, pattern: str) -> float:
    """Returns the weighted fraction of stacks, root first and joined by ";", matching `pattern`."""
    stacks = [(";".join(names), weight) for names, weight in get_folded_stacks(profile)]
    sampled = [(stack, weight) for stack, weight in stacks if stack not in NO_STACK]
    matching = sum(weight for stack, weight in sampled if re.match(pattern, stack))
    return matching / sum(weight for _, weight in sampled)


def assert_nearly_all_complete(profile: Path) -> None:
    """Requires 99.5% complete stacks, minus three standard errors."""
    samples = get_report_json(profile)["samples"]
    assert samples > 20
    assert get_matching_fraction(profile, r"\[truncated\]") <= 0.005 + 3 * math.sqrt(
        0.005 / samples
    )


TO_MAIN = "_start;[^;]+;[^;]+;main;"
SPIN = "spin_cpu;repeat_work"
SHAPES = {
    "deep": TO_MAIN + "spin_in_deep_stack;(call_recursively;){10000}" + SPIN,
    "large": TO_MAIN + "spin_in_large_frame;" + SPIN,
    "signalled": TO_MAIN + "raise_signal;.*;handle_signal;" + SPIN,
    "in_vdso": TO_MAIN + "spin_in_vdso;repeat_work;read_clock;[^;]*clock_gettime[^;]*;",
    "coroutine": r"[^;\[]+;" + SPIN,
    "generated": TO_MAIN + "call_framed_code;run_generated[^;]*;[^;]+;" + SPIN,
}


# perf_event copies at most 64 KB of one stack. The frames must be correct and marked as truncated.
TRUNCATED_SHAPES = {
    "deep": r"\[truncated\];(call_recursively;){1000,}" + SPIN,
    "large": r"\[truncated\];spin_in_large_frame;" + SPIN,
    "signalled": r"\[truncated\];.*;handle_signal;" + SPIN,
}


def assert_shape(profile: Path, shape: str, engine: str) -> None:
    if engine == "perf" and shape in TRUNCATED_SHAPES:
        assert get_matching_fraction(profile, TRUNCATED_SHAPES[shape]) > 0.9
    else:
        assert get_matching_fraction(profile, SHAPES[shape]) > (0.3 if shape == "in_vdso" else 0.9)
        assert_nearly_all_complete(profile)


@pytest.mark.parametrize("shape", SHAPES)
def test_records_stack_shape(shape: str, engine: str) -> None:
    profile, _ = record_profile(build_target("stacks_shapes.c"), shape, engine=engine)
    assert_shape(profile, shape, engine)


@EXTENDED
@pytest.mark.parametrize("shape", ["deep", "large", "signalled", "coroutine"])
def test_records_32_bit_stack_shape(shape: str, engine: str) -> None:
    profile, _ = record_profile(
        build_with_command("stacks_shapes.c", f"{I386} -static"), shape, engine=engine
    )
    assert_shape(profile, shape, engine)


@pytest.mark.parametrize("flags", ["-fomit-frame-pointer", FRAME_POINTERS])
def test_failed_walk_is_marked_and_counted(flags: str, engine: str) -> None:
    profile, result = record_profile(
        build_target("stacks_shapes.c", [flags]), "generated_bare", engine=engine
    )
    assert get_matching_fraction(profile, r"\[truncated\];[^;]+;" + SPIN) > 0.9
    assert parse_complete_percent(result) < 10


def test_unwinds_cpp_exceptions(engine: str) -> None:
    profile, _ = record_profile(build_target("stacks_throw.cpp"), engine=engine)
    assert (
        get_matching_fraction(profile, r"[^\[].*;catch_exceptions.*;throw_at_depth.*;_Unwind_")
        > 0.5
    )
    # The last step of a throw overwrites the return address and saved registers of its own frame.
    assert (
        get_matching_fraction(profile, r"\[truncated\].*;_Unwind_(RaiseException|Resume)\b") < 0.04
    )
    assert (
        get_matching_fraction(profile, r"\[truncated\](?!.*;_Unwind_(RaiseException|Resume)\b)")
        < 0.005
    )


@EXTENDED
def test_unwinds_rust_threads(directory: Path, engine: str) -> None:
    run_command("rustc", "-O", "-o", directory / "sort", TARGETS / "stacks_sort.rs")
    profile, _ = record_profile(directory / "sort", engine=engine)
    assert get_matching_fraction(profile, r"[^\[].*thread_start.*;stacks_sort::sort_texts") > 0.9
    assert_nearly_all_complete(profile)


@EXTENDED
def test_unwinds_goroutines(directory: Path, engine: str) -> None:
    command = ("go", "build", "-o", directory / "churn", TARGETS / "stacks_churn.go")
    run_command(*command, env={"CGO_ENABLED": "0"}, timeout=300)
    profile, _ = record_profile(directory / "churn", engine=engine)
    assert get_matching_fraction(profile, r"runtime\.goexit[^;]*;.*main\.allocateMaps") > 0.1
    assert (
        get_matching_fraction(profile, r".*runtime\.newproc[^;]*;runtime\.systemstack[^;]*;") == 0
    )
    assert get_matching_fraction(profile, r"\[truncated\]") < 0.05


@EXTENDED
def test_unwinds_musl_without_cfi(engine: str) -> None:
    no_coroutines = "-Wl,--unresolved-symbols=ignore-all"
    profile, _ = record_profile(
        build_with_command("stacks_shapes.c", f"musl-gcc -static {no_coroutines}"),
        "signalled",
        engine=engine,
    )
    complete = r"[^\[].*main;raise_signal;raise;.*;handle_signal;" + SPIN
    assert (
        get_matching_fraction(
            profile, TRUNCATED_SHAPES["signalled"] if engine == "perf" else complete
        )
        > 0.9
    )


@pytest.mark.parametrize(
    "name", [name if name == "Python" else pytest.param(name, marks=EXTENDED) for name in PROGRAMS]
)
def test_unwinds_real_program(name: str, engine: str) -> None:
    if (name, engine) == ("Stockfish", "perf"):
        pytest.skip("its search uses more stack than perf_event can copy")
    profile, _ = record_profile(*PROGRAMS[name], engine=engine)
    assert_nearly_all_complete(profile)
