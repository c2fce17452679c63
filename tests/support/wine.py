"""Runs the Windows build under Wine, in a private prefix."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support.programs import (
    AS_ORDINARY_USER,
    BUILD,
    NOBODY,
    TARGETS,
    Argument,
    Result,
    create_directory,
    run_command,
    start_process,
)

WINDOWS = BUILD / "windows"
MINGW = "x86_64-w64-mingw32"


@functools.cache
def _get_prefix(ordinary: bool) -> Path:
    """Wine requires that the user owns the prefix, so an `ordinary` user has another one."""
    prefix = create_directory()
    if ordinary and AS_ORDINARY_USER:
        os.chown(prefix, NOBODY, NOBODY)
    return prefix


def get_environment(ordinary: bool = False) -> dict[str, str]:
    return {
        "WINEPREFIX": str(_get_prefix(ordinary)),
        "WINEDEBUG": "-all",
        # Disable the Mono and Gecko installers, menu entries and the crash debugger.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "DISPLAY": "",
        "LC_ALL": "C.UTF-8",
    }


@contextlib.contextmanager
def run_wine_server(ordinary: bool = False) -> Iterator[None]:
    """Starts Wine's services up front, so that they do not inherit the pipes of a test."""
    user = AS_ORDINARY_USER if ordinary else []
    env = {**os.environ, **get_environment(ordinary)}

    def run_without_output(*command: str) -> None:
        null_device = subprocess.DEVNULL
        subprocess.run(
            [*user, *command],
            stdin=null_device,
            stdout=null_device,
            stderr=null_device,
            env=env,
            cwd="/",
            check=True,
        )

    run_without_output("wineserver", "--persistent=120")
    try:
        run_without_output("wine", "wineboot", "--init")
        yield
    finally:
        run_command(*user, "wineserver", "--kill", env=env, check=False)
        run_command(*user, "wineserver", "--wait", env=env)


def convert_to_windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def _build_arguments(command: tuple[Argument, ...]) -> list[Argument]:
    return [
        "wine",
        *(
            convert_to_windows_path(argument) if isinstance(argument, Path) else argument
            for argument in command
        ),
    ]


def run_wine(
    *command: Argument, cwd: Path | None = None, check: bool = True, stdin: str = ""
) -> Result:
    return run_command(
        *_build_arguments(command), cwd=cwd, env=get_environment(), check=check, stdin=stdin
    )


def start_wine(
    *command: Argument, cwd: Path | None = None
) -> contextlib.AbstractContextManager["subprocess.Popen[str]"]:
    return start_process(*_build_arguments(command), cwd=cwd, env=get_environment())


@functools.cache
def build_windows_target(source: str, *flags: str) -> Path:
    """Compiles tests/targets/windows/SOURCE once. Wine 8 supports DWARF up to version 4."""
    shared = "-shared" in flags
    output = create_directory() / Path(source).with_suffix(".dll" if shared else ".exe")
    compiler = f"{MINGW}-g++" if source.endswith(".cpp") else f"{MINGW}-gcc"
    common = ["-O2", "-gdwarf-4", "-municode", "-static", "-Wall", "-Wextra"]
    run_command(compiler, *common, "-o", output, TARGETS / "windows" / source, *flags)
    return output
