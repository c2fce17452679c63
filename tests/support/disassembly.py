"""Reads objdump's disassembly, and compares csamp-report --annotate with it."""

import bisect
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support.programs import Argument, get_program, run_command
from support.synthetic import ELF, Synthetic


def disassemble(binary: Path, *options: Argument, objdump: str = "objdump") -> dict[int, str]:
    """Maps the address of each instruction to its text."""
    text = run_command(objdump, "-d", "-z", "--no-show-raw-insn", *options, binary).stdout
    return {int(m[1], 16): m[2] for m in re.finditer(r"^ *([0-9a-f]+):\t(.*)", text, re.M)}


@functools.cache
def get_instruction_addresses(binary: Path) -> list[int]:
    return sorted(disassemble(binary))


def read_build_id(binary: Path) -> str:
    notes = run_command("readelf", "-n", binary).stdout
    return str(re.findall(r"Build ID: (\w+)", notes)[0])


def create_profile(binary: Path, counts: Mapping[tuple[int, ...], int]) -> Path:
    """Creates a profile of `binary`. `counts` maps stacks, as addresses from the root
    down, to their samples.
    """
    profile = Synthetic()
    thread = profile.add_thread("main")
    module = profile.intern_row("module", str(binary), ELF, 0, read_build_id(binary), 0)
    for addresses, count in counts.items():
        stack = 0
        for address in addresses:
            location = profile.intern_row("location", module, address, 0)
            stack = profile.intern_row("stack", stack, location)
        profile.words += ["samples", thread, stack, 0, count * 1_000_000, count]
        profile.samples += count
    path = profile.save_profile()
    run_command(get_program("csamp-symbolize"), path)
    return path


def find_boundary_mismatches(annotation: Any, binary: Path) -> list[str]:
    """Returns the addresses of the instructions that do not start and end where objdump's do."""
    addresses = get_instruction_addresses(binary)
    mismatches = []
    for row in annotation["instructions"]:
        address = int(row["address"], 16)
        index = bisect.bisect_left(addresses, address)
        expected = addresses[index : index + 2]
        # The next section may start after a gap.
        is_last = row is annotation["instructions"][-1] and expected[:1] == [address]
        if expected != [address, address + row["size"]] and not is_last:
            mismatches.append(row["address"])
    return mismatches
