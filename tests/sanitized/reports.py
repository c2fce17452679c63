"""A pytest plug-in that fails a test if any process wrote a sanitizer report during it.

Reports go to files, since a test may ignore the output and exit status of that process.
"""

import os
from collections.abc import Iterator

import pytest
from support.programs import create_directory

# AddressSanitizer prints this for every program that uses makecontext.
MAKECONTEXT_WARNING = "doesn't fully support makecontext"
REPORTS = create_directory()
for sanitizer in ("ASAN", "UBSAN", "TSAN"):
    os.environ[f"{sanitizer}_OPTIONS"] = f"log_path={REPORTS}/report:print_stacktrace=1"


def consume_reports() -> str:
    text = ""
    for report in sorted(REPORTS.iterdir()):
        lines = report.read_text(errors="replace").splitlines(keepends=True)
        text += "".join(line for line in lines if MAKECONTEXT_WARNING not in line)
        report.unlink()
    return text


@pytest.fixture(autouse=True)
def fail_on_sanitizer_report(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    # walk_test unwinds inside signal handlers on purpose, and unwinding allocates memory.
    if "walk_test" in request.node.name:
        monkeypatch.setenv("TSAN_OPTIONS", os.environ["TSAN_OPTIONS"] + ":report_signal_unsafe=0")
    yield
    if reports := consume_reports():
        pytest.fail(reports, pytrace=False)
