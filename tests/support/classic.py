"""Writes classic profiles with known counts, and reads their reports."""

import struct
from collections.abc import Mapping
from pathlib import Path

from support.profiles import get_report_json
from support.programs import Argument, create_directory


def write_classic_profile(
    counts: Mapping[int, int], granularity: int = 0, order: str = "<"
) -> Path:
    path = create_directory() / "profile"
    with path.open("wb") as file:
        file.write(b"PR0F" + struct.pack(order + "i", granularity))
        for address, count in counts.items():
            file.seek(8 + 4 * ((address & 0x0FFFFFFF) >> (granularity + 2)))
            file.write(struct.pack(order + "i", count))
    return path


def report_sample_counts(*arguments: Argument) -> list[tuple[str, int]]:
    functions = get_report_json(*arguments)["functions"]
    return sorted((row["name"], row["self_samples"]) for row in functions)
