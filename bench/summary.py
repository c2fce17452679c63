"""Collects csamp's and the peers' results for the final summary table."""

from collections.abc import Mapping
from typing import NamedTuple

from bench.measure import print_table
from bench.profilers import Profiler


class Figure(NamedTuple):
    value: float
    text: str
    margin: float = 0  # margin of error, or 0 if unknown


rows: list[list[str]] = []


def format_ratio(csamp_result: Figure, peer_result: Figure, more_is_better: bool) -> str:
    above, below = (csamp_result, peer_result) if more_is_better else (peer_result, csamp_result)
    ratio = f"{above.value / below.value:.2f}" if min(above.value, below.value) > 0 else "no ratio"
    if (
        abs(above.value - below.value)
        <= (csamp_result.margin**2 + peer_result.margin**2) ** 0.5
    ):
        return f"{ratio}, a tie"
    return ratio if above.value > below.value else f"**{ratio}, csamp loses**"


def add_summary_row(
    measure: str, csamp_result: Figure, peers: Mapping[str, Figure], more_is_better: bool = False
) -> None:
    if not peers:
        rows.append([measure, csamp_result.text, "none measured", "", ""])
        return
    best = (max if more_is_better else min)(peers, key=lambda name: peers[name].value)
    ratio = format_ratio(csamp_result, peers[best], more_is_better)
    rows.append([measure, csamp_result.text, best, peers[best].text, ratio])


def compare_profilers(
    measure: str, figures: Mapping[Profiler, Figure], more_is_better: bool = False
) -> None:
    """Adds a summary row for each csamp configuration in `figures`."""
    peers = {profiler.name: figure for profiler, figure in figures.items() if profiler.is_peer}
    for profiler, figure in figures.items():
        if not profiler.is_peer:
            options = profiler.name.removeprefix("csamp ")
            label = measure if profiler.name == "csamp" else f"{measure}, `{options}`"
            add_summary_row(label, figure, peers, more_is_better)


def print_summary() -> None:
    if rows:
        print("\n## summary\n")
        print_table(["measure", "csamp", "best peer", "its figure", "times better"], rows)
