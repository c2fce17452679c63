"""Script frames of CPython."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.marks import mark_extended_except
from support.profiles import (
    get_folded_stacks,
    get_report,
    get_report_json,
    get_seconds_by_function,
    record_profile,
)
from support.programs import (
    ROOT,
    TARGETS,
    Argument,
    build_target,
    create_directory,
    run_csamp,
    start_process,
)
from support.pythons import (
    CONDA_VERSIONS,
    SYSTEM_PYTHON,
    create_unknown_python,
    get_config_variable,
    get_python,
)
from support.ticker import FAST_RATE, Recording, assert_recordings_match, parse_target_metrics

VERSIONS = ["system", *CONDA_VERSIONS]
JIT_VERSIONS = ["3.13", "3.14", "3.15"]
# At FAST_RATE, four standard errors of any share are then under 3 points.
SELF_TIMING_SECONDS = 1.2
SPIN = """
import time
def spin():
    while time.process_time() < 0.2:
        sum(range(1000))
spin()
"""
# The callers that each workload of self_timing.py has between itself and spin.
CALL_PATHS: dict[str, list[str]] = {
    "run_plain": [],
    "run_generator": ["generate_sums"],
    "run_coroutine": ["BaseEventLoop.run_forever", "Handle._run", "await_sums"],
    "run_callback": ["ffi_call", "compare_items"],
    "run_constructor": ["Größe.__init__"],
    "run_in_thread": [],
}


def copy_script(name: str) -> Path:
    """Returns a copy of tests/targets/python/`name` that every user can read."""
    return Path(shutil.copy(TARGETS / "python" / name, create_directory()))


def get_share_under(function: str, *arguments: Argument) -> float:
    stacks = get_folded_stacks(*arguments)
    return sum(weight for stack, weight in stacks if function in stack) / sum(
        weight for _, weight in stacks
    )


def get_notes(profile: Path) -> list[str]:
    return [note for note in get_report_json(profile)["notes"] if "native frames" in note]


def record_self_timing(script: Path, *command: Argument) -> Path:
    """Asserts that the shares of the workloads are right, and returns the first profile."""
    profiles = []

    def record() -> Recording:
        ordinary = SYSTEM_PYTHON in command
        profile, result = record_profile(
            *command, script, SELF_TIMING_SECONDS, options=FAST_RATE, ordinary=ordinary
        )
        profiles.append(profile)
        return profile, parse_target_metrics(result.stdout)

    assert_recordings_match(record)
    return profiles[0]


def assert_call_paths_match(profile: Path) -> None:
    stacks = [item for item in get_folded_stacks(profile) if "spin" in item[0]]
    complete_count = 0
    for stack, weight in stacks:
        if stack[0] == "[truncated]":
            continue
        complete_count += weight
        workload = stack[stack.index("measure_call") + 1]
        root = "serve_requests" if workload == "run_in_thread" else "<module>"
        path = [root, "measure_call", workload, *CALL_PATHS[workload], "spin"]
        assert [name for name in stack if name in path] == path
    assert complete_count >= 0.99 * sum(weight for _, weight in stacks)


@pytest.mark.parametrize("version", mark_extended_except(VERSIONS, "system"))
def test_stacks_match_self_timing_program(version: str) -> None:
    script = copy_script("self_timing.py")
    profile = record_self_timing(script, get_python(version))
    assert_call_paths_match(profile)
    hottest = get_report_json(profile)["functions"][0]
    assert (hottest["name"], hottest["file"]) == ("spin", str(script))
    source_lines = script.read_text().splitlines()
    for function, text in (("spin", "the hot line"), ("run_callback", "LIBC.qsort(")):
        line = get_report_json(profile, "--function", function)["lines"][0]["line"]
        assert text in source_lines[line - 1]


@pytest.mark.extended
@pytest.mark.parametrize("version", JIT_VERSIONS)
def test_compiled_traces_have_complete_stacks(version: str) -> None:
    command: list[Argument] = ["env", "PYTHON_JIT=1", get_python(version)]
    profile = record_self_timing(copy_script("self_timing.py"), *command)
    assert_call_paths_match(profile)
    assert get_share_under("[generated code]", profile, "--interpreter-frames") > 0.5
    assert get_share_under("[truncated]", profile) < 0.03


@pytest.mark.extended
def test_perf_trampolines_are_hidden() -> None:
    source = f"{SPIN}import os; print(os.getpid())"
    profile, result = record_profile(get_python("3.15"), "-X", "perf", "-c", source, ordinary=False)
    Path(f"/tmp/perf-{int(result.stdout)}.map").unlink()
    assert get_share_under("py::spin:<string>", profile, "--interpreter-frames") > 0.5
    stack, _ = max(get_folded_stacks(profile), key=lambda item: item[1])
    assert list(stack) == ["<module>", "spin"]


@pytest.mark.extended
@pytest.mark.parametrize("version", VERSIONS)
def test_layout_matches_headers(version: str) -> None:
    python = get_python(version)
    flags = ["-O0", "-w", "-isystem", get_config_variable(python, "INCLUDEPY")]
    checker = build_target(
        "python/check_layout.c", [*flags, ROOT / "sampler/script/python/layout.c"]
    )
    dump = (
        "import ctypes, sys; state = (ctypes.c_char * 1024).in_dll(ctypes.pythonapi, '_PyRuntime')"
        "; sys.stdout.buffer.write(state.raw)"
    )
    runtime = subprocess.run([python, "-c", dump], capture_output=True, check=True).stdout
    assert subprocess.run([checker], input=runtime, capture_output=True, check=True).stdout == b""


@pytest.mark.extended
@pytest.mark.parametrize("version", ["system", "3.15"])
def test_reused_code_address_never_keeps_old_name(version: str) -> None:
    profile, _ = record_profile(
        get_python(version), copy_script("reused_code.py"), 0.7, ordinary=version == "system"
    )
    calls = {
        tuple(stack[-2:]) for stack, _ in get_folded_stacks(profile, "--only", "^(call|step)_.$")
    }
    assert {call for call in calls if call[-1].startswith("step")} == {
        ("call_0", "step_0"),
        ("call_1", "step_1"),
    }


@pytest.mark.extended
@pytest.mark.parametrize("linkage", ["shared", "static", "static_stripped"])
def test_embedded_interpreter(linkage: str) -> None:
    name = "python" + get_config_variable(SYSTEM_PYTHON, "VERSION")
    libraries = [f"-l{name}"]
    if linkage != "shared":
        archive = Path(get_config_variable(SYSTEM_PYTHON, "LIBPL"), f"lib{name}.a")
        libraries = ["-no-pie", str(archive), "-lm", "-lz", "-lexpat"]
    strip = ["-s"] if linkage == "static_stripped" else []
    host = build_target("python/host.c", ["-isystem", f"/usr/include/{name}", *libraries, *strip])
    profile, _ = record_profile(host)
    stack, _ = max(get_folded_stacks(profile), key=lambda item: item[1])
    expected = ["<module>", "update"] if strip else ["main", "<module>", "update", "simulate"]
    assert [name for name in stack if name in expected] == expected
    assert not [name for name in stack if "PyEval" in name]


def test_attach_records_waits_and_forked_child() -> None:
    source = """
import os, sys, time
def read_request():
    sys.stdin.read()
def compute():
    deadline = time.monotonic() + 30
    parent = os.getppid()
    while os.getppid() == parent and time.monotonic() < deadline:
        sum(range(10000))
if os.fork():
    print(flush=True)
    read_request()
else:
    compute()
"""
    directory = create_directory()
    with start_process(sys.executable, "-c", source) as process:
        assert process.stdout and process.stdout.readline()
        result = run_csamp("-p", process.pid, "-d", 0.3, "--wall", cwd=directory, user=[])
    assert result.returncode == 0, result.stderr
    rows = get_report_json("--all-threads", directory / "profile")["functions"]
    assert {row["name"] for row in rows[:2]} == {"read_request", "compute"}


def test_deep_recursion_is_complete() -> None:
    source = f"""
import sys
sys.setrecursionlimit(5000)
def recurse(depth):
    return recurse(depth - 1) if depth else exec({SPIN!r}, {{}})
recurse(2999)
"""
    profile, _ = record_profile(SYSTEM_PYTHON, "-c", source)
    stacks = [stack for stack, _ in get_folded_stacks(profile) if "spin" in stack]
    assert {stack.count("recurse") for stack in stacks} == {3000}


def test_perf_engine_gives_native_stacks_and_one_note() -> None:
    profile, _ = record_profile(SYSTEM_PYTHON, "-c", SPIN, engine="perf")
    (note,) = get_notes(profile)
    assert "script frames need the default engine" in note
    assert "spin" not in get_seconds_by_function(profile)
    assert get_share_under("_PyEval_EvalFrameDefault", profile) > 0.5


def test_unknown_version_gives_native_stacks_and_one_note() -> None:
    profile, _ = record_profile(create_unknown_python(), "-c", SPIN)
    (note,) = get_notes(profile)
    assert "CPython 3.99" in note
    assert "spin" not in get_report(profile, "--format", "folded")
    assert get_share_under("_PyEval_EvalFrameDefault", profile) > 0.5
