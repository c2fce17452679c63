"""The HTML report's stack chart."""

import re
from collections.abc import Iterator

import pytest
from support.browsing import (
    create_gap_profile,
    create_interrupted_wait_profile,
    create_large_profile,
    record_slow_frames,
    record_zone_profile,
)
from support.chromium import Page, Point, launch_chromium
from support.html_report import GUTTER_WIDTH, export_html, read_tooltip_at
from support.synthetic import Synthetic

pytestmark = pytest.mark.extended
ROW_HEIGHT = 17
FIRST_ROW_TOP = 30


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    with launch_chromium() as new_page:
        yield new_page


def get_chart_point(page: Page, x_fraction: float, row: int) -> Point:
    box = page.get_bounding_box("#chart canvas")
    x = box["x"] + GUTTER_WIDTH + x_fraction * (box["width"] - GUTTER_WIDTH)
    return x, box["y"] + FIRST_ROW_TOP + (row + 0.5) * ROW_HEIGHT


def read_chart(page: Page, x_fraction: float, row: int) -> list[str]:
    return read_tooltip_at(page, get_chart_point(page, x_fraction, row))


def check_box(page: Page, x_fraction: float, row: int, expected: tuple[str, int, int, str]) -> None:
    """`expected` is the box's name, start and end in ms, and state. An edge is accurate to two
    pixels, which is under 3 ms in a chart of one second, and the tooltip rounds to 1 ms."""
    name, interval, state = read_chart(page, x_fraction, row)
    length_ms, start_seconds = map(float, re.findall(r"[\d.]+", interval))
    start_ms = 1000 * start_seconds
    assert (name, start_ms, start_ms + length_ms, state) == pytest.approx(expected, abs=4)


def get_column_names(page: Page, x_fraction: float) -> set[str]:
    return {name for row in range(24) for name in read_chart(page, x_fraction, row)[:1]}


def test_boxes_follow_stacks_waits_and_frames(page: Page) -> None:
    profile = Synthetic(wall=True).add_samples("main;update", 200).add_samples("main;draw", 100)
    profile.end_frame().add_wait("main;save", 400, "write").end_frame(unseen_ms=100)
    path = profile.add_samples("main;update", 200).save_profile()
    page.open_file(export_html(path), fragment="#tab=chart")
    assert read_chart(page, 0.5, 0)[:2] == ["Frame 2", "500 ms from 0.300 s"]
    check_box(page, 0.1, 1, ("main", 0, 700, "running"))
    check_box(page, 0.25, 2, ("draw", 200, 300, "running"))
    check_box(page, 0.5, 2, ("save", 300, 700, "blocked"))
    assert read_chart(page, 0.75, 1) == []
    check_box(page, 0.9, 2, ("update", 800, 1000, "running"))
    page.click_target(get_chart_point(page, 0.25, 2))
    assert page.get_property("#details h2") == "draw"
    page.press_keys("+")
    assert read_chart(page, 0.05, 2)[0] == "draw"
    page.drag_mouse(get_chart_point(page, 0.1, 5), get_chart_point(page, 0.5, 5))
    assert read_chart(page, 0.05, 2)[0] == "update"
    page.press_keys("Escape", "c")
    page.click_target(get_chart_point(page, 0.5, 2))
    assert "Total 44.4%, 400 ms" in page.get_property("#details")


def test_common_callers_continue_across_short_gap(page: Page) -> None:
    page.open_file(export_html(create_gap_profile()), fragment="#tab=chart")
    check_box(page, 0.2, 1, ("main", 0, 100, "running"))
    assert read_chart(page, 0.5, 1)[0] == "main" and read_chart(page, 0.5, 2) == []


def test_sample_interrupts_run_queue_wait(page: Page) -> None:
    page.open_file(export_html(create_interrupted_wait_profile()), fragment="#tab=chart")
    check_box(page, 0.2, 1, ("queued", 0, 40, "waits for a CPU"))
    check_box(page, 0.5, 1, ("sampled", 40, 60, "running"))
    check_box(page, 0.8, 1, ("queued", 60, 100, "waits for a CPU"))


def test_slow_frame_has_arrow_from_lock_holder(page: Page) -> None:
    page.open_file(export_html(record_slow_frames()), height=1200, fragment="#tab=frames")
    rows = "[...document.querySelectorAll('.frame-list tbody tr')]"
    page.evaluate_script(f"{rows}.find(row => row.cells[0].textContent == 35).click()")
    page.click_target("#chart-tab")
    assert any("compress_save" in get_column_names(page, x / 6) for x in range(1, 6))
    count_arrow_pixels = """(canvas => new Uint32Array(canvas.getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height).data.buffer)
        .filter(pixel => pixel == 0xff3030cf).length)(document.querySelector("#chart canvas"))"""
    assert page.evaluate_script(count_arrow_pixels) > 50
    details = "[...document.querySelectorAll('#details tbody tr')]"
    page.evaluate_script(f"{details}.find(row => row.textContent == 'compress_save').click()")
    assert page.get_property("#details h2") == "compress_save"
    assert "Total " in page.get_property("#details")


def test_zones_are_above_stacks(page: Page) -> None:
    page.open_file(export_html(record_zone_profile()), fragment="#tab=chart&time=wall")
    names = {tuple(read_chart(page, x / 20, row)[:1]) for x in range(1, 20) for row in (1, 2)}
    assert names - {()} == {("Zone update",), ("Zone physics",)}


def test_deep_stack_does_not_hide_other_threads(page: Page) -> None:
    page.open_file(export_html(create_large_profile()), height=1200, fragment="#tab=chart")
    assert read_chart(page, 0.5, 31)[0] == "ping" and read_chart(page, 0.5, 32) == []
    assert read_chart(page, 0, 33)[0] == "start"
