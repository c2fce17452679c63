"""Time to write, open and use the HTML report. For a million samples, the goals are 2 s to open it,
and 16 ms to redraw the stack chart."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.measure import measure_cost, print_table
from bench.recordings import generate_profile
from support.chromium import Page, launch_chromium
from support.programs import get_program

SHAPES = [(1_000_000, 50_000), (1_000_000, 500_000), (10_000_000, 500_000)]
RUNS = 3
SELECT_HALF = """to.value = to.placeholder / 2; to.dispatchEvent(new Event("change"))"""
INVERT = "inverted.click()"
SHOW_TABLE = "tabs.children[1].click()"
SHOW_CHART = """for (const id of ["select-all", "chart-tab"]) document.getElementById(id).click()"""
# Zooms in until single samples are visible, panning at each level. Returns the milliseconds of each
# redraw; reading a pixel makes the browser finish rasterizing.
ZOOM_AND_PAN = """(async () => {
    const canvas = document.querySelector("#chart canvas"), times = [];
    for (let step = 0; step < 120; step++) {
        await new Promise(requestAnimationFrame);
        const start = performance.now();
        const motion = step % 2 ? { deltaX: 20 } : { ctrlKey: true, deltaY: -40 };
        canvas.dispatchEvent(new WheelEvent("wheel", { clientX: 500, ...motion }));
        canvas.getContext("2d").getImageData(0, 0, 1, 1);
        times.push(performance.now() - start);
    }
    return times;
})()"""


def read_page_clock(page: Page) -> float:
    """Waits for rendering to finish, and returns the seconds since loading started."""
    page.wait_for_render()
    return float(page.evaluate_script("performance.now()")) / 1000


def time_script(page: Page, script: str) -> float:
    start = read_page_clock(page)
    page.evaluate_script(script)
    return read_page_clock(page) - start


def measure_page(page: Page, html: Path) -> list[float]:
    page.send_command("Performance.enable", timeDomain="threadTicks")
    page.open_file(html)
    opened = read_page_clock(page)
    metrics = {
        row["name"]: row["value"] for row in page.send_command("Performance.getMetrics")["metrics"]
    }
    page.send_command("Performance.disable")
    actions = [
        time_script(page, script) for script in (SELECT_HALF, INVERT, SHOW_TABLE, SHOW_CHART)
    ]
    percentiles = statistics.quantiles(page.evaluate_script(ZOOM_AND_PAN), n=100)
    return [
        opened,
        metrics["TaskDuration"],
        *actions,
        percentiles[49] / 1000,
        percentiles[94] / 1000,
    ]


def main() -> None:
    with ProcessPoolExecutor(1) as pool:
        paths = [pool.submit(generate_profile, *shape).result() for shape in SHAPES]
    rows = []
    with launch_chromium() as page:
        for (samples, stacks), path in zip(SHAPES, paths):
            html = path.with_suffix(".html")
            written = measure_cost(
                get_program("csamp-report"), "--format", "html", "-o", html, path
            )
            runs = [measure_page(page, html) for _ in range(RUNS)]
            times = [written.seconds, *(statistics.median(column) for column in zip(*runs))]
            size = f"{html.stat().st_size / 1e6:.0f} MB"
            rows.append([f"{samples:,}", f"{stacks:,}", size, *(f"{t:.3f} s" for t in times)])
    header = [
        "samples",
        "stacks",
        "file",
        "write",
        "open",
        "CPU time to open",
        "select",
        "invert",
        "table",
        "stack chart",
        "redraw, median",
        "redraw, p95",
    ]
    print_table(header, rows)
