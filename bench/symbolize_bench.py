"""csamp-symbolize -e compared with llvm-symbolizer, on small files and a large C++ one.

The large file comes from Debian's librados2-dbg, which is unpacked under the build directory, or
from LARGE_DEBUG_FILE.
"""

import os
from pathlib import Path
from typing import Optional

from bench.measure import measure_cost, get_median_cost, print_table
from bench.summary import Figure, add_summary_row
from support.debug_forms import build_binary
from support.programs import BUILD, create_directory, get_program, run_command
from support.symbolizers import (
    format_addresses,
    resolve_with_csamp,
    find_llvm_mismatches,
    sample_code_addresses,
    get_system_debug_path,
)

LARGE_PACKAGE = "librados2-dbg"
ADDRESSES = 2000
ROUNDS = 3
IN_SUMMARY = ("Python", "large C++")


def find_large_debug_file() -> Optional[Path]:
    if "LARGE_DEBUG_FILE" in os.environ:
        return Path(os.environ["LARGE_DEBUG_FILE"])
    unpacked = BUILD / "bench" / LARGE_PACKAGE
    if not unpacked.exists():
        downloads = create_directory()
        if run_command(
            "sh",
            "-c",
            f"apt-get download {LARGE_PACKAGE}",
            cwd=downloads,
            check=False,
            timeout=1800,
        ).returncode:
            print(f"No large file: cannot download {LARGE_PACKAGE}; set LARGE_DEBUG_FILE.\n")
            return None
        unpacked.parent.mkdir(exist_ok=True)
        run_command("dpkg-deb", "-x", *downloads.glob("*.deb"), unpacked)
    return max(unpacked.rglob("*.debug"), key=lambda path: path.stat().st_size)


def measure_debug_file(label: str, file: Path) -> list[object]:
    addresses = sample_code_addresses(file, ADDRESSES)
    address_file = create_directory() / "addresses"
    address_file.write_text(format_addresses(addresses))
    rounds = [
        (
            measure_cost(get_program("csamp-symbolize"), "-e", file, stdin=address_file),
            measure_cost("llvm-symbolizer-22", f"--obj={file}", stdin=address_file),
        )
        for _ in range(ROUNDS)
    ]
    csamp_result, peer_result = (get_median_cost(costs) for costs in zip(*rounds))
    if label in IN_SUMMARY:
        times = [Figure(c.seconds, f"{c.seconds:.3f} s") for c in (csamp_result, peer_result)]
        peaks = [
            Figure(c.peak_megabytes, f"{c.peak_megabytes:.0f} MB")
            for c in (csamp_result, peer_result)
        ]
        for what, (csamp_figure, peer_figure) in (("time", times), ("memory", peaks)):
            add_summary_row(
                f"symbolizer {what}, {label}", csamp_figure, {"llvm-symbolizer": peer_figure}
            )
    differing = find_llvm_mismatches(file, addresses, resolve_with_csamp(file, addresses)[0])
    return [
        f"{label}, {file.stat().st_size / 1e6:.1f} MB",
        f"{csamp_result.seconds:.3f} s, {csamp_result.peak_megabytes:.0f} MB",
        f"{peer_result.seconds:.3f} s, {peer_result.peak_megabytes:.0f} MB",
        f"{peer_result.seconds / csamp_result.seconds:.1f}x",
        f"{100 - 100 * len(differing) / ADDRESSES:.2f}%",
    ]


def main() -> None:
    files = {
        "small C program": build_binary("gcc"),
        "small C++ program": build_binary("clang++-22", ("shapes.cpp",)),
        "Python": get_system_debug_path(Path("/usr/bin/python3").resolve()),
        "large C++": find_large_debug_file(),
    }
    print_table(
        [
            f"{ADDRESSES} addresses in",
            "csamp-symbolize",
            "llvm-symbolizer",
            "speed-up",
            "equal chains",
        ],
        [
            measure_debug_file(label, file)
            for label, file in files.items()
            if file and file.exists()
        ],
    )
