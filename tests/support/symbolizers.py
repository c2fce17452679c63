"""Runs csamp-symbolize and llvm-symbolizer on the same addresses, and compares their results."""

import os
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from support.programs import Argument, create_directory, get_program, run_command

NO_SERVERS = {"DEBUGINFOD_URLS": ""}
CLONE_SUFFIX = re.compile(r"\.(cold|part|isra|constprop|localalias|lto_priv|llvm)\b.*")
# GCC's link-time optimizer leaves labels in .debug_info, which LLVM reports as functions.
LTO_UNIT_LABEL = re.compile(r".*\.c\.[0-9a-f]{8}")
FUNCTION_SYMBOL = re.compile(r"^ *\d+: (\w+) +(\w+) FUNC .*? \d+ (\S+)", re.M)


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Chain = list[Frame]  # innermost first


class Function(NamedTuple):
    start: int
    size: int
    name: str


def list_functions(binary: Path) -> list[Function]:
    """Returns the defined function symbols of `binary` that have a size, sorted by address."""
    rows = FUNCTION_SYMBOL.findall(run_command("readelf", "-sW", binary).stdout)
    functions = {Function(int(start, 16), int(size, 0), name) for start, size, name in rows}
    return sorted(function for function in functions if function.size)


def list_function_addresses(binary: Path, name: str) -> list[int]:
    """Returns every address in the functions called `name` and in their clones."""
    matches = (row for row in list_functions(binary) if CLONE_SUFFIX.sub("", row.name) == name)
    addresses = [row.start + offset for row in matches for offset in range(row.size)]
    assert addresses, f"{binary} has no function {name}"
    return addresses


def sample_code_addresses(binary: Path, count: int, seed: int = 1) -> list[int]:
    generator = random.Random(seed)
    functions = list_functions(binary)
    chosen = generator.choices(functions, [row.size for row in functions], k=count)
    return [row.start + generator.randrange(row.size) for row in chosen]


def read_build_id(binary: Path) -> str:
    return run_command("readelf", "-n", binary).stdout.split("Build ID: ")[1].split()[0]


def get_system_debug_path(binary: Path) -> Path:
    build_id = read_build_id(binary)
    return Path("/usr/lib/debug/.build-id", build_id[:2], build_id[2:] + ".debug")


def make_debuginfod_environment(port: int) -> dict[str, str]:
    """Returns the environment for a debuginfod server on loopback `port`, with an empty cache."""
    return {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": str(create_directory()),
        "no_proxy": "127.0.0.1",
    }


def format_addresses(addresses: Sequence[int]) -> str:
    return "".join(f"{address:#x}\n" for address in addresses)


def parse_chains(output: str) -> list[Chain]:
    chains: list[Chain] = []
    lines = iter(output.splitlines())
    for line in lines:
        if re.fullmatch("0x[0-9a-f]+", line):
            chains.append([])
        else:
            file, _, number = next(lines).split(" (discriminator")[0].rpartition(":")
            line_number = int(number.replace("?", "0"))
            chains[-1].append(
                Frame(line, os.path.normpath(file) if line_number else "", line_number)
            )
    return chains


def resolve_with_csamp(
    binary: Path,
    addresses: Sequence[int],
    *options: Argument,
    env: Optional[Mapping[str, str]] = None,
) -> tuple[list[Chain], str]:
    """Returns the chain of each address, and csamp-symbolize's standard error."""
    command = [get_program("csamp-symbolize"), *options, "-e", binary]
    result = run_command(
        *command, stdin=format_addresses(addresses), env={**NO_SERVERS, **(env or {})}
    )
    return parse_chains(result.stdout), result.stderr


def demangle_names(names: Sequence[str]) -> list[str]:
    """Uses the compiler's own c++filt. An older one, such as that of binutils 2.40, cannot parse
    the requires-clauses that GCC 16 mangles into the names of standard library templates."""
    demangler = run_command("g++", "-print-prog-name=c++filt").stdout.strip()
    stems = "".join(CLONE_SUFFIX.sub("", name) + "\n" for name in names)
    return run_command(
        demangler, "--no-verbose", "--no-recurse-limit", stdin=stems
    ).stdout.splitlines()


def resolve_with_llvm(binary: Path, addresses: Sequence[int]) -> list[Chain]:
    """Demangles with c++filt, because LLVM's spacing and abbreviations differ from GNU's."""
    command = ["llvm-symbolizer-22", "--output-style=GNU", "-a", "--no-demangle", f"--obj={binary}"]
    output = run_command(*command, stdin=format_addresses(addresses), env=NO_SERVERS).stdout
    chains = parse_chains(output)
    mangled = sorted({frame.function for chain in chains for frame in chain})
    names = dict(zip(mangled, demangle_names(mangled)))
    return [[frame._replace(function=names[frame.function]) for frame in chain] for chain in chains]


def strip_clone_suffixes(chain: Chain) -> Chain:
    plain = (CLONE_SUFFIX.sub("", frame.function.split(" [clone ")[0]) for frame in chain)
    return [frame._replace(function=name) for frame, name in zip(chain, plain)]


def find_llvm_mismatches(
    binary: Path, addresses: Sequence[int], ours: Sequence[Chain]
) -> list[tuple[Chain, Chain]]:
    """Returns the chains of `ours` that differ from llvm-symbolizer's, each paired with LLVM's.

    LLVM names the physical function by any symbol at its address; csamp-symbolize, like addr2line,
    uses the DWARF name. Aliases of one address therefore compare equal."""
    functions = list_functions(binary)
    starts: dict[str, set[int]] = {}
    for function, name in zip(functions, demangle_names([row.name for row in functions])):
        starts.setdefault(name, set()).add(function.start)
    differing = []
    for our, their in zip(ours, resolve_with_llvm(binary, addresses), strict=True):
        our = strip_clone_suffixes(our)
        our_name, their_name = our[-1].function, their[-1].function
        aliases = starts.get(our_name, set()) & starts.get(their_name, set())
        if aliases or LTO_UNIT_LABEL.fullmatch(their_name):
            their = [*their[:-1], their[-1]._replace(function=our_name)]
        if our != their:
            differing.append((our, their))
    return differing
