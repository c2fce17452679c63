"""Writes an HTML report, and reads its views in Chromium."""

from pathlib import Path

from support.chromium import Page, Point
from support.profiles import get_report
from support.programs import Argument, create_directory

BOX_HEIGHT = 19
GUTTER_WIDTH = 130


def export_html(*arguments: Argument) -> Path:
    path = create_directory() / "report.html"
    get_report("--format", "html", "-o", path, *arguments)
    return path


def get_flame_point(page: Page, x_fraction: float, depth: int) -> Point:
    box = page.get_bounding_box("#flame canvas")
    return box["x"] + x_fraction * box["width"], box["y"] + (depth + 0.5) * BOX_HEIGHT


def get_tooltip_lines(page: Page, x_fraction: float, depth: int) -> list[str]:
    return read_tooltip_at(page, get_flame_point(page, x_fraction, depth))


def read_tooltip_at(page: Page, point: Point) -> list[str]:
    page.move_mouse(point)
    return (
        []
        if page.get_property("#tooltip", "hidden")
        else str(page.get_property("#tooltip")).splitlines()
    )


def enter_time_range(page: Page, start: float, end: float) -> None:
    page.get_property("#from", f"value = {start}")
    page.get_property("#to", f"value = {end}")
    page.get_property("#to", "dispatchEvent(new Event('change'))")


def get_table_percentages(page: Page) -> dict[str, tuple[float, float]]:
    """Returns each function's self and total percentage from the function table."""
    page.click_target("#tabs :nth-child(2)")
    return {
        r[-3]: (float(r[0][:-1]), float(r[-5][:-1]))
        for r in page.get_table_rows("#functions-panel")
    }
