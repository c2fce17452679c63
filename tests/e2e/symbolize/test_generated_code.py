"""Generated code is named by what was at its address at the time of the sample."""

from pathlib import Path

import pytest
from support.debug_forms import require_tools
from support.marks import needs_root
from support.profiles import get_report_json, get_seconds_by_function, record_profile
from support.programs import TARGETS, Argument, build_target
from support.ticker import assert_seconds_match, parse_target_metrics


def record_runtime(
    *command: Argument, engine: str, ordinary: bool = True
) -> tuple[Path, dict[str, float]]:
    """Returns the profile, and the CPU time of each function by the target's own clock."""
    profile, result = record_profile(*command, engine=engine, ordinary=ordinary)
    pid_line, metrics = result.stdout.split("\n", 1)
    Path(f"/tmp/perf-{pid_line.split()[1]}.map").unlink(missing_ok=True)
    return profile, parse_target_metrics(metrics)


def test_perf_map_with_reused_address_and_tiers(engine: str) -> None:
    profile, expected = record_runtime(build_target("code/jit.c"), "map", engine=engine)
    seconds = get_seconds_by_function(profile)
    for name, expected_seconds in expected.items():
        assert_seconds_match(seconds[f"JS:{name}"], expected_seconds)


@pytest.mark.parametrize("mode", ["dump", "buffered"])
def test_jitdump_with_reused_address_and_lines(mode: str, engine: str) -> None:
    profile, expected = record_runtime(build_target("code/jit.c"), mode, engine=engine)
    rows = get_report_json("--lines", profile)["lines"]
    seconds = {(row["name"], row["file"], row["line"]): row["self_seconds"] for row in rows}
    for phase, (name, expected_seconds) in enumerate(expected.items()):
        assert_seconds_match(seconds[name, "game.js", 10 + phase], expected_seconds)


@pytest.mark.parametrize(
    "mode, name",
    [
        pytest.param("private", "phase_0", marks=needs_root),
        pytest.param("foreign", "[generated code]", marks=needs_root),
        ("stale", "[generated code]"),
    ],
)
def test_only_the_map_of_the_process_is_used(mode: str, name: str, engine: str) -> None:
    profile, expected = record_runtime(
        build_target("code/jit.c"), mode, engine=engine, ordinary=mode == "stale"
    )
    assert_seconds_match(get_seconds_by_function(profile)[name], expected["phase_0"])


@pytest.mark.extended
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_reuses_addresses(flag: str, engine: str) -> None:
    require_tools("node")
    script = (TARGETS / "code/reuse.js").read_text()
    profile, expected = record_runtime(
        "node",
        "--expose-gc",
        "--no-turbo-inlining",
        "--single-threaded",
        flag,
        "-e",
        script,
        engine=engine,
    )
    rows = get_report_json(profile)["functions"]
    for name, expected_seconds in expected.items():
        (row,) = (row for row in rows if row["name"].startswith(f"JS:{name} "))
        assert_seconds_match(row["self_seconds"], expected_seconds)
    if flag == "--perf-prof":
        lines = get_report_json("--lines", profile)["lines"]
        hottest = next(row for row in lines if row["name"].startswith("JS:step_0 "))
        assert (hottest["file"], hottest["line"]) == ("step_0.js", 3)
