"""The text listing's rows, widths and notes."""

from pathlib import Path

import pytest
from support.profiles import get_report, get_report_json
from support.programs import get_program
from support.synthetic import Frame, Synthetic
from support.terminal import open_terminal


@pytest.mark.parametrize("view", ["--functions", "--lines"])
def test_terminal_omits_rows_without_a_visible_share(view: str, directory: Path) -> None:
    profile = Synthetic().add_samples("main;update", 5000).add_samples("main;rare", 1)
    path = profile.add_samples("main;draw", 10).save_profile()
    with open_terminal(get_program("csamp-report"), view, path, cwd=directory) as session:
        text = session.wait_for_match(r"(?s).*\(2 more; --top 0 lists them all\)")[0]
    assert "update" in text and "draw" in text and "rare" not in text and "main" not in text
    assert "rare" in get_report(view, path)


def test_long_function_name_does_not_truncate_module_names() -> None:
    name = "engine::Grid<" + ", ".join(["std::vector<int>"] * 8) + ">::update(int)"
    profile = Synthetic().add_samples([Frame(name)], 10)
    profile.add_samples([Frame("lookup", module="/lib/ld-linux-x86-64.so.2")], 5)
    text = get_report(profile.save_profile())
    assert " ld-linux-x86-64.so.2\n" in text and "::update" in text
    assert max(map(len, text.splitlines())) <= 80


def test_modules_without_symbols_share_one_note() -> None:
    profile = Synthetic()
    for name, ms in [("liba.so", 70), ("libb.so", 30)]:
        profile.add_samples([Frame(f"{name}+0x10", module=f"/lib/{name}")], ms)
    (note,) = get_report_json(profile.save_profile())["notes"]
    assert note.startswith("70% of the time has no symbol, in /lib/liba.so, and 30% in /lib/libb")


@pytest.mark.parametrize(
    "duration, seconds", [("1.5", 1.5), ("500ms", 0.5), ("3s", 3), ("2m", 120), ("0.05h", 180)]
)
def test_durations_take_units(duration: str, seconds: float) -> None:
    profile = Synthetic(wall=True).add_wait("main", 200_000, "read").save_profile()
    assert get_report_json("--to", duration, profile)["seconds"] == pytest.approx(seconds)
