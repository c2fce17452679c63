"""The pytest plug-in of .ci/run, loaded with `-p support.ci_plugin`.

It lets a second run omit the tests that passed in a first one, and turns unlisted skips into
failures.
"""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from support.marks import needs_root
from support.programs import IS_ROOT


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--write-passed", type=Path, help="append the ID of each passed test")
    parser.addoption("--deselect-passed", type=Path, help="omit the test IDs in this file")
    parser.addoption("--allowed-skips", type=Path, help="fail on a skip that this file lacks")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if path := config.getoption("deselect_passed"):
        passed = set(path.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def fail_unlisted_skip(config: pytest.Config, report: Any) -> None:
    """Changes the outcome of a skipped `report` to failed, unless --allowed-skips lists its ID."""
    path = config.getoption("allowed_skips")
    if not path or not report.skipped or hasattr(report, "wasxfail"):
        return
    patterns = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    if not any(re.search(pattern, report.nodeid) for pattern in patterns):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}\n{path} does not allow {report.nodeid} to skip"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if IS_ROOT or needs_root.mark not in item.iter_markers():
        fail_unlisted_skip(item.config, report)
    if (path := item.config.getoption("write_passed")) and report.when == "call" and report.passed:
        with path.open("a") as passed:
            print(item.nodeid, file=passed)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    fail_unlisted_skip(collector.config, (yield).get_result())
