"""--classic covers the program that a launcher starts."""

import math
import re

import pytest
from support.profiles import get_report_json, record_profile
from support.programs import Argument, build_target, run_command
from support.ticker import parse_target_metrics

SCRIPTS = {
    "child": 'i=0; while [ $((i += 1)) -lt 5000 ]; do :; done; "$0"; exit',
    "exec": 'i=0; while [ $((i += 1)) -lt 20000 ]; do :; done; exec "$0"',
}


@pytest.mark.parametrize("launcher", [*SCRIPTS, "ld.so"])
def test_classic_follows_launcher(launcher: str, engine: str) -> None:
    program = build_target("code/moved_text.c")
    command: list[Argument]
    if launcher in SCRIPTS:
        command = ["sh", "-c", SCRIPTS[launcher], program]
    else:
        headers = run_command("readelf", "-l", program).stdout
        command = [*re.findall(r"interpreter: (\S+)\]", headers), program]
    profile, result = record_profile(*command, options=["--classic"], engine=engine)
    rows = get_report_json("-e", program, profile)["functions"]
    counts = {row["name"]: row["self_samples"] for row in rows}
    seconds = parse_target_metrics(result.stdout)
    inside_count = sum(counts[name] for name in seconds)
    assert inside_count > counts.get("[outside]", 0)
    assert counts["run_major"] == pytest.approx(
        inside_count * seconds["run_major"] / sum(seconds.values()),
        abs=2.5 * math.sqrt(inside_count),  # at least five standard deviations
    )
    if launcher != "exec":
        assert f"covers {program}" in result.stderr
