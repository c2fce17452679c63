"""Controls a page in headless Firefox through its Marionette protocol, on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.programs import create_directory
from support.ticker import wait_until

TIMEOUT_SECONDS = 120
# Port 0 makes Firefox choose one. The rest turn off background networking, telemetry and updates.
PREFERENCES = {
    "marionette.port": 0,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.search.update": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,",
    "toolkit.telemetry.enabled": False,
}


class FirefoxPage:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.responses = connection.makefile("rb")
        self.last_id = 0
        self.receive_message()
        self.send_command("WebDriver:NewSession")

    def receive_message(self) -> Any:
        """Reads one message, which is its length in decimal, a colon and JSON."""
        length = b""
        while (byte := self.responses.read(1)) != b":":
            assert byte, "Firefox closed the Marionette connection"
            length += byte
        return json.loads(self.responses.read(int(length)))

    def send_command(self, name: str, **parameters: Any) -> Any:
        self.last_id += 1
        message = json.dumps([0, self.last_id, name, parameters]).encode()
        self.connection.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self.receive_message()
        assert not error, error
        return result

    def load_url(self, url: str) -> None:
        self.send_command("WebDriver:Navigate", url=url)

    def open_file(self, path: Path, fragment: str = "") -> None:
        self.load_url("about:blank")
        self.load_url(path.as_uri() + fragment)

    def reload_page(self) -> None:
        self.send_command("WebDriver:Refresh")

    def traverse_history(self, step: int) -> None:
        """Presses Back if `step` is -1, or Forward if it is 1."""
        self.send_command("WebDriver:Back" if step < 0 else "WebDriver:Forward")

    def evaluate_script(self, script: str) -> Any:
        return self.send_command("WebDriver:ExecuteScript", script=f"return {script}")["value"]


@contextlib.contextmanager
def launch_firefox() -> Iterator[FirefoxPage]:
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "firefox-esr is not on PATH; run make deps test-all"
    directory = create_directory()
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()]
    (directory / "user.js").write_text("".join(lines))
    # Firefox honours services.settings.server only with MOZ_REMOTE_SETTINGS_DEVTOOLS.
    variables = {"MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    environment = {**os.environ, **variables, "HOME": str(directory)}
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", str(directory)]
    null = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdout=null, stderr=null) as process:
        try:
            port_file = directory / "MarionetteActivePort"
            wait_until(
                lambda: port_file.exists() and port_file.stat().st_size > 0,
                "Marionette listens",
                TIMEOUT_SECONDS,
            )
            address = ("127.0.0.1", int(port_file.read_text()))
            with socket.create_connection(address, TIMEOUT_SECONDS) as connection:
                yield FirefoxPage(connection)
        finally:
            process.terminate()
