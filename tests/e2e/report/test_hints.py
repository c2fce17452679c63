"""The advice for code without names or lines depends on the kind of code."""

import re

import pytest
from support.debug_forms import build_binary
from support.profiles import get_report, get_report_json, record_profile
from support.programs import build_target, create_directory, get_program, run_command
from support.symbolizers import list_functions


def record_generated_code(executable_name: str, mode: str) -> str:
    """Returns the path of a profile of generated code that `executable_name` calls."""
    executable = create_directory() / executable_name
    run_command("cp", build_target("names/generated.c"), executable)
    profile, result = record_profile(executable, mode)
    run_command("rm", "-f", result.stdout.strip())
    return str(profile)


@pytest.mark.parametrize(
    "generator, expected",
    [("node", "--perf-basic-prof"), ("libgallium-25.0.so", "Mesa"), ("game", "its generator")],
)
def test_hint_names_the_generator(generator: str, expected: str) -> None:
    profile = record_generated_code(generator, "none")
    text = " ".join(get_report(profile).split())
    assert expected in text and ("node" in text) == (generator == "node")
    assert ".map" not in text + get_report("--modules", profile)
    assert re.fullmatch(r"\[jit-\d+\]", get_report_json(profile)["functions"][0]["module"])


def test_no_compiler_flag_is_suggested_for_generated_code() -> None:
    text = get_report("--function", "count down", record_generated_code("node", "plain"))
    assert "no source lines" in text and " -g" not in text


@pytest.mark.extended
def test_worker_out_of_memory_is_not_reported_as_corrupt_file() -> None:
    limit_bytes = 128 << 20
    binary = build_binary("gcc")
    with (binary.parent / "strings").open("wb") as file:
        file.truncate(limit_bytes)
    run_command("objcopy", "--update-section", f".debug_str={file.name}", binary)
    run_command("objcopy", "--compress-debug-sections=zlib", binary)
    start = next(row.start for row in list_functions(binary) if row.name == "main")
    result = run_command(
        "prlimit", f"--as={limit_bytes}", get_program("csamp-symbolize"), "-e", binary, hex(start)
    )
    assert "main" in result.stdout
    assert "ran out of memory" in result.stderr and "reinstall" not in result.stderr


def test_module_is_named_after_its_jitdump() -> None:
    profile, _ = record_profile(build_target("code/jit.c"), "dump")
    assert re.fullmatch(r"jit-\d+\.dump", get_report_json(profile)["functions"][0]["module"])
