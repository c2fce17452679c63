"""Fails if a source file includes a header from a layer that it may not depend on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The layers of each tree, lowest first. A layer includes its subdirectories, unless they are
# listed, and may use only itself and the layers before it.
LAYERS = {
    "common": "base os pe elf profile protocol",
    "libcsamp": ". library frame_hook heap_hook",
    "sampler": """unwind/core unwind/dwarf unwind/heuristic unwind/pe unwind record script
        linux/procfs linux/arch linux/process linux/restart linux/perf linux/ptrace linux/offcpu
        linux/zones linux/memory linux/recording linux/control linux/app windows cli""",
    "symbolize": "core locate dwarf pe elf mapfile jit driver cli",
    "report": "system model analysis disassembly format views export html tui cli",
}
# The other trees that each tree may use.
DEPENDENCIES: dict[str, list[str]] = {
    "common": [],
    "libcsamp": ["common"],
    "sampler": ["common"],
    "symbolize": ["common"],
    "report": ["common", "symbolize"],
}
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+/[^"]+)"')


def find_layer_index(path: Path) -> int | None:
    """Returns the index in LAYERS of the innermost listed directory that contains `path`."""
    tree = path.parts[0]
    layers = [Path(tree, layer) for layer in LAYERS[tree].split()]
    return next((layers.index(parent) for parent in path.parents if parent in layers), None)


def is_include_allowed(source: Path, header: Path) -> bool:
    if header.parts[0] != source.parts[0]:
        return header.parts[0] in DEPENDENCIES[source.parts[0]]
    source_index, header_index = find_layer_index(source), find_layer_index(header)
    return source_index is not None and header_index is not None and header_index <= source_index


def find_violations(root: Path) -> Iterator[str]:
    for tree in LAYERS:
        for path in sorted((root / tree).rglob("*")):
            source = path.relative_to(root)
            if path.suffix not in (".c", ".h", ".cpp") or "node_modules" in source.parts:
                continue
            if find_layer_index(source) is None:
                yield f"{source}: its directory is not in LAYERS"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                match = INCLUDE.match(line)
                if match and not is_include_allowed(source, Path(match[1])):
                    yield f"{source}:{number}: upward include of {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(Path(sys.argv[1]))) or 0)
