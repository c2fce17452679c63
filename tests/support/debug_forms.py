"""Builds one program with each compiler and linker, and converts its DWARF to each form."""

import re
import shutil
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import pytest
from _pytest.mark import ParameterSet

from support.programs import TARGETS, Argument, create_directory, run_command
from support.symbolizers import read_build_id

SOURCES = TARGETS / "names"
CXX_STANDARD = "-std=c++23"
# Matches the commands and forms that need more than GCC and binutils.
EXTRA_TOOL = re.compile(r"clang|lld|mold|dwz|-linux-gnu-")


def require_tools(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def mark_extended_cases(cases: Iterable[str], quick: Collection[str] = ()) -> list[ParameterSet]:
    """Converts `cases`, which are commands or keys of FORMS, to test parameters. A case is marked
    as extended if it needs an extra tool, or if `quick` is given and does not contain it."""
    parameters = []
    for case in cases:
        command = FORMS[case][0] if case in FORMS else ""
        is_extended = EXTRA_TOOL.search(f"{case} {command}") or (quick and case not in quick)
        parameters.append(pytest.param(case, marks=[pytest.mark.extended] if is_extended else []))
    return parameters


def find_marker_line(file: str, comment: str) -> int:
    lines = (SOURCES / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)


def build_binary(command: str, sources: tuple[str, ...] = ("work.c", "other.c")) -> Path:
    """Builds `sources` with `command` in a new directory, which also receives any .dwo files."""
    compiler, *flags = command.split()
    require_tools(compiler)
    directory = create_directory()
    options = ["-O2", "-g", "-Wl,--build-id", *flags]
    if "++" in compiler:
        options.append(CXX_STANDARD)
    compile_options = [flag for flag in options if not flag.startswith(("-Wl,", "-fuse-ld"))]
    run_command(
        compiler, *compile_options, "-c", *(SOURCES / name for name in sources), cwd=directory
    )
    objects = [Path(name).with_suffix(".o") for name in sources]
    if "-fuse-ld=lld" in flags:
        # GCC rejects -fuse-ld=lld-22, so search that version's directory first.
        require_tools("ld.lld-22")
        options.append(f"-B{Path(str(shutil.which('ld.lld-22'))).resolve().parent}")
    run_command(compiler, *options, *objects, "-o", "work", cwd=directory)
    return directory / "work"


# Each converter modifies `binary` in place, and returns the options that locate its DWARF.
Options = list[Argument]


def keep_binary_unchanged(binary: Path) -> Options:
    return []


def make_compressor(kind: str) -> Callable[[Path], Options]:
    def compress_sections(binary: Path) -> Options:
        if run_command(
            "objcopy", f"--compress-debug-sections={kind}", binary, check=False
        ).returncode:
            pytest.skip(f"this objcopy cannot write {kind}")
        return []

    return compress_sections


def move_debug_file(binary: Path, debug_file: Path) -> Path:
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run_command("objcopy", "--only-keep-debug", binary, debug_file)
    run_command("strip", binary)
    return debug_file


def add_debug_link(binary: Path, name: str = "work.dbg") -> Options:
    run_command(
        "objcopy", f"--add-gnu-debuglink={move_debug_file(binary, binary.parent / name)}", binary
    )
    return []


def add_hidden_debug_link(binary: Path) -> Options:
    return add_debug_link(binary, ".debug/work")


def move_to_build_id_directory(binary: Path) -> Options:
    directory, build_id = create_directory(), read_build_id(binary)
    move_debug_file(binary, directory / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")
    return ["--debug-dir", directory]


def strip_after_copying(binary: Path) -> Options:
    directory = create_directory()
    shutil.copy(binary, directory)
    run_command("strip", binary)
    return ["--debug-dir", directory]


def run_dwz(binary: Path, *flags: str) -> Options:
    copy = shutil.copy(binary, binary.with_name("copy"))
    run_command(
        "dwz", *flags, "-m", "shared.dwz", "-M", "shared.dwz", binary, copy, cwd=binary.parent
    )
    return []


def run_dwz_for_dwarf_5(binary: Path) -> Options:
    return run_dwz(binary, "--dwarf-5")


def convert_to_debian_layout(binary: Path) -> Options:
    run_dwz(binary)
    make_compressor("zlib")(binary)
    options = move_to_build_id_directory(binary)
    shutil.move(binary.with_name("shared.dwz"), str(options[1]))
    return options


def move_dwo_files(binary: Path) -> Options:
    directory = create_directory()
    for part in binary.parent.glob("*.dwo"):
        shutil.move(part, directory)
    return ["--debug-dir", directory]


def make_dwp_packager(tool: str) -> Callable[[Path], Options]:
    def package_dwo_files(binary: Path) -> Options:
        require_tools(tool)
        parts = sorted(binary.parent.glob("*.dwo"))
        run_command(tool, "-o", f"{binary}.dwp", *parts)
        for part in parts:
            part.unlink()
        return []

    return package_dwo_files


def add_mini_debug_info(binary: Path) -> Options:
    symbols = move_debug_file(binary, binary.with_name("mini"))
    run_command("strip", "--strip-debug", "--keep-file-symbols", symbols)
    run_command("xz", symbols)
    run_command("objcopy", "--add-section", f".gnu_debugdata={symbols}.xz", binary)
    return []


GC_SECTIONS = "-DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections"
BUILDS = [
    *(
        f"{compiler} -fuse-ld={linker} {layout}"
        for compiler, linker, layout in [
            ("gcc", "bfd", "-fPIE -pie"),
            ("gcc", "lld", "-no-pie"),
            ("gcc", "mold", "-static"),
            ("gcc", "bfd", "-static"),
            ("clang-22", "bfd", "-no-pie"),
            ("clang-22", "lld", "-static"),
            ("clang-22", "lld", "-fPIE -pie"),
            ("clang-22", "mold", "-fPIE -pie"),
            ("gcc", "mold", "-no-pie"),
        ]
    ),
    "gcc -Os -gdwarf-4",
    "clang-22 -Os -gdwarf-4",
    "gcc -gdwarf64",
    "gcc -flto",
    "clang-22 -flto=thin -fuse-ld=lld",
    f"gcc {GC_SECTIONS}",
    f"gcc -gdwarf-4 -fuse-ld=mold {GC_SECTIONS}",
    f"clang-22 -fuse-ld=lld {GC_SECTIONS}",
    f"clang-22 -gdwarf-4 {GC_SECTIONS}",
]
FORMS: dict[str, tuple[str, Callable[[Path], Options]]] = {
    "zlib": ("gcc", make_compressor("zlib")),
    "zlib-gnu": ("gcc", make_compressor("zlib-gnu")),
    "zstd": ("gcc", make_compressor("zstd")),
    "debuglink": ("gcc", add_debug_link),
    "debuglink by checksum": ("gcc -Wl,--build-id=none", add_hidden_debug_link),
    "build-id directory": ("clang-22", move_to_build_id_directory),
    "unstripped copy": ("gcc", strip_after_copying),
    "dwz 4": ("gcc -gdwarf-4", run_dwz),
    "dwz 5": ("gcc", run_dwz_for_dwarf_5),
    "dwz as Debian ships it": ("gcc", convert_to_debian_layout),
    "dwo gcc 4": ("gcc -gsplit-dwarf -gdwarf-4", keep_binary_unchanged),
    "dwo gcc 5": ("gcc -gsplit-dwarf", move_dwo_files),
    "dwo clang 4": ("clang-22 -gsplit-dwarf -gdwarf-4", move_dwo_files),
    "dwo clang 5": (f"clang-22 -gsplit-dwarf {GC_SECTIONS}", keep_binary_unchanged),
    "dwp 4": ("gcc -gsplit-dwarf -gdwarf-4", make_dwp_packager("dwp")),
    "dwp 5": ("clang-22 -gsplit-dwarf", make_dwp_packager("llvm-dwp-22")),
}
