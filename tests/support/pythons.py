"""The CPython builds that tests and benchmarks profile."""

import functools
import shutil
import struct
from pathlib import Path

import pytest
from support.programs import BUILD, create_directory, run_command

SYSTEM_PYTHON = Path("/usr/bin/python3")
# A trailing t selects the free-threaded build.
CONDA_VERSIONS = ["3.12", "3.13", "3.14", "3.14t", "3.15"]


@functools.cache
def install_conda_package(name: str, specification: str) -> Path:
    """Returns the prefix BUILD/conda/`name`, in which `specification` is installed once."""
    prefix = BUILD / "conda" / name
    marker = prefix / ".installed"
    if not marker.exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba")
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--quiet", "--yes", "--no-pyc", "--channel", "conda-forge"]
        run_command("micromamba", "create", *options, "-p", prefix, specification, timeout=600)
        marker.touch()
    return prefix


def get_python(version: str) -> Path:
    """`version` is "system" or one of CONDA_VERSIONS. Only the current user may be able to run the
    latter.
    """
    if version == "system":
        return SYSTEM_PYTHON
    package = "python-freethreading" if version.endswith("t") else "python"
    return install_conda_package(version, f"{package}={version.rstrip('t')}") / "bin" / "python3"


def get_config_variable(python: Path, name: str) -> str:
    source = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
    return run_command(python, "-c", source).stdout.strip()


def create_unknown_python() -> Path:
    """Returns a copy of the system's Python whose Py_Version says 3.99."""
    version = int(run_command(SYSTEM_PYTHON, "-c", "import sys; print(sys.hexversion)").stdout)
    old, new = struct.pack("=Q", version), struct.pack("=Q", 0x036300F0)
    python = create_directory() / "python3"
    python.write_bytes(SYSTEM_PYTHON.read_bytes().replace(old, new))
    python.chmod(0o755)
    return python
