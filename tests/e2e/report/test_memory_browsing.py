"""The memory metrics in the HTML page, the terminal browser and `go tool pprof`."""

import re
from pathlib import Path

import pytest
from support.chromium import launch_chromium
from support.html_report import (
    GUTTER_WIDTH,
    enter_time_range,
    export_html,
    get_tooltip_lines,
    read_tooltip_at,
)
from support.memory_profiles import MIB, create_memory_profile
from support.profiles import get_report
from support.programs import get_program, run_command
from support.synthetic import Synthetic
from support.tmux import open_tmux_pane

pytestmark = pytest.mark.extended


def test_page_charts_live_bytes_and_totals_a_range() -> None:
    with launch_chromium() as page:
        page.open_file(export_html("--heap", create_memory_profile()))
        assert "100 MiB live at the end" in page.get_property("#facts")
        assert "Stack chart" not in page.get_property("#tabs")
        assert "0.98 GiB, 100.0%" in " ".join(get_tooltip_lines(page, 0.5, 0))
        box = page.get_bounding_box("#timeline canvas")
        for seconds, expected in [(0.15, "60.0 MiB"), (0.45, "410 MiB"), (0.85, "160 MiB")]:
            x = box["x"] + GUTTER_WIDTH + seconds * (box["width"] - GUTTER_WIDTH)
            assert read_tooltip_at(page, (x, box["y"] + 50))[0] == f"{expected} live"
        enter_time_range(page, 0.35, 0.45)
        assert page.get_property("#selected") == "360 MiB selected, 36.0%"

        page.open_file(export_html("--page-faults", create_memory_profile()))
        page.click_target("#tabs :nth-child(3)")
        assert "300 faults" in page.get_property("#threads-panel")

        old, new = (Synthetic().add_allocation("leak", n * MIB).save_profile() for n in [20, 100])
        page.open_file(export_html("--heap-live", "--diff", old, new))
        assert re.search(r"more, \+400.0%\s+20.0 MiB → 100 MiB", page.get_property("#facts"))


def test_terminal_browser_switches_metrics() -> None:
    with open_tmux_pane() as pane:
        pane.start_command(get_program("csamp-report"), "--tui", "--heap", create_memory_profile())
        pane.wait_for_match(r"GiB allocated(?s:.*)60.0% +600 MiB +60.0% +parse")
        for pattern in [
            r"100 MiB live at the end(?s:.*)100 MiB +100.0% +leak",
            r"410 MiB live at the peak(?s:.*)300 MiB +73.2% +load",
            r"1000 page faults(?s:.*)700 +70.0% +load",
            r"1.000 s CPU(?s:.*)compute",
        ]:
            pane.send_keys("m")
            pane.wait_for_match(pattern)
        pane.send_keys("m", "8")
        pane.wait_for_match("reports only time")


@pytest.mark.parametrize(
    "option, sample_type, expected",
    [
        ("--heap", "", {"parse": 600 * MIB, "load": 300 * MIB, "leak": 100 * MIB}),
        ("--heap", "inuse_space", {"leak": 100 * MIB}),
        ("--heap", "alloc_objects", {"parse": 10, "load": 1, "leak": 100 * 1024}),
        ("--heap-peak", "", {"load": 300 * MIB, "parse": 60 * MIB, "leak": 50 * MIB}),
        ("--page-faults", "", {"load": 700, "leak": 300}),
    ],
)
def test_pprof_sample_types(
    directory: Path, option: str, sample_type: str, expected: dict[str, int]
) -> None:
    path = directory / "memory.pb.gz"
    get_report(option, "--format=pprof", "-o", path, create_memory_profile())
    options = ["-top", "-nodefraction=0", f"-sample_index={sample_type}"]
    if option != "--page-faults" and sample_type != "alloc_objects":
        options.append("-unit=bytes")
    listing = run_command(
        "go", "tool", "pprof", *options, path, env={"CGO_ENABLED": "0"}, timeout=600
    ).stdout
    rows = re.findall(r"^ *([1-9]\d*)B? .*%  (\w+)$", listing, re.M)
    assert {name: int(value) for value, name in rows} == expected
