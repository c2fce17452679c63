"""The names of folded functions, and of symbols that addr2line does not demangle."""

from pathlib import Path

import pytest
from support.classic import report_sample_counts, write_classic_profile
from support.debug_forms import build_binary
from support.profiles import get_report, get_report_json, record_profile
from support.programs import build_target, run_command
from support.symbolizers import list_functions


def write_listing(binary: Path) -> Path:
    listing = binary.with_suffix(".nm")
    listing.write_text(run_command("nm", binary).stdout)
    return listing


@pytest.mark.extended
@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_folded_functions_are_all_shown(linker: str) -> None:
    binary = build_binary(f"gcc -ffunction-sections -fuse-ld={linker} -Wl,--icf=all", ("folded.c",))
    starts = {row.name: row.start for row in list_functions(binary)}
    # mold makes every symbol local, so that a weak alias looks like a folded function.
    aliased_name = "open_level | open_level64" if linker == "mold" else "open_level"
    assert starts["save_level"] == starts["step_world"]
    profile = write_classic_profile({starts["step_world"] + 4: 5, starts["open_level"] + 4: 2})
    for option, file in ("-e", binary), ("--map", write_listing(binary)):
        assert report_sample_counts(option, file, profile) == [
            (aliased_name, 2),
            ("save_level | step_world", 5),
        ]
    assert "total 71.4%" in get_report("-e", binary, "--function", "save_level", profile)


def test_aliases_are_not_folded_functions(directory: Path) -> None:
    (directory / "aliases.c").write_text(
        'int main(void) { return 0; }\nint main_alias(void) __attribute__((alias("main")));\n'
    )
    run_command("gcc", "-fuse-ld=bfd", "aliases.c", cwd=directory)
    binary = directory / "a.out"
    start = next(row.start for row in list_functions(binary) if row.name == "main")
    assert report_sample_counts("-e", binary, write_classic_profile({start + 4: 1})) == [
        ("main", 1)
    ]


def test_folded_cpp_functions_are_listed_once(directory: Path) -> None:
    symbols = "_ZN5WorldC1Ev", "_ZN5WorldC2Ev", "_ZN5LevelC1Ev", "_ZN5LevelC2Ev"
    (directory / "symbols").write_text("".join(f"00001a00 W {name}\n" for name in symbols))
    profile = write_classic_profile({0x1A00: 1})
    assert report_sample_counts("--map", directory / "symbols", profile) == [
        ("Level::Level() | World::World()", 1)
    ]


@pytest.mark.extended
def test_constrained_templates_from_clang() -> None:
    binary = build_binary("clang++-22", ("constrained.cpp",))
    starts = [row.start for row in list_functions(binary) if row.name.startswith("_Z")]
    profile = write_classic_profile({start + 4: 1 for start in starts})
    assert [name for name, _ in report_sample_counts("-e", binary, profile)] == [
        "Counter<int>::add(int)",
        "Counter<int>::friend reset(Counter<int>)",
        "void add_integer<int>(int)",
        "void add_step<2>()",
    ]


@pytest.mark.parametrize(
    "symbol, expected",
    [
        ("camlStdlib__List__map_482", "Stdlib.List.map_482"),
        ("camlStdlib__List.map_482", "Stdlib.List.map_482"),
        ("camlVector__$2b$2b_17", "Vector.++_17"),
        ("caml_alloc__small", "caml_alloc__small"),
        (
            "Lgame/World;step([[BJLjava/lang/String;)V",
            "game.World.step(byte[][], long, java.lang.String)",
        ),
        ("Lgame/World;::step", "game.World.step"),
        ("LoadLevel", "LoadLevel"),
    ],
)
def test_ocaml_and_java_names(symbol: str, expected: str) -> None:
    binary = build_binary("gcc -g0")
    start = next(row.start for row in list_functions(binary) if row.name == "main")
    run_command("objcopy", "--redefine-sym", f"main={symbol}", binary)
    profile = write_classic_profile({start + 4: 1})
    for option, file in ("-e", binary), ("--map", write_listing(binary)):
        assert report_sample_counts(option, file, profile) == [(expected, 1)]


@pytest.mark.parametrize(
    "symbol, expected",
    [
        ("_Z11add_integerITkSt8integraliEvT_", "add_integer<...>"),
        ("_ZN4game8add_stepITnDaLi2EEEvv", "game::add_step<...>"),
        ("_ZNK5Queue4findILb0ETkSt8integraliEEvT0_", "Queue::find<false...> const"),
        ("_ZN7CounterIiE3addEiQrqXplfp_Li1EE", "Counter<int>::add(int)"),
    ],
)
def test_constrained_templates_in_a_listing(symbol: str, expected: str, directory: Path) -> None:
    (directory / "symbols").write_text(f"00001a00 W {symbol}\n")
    profile = write_classic_profile({0x1A00: 1})
    assert report_sample_counts("--map", directory / "symbols", profile) == [(expected, 1)]


@pytest.mark.parametrize(
    "symbol, expected",
    [("Lgame/World;step(I)V", "game.World.step(int)"), ("_ZN4game4stepEi", "game::step(int)")],
)
def test_generated_names_are_demangled(symbol: str, expected: str) -> None:
    profile, result = record_profile(build_target("names/generated.c"), "plain", symbol)
    Path(result.stdout.strip()).unlink()
    assert get_report_json(profile)["functions"][0]["name"] == expected
