"""Locates csamp's programs, builds targets, and runs commands as this user or an ordinary one."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Optional, Union

Argument = Union[str, int, float, Path]
Result = subprocess.CompletedProcess[str]

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CSAMP_BUILD", ROOT / "build"))
TARGETS = ROOT / "tests" / "targets"
IS_ROOT = os.geteuid() == 0
NOBODY = 65534
CXX_STANDARD = "-std=gnu++23"
# A command prefix that drops root's privileges.
AS_ORDINARY_USER = (
    ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if IS_ROOT else []
)


@functools.cache
def get_temp_root() -> Path:
    """Returns a world-readable temporary directory. Other users may not be able to read the
    checkout.
    """
    path = Path(tempfile.mkdtemp(prefix="csamp-"))
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def create_directory() -> Path:
    """Creates an empty, world-writable directory that is removed at exit."""
    path = Path(tempfile.mkdtemp(dir=get_temp_root()))
    path.chmod(0o777)
    return path


@functools.cache
def get_install_prefix() -> Path:
    """Returns a world-readable copy of the build, with the layout of `make install`."""
    for name in ("bin", "lib", "include", "share"):
        if (BUILD / name).is_dir():
            shutil.copytree(BUILD / name, get_temp_root() / "prefix" / name, symlinks=True)
    return get_temp_root() / "prefix"


def get_program(name: str) -> Path:
    return get_install_prefix() / "bin" / name


def run_command(
    *command: Argument,
    check: bool = True,
    cwd: Optional[Path] = None,
    env: Optional[Mapping[str, str]] = None,
    stdin: str = "",
    timeout: float = 120,
) -> Result:
    """Runs `command` with `env` added to the environment. With `check`, a nonzero exit status
    raises AssertionError with the command's output.
    """
    result = subprocess.run(
        [str(argument) for argument in command],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=timeout,
    )
    if check and result.returncode != 0:
        output = result.stdout[-4000:] + result.stderr[-4000:]
        raise AssertionError(f"{result.args} exited with status {result.returncode}\n{output}")
    return result


def run_csamp(
    *arguments: Argument, cwd: Path, user: Sequence[Argument] = AS_ORDINARY_USER
) -> Result:
    """Runs csamp without checking its exit status."""
    return run_command(*user, get_program("csamp"), *arguments, cwd=cwd, check=False, timeout=30)


@contextlib.contextmanager
def start_process(
    *command: Argument, cwd: Optional[Path] = None, env: Optional[Mapping[str, str]] = None
) -> Iterator["subprocess.Popen[str]"]:
    """Starts `command` with piped streams, and kills that process when the block ends."""
    with subprocess.Popen(
        [str(argument) for argument in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=cwd,
        env={**os.environ, **(env or {})},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def build_target(source: str, flags: Sequence[Argument] = (), compiler: str = "") -> Path:
    """Compiles tests/targets/`source` with -O2 -g and then `flags`. The result is cached and shared
    between tests, so do not modify it.
    """
    default_compiler = "g++" if source.endswith(".cpp") else "gcc"
    return _build_target(source, tuple(flags), compiler or default_compiler)


@functools.cache
def _build_target(source: str, flags: tuple[Argument, ...], compiler: str) -> Path:
    output = create_directory() / Path(source).stem
    strict = ["-Werror"] if os.environ.get("WERROR") else []
    common = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-Wall", "-Wextra", *strict, f"-I{ROOT}"]
    standard = [CXX_STANDARD] if source.endswith(".cpp") else []
    run_command(compiler, *standard, *common, "-o", output, TARGETS / source, *flags)
    return output


def assert_refused(result: Result, *patterns: str, status: int = 125) -> None:
    """Asserts that the command did not run, and that one line of stderr matches all `patterns`."""
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(
        re.search(pattern, result.stderr, re.IGNORECASE) for pattern in patterns
    ), result.stderr
