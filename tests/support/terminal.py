"""Runs a command on a new pseudoterminal, sends keys to it and reads its output."""

import contextlib
import os
import re
import select
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support.programs import AS_ORDINARY_USER, Argument

TIMEOUT_SECONDS = 20
CTRL_C = "\x03"
CTRL_Z = "\x1a"


class Terminal:
    def __init__(self, master_fd: int, process: "subprocess.Popen[bytes]") -> None:
        self.master_fd = master_fd
        self.process = process
        self.buffer = ""

    def send_keys(self, keys: str) -> None:
        os.write(self.master_fd, keys.encode())

    def wait_for_match(self, pattern: str) -> re.Match[str]:
        while not (match := re.search(pattern, self.buffer)):
            assert select.select([self.master_fd], [], [], TIMEOUT_SECONDS)[
                0
            ], f"timed out waiting for {pattern} in: {self.buffer}"
            self.buffer += os.read(self.master_fd, 4096).decode(errors="replace")
        self.buffer = self.buffer[match.end() :]
        return match


@contextlib.contextmanager
def open_terminal(*command: Argument, cwd: Path) -> Iterator[Terminal]:
    master_fd, slave_fd = os.openpty()
    arguments = ["setsid", "--ctty", *AS_ORDINARY_USER, *map(str, command)]
    with subprocess.Popen(
        arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, cwd=cwd
    ) as process:
        try:
            yield Terminal(master_fd, process)
        finally:
            os.close(slave_fd)
            os.close(master_fd)  # Sends SIGHUP to the processes that still use the terminal.
            process.kill()
