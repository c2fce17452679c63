"""Runs each cmocka program, so that one runner reports every test."""

from pathlib import Path

import pytest
from support.programs import BUILD, ROOT, run_command

NAMES = sorted(str(path.relative_to(ROOT))[:-2] for path in ROOT.glob("tests/unit/*/*_test.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit_program_passes(name: str, directory: Path) -> None:
    result = run_command(
        BUILD / name, cwd=directory, env={"CSAMP_SOURCE_ROOT": str(ROOT)}, timeout=300
    )
    assert "[  PASSED  ]" in result.stdout + result.stderr
