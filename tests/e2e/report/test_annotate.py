"""csamp-report --annotate, against objdump, addr2line and samples at chosen addresses."""

import csv
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from support.disassembly import create_profile, disassemble, find_boundary_mismatches, read_build_id
from support.profiles import get_report, get_report_json, record_profile
from support.programs import (
    TARGETS,
    Argument,
    assert_refused,
    build_target,
    get_program,
    run_command,
)
from support.synthetic import Synthetic
from support.terminal import open_terminal

SOURCE_LINES = (TARGETS / "annotated.c").read_text().splitlines()
NO_UNWIND_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


class Target(NamedTuple):
    binary: Path
    instructions: dict[int, str]  # of scan_grid
    division: int  # in the inner loop
    call: int  # of record_row, in the outer loop
    callee: int

    def create_profile(self, binary: Path) -> Path:
        """Gives scan_grid 80 samples of self time, and 20 in record_row."""
        entry = min(self.instructions)
        counts = {(self.division,): 60, (entry,): 20, (self.call + 1, self.callee): 20}
        return create_profile(binary, counts)


def create_target(*flags: str, prefix: str = "") -> Target:
    binary = build_target("annotated.c", ["-Wl,--build-id", *flags], f"{prefix}gcc")
    instructions = disassemble(binary, "--disassemble=scan_grid", objdump=f"{prefix}objdump")
    division = next(key for key, text in instructions.items() if "div" in text)
    call = next(k for k, text in instructions.items() if "<record_row>" in text and k > division)
    callee = int(re.findall(r"(\w+) <record_row>", instructions[call])[0], 16)
    return Target(binary, instructions, division, call, callee)


def find_line(marker: str) -> int:
    return next(i + 1 for i, line in enumerate(SOURCE_LINES) if f"marker: {marker} */" in line)


def index_instructions(annotation: Any) -> dict[int, Any]:
    return {int(row["address"], 16): row for row in annotation["instructions"]}


def strip_copy(binary: Path, directory: Path) -> Path:
    run_command("strip", "-o", directory / "stripped", binary)
    return directory / "stripped"


def assert_annotation_fails(*arguments: Argument, pattern: str) -> None:
    result = run_command(get_program("csamp-report"), "--annotate", *arguments, check=False)
    assert_refused(result, pattern, status=2)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        pytest.param("i686-linux-gnu-", marks=pytest.mark.extended),
        pytest.param("aarch64-linux-gnu-", marks=pytest.mark.extended),
    ],
)
def test_instructions_lines_calls_and_loops(prefix: str) -> None:
    target = create_target(prefix=prefix)
    annotation = get_report_json("--annotate", "scan_grid", target.create_profile(target.binary))
    rows = index_instructions(annotation)
    assert list(rows) == list(target.instructions)
    shares = {address: row["function_percent"] for address, row in rows.items() if row["samples"]}
    assert shares == {min(rows): 25, target.division: 75}

    locations = run_command(f"{prefix}addr2line", "-e", target.binary, *map(hex, rows)).stdout
    assert [row["line"] for row in rows.values()] == list(
        map(int, re.findall(r":(\d+)", locations))
    )
    division, call = rows[target.division], rows[target.call]
    assert "div" in division["text"]
    assert (division["inlined"], division["line"]) == ("mix_bits", find_line("inlined"))
    assert (call["target"], call["samples"], call["total_samples"]) == ("record_row", 0, 20)
    lines = {row["line"]: row for row in annotation["lines"]}
    for number in map(find_line, ["inlined", "call site"]):
        assert lines[number]["samples"] == 60
        assert lines[number]["source"] == SOURCE_LINES[number - 1].strip()

    # The unlikely block jumps backward, but is no loop.
    unlikely = next(row for row in rows.values() if row["target"] == "getppid@plt")
    assert [row["loop_depth"] for row in (unlikely, call, division)] == [0, 1, 2]
    assert sorted(row["depth"] for row in annotation["loops"] if row["samples"] == 60) == [1, 2]


def test_text_interleaves_source_and_marks_loops() -> None:
    target = create_target()
    text = get_report("--annotate", "scan_grid", target.create_profile(target.binary))
    patterns = [
        r"75\.0% +\|/ +loop 2\n",
        rf"75\.0% +\|\| +annotated\.c:{find_line('call site')}  state = mix_bits",
        rf"75\.0% +\|\| +\[mix_bits\] annotated\.c:{find_line('inlined')}  return",
        rf"\n75\.0% +{target.division:x}  \|\| +u?div ",
        r"\|\\ .* <loop 2>\n",
        rf"20\.0% +{target.call:x}  \| .* <record_row>\n",
    ]
    assert re.search("(?s:.*)".join(patterns), text), text


def test_top_keeps_the_hottest_instructions() -> None:
    target = create_target()
    arguments: list[Argument] = ["--annotate", "scan_grid", target.create_profile(target.binary)]
    rows = csv.DictReader(get_report("--top", 1, "--format", "csv", *arguments).splitlines())
    assert [row["address"] for row in rows] == [hex(target.division)]
    text = get_report("--top", 1, *arguments)
    assert f"{target.division:x}" in text and f" {min(target.instructions):x} " not in text
    assert re.search(r"\.\.\. \d+ instructions", text)


def test_inlined_function_has_only_its_own_instructions() -> None:
    target = create_target()
    profile = target.create_profile(target.binary)
    rows = index_instructions(get_report_json("--inline", "--annotate", "mix_bits", profile))
    assert {row["inlined"] for row in rows.values()} == {"mix_bits"}
    assert rows[target.division]["function_percent"] == 100
    rows = index_instructions(get_report_json("--inline", "--annotate", "scan_grid", profile))
    assert (rows[target.division]["samples"], rows[target.division]["total_samples"]) == (0, 60)


def test_names_calls_through_the_global_offset_table() -> None:
    target = create_target("-fno-plt")
    annotation = get_report_json("--annotate", "scan_grid", target.create_profile(target.binary))
    assert "getppid" in [row["target"] for row in annotation["instructions"]]


def test_stripped_function_is_bounded_by_its_unwind_entry(directory: Path) -> None:
    target = create_target()
    profile = target.create_profile(strip_copy(target.binary, directory))
    name = f"stripped+{min(target.instructions):#x}"
    rows = index_instructions(get_report_json("--annotate", name, profile))
    assert list(rows) == list(target.instructions)
    assert rows[target.call]["target"] == f"stripped+{target.callee:#x}"


def test_bounds_are_inferred_without_symbols_or_unwind_entries(directory: Path) -> None:
    target = create_target(*NO_UNWIND_TABLES)
    profile = target.create_profile(strip_copy(target.binary, directory))
    annotation = get_report_json("--annotate", f"stripped+{target.division:#x}", profile)
    rows = index_instructions(annotation)
    assert list(rows) == list(target.instructions)
    assert (rows[target.division]["samples"], rows[min(rows)]["other_samples"]) == (60, 20)
    assert "inferred" in annotation["function"]["notes"][0]


def test_reads_only_the_build_that_was_sampled(directory: Path) -> None:
    target = create_target()
    binary = Path(shutil.copy(target.binary, directory / "game"))
    profile = target.create_profile(binary)
    expected = get_report("--annotate", "scan_grid", profile)
    shutil.copy(create_target("-fno-plt").binary, binary)
    pattern = f"has changed since the recording.*{read_build_id(target.binary)}"
    assert_annotation_fails("scan_grid", profile, pattern=pattern)
    binary.unlink()
    assert_annotation_fails("scan_grid", profile, "--format=json", pattern="game: it is missing")
    run_command("objcopy", "--only-keep-debug", target.binary, directory / "debug")
    assert_annotation_fails("scan_grid", profile, "-e", directory / "debug", pattern="has no code")
    assert get_report("--annotate", "scan_grid", "-e", target.binary, profile) == expected


def test_refuses_unknown_names_and_markers() -> None:
    profile = Synthetic().add_samples("main;[kernel]", 10).save_profile()
    assert_annotation_fails("absent", profile, pattern="no sample is in a function named")
    assert_annotation_fails("[kernel]", profile, pattern="not machine code")


def test_disassemblers_are_loaded_only_on_demand() -> None:
    libraries = run_command("ldd", get_program("csamp-report")).stdout.lower()
    assert "libc.so" in libraries and not re.search("zydis|capstone", libraries)


def test_terminal_browser_opens_the_annotation(directory: Path) -> None:
    target = create_target()
    profile = target.create_profile(target.binary)
    command: list[Argument] = ["env", "TERM=xterm", get_program("csamp-report"), "--tui", profile]
    with open_terminal(*command, cwd=directory) as session:
        session.wait_for_match("q quit")
        session.send_keys("d")
        session.wait_for_match(rf"75\.0%.*{target.division:x}.*div ")
        session.send_keys("q")


@pytest.mark.extended
def test_recorded_functions_match_objdump_and_the_listing() -> None:
    python = Path("/usr/bin/python3").resolve()
    profile, _ = record_profile(python, "-c", "sorted(str(i * i) for i in range(500_000))")
    rows = get_report_json("--interpreter-frames", profile)["functions"]
    rows = [row for row in rows if row["module"] == python.name]
    assert len(rows) >= 4
    for row in rows[:4]:
        annotation = get_report_json("--annotate", row["name"], profile)
        instructions = annotation["instructions"]
        assert not find_boundary_mismatches(annotation, python)
        assert sum(entry["samples"] for entry in instructions) == row["self_samples"]
        seconds = sum(entry["self_seconds"] for entry in instructions)
        assert seconds == pytest.approx(row["self_seconds"], abs=1e-6)
