"""The HTML report's URL: history, reload and links, over file:// in Chromium and Firefox."""

from collections.abc import Iterator
from typing import Any, Union

import pytest
from support.browsing import create_small_profile
from support.chromium import Page, launch_chromium
from support.firefox import FirefoxPage, launch_firefox
from support.html_report import export_html
from support.memory_profiles import create_memory_profile
from support.ticker import wait_until

pytestmark = pytest.mark.extended
Browser = Union[Page, FirefoxPage]
READ_VIEW = """(get => get("#tabs [aria-selected=true]") && {
    tab: get("#tabs [aria-selected=true]").textContent,
    thread: get("#thread").selectedOptions[0].text,
    range: [get("#from").value, get("#to").value],
    selected: get("#selected").textContent,
    search: get("#search").value,
    inverted: get("#inverted").checked,
    details: get("#details h2").textContent,
    dark: document.documentElement.classList.contains("dark"),
})(selector => document.querySelector(selector))"""
INITIAL_VIEW = {
    "tab": "Flame graph",
    "thread": "All 2 threads",
    "range": ["", ""],
    "selected": "Drag to select a range",
    "search": "",
    "inverted": False,
    "details": "physics",
    "dark": False,
}
# Each is a control, its new value or None to click it, and the change to the view.
STEPS: list[tuple[str, Union[str, None], dict[str, Any]]] = [
    ("#thread", "main (100)", {"thread": "main (100)", "selected": "900 ms selected, 90.0%"}),
    ("#from", "0.4", {"range": ["0.4", ""], "selected": "500 ms selected, 50.0%"}),
    ("#inverted", None, {"inverted": True}),
    ("#search", "wal|#&% é", {"search": "wal|#&% é"}),
    ("#next-match", None, {"details": "walk"}),
    ("#functions-tab", None, {"tab": "Functions"}),
]


@pytest.fixture(scope="module", params=[launch_chromium, launch_firefox])
def browser(request: pytest.FixtureRequest) -> Iterator[Browser]:
    with request.param() as page:
        yield page


def use_control(browser: Browser, selector: str, value: Union[str, None] = None) -> None:
    events = "['input', 'change'].map(type => control.dispatchEvent(new Event(type)))"
    action = "control.click()" if value is None else f"(control.value = {value!r}, {events})"
    browser.evaluate_script(f"(control => {action})(document.querySelector('{selector}'))")


def wait_for_view(browser: Browser, expected: dict[str, Any]) -> None:
    wait_until(
        lambda: bool(browser.evaluate_script(READ_VIEW) == expected), f"the view is {expected}"
    )


def perform_steps(browser: Browser) -> list[dict[str, Any]]:
    """Opens a report and performs STEPS. Returns the view before and after each."""
    browser.open_file(export_html(create_small_profile()))
    views: list[dict[str, Any]] = [INITIAL_VIEW]
    for selector, value, change in STEPS:
        assert browser.evaluate_script(READ_VIEW) == views[-1]
        use_control(browser, selector, value)
        views.append({**views[-1], **change})
    return views


def test_back_and_forward_restore_each_view(browser: Browser) -> None:
    views = perform_steps(browser)
    for step, expected_views in [(-1, views[-2::-1]), (1, views[1:])]:
        for expected in expected_views:
            browser.traverse_history(step)
            wait_for_view(browser, expected)


def test_reload_link_and_return_restore_view_and_theme(browser: Browser) -> None:
    views = [{**view, "dark": True} for view in perform_steps(browser)]
    use_control(browser, "#theme")
    browser.reload_page()
    wait_for_view(browser, views[-1])
    browser.traverse_history(-1)
    wait_for_view(browser, views[-2])
    url = browser.evaluate_script("location.href")
    browser.load_url("about:blank")
    browser.traverse_history(-1)
    wait_for_view(browser, views[-2])
    browser.load_url("about:blank")
    browser.load_url(url)
    wait_for_view(browser, views[-2])


def test_heap_metric_menu_keeps_the_view_and_has_history() -> None:
    with launch_chromium() as page:
        page.open_file(export_html("--heap-peak", create_memory_profile()))
        use_control(page, "#functions-tab")
        use_control(page, "#from", "0.35")
        menu = "document.getElementById('metric')"
        select_allocated = f"{menu}.value = 'allocated', {menu}.dispatchEvent(new Event('change'))"
        press_m = "document.dispatchEvent(new KeyboardEvent('keydown', {key: 'm'}))"
        peak = {"selected": "360 MiB selected, 87.8%", "details": "load"}
        allocated = {"selected": "710 MiB selected, 71.0%", "details": "parse"}
        live = {"selected": "50.0 MiB selected, 50.0%", "details": "leak", "thread": "All threads"}
        common: dict[str, Any] = {**INITIAL_VIEW, "tab": "Functions", "range": ["0.35", ""]}
        assert page.evaluate_script(READ_VIEW) == {**common, **peak}
        for script, expected in [
            (select_allocated, allocated),
            (press_m, live),
            ("history.back()", allocated),
            ("history.back()", peak),
        ]:
            page.load_document("Runtime.evaluate", expression=script)
            assert page.evaluate_script(READ_VIEW) == {**common, **expected}


def test_typing_is_one_history_entry(browser: Browser) -> None:
    browser.open_file(export_html(create_small_profile()))
    for text in ("w", "wa", "wal"):
        use_control(browser, "#search", text)
    wait_until(
        lambda: str(browser.evaluate_script("location.hash")) == "#search=wal", "the URL is set"
    )
    browser.traverse_history(-1)
    wait_for_view(browser, INITIAL_VIEW)


def test_invalid_parameters_are_ignored(browser: Browser) -> None:
    fragment = (
        "#tab=x&range=2-1&thread=9&zoom=1.999&merge=%&function=id:99&frame=1&height=x&chart=."
    )
    browser.open_file(export_html(create_small_profile()), fragment=fragment)
    wait_for_view(browser, INITIAL_VIEW)
