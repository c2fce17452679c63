"""Moving around the HTML report: zoom, search, slow frames, threads and the keyboard."""

import functools
from collections.abc import Iterator
from pathlib import Path

import pytest
from support.browsing import create_small_profile
from support.chromium import Page, launch_chromium
from support.html_report import (
    enter_time_range,
    export_html,
    get_flame_point,
    get_table_percentages,
    get_tooltip_lines,
)
from support.synthetic import Synthetic, Usage

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    with launch_chromium() as new_page:
        yield new_page


@functools.cache
def create_stuttering_profile() -> Path:
    """Without --wall. Frames 10 and 20 block for 50 ms, and frame 30 has 30 ms of page faults."""
    profile = Synthetic().add_samples("start;mix", 600, thread="audio")
    for number in range(1, 41):
        profile.add_samples("main;update", 10)
        if number in (10, 20):
            profile.add_wait("main;save_level;write_file", 50, "write")
        if number == 30:
            profile.add_samples("main;touch_pages", 30)
        profile.end_frame(usage=Usage(40, 28, 9000) if number == 30 else Usage(10, 0, 0))
    return profile.save_profile()


def get_focused_id(page: Page) -> str:
    return str(page.evaluate_script("document.activeElement.closest('[id]').id"))


def click_row(page: Page, selector: str, text: str) -> None:
    rows = f"[...document.querySelectorAll('{selector} tbody tr')]"
    page.evaluate_script(f"{rows}.find(row => row.textContent.includes('{text}')).click()")


def test_slow_frame_replaces_zoom_and_thread_and_shows_its_wait(page: Page) -> None:
    page.open_file(export_html(create_stuttering_profile()))
    page.click_target(get_flame_point(page, 0.2, 2))
    assert page.get_property("#details h2") == "mix"
    page.press_keys("n")
    assert page.get_property("#details h2").startswith("Frame 10 took")
    assert get_tooltip_lines(page, 0.5, 2) == ["save_level", "50.0 ms, 83.3%, in game"]
    click_row(page, "#details", "save_level")
    assert "Total 83.3%, 50.0 ms" in page.get_property("#details")
    page.click_target(get_flame_point(page, 0.5, 2))
    page.click_target("#select-all")
    assert get_tooltip_lines(page, 0.2, 2) == ["mix", "600 ms, 58.3%, in game"]
    assert page.get_property("#reset-zoom", "disabled")


def test_slow_frames_are_grouped_and_searched_by_function(page: Page) -> None:
    page.open_file(export_html(create_stuttering_profile()))
    page.press_keys("3")
    groups = page.get_table_rows(".frame-groups")
    assert [row[:2] for row in groups] == [["100 ms", "2"], ["30.0 ms", "1"]]
    click_row(page, ".frame-groups", "touch_pages")
    parts = [row[:2] for row in page.get_table_rows("#details")]
    assert ["Kernel CPU time", "28.0 ms"] in parts and ["Page faults", "9,000"] in parts
    page.press_keys("/", *"save_")
    rows = page.get_table_rows(".frame-list")
    assert [(row[0], row[4]) for row in rows] == [("10", "write_file"), ("20", "write_file")]
    page.press_keys("x")
    assert page.get_property(".frame-list .empty") == "No slow frame matches the search."


def test_search_merges_recursive_function(page: Page) -> None:
    profile = Synthetic().add_samples("main;[unsampled]", 100).add_samples("main;searched", 100)
    for number in range(200):
        profile.add_samples(f"main;move_{number};search;search;evaluate", 3)
        profile.add_samples(f"main;move_{number};search", 1)
    page.open_file(export_html(profile.save_profile()))
    page.press_keys("/", *"search", "Enter")
    assert get_tooltip_lines(page, 0.9, 1) == ["search", "800 ms, 80.0%, in game"]
    assert get_tooltip_lines(page, 0.7, 2) == ["evaluate", "600 ms, 60.0%, in game"]
    page.press_keys("Enter")
    assert get_tooltip_lines(page, 0.9, 1)[0] == "searched"
    page.press_keys("Escape", "/", *"[unsampled]")
    assert page.get_property("#matched") == "10.0% matches"
    page.press_keys("Escape", "/", *"[truncated]")
    assert page.get_property("#matched") == "0.0% matches"


def test_inverting_keeps_zoomed_samples(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    page.click_target(get_flame_point(page, 0.7, 2))
    page.press_keys("i")
    assert get_tooltip_lines(page, 0.5, 0) == ["samples in draw", "300 ms, 30.0%"]
    assert get_tooltip_lines(page, 0.9, 1) == ["walk", "100 ms, 10.0%, in game"]
    page.click_target(get_flame_point(page, 0.9, 1))
    page.press_keys("i")
    assert get_tooltip_lines(page, 0.1, 3) == ["walk", "100 ms, 10.0%, in game"]


def test_reversed_range_is_put_in_order(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    enter_time_range(page, 0.8, 0.6)
    assert [page.get_property(field, "value") for field in ("#from", "#to")] == ["0.6", "0.8"]
    assert get_table_percentages(page)["blend"] == (100, 100)


def test_change_column_sorts_by_percentage(page: Page) -> None:
    old = Synthetic().add_samples("large", 4000).add_samples("small", 100).save_profile()
    new = Synthetic().add_samples("large", 5000).add_samples("small", 300).save_profile()
    page.open_file(export_html("--diff", old, new))
    page.press_keys("2")
    for column, expected in [(2, ["+200.0%", "+200 ms"]), (3, ["+25.0%", "+1.00 s"])]:
        page.click_target(f"#functions-panel th:nth-child({column}) button")
        assert page.get_table_rows("#functions-panel")[0][1:3] == expected


def test_keyboard_focus_and_shortcuts(page: Page) -> None:
    profile = Synthetic()
    for number in range(13):
        profile.add_samples(f"caller_{number};leaf", 20 - number)
    page.open_file(export_html(profile.save_profile()))
    page.click_target("#details .more")
    assert page.evaluate_script("document.activeElement.cells[0].textContent") == "caller_8"
    page.press_keys("/", "x", "Escape")
    assert get_focused_id(page) == "flame" and page.get_property("#search", "value") == ""
    page.press_keys("?", "i", "Escape")
    assert not page.get_property("#inverted", "checked")
    page.get_property("#thread", "focus()")
    page.press_keys("i")
    assert page.get_property("#inverted", "checked")
    page.click_target("#flame-tab")
    page.press_keys("ArrowRight")
    assert get_focused_id(page) == "functions-tab"
    assert not page.get_property("#functions-panel", "hidden")


def test_thread_table_and_cpu_time_switch(page: Page) -> None:
    profile = Synthetic(wall=True).add_wait("start;idle", 900, "futex", "idler")
    profile.add_samples("main;work", 300).add_wait("main;work", 50).add_wait(
        "main;load", 70, "read"
    )
    # A second recording has threads with the same names and IDs.
    other = Synthetic(wall=True).add_samples("start;other", 100, "idler").save_profile()
    page.open_file(export_html("--all-threads", profile.save_profile(), other))
    labels = page.get_property("#thread").splitlines()
    assert labels[1:4] == ["main (101)", "idler (100)", "idler (100) #2"]
    page.click_target("#threads-tab")
    assert [[row[0], *row[4:]] for row in page.get_table_rows("#threads-panel")] == [
        ["game", "300 ms", "970 ms", "50.0 ms"],
        ["game", "100 ms", "0", "0"],
        ["main", "300 ms", "70.0 ms", "50.0 ms"],
        ["idler", "100 ms", "0", "0"],
        ["idler", "0", "900 ms", "0"],
    ]
    enter_time_range(page, 0.2, 0.4)
    assert page.get_table_rows("#threads-panel")[1][4:] == ["100 ms", "50.0 ms", "50.0 ms"]
    page.click_target("#select-all")
    page.click_target("#cpu-only")
    assert get_table_percentages(page)["work"] == (75, 75)
    page.click_target("#threads-tab")
    page.click_target("#threads-panel tbody tr")
    assert get_table_percentages(page) == {"work": (100, 100), "main": (0, 100)}


def test_timeline_is_resized_by_dragging(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    height = page.get_bounding_box("#timeline")["height"]
    y = page.get_bounding_box("#timeline-resizer")["y"] + 4
    page.drag_mouse((600, y), (600, y + 150))
    assert page.get_bounding_box("#timeline")["height"] == height + 150
