"""Controls a page in headless Chromium through the DevTools protocol."""

import contextlib
import json
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.programs import IS_ROOT, create_directory

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe""".split()
# Chromium reads commands from descriptor 3 and writes responses to descriptor 4.
WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
TIMEOUT_SECONDS = 120
NAVIGATION_EVENTS = ["Page.frameNavigated", "Page.navigatedWithinDocument"]
SHIFT = 8
Point = tuple[float, float]


class Page:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.commands, self.responses = process.stdin, process.stdout
        self.buffer = b""
        self.last_id = 0
        self.session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self.session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send_command(f"{domain}.enable")

    def receive_message(self) -> Any:
        while b"\0" not in self.buffer:
            assert select.select([self.responses], [], [], TIMEOUT_SECONDS)[
                0
            ], "timed out waiting for Chromium"
            chunk = os.read(self.responses.fileno(), 1 << 20)
            assert chunk, "Chromium closed its output pipe"
            self.buffer += chunk
        text, self.buffer = self.buffer.split(b"\0", 1)
        message = json.loads(text)
        assert message.get("method") != "Runtime.exceptionThrown", message
        assert message.get("params", {}).get("entry", {}).get("level") != "error", message
        self.events += [message] if "method" in message else []
        return message

    def send_command(self, method: str, **parameters: Any) -> Any:
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        self.commands.write(json.dumps(command).encode() + b"\0")
        self.commands.flush()
        while (message := self.receive_message()).get("id") != self.last_id:
            pass
        assert "result" in message, message
        return message["result"]

    def get_events(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open_file(
        self,
        path: Path,
        width: int = 1280,
        height: int = 800,
        dark: bool = False,
        fragment: str = "",
    ) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send_command("Emulation.setDeviceMetricsOverride", **size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.send_command("Emulation.setEmulatedMedia", features=[scheme])
        # A URL that differs only in its fragment would not load a new document.
        self.load_url("about:blank")
        self.load_url(path.as_uri() + fragment)

    def load_url(self, url: str) -> None:
        self.load_document("Page.navigate", url=url)

    def reload_page(self) -> None:
        self.load_document("Page.reload")

    def traverse_history(self, step: int) -> None:
        """Presses Back if `step` is -1, or Forward if it is 1."""
        history = self.send_command("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] + step]
        self.events.clear()
        self.send_command("Page.navigateToHistoryEntry", entryId=entry["id"])
        while not any(map(self.get_events, NAVIGATION_EVENTS)):
            self.receive_message()

    def load_document(self, method: str, **parameters: Any) -> None:
        self.events.clear()
        self.send_command(method, **parameters)
        while not self.get_events("Page.loadEventFired"):
            self.receive_message()
        self.wait_for_render()

    def evaluate_script(self, script: str) -> Any:
        reply = self.send_command(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for_render(self) -> None:
        """Waits until pending changes have been rendered."""
        self.evaluate_script("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def get_property(self, selector: str, member: str = "innerText") -> Any:
        return self.evaluate_script(f"document.querySelector({json.dumps(selector)}).{member}")

    def get_table_rows(self, selector: str) -> list[list[str]]:
        """Returns the cell texts of each table row inside `selector`."""
        lines = f"document.querySelectorAll({json.dumps(selector + ' tbody tr')})"
        rows: list[list[str]] = self.evaluate_script(
            f"[...{lines}].map(line => [...line.cells].map(cell => cell.textContent))"
        )
        return rows

    def get_bounding_box(self, selector: str) -> dict[str, float]:
        box: dict[str, float] = self.get_property(selector, "getBoundingClientRect().toJSON()")
        return box

    def send_mouse_event(self, action: str, point: Point, button: str = "left") -> None:
        parameters = {"x": point[0], "y": point[1], "button": button, "clickCount": 1}
        self.send_command("Input.dispatchMouseEvent", type=f"mouse{action}", **parameters)

    def move_mouse(self, point: Point) -> None:
        self.send_mouse_event("Moved", point, "none")

    def drag_mouse(self, start: Point, end: Point) -> None:
        self.send_mouse_event("Pressed", start)
        self.send_mouse_event("Moved", end)
        self.send_mouse_event("Released", end)
        self.wait_for_render()

    def click_target(self, target: "str | Point") -> None:
        if isinstance(target, str):
            box = self.get_bounding_box(target)
            target = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag_mouse(target, target)

    def press_keys(self, *keys: str, modifiers: int = 0) -> None:
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            code = {"Tab": 9, "Enter": 13, "Escape": 27}.get(key, 0)
            details = {"key": key, "modifiers": modifiers, "windowsVirtualKeyCode": code}
            self.send_command("Input.dispatchKeyEvent", type="keyDown", text=text, **details)
            self.send_command("Input.dispatchKeyEvent", type="keyUp", **details)
        self.wait_for_render()


@contextlib.contextmanager
def launch_chromium() -> Iterator[Page]:
    """An exception or console error in the page fails the Page call that receives it."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "chromium is not on PATH; run make deps test-all"
    flags = [*FLAGS, f"--user-data-dir={create_directory()}", *["--no-sandbox"] * IS_ROOT]
    pipe = subprocess.PIPE
    with subprocess.Popen([*WITH_PIPES, program, *flags], stdin=pipe, stdout=pipe) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()
