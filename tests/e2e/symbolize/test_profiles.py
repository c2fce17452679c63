"""The names in recorded profiles."""

import math
import os
import shutil
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
from support import debug_forms
from support.debug_forms import (
    BUILDS,
    FORMS,
    build_binary,
    find_marker_line,
    mark_extended_cases,
    require_tools,
)
from support.marks import needs_root
from support.profiles import get_folded_stacks, get_report, get_report_json, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    build_target,
    create_directory,
    get_program,
    run_command,
)
from support.symbolizers import make_debuginfod_environment, list_functions

NO_SYMBOLIZE = ["--no-symbolize"]
SECONDS = 0.2


def run_symbolizer(*arguments: Argument) -> str:
    return run_command(get_program("csamp-symbolize"), *arguments).stderr


def list_hot_functions(*arguments: Argument, module: str = "work") -> list[dict[str, Any]]:
    """Returns the functions with over 5% of the samples in `module`, hottest first."""
    rows = [
        row for row in get_report_json(*arguments)["functions"] if row["module"].startswith(module)
    ]
    samples = sum(row["self_samples"] for row in rows)
    return [row for row in rows if row["self_samples"] > samples / 20]


def list_hot_names(*arguments: Argument) -> list[str]:
    return sorted(row["name"] for row in list_hot_functions(*arguments))


def assert_distribution_and_hot_line(binary: Path, options: Sequence[Argument] = ()) -> None:
    profile, result = record_profile(binary, SECONDS, options=["-F", 4000, *NO_SYMBOLIZE])
    assert run_symbolizer(*options, profile) == ""
    shutil.rmtree(binary.parent)
    rows = list_hot_functions(profile)
    shares = {(row["name"], Path(row["file"]).name): row["self_samples"] for row in rows}
    expected = [
        ("run_long_loop", "work.c"),
        ("run_static_loop", "work.c"),
        ("run_static_loop", "other.c"),
    ]
    assert sorted(shares) == sorted(expected)
    samples = sum(shares.values())
    for function, expected_fraction in zip(expected, map(float, result.stdout.split())):
        assert abs(shares[function] / samples - expected_fraction) < 2.5 / math.sqrt(samples)
    assert list_hot_names("--inline", profile) == ["mix_value"]
    hottest_line = next(
        row for row in get_report("--lines", profile).splitlines() if ".h:" in row or ".c:" in row
    )
    assert f"mix.h:{find_marker_line('mix.h', 'hot loop')}" in hottest_line


@pytest.mark.parametrize("command", mark_extended_cases(BUILDS, quick=[BUILDS[0], "gcc -flto"]))
def test_sample_distribution_for_each_build(command: str) -> None:
    assert_distribution_and_hot_line(build_binary(command))


@pytest.mark.parametrize("form", mark_extended_cases(FORMS, quick=["debuglink", "dwo gcc 5"]))
def test_sample_distribution_for_each_debug_form(form: str) -> None:
    command, convert = FORMS[form]
    binary = build_binary(command)
    assert_distribution_and_hot_line(binary, convert(binary))


WORK_NAMES = ["run_long_loop", "run_static_loop", "run_static_loop"]


def test_stripped_functions_have_separate_placeholder_rows() -> None:
    binary = build_binary("gcc -rdynamic")
    static_names = [
        f"work+{row.start:#x}" for row in list_functions(binary) if row.name == "run_static_loop"
    ]
    options = debug_forms.move_to_build_id_directory(binary)
    profile, _ = record_profile(binary, SECONDS)
    assert list_hot_names(profile) == ["run_long_loop", *static_names]
    assert list_hot_names(*options, profile) == WORK_NAMES
    binary.unlink()
    assert run_symbolizer(*options, profile) == ""
    assert list_hot_names(profile) == WORK_NAMES


@pytest.mark.parametrize("packing", ["none", "zlib", "zlib-gnu"])
def test_debug_frame_provides_function_ranges(packing: str) -> None:
    binary = build_binary("gcc -fno-asynchronous-unwind-tables -fno-unwind-tables")
    starts = [f"work+{row.start:#x}" for row in list_functions(binary) if row.name in WORK_NAMES]
    run_command("strip", "--keep-section=.debug_frame", binary)
    run_command("objcopy", f"--compress-debug-sections={packing}", binary)
    assert (".zdebug_frame" in run_command("readelf", "-SW", binary).stdout) == (
        packing == "zlib-gnu"
    )
    assert list_hot_names(record_profile(binary, SECONDS)[0]) == sorted(starts)


def test_resymbolizing_preserves_existing_names() -> None:
    binary = build_binary("gcc")
    profile, _ = record_profile(binary, SECONDS)
    before = get_report_json("--inline", profile)
    for strip in (["strip", "-g"], ["strip"], ["rm"]):
        run_command(*strip, binary)
        assert run_symbolizer(profile) == ""
        assert get_report_json("--inline", profile) == before


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_rebuilt_binary_is_rejected(build_id: str) -> None:
    binary = build_binary(f"gcc -Wl,--build-id={build_id}")
    profile, _ = record_profile(binary, SECONDS, options=NO_SYMBOLIZE)
    kept = binary.rename(create_directory() / "kept")
    shutil.copy(
        build_binary(f"gcc -Wl,--build-id={build_id} -Drun_long_loop=renamed_function -O1"), binary
    )
    warnings = run_symbolizer(profile)
    assert len(warnings.splitlines()) == 1 and "has changed" in warnings
    assert all(name.startswith("work+0x") for name in list_hot_names(profile))
    result = run_command(get_program("csamp-report"), "-e", binary, profile, check=False)
    assert result.returncode == 2 and "matches no module" in result.stderr
    assert list_hot_names("-e", kept, profile) == WORK_NAMES


def test_final_call_is_attributed_to_caller() -> None:
    flags = ["-fno-align-functions", "-fno-toplevel-reorder", "-fno-reorder-functions"]
    profile, _ = record_profile(build_target("names/last_call.c", flags))
    stack, _ = max(get_folded_stacks(profile), key=lambda row: row[1])
    assert stack[-3:] == ["main", "call_noreturn_function", "spin_and_exit"]


def test_library_entry_point_is_not_a_stack_root(directory: Path) -> None:
    """Older linkers set a library's entry point to its first function."""
    flags = ["-shared", "-fPIC", "-Wl,-e,main"]
    run_command("gcc", "-o", directory / "work", build_target("names/straight_start.c", flags))
    stack, _ = max(get_folded_stacks(record_profile(directory / "work")[0]), key=lambda row: row[1])
    assert stack[0] == "_start" and "main" in stack


def test_unreachable_server_warns_once() -> None:
    profile, _ = record_profile(
        "sh",
        "-c",
        '"$0" 0.1; "$1" 0.1',
        build_binary("gcc -s"),
        build_binary("gcc -s -O1"),
        options=NO_SYMBOLIZE,
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = make_debuginfod_environment(closed.getsockname()[1])
        warnings = run_command(
            get_program("csamp-symbolize"), "-q", profile, env=environment
        ).stderr
    assert len(warnings.splitlines()) == 1 and "unset DEBUGINFOD_URLS" in warnings


def test_buckets_are_named_by_their_start() -> None:
    profile, _ = record_profile(
        build_binary("gcc -falign-functions=64"), SECONDS, options=["-g", 4]
    )
    assert list_hot_names(profile) == WORK_NAMES
    assert "straddle" in record_profile(build_binary("gcc"), SECONDS, options=["-g", 8])[1].stderr


@pytest.mark.parametrize("options", [[], NO_SYMBOLIZE])
def test_the_vdso_is_named(options: list[str]) -> None:
    profile, _ = record_profile(build_target("names/clocks.c"), options=options)
    in_vdso = [row["name"] for row in list_hot_functions(profile, module="[vdso]")]
    if not in_vdso:
        pytest.skip("this machine's clock needs a system call")
    assert "clock_gettime" in in_vdso[0]


@pytest.mark.parametrize(
    "mode, name, warns",
    [
        ("plain", "JS:count down game.js:7", False),
        ("none", "[generated code]", False),
        ("fifo", "[generated code]", True),
        pytest.param("other_owner", "[generated code]", True, marks=needs_root),
    ],
)
def test_generated_code(mode: str, name: str, warns: bool) -> None:
    profile, result = record_profile(
        build_target("names/generated.c"), mode, ordinary=mode != "other_owner"
    )
    Path(result.stdout.strip()).unlink(missing_ok=True)
    assert list_hot_functions(profile, module="")[0]["name"] == name
    assert ("ignoring /tmp/perf-" in result.stderr) == warns


@pytest.mark.extended
def test_node_jit_functions_are_named() -> None:
    require_tools("node")
    script = """
        function computeHash(n) { let x = 1; while (n--) x = (x * 31 + n) | 0; return x; }
        console.log(process.pid);
        for (let sum = 0; process.cpuUsage().user < 600000; ) globalThis.sum ^= computeHash(3e6);
    """
    profile, result = record_profile(
        "node", "--perf-basic-prof", "--no-turbo-inlining", "-e", script
    )
    os.unlink(f"/tmp/perf-{int(result.stdout)}.map")
    assert "computeHash" in list_hot_functions(profile, module="")[0]["name"]


@needs_root
def test_jit_map_is_trusted_after_privilege_drop() -> None:
    profile, result = record_profile(
        *AS_ORDINARY_USER, build_target("names/generated.c"), ordinary=False
    )
    os.unlink(result.stdout.strip())
    assert "count down" in list_hot_functions(profile, module="")[0]["name"]


@needs_root
@pytest.mark.parametrize("form", mark_extended_cases(["binary", "debuglink", "dwz 4", "dwo gcc 4"]))
def test_root_opens_files_with_target_permissions(form: str) -> None:
    command, convert = FORMS.get(form, ("gcc", debug_forms.keep_binary_unchanged))
    binary = build_binary(command)
    convert(binary)
    profile, _ = record_profile(
        *AS_ORDINARY_USER, binary, SECONDS, options=NO_SYMBOLIZE, ordinary=False
    )
    assert list_hot_names("--inline", profile) == ["mix_value"]
    for file in binary.parent.iterdir():
        if (file == binary) == (form == "binary"):
            file.chmod(0o640)
    assert "mix_value" not in list_hot_names("--inline", profile)


def test_debug_file_of_binary_without_build_id_warns(directory: Path) -> None:
    binary = build_binary("gcc -Wl,--build-id=none")
    run_command("objcopy", "--only-keep-debug", binary, directory / "work.debug")
    run_command("strip", binary)
    result = run_command(get_program("csamp-symbolize"), "--debug-dir", directory, "-e", binary)
    (warning,) = result.stderr.splitlines()
    assert f"ignoring {directory}/work.debug" in warning and "-Wl,--build-id" in warning


def test_fifo_at_debug_file_path_is_skipped() -> None:
    binary = build_binary("gcc")
    debug_forms.add_debug_link(binary)
    binary.with_name("work.dbg").unlink()
    os.mkfifo(binary.with_name("work.dbg"))
    profile, _ = record_profile(binary, SECONDS)
    assert len([name for name in list_hot_names(profile) if name.startswith("work+0x")]) == 3
