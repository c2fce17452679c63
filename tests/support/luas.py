"""Debian's Lua runtimes, and programs that embed them."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from support.programs import (
    BUILD,
    ROOT,
    TARGETS,
    Argument,
    build_target,
    create_directory,
    run_command,
)

PUC_RUNTIMES = ["lua5.1", "lua5.3", "lua5.4"]
RUNTIMES = [*PUC_RUNTIMES, "luajit"]


def copy_script(name: str) -> Path:
    """Returns a copy of tests/targets/lua/`name` that every user can read."""
    return Path(shutil.copy(TARGETS / "lua" / name, create_directory()))


@functools.cache
def get_source_directory(runtime: str) -> Path:
    """Returns the C sources of `runtime`. Debian's -dev packages lack the private headers."""
    directory = BUILD / "lua-sources"
    run_command(ROOT / "scripts" / "unpack-sources.sh", directory, *RUNTIMES, timeout=600)
    return next((directory / runtime).rglob("lauxlib.h")).parent


def get_header_flags(runtime: str) -> list[Argument]:
    return ["-isystem", "/usr/include/" + ("luajit-2.1" if runtime == "luajit" else runtime)]


def build_host(source: str, runtime: str, is_static: bool, flags: Sequence[Argument] = ()) -> Path:
    """Compiles tests/targets/lua/`source`, and links it to Debian's library of `runtime`."""
    library = "luajit-5.1" if runtime == "luajit" else runtime
    link = f"-l:lib{library}.a" if is_static else f"-l{library}"
    return build_target(f"lua/{source}", [*get_header_flags(runtime), *flags, link, "-lm"])


def create_unknown_build(runtime: str) -> Path:
    """Returns a copy of the interpreter that works as before, but that csamp does not support."""
    contents = Path(shutil.which(runtime) or runtime).read_bytes()
    if runtime == "luajit":
        # Another encoding of an instruction in BC_JLOOP: mov rbp, [rsp + 16].
        contents = contents.replace(
            bytes.fromhex("4058488b6c2410"), bytes.fromhex("4058488b6c6410")
        )
    else:
        contents = contents.replace(f"Lua {runtime[3:]}".encode(), b"Lua 5.9")
    program = create_directory() / runtime
    program.write_bytes(contents)
    program.chmod(0o755)
    return program
