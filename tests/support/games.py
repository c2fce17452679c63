"""Builds programs that use libcsamp, and reads their zones."""

import functools
from pathlib import Path
from typing import Any

from support.profiles import get_report_json
from support.programs import Argument, build_target, get_install_prefix, run_command


@functools.cache
def get_library_flags() -> list[str]:
    search = {"PKG_CONFIG_PATH": str(get_install_prefix() / "lib" / "pkgconfig")}
    return run_command("pkg-config", "--cflags", "--libs", "csamp", env=search).stdout.split()


def build_game(source: str, *flags: Argument, compiler: str = "") -> Path:
    return build_target(f"games/{source}", [*flags, *get_library_flags()], compiler)


def get_zones_by_name(*arguments: Argument) -> dict[str, Any]:
    return {row["name"]: row for row in get_report_json("--zones", *arguments)["zones"]}


def get_calls_by_name(*arguments: Argument) -> dict[str, int]:
    return {name: row["calls"] for name, row in get_zones_by_name(*arguments).items()}
