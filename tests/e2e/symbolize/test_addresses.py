"""Compares csamp-symbolize -e with llvm-symbolizer, addr2line and objdump."""

import errno
import os
import random
import re
import shutil
import socket
import time
from pathlib import Path

import pytest
from support import debug_forms
from support.debug_forms import (
    BUILDS,
    FORMS,
    SOURCES,
    build_binary,
    find_marker_line,
    mark_extended_cases,
    require_tools,
)
from support.programs import Argument, get_program, run_command, start_process
from support.symbolizers import (
    NO_SERVERS,
    Chain,
    list_function_addresses,
    format_addresses,
    make_debuginfod_environment,
    resolve_with_csamp,
    find_llvm_mismatches,
    list_functions,
    parse_chains,
    sample_code_addresses,
    get_system_debug_path,
)

CROSS_BUILDS = [
    "i686-linux-gnu-gcc",
    "aarch64-linux-gnu-gcc",
    # There is no big-endian C library to link with.
    "aarch64-linux-gnu-gcc -mbig-endian -shared -fPIC -nostdlib -D__AARCH64EL__ -U__AARCH64EB__",
]
CPP_BUILDS = ["g++", "clang++-22", "g++ -gdwarf-4", "clang++-22 -gdwarf-4"]


def get_function_names(chains: list[Chain]) -> set[str]:
    return {chain[-1].function for chain in chains}


def list_work_addresses(binary: Path) -> list[int]:
    return [
        address
        for name in ("run_long_loop", "run_static_loop")
        for address in list_function_addresses(binary, name)
    ]


def assert_expected_lines(chains: list[Chain]) -> None:
    """Checks `chains` against the marker comments in the source files."""
    hot = ("mix_value", str(SOURCES / "mix.h"), find_marker_line("mix.h", "hot loop"))
    assert {chain[1] for chain in chains if chain[0] == hot} == {
        (
            "run_long_loop",
            str(SOURCES / "work.c"),
            find_marker_line("work.c", "call in global function"),
        ),
        (
            "run_static_loop",
            str(SOURCES / "work.c"),
            find_marker_line("work.c", "call in static function"),
        ),
        (
            "run_static_loop",
            str(SOURCES / "other.c"),
            find_marker_line("other.c", "call in other.c"),
        ),
    }
    assert get_function_names(chains) == {"run_long_loop", "run_static_loop"}


@pytest.mark.parametrize("command", mark_extended_cases(BUILDS + CROSS_BUILDS))
def test_source_lines_for_each_build(command: str) -> None:
    binary = build_binary(command)
    addresses = list_work_addresses(binary)
    chains, warnings = resolve_with_csamp(binary, addresses)
    assert warnings == ""
    assert_expected_lines(chains)


@pytest.mark.extended
@pytest.mark.parametrize(
    "command", [command for command in BUILDS + CROSS_BUILDS if "gc-sections" not in command]
)
def test_c_matches_llvm(command: str) -> None:
    """Omits --gc-sections, where LLVM 22 attributes live code to the discarded function's line."""
    binary = build_binary(command)
    addresses = list_work_addresses(binary)
    assert find_llvm_mismatches(binary, addresses, resolve_with_csamp(binary, addresses)[0]) == []


@pytest.mark.parametrize("form", mark_extended_cases(FORMS))
def test_debug_forms_give_identical_chains(form: str) -> None:
    command, convert = FORMS[form]
    binary = build_binary(command)
    addresses = list_work_addresses(binary)
    before, _ = resolve_with_csamp(binary, addresses)
    assert_expected_lines(before)
    assert resolve_with_csamp(binary, addresses, *convert(binary)) == (before, "")


@pytest.mark.extended
@pytest.mark.parametrize("form", ["dwz as Debian ships it", "dwz 5", "dwp 4", "dwp 5"])
def test_cpp_in_dwz_and_dwp_files(form: str) -> None:
    command, convert = FORMS[form]
    binary = build_binary(
        command.replace("gcc", "g++").replace("clang", "clang++"), ("shapes.cpp",)
    )
    addresses = sample_code_addresses(binary, 300)
    before, _ = resolve_with_csamp(binary, addresses)
    assert max(map(len, before)) > 5
    assert resolve_with_csamp(binary, addresses, *convert(binary)) == (before, "")


@pytest.mark.extended
@pytest.mark.parametrize("compiler", CPP_BUILDS)
def test_cpp_matches_llvm(compiler: str) -> None:
    binary = build_binary(compiler, ("shapes.cpp",))
    addresses = sample_code_addresses(binary, 1000)
    assert find_llvm_mismatches(binary, addresses, resolve_with_csamp(binary, addresses)[0]) == []


@pytest.mark.parametrize("compiler", mark_extended_cases(CPP_BUILDS, quick=["g++"]))
def test_cpp_split_dwarf_matches_unsplit(compiler: str) -> None:
    binary = build_binary(compiler, ("shapes.cpp",))
    addresses = sample_code_addresses(binary, 1000)
    chains, _ = resolve_with_csamp(binary, addresses)
    assert "game::Grid<int>::compute_total(int) const" in get_function_names(chains)
    assert max(map(len, chains)) > 5
    split = build_binary(f"{compiler} -gsplit-dwarf", ("shapes.cpp",))
    assert list_functions(split) == list_functions(binary)
    assert resolve_with_csamp(split, addresses) == (chains, "")


@pytest.mark.extended
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_matches_llvm(flags: list[str], directory: Path) -> None:
    require_tools("rustc")
    binary = directory / "grid"
    run_command("rustc", "-O", "-g", *flags, "-o", binary, SOURCES / "grid.rs")
    addresses = sample_code_addresses(binary, 500)
    addresses += [row.start for row in list_functions(binary) if "Grid" in row.name]
    chains, _ = resolve_with_csamp(binary, addresses)
    assert get_function_names(chains) & {
        "grid::game::Grid::compute_total",
        "<grid::game::Grid>::compute_total",
    }
    assert find_llvm_mismatches(binary, addresses, chains) == []


@pytest.mark.extended
def test_python_debug_file_matches_llvm() -> None:
    debug_file = get_system_debug_path(Path("/usr/bin/python3").resolve())
    if not debug_file.exists():
        pytest.skip("python3-dbg is not installed")
    addresses = sample_code_addresses(debug_file, 2000)
    chains, warnings = resolve_with_csamp(Path("/usr/bin/python3"), addresses)
    assert warnings == ""
    assert sum(len(chain) > 1 for chain in chains) > 200
    assert find_llvm_mismatches(debug_file, addresses, chains) == []


@pytest.mark.parametrize("compiler", mark_extended_cases(["gcc", "i686-linux-gnu-gcc"]))
def test_output_matches_addr2line(compiler: str) -> None:
    binary = build_binary(f"{compiler} -gdwarf-4")
    text = format_addresses([*list_work_addresses(binary), 0, 0xFFFFFF])
    ours = run_command(get_program("csamp-symbolize"), "-e", binary, stdin=text).stdout
    theirs = run_command("addr2line", "-a", "-f", "-i", "-C", "-e", binary, stdin=text).stdout
    # addr2line repeats an inlined line's discriminator on the lines of its callers.
    assert ours == re.sub(r"(\.c:\d+) \(discriminator \d+\)", r"\1", theirs)


def test_input_accepts_bom_and_whitespace() -> None:
    binary = build_binary("gcc")
    address = list_function_addresses(binary, "run_long_loop")[0]
    command: list[Argument] = [get_program("csamp-symbolize"), "-e", binary]
    clean = run_command(*command, f"{address:x}").stdout
    irregular = f"\ufeff0x{address:x}\r\n\r\n  {address:016X} \r\n\t0X{address:x}"
    assert "run_long_loop" in clean
    assert run_command(*command, stdin=irregular).stdout == clean * 3


def test_output_is_flushed_after_each_batch() -> None:
    binary = build_binary("gcc")
    with start_process("timeout", 60, get_program("csamp-symbolize"), "-e", binary) as process:
        assert process.stdin and process.stdout
        for name in ("main", "run_other_unit", "main"):
            process.stdin.write(format_addresses(list_function_addresses(binary, name)[:1]))
            process.stdin.flush()
            assert [process.stdout.readline() for _ in range(3)][1] == name + "\n"
        process.stdin.close()
        assert process.wait() == 0


@pytest.mark.parametrize(
    "command",
    mark_extended_cases(
        [
            "gcc",
            "gcc -fcf-protection -Wl,-z,ibtplt",
            "gcc -Wl,-z,now",
            "clang-22 -fuse-ld=lld",
            "i686-linux-gnu-gcc",
            "i686-linux-gnu-gcc -fno-pie -no-pie",
            "aarch64-linux-gnu-gcc",
        ]
    ),
)
def test_plt_stub_names_match_objdump(command: str) -> None:
    binary = build_binary(command)
    objdump = command.split()[0].replace("clang-22", "gcc").replace("gcc", "objdump")
    stubs = re.findall(
        r"^([0-9a-f]+) <(\w+@plt)>:", run_command(objdump, "-d", binary).stdout, re.M
    )
    assert "printf@plt" in dict(stubs).values()
    chains, _ = resolve_with_csamp(binary, [int(address, 16) + 4 for address, _ in stubs])
    assert [chain[0].function for chain in chains] == [name for _, name in stubs]


@pytest.mark.extended
def test_mold_plt_stubs_are_named() -> None:
    binary = build_binary("gcc -fuse-ld=mold")
    stubs = re.findall(r"^([0-9a-f]+) . (\w+)\$plt", run_command("nm", binary).stdout, re.M)
    if not stubs:
        pytest.skip("this mold does not mark its stubs")
    chains, _ = resolve_with_csamp(binary, [int(address, 16) for address, _ in stubs])
    assert [chain[0].function for chain in chains] == [f"{name}@plt" for _, name in stubs]


def test_the_signal_frame_is_named_in_a_stripped_program() -> None:
    binary = build_binary("gcc -static")
    found = re.search(r"^([0-9a-f]+) . __restore_rt$", run_command("nm", binary).stdout, re.M)
    if not found:
        pytest.skip("signal handlers return through the vDSO here")
    run_command("strip", binary)
    assert get_function_names(resolve_with_csamp(binary, [int(found[1], 16)])[0]) == {
        "[signal return]"
    }


@pytest.mark.extended
def test_mini_debug_info_names_functions() -> None:
    binary = build_binary("gcc")
    addresses = list_work_addresses(binary)
    debug_forms.add_mini_debug_info(binary)
    assert get_function_names(resolve_with_csamp(binary, addresses)[0]) == {
        "run_long_loop",
        "run_static_loop",
    }


@pytest.mark.parametrize(
    "form", mark_extended_cases(["debuglink", "debuglink by checksum", "dwz 4", "dwo gcc 4"])
)
def test_mismatched_debug_file_warns_once(form: str) -> None:
    command, convert = FORMS[form]
    binary, other_build = build_binary(command), build_binary(
        f"{command} -O1 -Dmix_value=renamed_function"
    )
    addresses = list_work_addresses(binary)
    convert(binary)
    convert(other_build)
    for part in other_build.parent.rglob("*"):
        if part.is_file() and part != other_build:
            shutil.copy(part, binary.parent / part.relative_to(other_build.parent))
    chains, warnings = resolve_with_csamp(binary, addresses)
    assert len(warnings.splitlines()) == 1 and " build" in warnings
    assert get_function_names(chains) == (
        {"??"} if "link" in form else {"run_long_loop", "run_static_loop"}
    )
    assert max(map(len, chains)) == 1


@pytest.mark.parametrize("flags", ["", "-gz"])
def test_corrupt_dwarf_preserves_function_names(flags: str) -> None:
    binary = build_binary(f"gcc -ffunction-sections {flags}")
    addresses, original = list_work_addresses(binary), binary.read_bytes()
    listing = run_command("readelf", "-SW", binary).stdout
    sections = re.findall(r"\.debug_\w+ +\w+ +\w+ (\w+) (\w+)", listing)
    generator, warning_count = random.Random(1), 0
    for _ in range(100):
        corrupt = bytearray(original)
        offset, size = (int(word, 16) for word in generator.choice(sections))
        for _ in range(8):
            corrupt[offset + generator.randrange(min(size, 400))] = generator.randrange(256)
        binary.write_bytes(corrupt)
        result = run_command(
            get_program("csamp-symbolize"), "-e", binary, stdin=format_addresses(addresses)
        )
        assert len(re.findall("^0x[0-9a-f]{16}$", result.stdout, re.M)) == len(addresses)
        assert result.stderr.count("csamp-symbolize:") <= 1
        if result.stderr:
            warning_count += 1
            assert "\nrun_long_loop\n" in result.stdout
    assert warning_count > 10


def test_invalid_input_prints_one_error_line(directory: Path) -> None:
    os.mkfifo(directory / "fifo")
    (directory / "text").write_text("int main;")
    cases: list[tuple[list[str], str]] = [
        (["-e", "absent"], "No such file"),
        (["-e", "fifo"], "not a regular file"),
        (["-e", "text"], "not an ELF file"),
        (["-e"], "requires a value"),
        (["text"], "not a profile"),
        (["--opened", "3", "text"], "FD:JIT_PID:PATH"),
        (["--debug-dir", "absent", "-e", "/bin/sh"], "not a directory"),
        (["--colour"], "unknown option --colour"),
        ([], "expected one PROFILE"),
    ]
    for arguments, cause in cases:
        result = run_command(get_program("csamp-symbolize"), *arguments, cwd=directory, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        assert len(result.stderr.splitlines()) == 1 and cause in result.stderr


@pytest.mark.extended
def test_debug_file_is_fetched_from_debuginfod(directory: Path) -> None:
    """debuginfod listens on every interface, so it runs in a loopback-only network namespace."""
    require_tools("debuginfod", "ip")
    if run_command("unshare", "-rn", "true", check=False).returncode:
        pytest.skip("this user cannot create a network namespace")
    binary = build_binary("gcc")
    text = format_addresses(list_work_addresses(binary))
    debug_forms.move_debug_file(binary, directory / "work.debug")
    serve = 'ip link set lo up && echo up && exec debuginfod -d :memory: -p 8002 -F "$0"'
    with start_process("unshare", "-rn", "sh", "-c", serve, directory, env=NO_SERVERS) as server:
        assert server.stdout and server.stdout.readline() == "up\n"
        enter: list[Argument] = ["nsenter", "-t", server.pid, "-U", "-n", "--preserve-credentials"]
        for _ in range(300):  # until it has indexed the directory
            command = [*enter, get_program("csamp-symbolize"), "-e", binary]
            result = run_command(*command, stdin=text, env=make_debuginfod_environment(8002))
            if "run_long_loop" in result.stdout:
                break
            time.sleep(0.1)
    assert_expected_lines(parse_chains(result.stdout))


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_addresses_may_have_any_line_ending(ending: str) -> None:
    binary = build_binary("gcc")
    addresses = [f"{row.start:x}" for row in list_functions(binary)]
    command = get_program("csamp-symbolize"), "-e", binary
    assert (
        run_command(*command, stdin=ending.join(addresses)).stdout
        == run_command(*command, *addresses).stdout
    )


def test_libdebuginfod_without_client_is_reported(directory: Path) -> None:
    """Simulates conda-forge's libdebuginfod, in which debuginfod_begin fails."""
    source = "void *debuginfod_begin(void) { return 0; }"
    run_command("gcc", "-shared", "-xc", "-", "-o", directory / "libdebuginfod.so.1", stdin=source)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        environment = make_debuginfod_environment(unused.getsockname()[1])
        environment["LD_LIBRARY_PATH"] = str(directory)
        _, warnings = resolve_with_csamp(build_binary("gcc -s"), [0], env=environment)
    assert len(warnings.splitlines()) == 1 and "no network client" in warnings


def test_unresponsive_server_shows_progress_and_times_out() -> None:
    binary = build_binary("gcc -s")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = {
            **make_debuginfod_environment(silent.getsockname()[1]),
            "DEBUGINFOD_TIMEOUT": "2",
        }
        chains, warnings = resolve_with_csamp(binary, [0], env=environment)
    assert get_function_names(chains) == {"??"}
    assert "waiting for a debuginfod server" in warnings
    assert "cannot download" in warnings and os.strerror(errno.ETIME) in warnings
