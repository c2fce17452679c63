"""The source and binary interface of libcsamp. libcsamp/library/abi.c pins the region's layout."""

import pytest
from support.games import build_game, get_library_flags
from support.programs import ROOT, get_install_prefix, run_command

# Programs linked to a released libcsamp.so.0 reference these, so none may be removed.
EXPORTED_SYMBOLS = {
    "__cyg_profile_func_enter",
    "__cyg_profile_func_exit",
    "csamp_begin_",
    "csamp_dump",
    "csamp_dump_to",
    "csamp_end_",
    "csamp_enter_",
    "csamp_frame_",
    "csamp_leave_",
    "csamp_present_begin_",
    "csamp_present_end_",
    "csamp_start",
    "csamp_state_",
    "csamp_stats_enable",
    "csamp_stats_move",
    "csamp_stats_show",
    "csamp_stats_text",
    "csamp_stop",
}


@pytest.mark.parametrize("define", ["-UCSAMP_DISABLE", "-DCSAMP_DISABLE"])
@pytest.mark.parametrize("standard", ["c99", "c23", "c++11", "c++23"])
@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang-22", marks=pytest.mark.extended)])
def test_header_compiles_in_strict_mode(compiler: str, standard: str, define: str) -> None:
    language = ["-x", "c++" if "++" in standard else "c", f"-std={standard}", define]
    warnings = ["-pedantic-errors", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
    source = ROOT / "tests" / "targets" / "games" / "header_usage.c"
    run_command(
        compiler,
        *language,
        *warnings,
        f"-I{get_install_prefix() / 'include'}",
        "-fsyntax-only",
        source,
    )


def test_public_functions_link_and_run() -> None:
    run_command(build_game("header_usage.c"))


def test_library_exports_exactly_the_released_symbols() -> None:
    library = get_install_prefix() / "lib" / "libcsamp.so"
    symbols = run_command(
        "nm", "-D", "--defined-only", "--format=just-symbols", library
    ).stdout.split()
    assert set(symbols) == EXPORTED_SYMBOLS
    assert "[libcsamp.so.0]" in run_command("readelf", "-d", library).stdout


def test_library_depends_only_on_libc() -> None:
    assert "-lcsamp" in get_library_flags()
    for path in ("libcsamp.so", "csamp/libcsamp-frames.so"):
        lines = run_command(
            "readelf", "-d", get_install_prefix() / "lib" / path
        ).stdout.splitlines()
        needed = {line.split("[")[1].split(".")[0] for line in lines if "NEEDED" in line}
        assert {name for name in needed if not name.startswith("ld-")} == {"libc"}
