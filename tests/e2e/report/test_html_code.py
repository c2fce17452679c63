"""--embed-source, in the file and in Chromium."""

from pathlib import Path

import pytest
from support.chromium import launch_chromium
from support.disassembly import create_profile, disassemble
from support.profiles import get_report
from support.programs import assert_refused, build_target, get_program, run_command
from support.synthetic import Frame, Synthetic

HOT_LINE = "2654435761U + 12345"


def create_annotated_profile() -> tuple[Path, int]:
    """Returns a profile with 3/4 of scan_grid's self time at one instruction, and its address."""
    binary = build_target("annotated.c", ["-Wl,--build-id"])
    instructions = disassemble(binary, "--disassemble=scan_grid")
    division = next(address for address, text in instructions.items() if "div" in text)
    callee = min(disassemble(binary, "--disassemble=record_row"))
    counts: dict[tuple[int, ...], int] = {(division,): 60, (min(instructions),): 20, (callee,): 20}
    return create_profile(binary, counts), division


def test_code_is_embedded_only_on_request() -> None:
    profile, _ = create_annotated_profile()
    assert HOT_LINE not in get_report("--format=html", profile)
    assert HOT_LINE in get_report("--format=html", "--embed-source", profile)
    result = run_command(get_program("csamp-report"), "--embed-source", profile, check=False)
    assert_refused(result, "requires --format html", status=2)


@pytest.mark.extended
def test_code_tab_opens_at_the_hottest_instruction(directory: Path) -> None:
    profile, division = create_annotated_profile()
    get_report("--format=html", "--embed-source", "-o", directory / "page.html", profile)
    with launch_chromium() as page:
        page.open_file(directory / "page.html")
        page.click_target("#details p > button")
        assert page.get_property(".code .current").split()[:3] == ["75.0%", f"{division:x}", "div"]
        assert HOT_LINE in page.get_property(".code")
        page.click_target("#code-panel button")
        assert page.get_property(".code .current").split()[0] == "25.0%"


@pytest.mark.extended
def test_function_without_a_binary_shows_its_lines_as_text(directory: Path) -> None:
    markup = "</script><img src=x>"
    (directory / "game.c").write_text(f"first\n{markup}\n")
    stack = [Frame("update", line=2, file=str(directory / "game.c"))]
    profile = Synthetic().add_samples(stack, 10).save_profile()
    get_report("--format=html", "--embed-source", "-o", directory / "page.html", profile)
    with launch_chromium() as page:
        page.open_file(directory / "page.html")
        page.click_target("#details p > button")
        assert markup in page.get_property(".code .current")
        assert "/opt/game: it is missing" in page.get_property("#code-panel")
