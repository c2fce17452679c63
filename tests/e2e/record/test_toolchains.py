"""The build rejects a compiler for an unsupported CPU with one message."""

from pathlib import Path

import pytest
from support.programs import ROOT, run_command


@pytest.mark.extended
def test_build_rejects_unsupported_cpu(directory: Path) -> None:
    compiler = "CC=clang-22  --target=riscv64-linux-gnu"
    settings = {"MAKEFLAGS": ""}
    result = run_command(
        "make", compiler, f"BUILD={directory}", cwd=ROOT, env=settings, check=False
    )
    assert result.returncode != 0 and not list(directory.iterdir())
    (message,) = result.stderr.splitlines()
    assert "x86-64 and ARM64" in message and "riscv64" in message
