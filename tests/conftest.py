import signal
from pathlib import Path

import pytest
from support.programs import create_directory

# A shell ignores SIGINT in a background job, and every child process would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def directory() -> Path:
    """Like tmp_path, but writable by an ordinary user when root runs the tests."""
    return create_directory()


@pytest.fixture(params=["ptrace", pytest.param("perf", marks=pytest.mark.extended)], scope="module")
def engine(request: pytest.FixtureRequest) -> str:
    """Each value of `--engine`, for tests that every engine must pass."""
    return str(request.param)
