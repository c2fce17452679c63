"""Runs a shell in a private tmux server, sends keys to it and captures its screen."""

import contextlib
import re
import shlex
import time
from collections.abc import Iterator

from support.programs import Argument, create_directory, run_command

TIMEOUT_SECONDS = 60


class Pane:
    def __init__(self) -> None:
        self.socket = create_directory() / "tmux"

    def run_tmux(self, *arguments: Argument) -> str:
        return run_command("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments).stdout

    def send_keys(self, *send_keys: str) -> None:
        self.run_tmux("send-keys", *send_keys)

    def start_command(self, *command: Argument) -> None:
        """The shell prints status=N when `command` exits."""
        self.send_keys(f"clear; {shlex.join(map(str, command))}; echo status=$?", "Enter")

    def get_variable(self, variable: str) -> str:
        return self.run_tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def capture_screen(self, *options: str) -> str:
        return self.run_tmux("capture-pane", "-p", *options)

    def wait_for_match(self, pattern: str) -> re.Match[str]:
        """Waits until the screen matches `pattern`. The match's `string` is the full screen."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (match := re.search(pattern, screen := self.capture_screen(), re.MULTILINE)):
            assert time.monotonic() < deadline, f"timed out waiting for {pattern} in:\n{screen}"
            time.sleep(0.03)
        return match


@contextlib.contextmanager
def open_tmux_pane(columns: int = 80, lines: int = 24) -> Iterator[Pane]:
    pane = Pane()
    # Unlike bash, dash does not restore terminal settings that a command leaves modified.
    shell = ["env", "PS1=ready ", "ENV=", "sh", "-i"]
    pane.run_tmux("new-session", "-d", "-x", columns, "-y", lines, "-c", pane.socket.parent, *shell)
    try:
        pane.wait_for_match("^ready")
        yield pane
    finally:
        pane.run_tmux("kill-server")
