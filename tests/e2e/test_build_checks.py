"""The compiler version check of the Makefile, and the skip check of .ci/run."""

import sys
from pathlib import Path

import pytest
from support.programs import ROOT, Argument, Result, run_command

SAMPLE_TESTS = """
import pytest

def test_passes(): pass
def test_listed_skip(): pytest.skip("no such CPU")
@pytest.mark.skip(reason="no such tool")
def test_unlisted_skip(): pass
def test_expected_failure(): pytest.xfail("known defect")
"""


@pytest.mark.parametrize(
    "compiler, message",
    [
        ("gcc -U__GNUC__ -D__GNUC__=15", "is GCC 15"),
        ("gcc -D__clang_major__=21", "is clang 21"),
        ("/no/such/cc", "cannot run"),
    ],
)
def test_unsupported_compiler_is_rejected(compiler: str, message: str, directory: Path) -> None:
    command: list[Argument] = ["make", f"CC={compiler}", f"BUILD={directory}"]
    result = run_command(*command, cwd=ROOT, env={"MAKEFLAGS": ""}, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0 and message in line and "GCC 16 or clang 22" in line
    assert not list(directory.iterdir())


def run_sample_tests(directory: Path, *options: str) -> Result:
    (directory / "test_sample.py").write_text(SAMPLE_TESTS)
    env = {"PYTEST_ADDOPTS": "-q -p support.ci_plugin", "PYTHONPATH": str(ROOT / "tests")}
    return run_command(
        sys.executable, "-m", "pytest", *options, cwd=directory, env=env, check=False
    )


def test_unlisted_skip_fails(directory: Path) -> None:
    (directory / "skips").write_text("# The reason.\n::test_listed_skip$\n\n")
    (directory / "test_module.py").write_text("import pytest\npytest.importorskip('no_such')\n")
    result = run_sample_tests(directory, "--allowed-skips=skips", "--continue-on-collection-errors")
    assert result.returncode == 1 and "1 passed, 1 skipped, 1 xfailed, 2 errors" in result.stdout
    assert "does not allow test_sample.py::test_unlisted_skip to skip" in result.stdout
    assert "does not allow test_module.py to skip" in result.stdout


def test_second_run_omits_only_passed_tests(directory: Path) -> None:
    assert "1 passed, 2 skipped" in run_sample_tests(directory, "--write-passed=passed").stdout
    output = run_sample_tests(directory, "--deselect-passed=passed").stdout
    assert "\n2 skipped, 1 deselected, 1 xfailed" in output
