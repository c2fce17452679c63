"""The Windows build, under Wine. By default, the Linux csamp-report reads the profiles."""

import json
import random
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.profiles import (
    get_folded_stacks,
    get_report,
    get_report_json,
    get_seconds_by_function,
    record_profile,
)
from support.programs import TARGETS, Argument, Result, create_directory, get_program, run_command
from support.wine import (
    MINGW,
    WINDOWS,
    build_windows_target,
    run_wine_server,
    convert_to_windows_path,
    run_wine,
    start_wine,
)

CSAMP = WINDOWS / "csamp.exe"
REPORT = WINDOWS / "csamp-report.exe"
SYMBOLIZE = WINDOWS / "csamp-symbolize.exe"
WORKLOADS_SOURCE = TARGETS / "windows" / "workloads.c"
DEPTH = 40
# The standard error of a 75% share is then 0.56 points, so 3 points is over 5 standard errors.
SPLIT_SAMPLE_COUNT = 6000

pytestmark = pytest.mark.extended

Process = subprocess.Popen[str]


@pytest.fixture(scope="module", autouse=True)
def wine_server() -> Iterator[None]:
    with run_wine_server():
        yield


def build_workloads() -> Path:
    return build_windows_target("workloads.c")


def record_under_wine(*arguments: Argument) -> tuple[Path, Result]:
    directory = create_directory()
    return directory / "profile", run_wine(CSAMP, "run", *arguments, cwd=directory)


def parse_thread_seconds(result: Result) -> dict[str, float]:
    """Returns the CPU seconds that each thread of the target printed."""
    found = re.findall(r"^(\w+) ([\d.]+)$", result.stdout, re.MULTILINE)
    return {name: float(seconds) for name, seconds in found}


def get_heavy_percent(seconds: dict[str, float]) -> float:
    return 100 * seconds["spin_heavy"] / (seconds["spin_heavy"] + seconds["spin_light"])


def get_error_line(result: Result, status: int = 125) -> str:
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def split() -> tuple[Path, Result]:
    return record_under_wine(build_workloads(), "split", 2, DEPTH)


def read_line(process: Process) -> str:
    assert process.stdout
    return process.stdout.readline().strip()


def send_line(process: Process, line: str = "") -> None:
    assert process.stdin
    process.stdin.write(line + "\n")
    process.stdin.flush()


class Service:
    """A program that is already running, with one busy thread."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.pid, self.tid = read_line(process).split()

    def is_making_progress(self) -> bool:
        send_line(self.process)
        return read_line(self.process) == "running"


@pytest.fixture
def service() -> Iterator[Service]:
    with start_wine(build_workloads(), "serve") as process:
        yield Service(process)


def wait_for_samples(profile: Path) -> None:
    deadline = time.monotonic() + 60
    while run_command(get_program("csamp-report"), profile, check=False).returncode:
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("name", ["csamp", "csamp-report", "csamp-symbolize"])
def test_imports_only_system_dlls(name: str) -> None:
    executable = WINDOWS / f"{name}.exe"
    imports = re.findall(
        r"DLL Name: (\S+)\.dll", run_command(f"{MINGW}-objdump", "-p", executable).stdout
    )
    assert imports
    assert {dll.lower() for dll in imports} <= {
        "advapi32",
        "dbghelp",
        "kernel32",
        "msvcrt",
        "ntdll",
    }


def test_split_is_within_three_points() -> None:
    """The sample rate under Wine depends on the load, so record until there are enough samples."""
    profiles: list[Path] = []
    sample_count = 0
    while sample_count < SPLIT_SAMPLE_COUNT:
        assert len(profiles) < 40, f"only {sample_count} samples in {len(profiles)} recordings"
        profiles.append(record_under_wine(build_workloads(), "split", 4, 0)[0])
        rows = get_report_json(profiles[-1])["functions"]
        sample_count += sum(row["self_samples"] for row in rows if row["name"].startswith("spin_"))
    assert get_heavy_percent(get_seconds_by_function(*profiles)) == pytest.approx(75, abs=3)


def test_total_seconds_match_thread_clock(split: tuple[Path, Result]) -> None:
    profile, result = split
    assert get_report_json(profile)["seconds"] == pytest.approx(
        parse_thread_seconds(result)["main"], rel=0.05
    )


def test_stacks_are_complete(split: tuple[Path, Result]) -> None:
    stacks = [
        stack
        for stack, _ in get_folded_stacks(split[0])
        if stack[-1] in ("spin_heavy", "spin_light")
    ]
    assert stacks
    for stack in stacks:
        assert "[truncated]" not in stack
        assert stack[stack.index("wmain") + 1 : -1] == ["recurse_to_depth"] * (DEPTH + 1) + [
            "run_split"
        ]


def test_lines_and_inlined_functions(split: tuple[Path, Result]) -> None:
    rows = get_report_json(split[0], "--inline", "--lines")["lines"]
    hottest = max(rows, key=lambda row: float(row["self_seconds"]))
    source = WORKLOADS_SOURCE.read_text().splitlines()
    assert hottest["name"] == "hash_steps" and hottest["file"].endswith("workloads.c")
    assert re.search(r"value \^|steps--", source[hottest["line"] - 1])


@pytest.mark.parametrize(
    "view",
    [
        ["--tree"],
        ["--callers", "--format=json"],
        ["--format=csv", "--focus=^spin_(hea|lig)[a-z]+$", "--ignore=spin_light"],
        ["--format=folded"],
        ["--format=speedscope"],
    ],
)
def test_reports_match_linux(split: tuple[Path, Result], view: list[str]) -> None:
    directory = split[0].parent
    on_linux = run_command(get_program("csamp-report"), *view, cwd=directory).stdout
    assert "spin_heavy" in on_linux
    assert run_wine(REPORT, *view, cwd=directory).stdout == on_linux


def test_pprof_and_html_output(split: tuple[Path, Result], directory: Path) -> None:
    run_wine(REPORT, split[0], "--format=pprof", "-o", directory / "windows.gz")
    get_report(split[0], "--format=pprof", "-o", directory / "linux.gz")
    inflated = [run_command("zcat", directory / name).stdout for name in ("windows.gz", "linux.gz")]
    assert inflated[0] == inflated[1]
    assert run_wine(REPORT, split[0], "--format=html").stdout.rstrip().endswith("</html>")


def test_reads_a_linux_profile() -> None:
    profile, _ = record_profile("perl", "-e", "$sum += $_ for 1 .. 5000000")
    assert run_wine(REPORT, profile, "--format=folded").stdout == get_report(
        profile, "--format=folded"
    )


def test_cpu_time_is_attributed_per_thread() -> None:
    profile, result = record_under_wine(build_workloads(), "threads")
    rows = get_report_json(profile, "--threads")["threads"]
    seconds = {row["name"]: row["seconds"] for row in rows}
    for name in ("stëady", "intermittent"):
        assert seconds[name] == pytest.approx(parse_thread_seconds(result)[name], abs=0.06)
    assert sum(row["seconds"] for row in rows if row["name"] in ("idle", "blocked")) < 0.06
    assert "NtDelayExecution" not in get_seconds_by_function(profile)


def test_delay_and_duration_limit_the_recording() -> None:
    profile, result = record_under_wine("--delay", 0.5, "-d", 0.5, build_workloads(), "split", 2, 0)
    listing = get_report_json(profile)
    assert listing["recordings"][0]["ending"] == "complete"
    assert 0 < listing["seconds"] < 1 < parse_thread_seconds(result)["main"]


def test_children_are_sampled() -> None:
    profile, _ = record_under_wine(
        build_workloads(), "spawn", f"{convert_to_windows_path(build_workloads())} split 0.6 0"
    )
    assert get_seconds_by_function(profile, key="total_seconds")["run_split"] > 0.4


def test_generated_code_truncates_the_stack() -> None:
    profile, _ = record_under_wine(build_workloads(), "generated")
    assert max(get_folded_stacks(profile), key=lambda row: row[1])[0] == [
        "[truncated]",
        "[generated code]",
    ]


def test_dlls_loaded_at_the_same_address_are_distinguished() -> None:
    fixed = ["-shared", "-Wl,--image-base=0x280000000"]
    dlls = [
        build_windows_target("plugin.c", *fixed, f"-DNAME={name}") for name in ("first", "second")
    ]
    profile, result = record_under_wine(build_workloads(), "plugin", *dlls)
    assert len(set(result.stdout.split()[:2])) == 1
    seconds = get_seconds_by_function(profile)
    assert seconds["first"] > 0.25 and seconds["second"] > 0.25


def test_stripped_dll_function_is_not_given_an_adjacent_symbol(directory: Path) -> None:
    dll = build_windows_target("plugin.c", "-shared", "-Wl,--image-base=0x140000000")
    start = re.findall(
        r"^0*(\w+) t spin_hidden$", run_command(f"{MINGW}-nm", dll).stdout, re.MULTILINE
    )[0]
    run_command(f"{MINGW}-strip", dll, "-o", directory / "stripped.dll")
    profile, _ = record_under_wine(build_workloads(), "plugin", directory / "stripped.dll")
    assert max(get_folded_stacks(profile), key=lambda row: row[1])[0][-2:] == [
        "run_work",
        f"stripped.dll+0x{start}",
    ]


def test_coff_symbols_name_cpp_without_debug_information() -> None:
    profile, _ = record_under_wine(build_windows_target("templates.cpp", "-g0"))
    assert get_seconds_by_function(profile)["void geometry::spin_loop<int>(int)"] > 0


def test_symbols_are_read_from_pdb(directory: Path) -> None:
    runtime = Path(run_command(f"{MINGW}-gcc", "-print-libgcc-file-name").stdout.strip()).parent
    compiler = ["clang-22", f"--target={MINGW}", "-fuse-ld=lld-22", "-municode", f"-L{runtime}"]
    flags = ["-O2", "-g", "-gcodeview", "-Wl,--pdb=", "-s"]
    run_command(*compiler, *flags, WORKLOADS_SOURCE, "-o", directory / "workloads.exe")
    assert (
        "spin_heavy"
        not in run_command(f"{MINGW}-nm", directory / "workloads.exe", check=False).stdout
    )
    profile, _ = record_under_wine(directory / "workloads.exe", "split", 0.4, 0)
    assert max(get_folded_stacks(profile), key=lambda row: row[1])[0][-2:] == [
        "run_split",
        "spin_heavy",
    ]


def test_rebuilt_executable_is_not_used_for_symbols(directory: Path) -> None:
    target = directory / "workloads.exe"
    shutil.copy(build_workloads(), target)
    profile, _ = record_under_wine("--no-symbolize", target, "split", 0.3, 0)
    shutil.copy(build_windows_target("workloads.c", "-O1"), target)
    assert "has changed since it was sampled" in run_wine(SYMBOLIZE, profile).stderr
    assert "spin_heavy" not in get_seconds_by_function(profile)
    assert "spin_heavy" in get_seconds_by_function("--debug-dir", build_workloads().parent, profile)
    run_wine(SYMBOLIZE, "--debug-dir", build_workloads().parent, profile)
    assert "spin_heavy" in get_seconds_by_function(profile)


def test_stripped_executable_is_symbolized_from_unstripped_copy(directory: Path) -> None:
    original = build_windows_target("workloads.c", "-Wl,--build-id")
    run_command(f"{MINGW}-strip", original, "-o", directory / "stripped.exe")
    profile, _ = record_under_wine(directory / "stripped.exe", "split", 0.3, 0)
    assert "spin_heavy" not in get_seconds_by_function(profile)
    assert (
        ";run_split;spin_heavy "
        in run_wine(REPORT, profile, "-e", original, "--format=folded").stdout
    )


def test_addresses_agree_with_nm() -> None:
    listing = run_command(f"{MINGW}-nm", build_workloads()).stdout
    functions = re.findall(
        r"^(\w+) [tT] (spin_heavy|spin_light|wmain|__mingw_\w*printf)$", listing, re.M
    )
    output = run_wine(
        SYMBOLIZE, "-e", build_workloads(), stdin="\r\n".join(at for at, _ in functions)
    ).stdout
    resolved = [block.splitlines()[-2] for block in output.split("0x0000")[1:]]
    assert len(resolved) > 3 and resolved == [name for _, name in functions]


def test_corrupt_pe_file_does_not_crash(directory: Path) -> None:
    original = build_windows_target("plugin.c", "-shared", "-g0").read_bytes()
    generator = random.Random(1)
    for case in range(6):
        damaged = bytearray(
            original[: generator.randrange(len(original))] if case % 2 else original
        )
        for _ in range(25):
            damaged[generator.randrange(0x86, 0x400)] = generator.randrange(256)
        (directory / "damaged.dll").write_bytes(damaged)
        result = run_wine(SYMBOLIZE, "-e", directory / "damaged.dll", "1000", check=False)
        assert result.returncode in (0, 2), case


def test_classic_layout_with_a_binary_and_a_map(directory: Path) -> None:
    profile, _ = record_under_wine("--classic", "-g0", build_workloads(), "split", 1.5, 0)
    (directory / "map").write_text(run_command(f"{MINGW}-nm", build_workloads()).stdout)
    names: list[list[Argument]] = [["-e", build_workloads()], ["--map", directory / "map"]]
    for option in names:
        rows = json.loads(run_wine(REPORT, profile, "--format=json", *option).stdout)["functions"]
        samples = {row["name"]: row["self_samples"] for row in rows}
        assert samples["spin_heavy"] > 1.5 * samples["spin_light"] > 0


def test_arguments_status_and_paths_pass_unchanged(directory: Path) -> None:
    game_directory = directory / "мои игры 遊"
    game_directory.mkdir()
    shutil.copy(build_workloads(), game_directory / "jeu é.exe")
    arguments = ["two words", "", 'a"b', "back\\", "both \\", '\\\\"', "*", "%PATH%", "遊😀", "\t"]
    for _ in range(2):
        command: list[Argument] = [
            CSAMP,
            "run",
            "-o",
            "профиль 1",
            game_directory / "jeu é.exe",
            "echo",
            *arguments,
        ]
        result = run_wine(*command, cwd=game_directory, check=False)
        assert result.returncode == 42
        assert result.stdout.split("\n")[:-2] == [f"[{argument}]" for argument in arguments]
        assert "wrote профиль 1: " in result.stderr
    run_wine(
        CSAMP,
        "run",
        "-o",
        "профиль 1",
        game_directory / "jeu é.exe",
        "split",
        0.3,
        0,
        cwd=game_directory,
    )
    run_wine(REPORT, "профиль 1", "-o", "отчёт", "--format=csv", cwd=game_directory)
    assert "spin_heavy,jeu é.exe" in (game_directory / "отчёт").read_text()
    assert len(list(game_directory.iterdir())) == 4 and (game_directory / "профиль 1.old").exists()


def test_attach_with_tid_and_duration(service: Service, directory: Path) -> None:
    run_wine(CSAMP, "-p", service.pid, "--tid", service.tid, "-d", 0.5, "--flat", cwd=directory)
    listing = get_report_json(directory / "profile", "--threads")
    assert [row["tid"] for row in listing["threads"]] == [int(service.tid)]
    assert listing["seconds"] <= listing["recordings"][0]["duration_seconds"] + 0.02
    assert "spin_heavy" in get_seconds_by_function(directory / "profile")
    assert "has no thread" in get_error_line(
        run_wine(CSAMP, "-p", service.pid, "--tid", 3, check=False)
    )
    assert service.is_making_progress()


@pytest.mark.parametrize("act, status, ending", [("interrupt", 0, "complete"), ("kill", 9, "cut")])
def test_no_thread_stays_suspended(
    service: Service, directory: Path, act: str, status: int, ending: str
) -> None:
    command = f"{convert_to_windows_path(CSAMP)} -p {service.pid}"
    with start_wine(build_windows_target("console.c"), act, command, cwd=directory) as console:
        wait_for_samples(directory / "profile")
        second = run_wine(CSAMP, "-p", service.pid, cwd=directory, check=False)
        assert "another csamp is recording" in get_error_line(second)
        send_line(console, service.tid)
        assert console.wait(60) == status
    assert service.is_making_progress()
    assert get_report_json(directory / "profile")["recordings"][0]["ending"] == ending


def test_ctrl_c_ends_a_command_and_keeps_its_profile(directory: Path) -> None:
    workloads = convert_to_windows_path(build_workloads())
    command = f"{convert_to_windows_path(CSAMP)} run {workloads} split 100 0"
    with start_wine(
        build_windows_target("console.c"), "interrupt", command, cwd=directory
    ) as console:
        wait_for_samples(directory / "profile")
        send_line(console)
        console.wait(60)
    assert get_report_json(directory / "profile")["recordings"][0]["ending"] == "complete"
    assert "spin_heavy" in get_seconds_by_function(directory / "profile")


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--wall", "-p", 8], 125, "--wall works only on Linux"),
        (["--daemon", "-p", 8], 125, "--daemon works only on Linux"),
        (["ctl", 8, "status"], 125, "`ctl` works only on Linux"),
        (["-p", 999996], 125, "there is no process 999996"),
        (["run", "absent"], 127, "cannot run absent"),
        (["run", "job.BAT"], 126, "batch file"),
        (["run", "-o", "notes", "cmd"], 125, "is not a profile"),
        (["run", "-o", "absent\\profile", "cmd"], 125, "cannot write absent"),
        (["run", "-o", ".", "cmd"], 125, "not a regular file"),
    ],
)
def test_invalid_invocation_is_rejected(
    directory: Path, arguments: list[Argument], status: int, cause: str
) -> None:
    (directory / "notes").write_text("user data")
    assert cause in get_error_line(run_wine(CSAMP, *arguments, cwd=directory, check=False), status)
    assert [path.read_text() for path in directory.iterdir()] == ["user data"]


def test_other_architecture_is_rejected(directory: Path) -> None:
    image = bytearray(build_workloads().read_bytes())
    machine_offset = image.index(b"PE\0\0") + 4
    image[machine_offset : machine_offset + 2] = (0xAA64).to_bytes(2, "little")
    (directory / "arm.exe").write_bytes(image)
    assert "x64" in get_error_line(
        run_wine(CSAMP, "run", "arm.exe", cwd=directory, check=False), 126
    )


@pytest.mark.parametrize(
    "option, cause",
    [
        ("--tui", "ncurses"),
        ("--focus=(", "not a regular expression"),
        ("-oprofile", "would overwrite"),
    ],
)
def test_invalid_report_option_is_rejected(
    split: tuple[Path, Result], option: str, cause: str
) -> None:
    assert cause in get_error_line(run_wine(REPORT, option, cwd=split[0].parent, check=False), 2)


def test_push_is_rejected(split: tuple[Path, Result]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        result = run_wine(REPORT, "--push", url, split[0], check=False)
    assert "libcurl" in get_error_line(result, 2)
