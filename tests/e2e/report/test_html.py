"""csamp-report --format html, in headless Chromium."""

import colorsys
import json
import random
import re
from collections.abc import Iterator

import pytest
from support.browsing import (
    THREAD_COUNT,
    create_classic_profile,
    create_small_profile,
    record_slow_frames,
    create_large_profile,
    record_zone_profile,
)
from support.chromium import SHIFT, Page, Point, launch_chromium
from support.html_report import (
    BOX_HEIGHT,
    GUTTER_WIDTH,
    enter_time_range,
    export_html,
    get_flame_point,
    get_table_percentages,
    get_tooltip_lines,
)
from support.profiles import get_report_json
from support.programs import ROOT, Argument
from support.synthetic import Frame, Synthetic


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    with launch_chromium() as new_page:
        yield new_page


def get_timeline_point(page: Page, x_fraction: float, y_offset: float = 8) -> Point:
    box = page.get_bounding_box("#timeline canvas")
    return box["x"] + GUTTER_WIDTH + x_fraction * (box["width"] - GUTTER_WIDTH), box["y"] + y_offset


def get_box_colour(page: Page, x_fraction: float, depth: int) -> str:
    x = round(x_fraction * page.get_bounding_box("#flame canvas")["width"])
    pixel = f"getContext('2d').getImageData({x}, {depth * BOX_HEIGHT + 1}, 1, 1).data.join()"
    red, green, blue, _ = (
        int(n) / 255 for n in page.get_property("#flame canvas", pixel).split(",")
    )
    hue, saturation, _ = colorsys.rgb_to_hsv(red, green, blue)
    names = "red orange green blue blue purple red".split()
    return "grey" if saturation < 0.08 else names[round(hue * 6)]


def test_document_embeds_all_page_files() -> None:
    document = export_html(create_small_profile()).read_text()
    for path in (ROOT / "report/html/page").iterdir():
        if path.suffix != ".html":
            source = re.sub(r"^import [^;]*;\n", "", path.read_text(), flags=re.M)
            assert source in document, f"{path.name} is not embedded; see report/html/page.c"
    assert not re.search(r"^import |<(link|script)[^>]* (src|href)=", document, re.M)
    assert "default-src 'none'" in document and document.endswith("</html>\n")


def test_embedded_json_cannot_close_its_script_element() -> None:
    name = "</script><!--<script>"
    document = export_html(Synthetic().add_samples([name], 10).save_profile()).read_text()
    data = document.split('type="application/json">')[1].split("</script>")[0]
    assert "</" not in data and "<!--" not in data
    assert [(row["name"], row["self"]) for row in json.loads(data)["functions"]] == [
        (name, 10**7)
    ]


@pytest.mark.extended
def test_page_makes_no_further_requests(page: Page) -> None:
    path = export_html(create_small_profile())
    page.open_file(path)
    requested_urls = [
        event["request"]["url"] for event in page.get_events("Network.requestWillBeSent")
    ]
    assert requested_urls == [path.as_uri()]
    assert page.get_property("#title") == "./game" and "1,000 samples" in page.get_property(
        "#facts"
    )


@pytest.mark.extended
def test_narrow_table_truncates_scope_first(page: Page) -> None:
    name = "engine::physics::narrow_phase::Solver<a::b>::step(c::d)"
    page.open_file(export_html(Synthetic().add_samples(["main", name, "dot"], 10).save_profile()))
    assert page.get_property("#details .own") == "::step(c::d)"
    script = "[...document.querySelector('#details .scoped').children].map(part => %s)"
    assert page.evaluate_script(script % "part.scrollWidth > part.clientWidth") == [True, False]


@pytest.mark.extended
def test_content_security_policy_blocks_loads(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    with pytest.raises(AssertionError, match="Content Security Policy"):
        page.evaluate_script(
            "new Promise(done => { const image = new Image(); "
            "image.onload = image.onerror = () => setTimeout(done); image.src = 'data:,'; })"
        )
    page.wait_for_render()


@pytest.mark.extended
def test_button_hides_notes(page: Page) -> None:
    page.open_file(
        export_html(Synthetic().add_samples("main", 10).add_note("example note").save_profile())
    )
    assert page.get_bounding_box("#notes")["height"] > 0
    page.click_target("#hide-notes")
    assert page.get_bounding_box("#notes")["height"] == 0


@pytest.mark.extended
def test_flame_graph_zoom_inversion_and_search(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    assert get_tooltip_lines(page, 0.2, 3) == ["physics", "400 ms, 40.0%, in game"]
    assert get_tooltip_lines(page, 0.95, 2) == ["inflate", "100 ms, 10.0%, in libz.so"]
    assert get_tooltip_lines(page, 0.2, 4) == []
    page.click_target(get_flame_point(page, 0.7, 2))
    assert page.get_property("#details h2") == "draw"
    assert [get_tooltip_lines(page, x_fraction, 3)[0] for x_fraction in (0.05, 0.63, 0.7)] == [
        "blend"
    ] * 2 + ["walk"]
    page.click_target("#reset-zoom")
    page.click_target("#inverted")
    assert get_tooltip_lines(page, 0.5, 1) == ["walk", "300 ms, 30.0%, in game"]
    assert [get_tooltip_lines(page, x_fraction, 2)[0] for x_fraction in (0.5, 0.65)] == [
        "visit",
        "draw",
    ]
    page.press_keys("/", *"WAL|blend(")
    assert page.get_property("#matched") == "0.0% matches"
    page.press_keys(")")
    assert page.get_property("#matched") == "50.0% matches"
    assert [get_box_colour(page, x_fraction, 1) == "purple" for x_fraction in (0.2, 0.5)] == [
        False,
        True,
    ]


@pytest.mark.extended
def test_keyboard_navigation(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    page.press_keys("1", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert page.get_property("#flame-cursor") == "300 ms, 30.0%, in game: draw"
    assert get_tooltip_lines(page, 0.05, 3)[0] == "blend"
    page.press_keys("Escape", "i", "ArrowDown")
    assert page.get_property("#flame-cursor").endswith("physics")
    page.press_keys("2", "ArrowDown", "Enter")
    assert page.get_property("#details h2") == "walk"
    for _ in range(30):
        page.press_keys("Tab", modifiers=SHIFT)
        if page.get_property("#timeline canvas", "matches(':focus')"):
            break
    page.press_keys("ArrowRight", "ArrowRight")
    page.press_keys("ArrowRight", modifiers=SHIFT)
    assert (page.get_property("#from", "value"), page.get_property("#to", "value")) == (
        "0.045",
        "0.135",
    )
    page.press_keys("Escape", "ArrowDown", "ArrowDown")
    assert get_table_percentages(page) == {"inflate": (100, 100), "start": (0, 100)}
    page.press_keys("?")
    assert page.get_property("#help", "open")


@pytest.mark.extended
def test_table_sorts_and_shows_function_details(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    assert list(get_table_percentages(page).items())[:2] == [
        ("physics", (40, 40)),
        ("walk", (30, 30)),
    ]
    for column, first in [(3, "main"), (5, "blend"), (5, "walk")]:
        page.click_target(f"#functions-panel th:nth-child({column}) button")
        assert next(iter(get_table_percentages(page))) == first
    page.click_target("#functions-panel tbody tr")
    # visit is adjacent to walk only within the recursion, so it has no share.
    callers_then_callees = [("draw", "33.3%"), ("update", "66.7%"), *[("visit", "")] * 2]
    assert (
        sorted((row[0], row[2]) for row in page.get_table_rows("#details")) == callers_then_callees
    )
    filled = "querySelector('path').isPointInFill(new DOMPoint({} / 0.9, 0.5))"
    times = (0.2, 0.5, 0.7, 0.85)
    assert [page.get_property("#details", filled.format(t)) for t in times] == [
        False,
        True,
        False,
        True,
    ]


@pytest.mark.extended
def test_recursive_function_has_each_sample_in_one_caller_and_one_callee(page: Page) -> None:
    profile = Synthetic().add_samples("main;parse;term;parse;parse;lex", 600)
    profile.add_samples("load;parse;term", 300).add_samples("load;parse;parse", 100)
    page.open_file(export_html(profile.save_profile()), fragment="#function=parse")
    callers = [("main", "60.0%"), ("load", "40.0%"), ("term", ""), ("parse", "")]
    callees = [("lex", "60.0%"), ("term", "30.0%"), ("parse", "")]
    assert [(row[0], row[2]) for row in page.get_table_rows("#details")] == callers + callees


@pytest.mark.extended
def test_dragging_selects_a_range(page: Page) -> None:
    page.open_file(export_html(create_small_profile()))
    page.drag_mouse(get_timeline_point(page, 0.7 / 0.9), get_timeline_point(page, 0.5 / 0.9))
    selected = get_table_percentages(page)
    assert selected["blend"][0] == pytest.approx(50, abs=1) and "physics" not in selected
    assert selected["walk"] == pytest.approx((50, 50), abs=1)
    page.click_target(get_timeline_point(page, 0.1))
    assert get_table_percentages(page)["physics"] == (40, 40)


@pytest.mark.parametrize("wall", [False, True])
@pytest.mark.extended
def test_range_totals_match_text_report(page: Page, wall: bool) -> None:
    generator = random.Random(8)
    profile = Synthetic(wall=wall)
    for _ in range(300):
        # Only a, b and c recurse, since the page divides the time of recursive calls differently.
        stack = generator.sample("abcabcdefg", k=generator.randint(1, 6))
        thread = generator.choice("xyz")
        if generator.random() < 0.3:
            profile.add_wait(
                stack, generator.uniform(1, 90), generator.choice(["", "read"]), thread
            )
        else:
            profile.add_samples(
                stack, count := generator.randint(1, 9), thread, count - generator.randrange(2)
            )
    path = profile.save_profile()
    page.open_file(export_html(path))
    for start, end in [(0, 99), *(sorted(generator.sample(range(1800), 2)) for _ in range(5))]:
        start_s, end_s = start / 1000, end / 1000 if start else end
        enter_time_range(page, start_s, end_s)
        arguments: list[Argument] = ["--from", start_s, "--to", end_s, path]
        expected_percentages: object = {
            row["name"]: pytest.approx((row["self_percent"], row["total_percent"]), abs=0.051)
            for row in get_report_json(*arguments)["functions"]
        }
        assert get_table_percentages(page) == expected_percentages
        page.press_keys("/", *"^[defg]$", "Enter", "Enter")
        details = get_report_json("--function", page.get_property("#details h2"), *arguments)
        page.press_keys("/", "Escape")
        shown = sorted((row[0], float(row[2][:-1])) for row in page.get_table_rows("#details"))
        rows = details["callers"] + details["callees"]
        expected = sorted((row["name"], row["function_percent"]) for row in rows)
        expected_calls: object = [
            (name, pytest.approx(share, abs=0.051)) for name, share in expected
        ]
        assert shown == expected_calls


@pytest.mark.extended
def test_clicking_slow_frame_shows_cause(page: Page) -> None:
    frames = get_report_json("--frames", record_slow_frames())
    slow = next(frame for frame in frames["slow"] if frame["frame"] == 35)
    page.open_file(export_html(record_slow_frames()))
    middle = (slow["start_seconds"] + slow["ms"] / 2000) / float(
        page.get_property("#to", "placeholder")
    )
    page.click_target(get_timeline_point(page, middle, 50))
    assert page.get_property("#details h2").startswith("Frame 35 took")
    assert "lock: " in page.get_property("#details") and "compress_save" in page.get_property(
        "#details"
    )
    assert float(page.get_property("#from", "value")) == pytest.approx(
        slow["start_seconds"], abs=1e-6
    )
    page.press_keys("3", "n", "p")
    assert page.get_property("#details h2").startswith("Frame 35 took")
    assert len(page.get_table_rows(".frame-list")) == len(frames["slow"])


@pytest.mark.extended
def test_zone_details_show_per_second_totals(page: Page) -> None:
    page.open_file(export_html(record_zone_profile()))
    page.press_keys("4", "ArrowDown", "ArrowDown", "Enter")
    calls = [(row[0], row[4]) for row in page.get_table_rows("#zones-panel")]
    assert calls[1:] == [("▾update", "250"), ("physics", "750")]
    seconds = [int(row[1]) for row in page.get_table_rows("#details")]
    assert len(seconds) > 1 and sum(seconds) == 750
    min_rates, max_rates = [], []
    for interval, count, *_ in page.get_table_rows("#details"):
        start, end = map(float, interval.removesuffix(" s").split("–"))
        # The table rounds each bound to 10 ms.
        min_rates.append(int(count) / (end - start + 0.01))
        max_rates.append(int(count) / max(end - start - 0.01, 1e-9))
    peak = re.findall(r"peaks at ([\d,]+)", page.get_property("#details"))[-1]
    assert max(min_rates) - 0.5 <= int(peak.replace(",", "")) <= max(max_rates) + 0.5
    page.press_keys("ArrowUp", "ArrowLeft")
    assert page.get_table_rows("#zones-panel")[-1][0] == "▸update"


@pytest.mark.extended
def test_differential_flame_graph(page: Page) -> None:
    old = (
        Synthetic()
        .add_samples("main;grows", 2000)
        .add_samples("main;stays", 3000)
        .add_samples("main;goes", 1000)
    )
    new = (
        Synthetic()
        .add_samples("main;grows", 4000)
        .add_samples("main;stays", 3020)
        .add_samples("main;comes", 980)
    )
    page.open_file(export_html("--diff", old.save_profile(), new.save_profile()))
    assert "slower, +33.3%" in page.get_property("#facts")
    boxes = [
        (get_tooltip_lines(page, x, 2)[0], get_box_colour(page, x, 2))
        for x in (0.2, 0.6, 0.9, 0.97)
    ]
    assert boxes == [("stays", "grey"), ("grows", "red"), ("goes", "blue"), ("comes", "red")]
    assert get_tooltip_lines(page, 0.6, 2)[1] == "2.00 s → 4.00 s, +100.0%, in game"
    page.press_keys("i")
    assert get_tooltip_lines(page, 0.9, 1) == ["goes", "1.00 s → 0, −100.0%, in game"]
    page.press_keys("2")
    assert page.get_table_rows("#functions-panel")[0][:5] == [
        "slower",
        "+100.0%",
        "+2.00 s",
        "2.00 s",
        "4.00 s",
    ]


@pytest.mark.extended
def test_names_are_not_parsed_as_html(page: Page) -> None:
    markup = "</script><img src=x onerror=window.owned=1><!--<script>"
    names = {markup: markup, "'\"\\&amp;${1}": "'\"\\&amp;${1}", "__proto__": "__proto__"}
    names |= {"\x1b[2J\n\udcff\u202e": r"\x1b[2J\x0a\xff\xe2\x80\xae", "関数😀": "関数😀"}
    profile = Synthetic(command=markup).add_note(markup)
    for name in names:
        profile.add_samples([Frame(name, module=f"/{name}")], 10, thread=name)
    page.open_file(export_html(profile.save_profile()))
    assert {get_tooltip_lines(page, (i + 0.5) / 5, 1)[0] for i in range(5)} == set(names.values())
    assert set(get_table_percentages(page)) == set(names.values())
    assert page.get_property("#title") == page.get_property("#notes") == markup
    assert page.evaluate_script("[window.owned, document.images.length]") == [None, 0]


@pytest.mark.extended
def test_deep_stacks_and_many_threads(page: Page) -> None:
    page.open_file(export_html(create_large_profile()))
    page.evaluate_script(
        """(async () => { const flame = document.querySelector("#flame");
        for (let top = -1; top < flame.scrollTop; flame.scrollTop = 1e9) {
            top = flame.scrollTop; await new Promise(requestAnimationFrame); } })()"""
    )
    box = page.get_bounding_box("#flame canvas")
    page.click_target((box["x"] + 50, box["bottom"] - 9))
    assert page.get_property("#flame-cursor") == "3.00 s, 50.0%, in game: bottom"
    page.press_keys("i", "ArrowDown", "ArrowDown")
    assert page.get_property("#flame-cursor") == "3.00 s, 50.0%, in game: pong"
    page.get_property("#timeline", "scrollTop = 1e9")
    box = page.get_bounding_box("#timeline canvas")
    page.click_target((box["x"] + 20, box["bottom"] - 9))
    assert set(get_table_percentages(page)) == {"start", f"job_{THREAD_COUNT - 1}"}


@pytest.mark.extended
def test_downsampled_profile_has_exact_totals_and_unbiased_ranges(page: Page) -> None:
    profile = Synthetic()
    profile.add_thread("main")
    for outer in range(480):
        caller = profile.add_stack(f"main;outer_{outer}")
        for inner in range(240):
            profile.add_call(
                profile.add_call(caller, Frame(f"inner_{inner}")), Frame(f"leaf_{inner % 3}")
            )
    path = profile.add_random_samples(1_600_000).save_profile()
    page.open_file(export_html(path))
    assert page.evaluate_script("JSON.parse(report.textContent).tree.label.lastIndexOf(0)") > 0
    for end, tolerance in [(1600, 0.051), (800, 0.15)]:
        if end < 1600:
            enter_time_range(page, 0, end)
            assert page.get_property("#selected").startswith("about")
        shown = get_table_percentages(page)
        for row in get_report_json("--top", 3, "--to", end, path)["functions"]:
            assert shown[row["name"]][0] == pytest.approx(row["self_percent"], abs=tolerance)


@pytest.mark.extended
def test_classic_and_empty_profiles(page: Page) -> None:
    page.open_file(export_html(create_classic_profile()))
    assert page.get_property("#timeline-section", "hidden")
    assert get_tooltip_lines(page, 0.3, 1)[1].startswith("300 samples, 75.0%")
    page.open_file(export_html(Synthetic().save_profile()))
    assert page.get_property("#flame-cursor") == "No samples are selected."


@pytest.mark.extended
def test_colour_scheme_and_narrow_viewport(page: Page) -> None:
    def get_brightness() -> int:
        colour = page.evaluate_script("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page.open_file(export_html(record_slow_frames()), width=360, height=700, dark=True)
    for tab in "123":
        page.press_keys(tab)
        assert page.get_property("html", "scrollWidth") <= 360
    assert get_brightness() < 50
    page.press_keys("t")
    assert get_brightness() > 200
