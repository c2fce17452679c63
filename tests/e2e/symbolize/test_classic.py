"""Names for classic profiles, from binaries and from each kind of map."""

import re
from collections.abc import Callable
from pathlib import Path

import pytest
from support.classic import report_sample_counts, write_classic_profile
from support.debug_forms import build_binary, mark_extended_cases
from support.programs import get_program, run_command
from support.symbolizers import list_functions

# The map format of MSVC's linker, for a program at 0x400000.
MSVC_MAP = """\
 game

 Timestamp is 4b2f1c3a (Mon Dec 21 08:00:00 2009)

 Preferred load address is 00400000

 Start         Length     Name                   Class
 0001:00000000 00000400H .text                   CODE
 0002:00000000 00000100H .data                   DATA

  Address         Publics by Value              Rva+Base       Lib:Object

 0000:00000000       ___safe_se_handler_count   00000000     <absolute>
 0001:00000000       _draw                      00401000 f   draw.obj
 0001:00000100       _WinMain@16                00401100 f   main.obj
 0001:00000200       ?step@World@@QAEXXZ        00401200 f i world.obj
 0001:00000240       ??1World@game@@QAE@XZ      00401240 f   world.obj
 0001:00000280       ??$max@H@@YAHHH@Z          00401280 f   world.obj
 0002:00000000       _score                     00402000     main.obj

 entry point at        0001:00000100

 Static symbols

 0001:00000080       _clip                      00401080 f   draw.obj
"""


def write_work_profile(binary: Path) -> Path:
    """Writes two buckets per function: 1 sample in the first, and the remainder in the last."""
    weights = {"run_long_loop": [50], "run_static_loop": [30, 20], "main": [7]}
    counts = {}
    for function in list_functions(binary):
        if function.name in weights:
            counts[function.start + 4] = 1
            counts[function.start + function.size - 1] = weights[function.name].pop() - 1
    return write_classic_profile(counts)


EXPECTED = [("main", 7), ("run_long_loop", 50), ("run_static_loop", 20), ("run_static_loop", 30)]


@pytest.mark.parametrize(
    "command",
    mark_extended_cases(
        ["gcc", "gcc -no-pie -Wl,-Ttext-segment=0x30400000", "i686-linux-gnu-gcc", "gcc -g0"]
    ),
)
def test_names_from_the_binary(command: str) -> None:
    binary = build_binary(command)
    assert report_sample_counts("-e", binary, write_work_profile(binary)) == EXPECTED


@pytest.mark.parametrize(
    "command",
    mark_extended_cases(
        [
            "gcc -ffunction-sections",
            "i686-linux-gnu-gcc -ffunction-sections -no-pie -Wl,-Ttext-segment=0x30400000",
            "gcc -fuse-ld=lld",
            "gcc -fuse-ld=mold -ffunction-sections",
        ]
    ),
)
def test_names_from_a_linker_map(command: str) -> None:
    binary = build_binary(f"{command} -Wl,-Map=work.map")
    assert (
        report_sample_counts("--map", binary.with_suffix(".map"), write_work_profile(binary))
        == EXPECTED
    )


def test_a_static_function_is_not_named_after_another_object_file() -> None:
    binary = build_binary("gcc -Wl,-Map=work.map")
    function = max(row for row in list_functions(binary) if row.name == "run_static_loop")
    profile = write_classic_profile({function.start + 4: 1})
    assert report_sample_counts("--map", binary.with_suffix(".map"), profile) == [
        (f"[executable]+{function.start:#x}", 1)
    ]


ENCODERS: dict[str, Callable[[str], bytes]] = {
    "plain": str.encode,
    "CRLF with a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs, title, blank rows": lambda text: f"My map\n{text}".replace(" ", "\t")
    .replace("\n", " \n\n")
    .encode(),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "non-breaking spaces, UTF-16": lambda text: text.replace(" ", "\u00a0").encode("utf-16"),
    "HTML": lambda text: f"<pre>{text.strip()}</pre>".replace(" ", "&nbsp;")
    .replace("\n", "<br>\n")
    .encode(),
    "quoted": lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
    "line numbers": lambda text: "".join(
        f"{number} {line}\n" for number, line in enumerate(text.splitlines(), 990)
    ).encode(),
    "excerpt": lambda text: "\n".join(
        line
        for line in text.splitlines()
        if line.endswith((" run_long_loop", " run_static_loop", " main"))
    ).encode(),
}


NM_FLAGS = ["-S", "-nC", "-l", "-ar", "-AS", "-P", "-PAl", "-fsysv", "-Alfsysv"]


@pytest.fixture(scope="module")
def work_binary() -> Path:
    return build_binary("gcc")


@pytest.mark.parametrize(
    "flags, saved_as",
    [*((flags, "plain") for flags in NM_FLAGS), *(("-B", name) for name in ENCODERS)],
)
def test_names_from_nm(flags: str, saved_as: str, work_binary: Path) -> None:
    binary = work_binary
    listing = binary.with_suffix(".nm")
    listing.write_bytes(ENCODERS[saved_as](run_command("nm", flags, binary).stdout))
    assert report_sample_counts("--map", listing, write_work_profile(binary)) == EXPECTED


@pytest.mark.parametrize(
    "command, reason",
    [
        ("nm -td work", "decimal or octal"),
        ("nm -to work", "decimal or octal"),
        ("nm -P -td work", "decimal or octal"),
        ("nm -td work | grep run_", "decimal or octal"),
        ("nm --size-sort work", "--size-sort"),
        ("nm work.o", "object file"),
        ("nm -j work", "no functions with addresses"),
        ("nm -u work", "no functions with addresses"),
        ("cp work copy; nm work copy", "several files"),
        ("cp work copy; nm -A work copy", "several files"),
        ("nm work | sed '/ main$/s/ /,/g'", "cannot read the line .*,T,main"),
        ("nm work | sed 's/ main$/\\nmain/'", "cannot read the line .* T'"),
        ("nm --defined-only work | tr '\\n' ' '", "cannot read the line"),
        ("objdump -t work", "cannot read the line"),
    ],
)
def test_misleading_listing_is_refused(command: str, reason: str, work_binary: Path) -> None:
    listing = work_binary.with_suffix(".nm")
    listing.write_text(run_command("sh", "-c", command, cwd=work_binary.parent).stdout)
    result = run_command(
        get_program("csamp-report"), "--map", listing, write_work_profile(work_binary), check=False
    )
    assert result.returncode == 2 and re.search(reason, result.stderr)


def test_listing_without_static_functions(work_binary: Path) -> None:
    listing, profile = work_binary.with_suffix(".nm"), write_work_profile(work_binary)
    listing.write_text(run_command("nm", "-gS", work_binary).stdout)
    rows = report_sample_counts("--map", listing, profile)
    assert [row for row in rows if "+0x" not in row[0]] == EXPECTED[:2]
    assert "no static" in run_command(get_program("csamp-report"), "--map", listing, profile).stderr


@pytest.mark.parametrize("name", [".omp_outlined.", "$_0::operator|(int)", "add", "f[abi:cxx11]()"])
@pytest.mark.parametrize(
    "line", ["00001a00 t {}", "{} t 1a00 8", "{} |00001a00| t |FUNC|8| |.text"]
)
def test_unusual_names_from_nm(name: str, line: str, directory: Path) -> None:
    (directory / "symbols").write_text(line.format(name))
    profile = write_classic_profile({0x1A00: 1})
    assert report_sample_counts("--map", directory / "symbols", profile) == [(name, 1)]


@pytest.mark.parametrize(
    "linker, nm_flags",
    [
        ("bfd", ""),
        ("bfd", "-Cl"),
        ("bfd", "-CPA"),
        *(
            pytest.param(*case, marks=pytest.mark.extended)
            for case in [("lld", ""), ("mold", ""), ("bfd", "-C")]
        ),
    ],
)
def test_cpp_names_in_maps(linker: str, nm_flags: str) -> None:
    binary = build_binary(f"g++ -fuse-ld={linker} -Wl,-Map=work.map", ("shapes.cpp",))
    if nm_flags:
        binary.with_suffix(".map").write_text(run_command("nm", nm_flags, binary).stdout)
    total = next(row for row in list_functions(binary) if row.name.endswith("13compute_totalEi"))
    profile = write_classic_profile({total.start + 8: 3})
    assert report_sample_counts("--map", binary.with_suffix(".map"), profile) == [
        ("game::Grid<int>::compute_total(int) const", 3)
    ]


@pytest.mark.parametrize("order", "<>")
def test_names_from_an_msvc_map(order: str, directory: Path) -> None:
    (directory / "game.map").write_text(MSVC_MAP, newline="\r\n")
    counts = {0: 9, 0x401070: 1, 0x401080: 2, 0x401110: 3, 0x401230: 4, 0x402010: 5}
    counts.update({0x401240: 6, 0x4013F0: 7})
    assert report_sample_counts(
        "--map", directory / "game.map", write_classic_profile(counts, 2, order)
    ) == [
        ("??$max@H@@YAHHH@Z", 7),
        ("WinMain", 3),
        ("World::step", 4),
        ("[executable]+0x402000", 5),
        ("[outside]", 9),
        ("clip", 2),
        ("draw", 1),
        ("game::World::~World", 6),
    ]


def test_straddling_bucket_uses_start_address_and_warns(directory: Path) -> None:
    listing = directory / "symbols"
    listing.write_text("00001000 T first\n00001018 T second\n")
    for address, name, straddles in [(0x1010, "first", True), (0x1020, "second", False)]:
        profile = write_classic_profile({address: 5}, granularity=2)
        assert report_sample_counts("--map", listing, profile) == [(name, 5)]
        warnings = run_command(get_program("csamp-report"), "--map", listing, profile).stderr
        assert warnings.count("straddle") == straddles


def test_bucket_in_padding_is_attributed_to_preceding_function() -> None:
    binary = build_binary("gcc -falign-functions=256")
    function = next(row for row in list_functions(binary) if row.name == "run_long_loop")
    profile = write_classic_profile({function.start: 1, function.start + 252: 2})
    assert report_sample_counts("-e", binary, profile) == [("run_long_loop", 3)]


@pytest.mark.parametrize("flags", ["-g", pytest.param("-g0", marks=pytest.mark.extended)])
def test_cold_part_is_attributed_to_its_function(flags: str) -> None:
    binary = build_binary(f"g++ {flags}", ("shapes.cpp",))
    parts = [row for row in list_functions(binary) if row.name in ("main", "main.cold")]
    assert len(parts) == 2
    profile = write_classic_profile({row.start + 4: 1 for row in parts})
    assert report_sample_counts("-e", binary, profile) == [("main", 2)]


def test_wrong_file_type_prints_one_error_line() -> None:
    binary = build_binary("gcc")
    profile = write_work_profile(binary)
    for option, file, cause in [("--map", binary, "-e"), ("-e", profile, "not an ELF file")]:
        result = run_command(get_program("csamp-report"), option, file, profile, check=False)
        assert result.returncode == 2
        assert len(result.stderr.splitlines()) == 1 and cause in result.stderr
