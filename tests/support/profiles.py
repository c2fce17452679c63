"""Records profiles and reads their reports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    Result,
    create_directory,
    get_program,
    run_command,
)


def record_profile(
    *command: Argument, options: Sequence[Argument] = (), ordinary: bool = True, engine: str = ""
) -> tuple[Path, Result]:
    """Runs `command` under csamp, as an ordinary user if `ordinary`. Returns the profile's path and
    the completed process.
    """
    directory = create_directory()
    user = AS_ORDINARY_USER if ordinary else []
    engine_options = ["--engine", engine] if engine else []
    result = run_command(
        *user, get_program("csamp"), "run", *engine_options, *options, "--", *command, cwd=directory
    )
    return directory / "profile", result


def get_report(*arguments: Argument) -> str:
    return run_command(get_program("csamp-report"), *arguments).stdout


def get_report_json(*arguments: Argument) -> Any:
    return json.loads(get_report("--format", "json", *arguments))


def get_seconds_by_function(*arguments: Argument, key: str = "self_seconds") -> dict[str, float]:
    """Maps each function in the flat listing to its `key`: self_seconds or total_seconds."""
    seconds: dict[str, float] = {}
    for row in get_report_json(*arguments)["functions"]:
        seconds[row["name"]] = seconds.get(row["name"], 0) + row[key]
    return seconds


def get_total_seconds(*profiles: Path) -> float:
    return sum(get_seconds_by_function(*profiles).values())


def get_folded_stacks(*arguments: Argument) -> list[tuple[list[str], int]]:
    """Returns each stack, root first, with its weight in sampling periods."""
    lines = (
        line.rpartition(" ") for line in get_report("--format", "folded", *arguments).splitlines()
    )
    return [(stack.split(";"), int(weight)) for stack, _, weight in lines]
