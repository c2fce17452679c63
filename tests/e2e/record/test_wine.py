"""The Linux csamp records Windows programs under Wine, as an ordinary user."""

import functools
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest
from support.disassembly import disassemble
from support.profiles import (
    get_folded_stacks,
    get_report_json,
    get_seconds_by_function,
    record_profile,
)
from support.programs import (
    AS_ORDINARY_USER,
    TARGETS,
    Argument,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.wine import MINGW, build_windows_target, get_environment, run_wine_server

SOURCES = TARGETS / "windows"
# The standard error of a 75% share is then 0.56 points, so 3 points is over 5 standard errors.
SPLIT_SAMPLE_COUNT = 6000
HIGH_RATE = ["-F", "4000"]
THREAD_START = "RtlUserThreadStart"

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module", autouse=True)
def wine_server() -> Iterator[None]:
    """The first window starts explorer.exe, which must not inherit the pipes of a test."""
    command = make_wine_command(build_with_gcc("call_paths.c"), "waits", 3600000)
    with (
        run_wine_server(ordinary=True),
        start_process(*AS_ORDINARY_USER, *command, cwd=create_directory()) as window_owner,
    ):
        assert window_owner.stdout and window_owner.stdout.readline()
        yield


@functools.cache
def build_with_clang(source: str) -> Path:
    output = create_directory() / Path(source).with_suffix(".exe")
    libraries = Path(run_command(f"{MINGW}-gcc", "-print-libgcc-file-name").stdout).parent
    flags = ["-O2", "-g", "-municode", "-fuse-ld=lld", f"-L{libraries}"]
    run_command("clang-22", f"--target={MINGW}", *flags, "-o", output, SOURCES / source)
    return output


def build_with_gcc(source: str, *flags: str) -> Path:
    return build_windows_target(source, "-gdwarf-5", *flags)


def make_wine_command(*command: Argument) -> list[Argument]:
    variables = [f"{name}={value}" for name, value in get_environment(ordinary=True).items()]
    return ["env", *variables, "wine", *command]


def record_wine(*command: Argument, engine: str = "", options: Sequence[str] = ()) -> Path:
    return record_profile(*make_wine_command(*command), engine=engine, options=options)[0]


def assert_callers(profile: Path, function: str, *callers: str) -> None:
    """Asserts that 99% of the stacks of `function` start at callers[0], and include the rest in
    order.
    """
    pattern = re.compile(";(.*;)?".join([*callers, function]) + "(;|$)")
    stacks = [
        (";".join(stack), weight)
        for stack, weight in get_folded_stacks(profile)
        if function in stack
    ]
    unexpected = [(stack, weight) for stack, weight in stacks if not pattern.match(stack)]
    assert stacks, function
    assert sum(row[1] for row in unexpected) <= 0.01 * sum(row[1] for row in stacks), unexpected


def test_split_is_within_three_points_and_under_main(engine: str) -> None:
    """The sample rate depends on the load, so record until there are enough samples."""
    profiles: list[Path] = []
    sample_count = 0
    while sample_count < SPLIT_SAMPLE_COUNT:
        assert len(profiles) < 20, f"only {sample_count} samples in {len(profiles)} recordings"
        program = build_with_gcc("workloads.c")
        profiles.append(record_wine(program, "split", 1.7, 3, engine=engine, options=HIGH_RATE))
        rows = get_report_json(profiles[-1])["functions"]
        sample_count += sum(row["self_samples"] for row in rows if row["name"].startswith("spin_"))
    seconds = get_seconds_by_function(*profiles, key="total_seconds")
    spin_seconds = seconds["spin_heavy"] + seconds["spin_light"]
    assert seconds["spin_heavy"] / spin_seconds == pytest.approx(0.75, abs=0.03)
    assert spin_seconds == pytest.approx(1.7 * len(profiles), rel=0.2)
    callers = [THREAD_START, "wmain", *["recurse_to_depth"] * 4, "run_split"]
    assert_callers(profiles[0], "spin_heavy", *callers)


@pytest.mark.parametrize("build_program", [build_with_gcc, build_with_clang])
def test_attach_gives_lines_and_inlined_functions(
    build_program: Callable[[str], Path], engine: str, directory: Path
) -> None:
    command = make_wine_command(build_program("workloads.c"), "serve")
    with start_process(*AS_ORDINARY_USER, *command, cwd=directory) as target:
        assert target.stdout and target.stdout.readline()
        csamp = [*AS_ORDINARY_USER, str(get_program("csamp")), "--engine", engine]
        run_command(*csamp, "-p", target.pid, "-d", 0.4, cwd=directory)
    profile = directory / "profile"
    assert_callers(profile, "spin_heavy", THREAD_START, "run_busy_thread", "run_split")
    rows = get_report_json(profile, "--inline", "--lines")["lines"]
    hottest = max(rows, key=lambda row: float(row["self_seconds"]))
    assert (hottest["name"], Path(hottest["file"])) == ("hash_steps", SOURCES / "workloads.c")
    source_lines = Path(hottest["file"]).read_text().splitlines()
    assert re.search(r"value \^|steps--", source_lines[hottest["line"] - 1])

    annotation = get_report_json(profile, "--annotate", "spin_heavy")
    instructions = annotation["instructions"]
    expected = disassemble(build_program("workloads.c"), objdump=f"{MINGW}-objdump")
    addresses = [int(row["address"], 16) for row in instructions]
    assert addresses == [key for key in expected if addresses[0] <= key <= addresses[-1]]
    assert sum(row["samples"] for row in instructions) == annotation["function"]["self_samples"]
    assert "hash_steps" in [row["inlined"] for row in instructions]


def test_libraries_at_the_same_address_are_distinguished(engine: str) -> None:
    names = ["spin_first", "spin_second"]
    libraries = [
        build_with_gcc("plugin.c", "-shared", f"-DNAME={name}", "-Wl,--image-base=0x500000000")
        for name in names
    ]
    profile = record_wine(build_with_gcc("workloads.c"), "plugin", *libraries, engine=engine)
    seconds = get_seconds_by_function(profile)
    assert [seconds[name] for name in names] == pytest.approx([0.5, 0.5], abs=0.2)


def test_threads_libraries_and_callbacks_have_complete_stacks(engine: str) -> None:
    library = build_windows_target("plugin.c", "-shared")
    profile = record_wine(build_with_gcc("call_paths.c"), "paths", 12, library, engine=engine)
    assert_callers(profile, "run_in_thread", THREAD_START, "start_thread")
    assert_callers(profile, "run_in_fiber", "start_fiber", "run_fiber_loop")
    for function, caller in {
        "spin_hidden": "run_work",
        "run_in_comparator": "qsort",
        "run_in_window_procedure": "create_window",
        "run_in_apc": "SleepEx",
        "run_in_exception_handler": "raise_exception",
    }.items():
        assert_callers(profile, function, THREAD_START, "wmain", "run_paths", caller)


def test_unix_libraries_lead_to_windows_callers() -> None:
    profile = record_wine(build_with_gcc("call_paths.c"), "calls", 40, engine="ptrace")
    callers = [THREAD_START, "wmain", "make_system_calls"]
    assert_callers(profile, "NtQueryPerformanceCounter", *callers)
    assert any(
        "make_system_calls" in stack and "clock_gettime" in stack[-1]
        for stack, _ in get_folded_stacks(profile)
    )


@pytest.mark.parametrize("build", ["gcc -O2", "gcc -O0", "clang -O2"])
def test_prologues_and_epilogues_are_unwound(build: str) -> None:
    compiler, level = build.split()
    program = (
        build_with_gcc("call_paths.c", level)
        if compiler == "gcc"
        else build_with_clang("call_paths.c")
    )
    profile = record_wine(program, "frames", 500, options=HIGH_RATE)
    functions = ["jump_directly", "jump_indirectly", "save_registers", "use_aligned_frame"]
    functions += ["use_alloca", "use_large_frame"]
    stacks = [stack for stack, _ in get_folded_stacks(profile) if set(stack) & set(functions)]
    assert stacks
    for stack in stacks:
        assert stack[0] == THREAD_START and "run_frames" in stack, stack
        # Each function calls the next, but the first two may be replaced by their tail calls.
        called = [name for name in stack if name in functions]
        assert called[0] in functions[:3] and ";".join(called) in ";".join(functions), stack
    assert_callers(profile, "___chkstk_ms", THREAD_START, "run_frames", "use_alloca")


def test_waits_have_complete_stacks(engine: str) -> None:
    profile = record_wine(
        build_with_gcc("call_paths.c"), "waits", 400, engine=engine, options=["--wall"]
    )
    seconds = get_seconds_by_function(profile, key="total_seconds")
    assert min(seconds["sleep_in_main"], seconds["wait_in_window_procedure"]) > 0.2
    assert_callers(profile, "sleep_in_main", THREAD_START, "wmain")
    assert_callers(profile, "wait_in_window_procedure", THREAD_START, "wmain", "create_window")


def test_names_come_from_coff_symbols_exports_and_debug_file(directory: Path) -> None:
    def record_names(program: Path) -> set[str]:
        stacks = get_folded_stacks("--inline", record_wine(program, "split", 0.2, 0))
        return {name for stack, _ in stacks if stack[0] == THREAD_START for name in stack}

    names = record_names(build_with_gcc("workloads.c", "-Wl,--strip-debug"))
    assert "spin_heavy" in names and "hash_steps" not in names

    exports = directory / "exports.def"
    exports.write_text("EXPORTS\nwmain\n")
    names = record_names(build_with_gcc("workloads.c", "-s", str(exports)))
    assert "wmain" in names and "spin_heavy" not in names
    assert any(name.startswith("workloads.exe+0x") for name in names)

    program, debug_file = directory / "game.exe", directory / "game.debug"
    shutil.copy(build_with_gcc("workloads.c"), program)
    run_command(f"{MINGW}-objcopy", "--only-keep-debug", program, debug_file)
    run_command(f"{MINGW}-objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)
    assert {"spin_heavy", "hash_steps"} <= record_names(program)
