"""csamp's error on pairs of threads that wake each other, most of which are queued at any time.

The environment variable PAIRS selects a subset of: 1 8 32.
"""

import math

from bench.measure import get_selected_names, print_table
from support.programs import IS_ROOT
from support.ticker import sum_recordings
from support.workloads import record_ping_pong

SECONDS = 5
PRIVILEGES = {
    **({"root": "as root"} if IS_ROOT else {}),
    "user": "unprivileged",
    "no_perf": "unprivileged, perf_event locked",
}


def measure_error(privilege: str, pair_count: int) -> str:
    (totals,) = sum_recordings(lambda: record_ping_pong(privilege, pair_count, "epoll", SECONDS), 1)
    expected_share = totals.expected_seconds["do_work"] / totals.expected_seconds["all"]
    error = totals.seconds["do_work"] / totals.total_seconds - expected_share
    standard_error = math.sqrt(expected_share * (1 - expected_share) / totals.sample_count)
    hertz = totals.sample_count / totals.total_seconds
    return f"{100 * error:+.1f} ± {100 * standard_error:.1f}, {hertz:,.0f} Hz"


def main() -> None:
    rows = [
        [pairs, *(measure_error(privilege, int(pairs)) for privilege in PRIVILEGES)]
        for pairs in get_selected_names("PAIRS", ["1", "8", "32"])
    ]
    print_table(["pairs; error in points (goal: 3), rate", *PRIVILEGES.values()], rows)
