"""--diff and --fail-over, on runs with known times and seeded noise."""

import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest
from support.profiles import record_profile
from support.programs import Result, build_target, get_program, run_command
from support.synthetic import Frame, Synthetic

Times = Mapping[str, float]


def create_exact_profile(times: Times, wall: bool = False) -> Path:
    """Creates a profile from `times`, the milliseconds of each stack under main."""
    profile = Synthetic(wall)
    for stack, ms in times.items():
        profile.add_samples(f"main;{stack}", ms)
    return profile.save_profile()


def create_sampled_profile(times: Times, rng: random.Random) -> Path:
    """Simulates a run with a 2% standard deviation in total time and random samples."""
    count = round(sum(times.values()) * rng.gauss(1, 0.02))
    return create_exact_profile(Counter(rng.choices(list(times), list(times.values()), k=count)))


def run_diff(old: Sequence[Path], new: Sequence[Path], *options: str) -> Result:
    arguments = [*(f"--diff={path}" for path in old), "--fail-over=10%", *options]
    return run_command(get_program("csamp-report"), *arguments, *new, check=False)


def get_verdicts(
    old: Sequence[Path], new: Sequence[Path], *options: str
) -> tuple[int, dict[str, str]]:
    """Returns the exit status and the verdicts other than `same`."""
    result = run_diff(old, new, "--format=json", *options)
    rows = json.loads(result.stdout)["functions"]
    return result.returncode, {r["name"]: r["verdict"] for r in rows if r["verdict"] != "same"}


@pytest.mark.parametrize(
    "new, status, verdicts",
    [
        ({"a": 2000, "a;leaf": 1000, "b": 2000, "tiny": 10}, 0, {}),
        ({"a": 2600, "a;leaf": 1000, "b": 2000}, 1, {"a": "slower", "tiny": "faster"}),
        ({"a": 2160, "a;leaf": 1000, "b": 2000, "tiny": 10}, 0, {"a": "slower"}),
        ({"a": 1000, "a;leaf": 1000, "b": 2000, "tiny": 10}, 0, {"a": "faster"}),
        ({"a": 2000, "a;leaf": 1000, "b": 2000, "tiny": 40}, 0, {"tiny": "slower"}),
        ({"a": 3000, "b": 2000, "tiny": 10}, 0, {"a": "slower", "leaf": "faster"}),
        ({"a": 2000, "a;leaf": 1000, "c": 2000, "tiny": 10}, 0, {"b": "faster", "c": "slower"}),
        ({"a": 2000, "a;leaf": 1000, "b": 2000, "tiny": 10, "c": 900}, 1, {"c": "slower"}),
    ],
    ids="same slower under-the-limit faster trivial inlined renamed added".split(),
)
def test_diff_reports_verdicts_and_exit_status(
    new: Times, status: int, verdicts: dict[str, str]
) -> None:
    old = create_exact_profile({"a": 2000, "a;leaf": 1000, "b": 2000, "tiny": 10})
    assert get_verdicts([old] * 3, [create_exact_profile(new)] * 3) == (status, verdicts)


def test_uniform_slowdown_is_a_regression() -> None:
    old, new = (create_exact_profile({f"f{n}": ms for n in range(100)}) for ms in (10.0, 13.0))
    result = run_diff([old] * 3, [new] * 3)
    assert result.returncode == 1 and "the total went from 1.000 to 1.300 s" in result.stderr


def test_high_run_variance_suppresses_verdict() -> None:
    old = [create_exact_profile({"a": ms, "b": 3000}) for ms in (1000, 1500, 2000)]
    new = [create_exact_profile({"a": ms, "b": 3000}) for ms in (1400, 1900, 2400)]
    assert get_verdicts(old, new) == (0, {})
    assert get_verdicts(old[1:2], new[2:]) == (1, {"a": "slower"})


def create_build_profile(
    ms: float, build_id: str, module: str = "/opt/game", command: str = "./game"
) -> Path:
    profile = Synthetic(command=command, build_id=build_id)
    return profile.add_samples([Frame("work", module=module)], ms).save_profile()


@pytest.mark.parametrize("new_ms", [1770, 1150])
@pytest.mark.parametrize(
    "new_build",
    [("bb",), ("bb", "/new/game"), ("bb", "/opt/game-2"), ("aa", "/opt/game", "./game new.lua")],
    ids=["rebuilt", "moved", "renamed", "script"],
)
def test_side_that_mixes_builds_is_refused(new_build: tuple[str, ...], new_ms: int) -> None:
    old, new = [create_build_profile(1000, "aa")] * 3, [
        create_build_profile(new_ms, *new_build)
    ] * 3
    # The shell's expansion of `--diff old[123] new[123]`.
    result = run_diff(old[:1], old[1:] + new)
    assert (result.returncode, result.stdout) == (2, "")
    assert "the new runs mix builds" in result.stderr
    assert "--diff old1 --diff old2 new1 new2" in result.stderr
    assert run_diff(old, new).returncode == 1
    without_gate = run_command(get_program("csamp-report"), "--diff", *old, *new)
    assert "mix builds" in without_gate.stderr and "Total:" in without_gate.stdout


def test_old_side_that_mixes_builds_is_refused() -> None:
    first, second = (create_build_profile(1000, build_id) for build_id in ("aa", "bb"))
    result = run_diff([first, second], [second])
    assert result.returncode == 2 and "the old runs mix builds" in result.stderr


@pytest.mark.parametrize("library_ms, status", [(300, 2), (5, 0)])
def test_rebuilt_library_mixes_builds_unless_negligible(library_ms: int, status: int) -> None:
    paths = []
    for library_build_id in ("b1", "b1", "b2"):
        profile = Synthetic(build_id="aa").add_samples("main", 1000)
        profile.build_id = library_build_id
        profile.add_samples([Frame("decode", module="/lib/libz.so")], library_ms)
        paths.append(profile.save_profile())
    assert run_diff(paths[:1], paths[1:]).returncode == status


def test_arguments_and_sampled_libraries_may_vary_between_runs() -> None:
    paths = []
    for run in range(3):
        profile = Synthetic(command=f"./game --log {run}", build_id="aa").add_samples("main", 1000)
        profile.build_id = f"b{run}"
        paths.append(profile.add_samples([Frame("f", module=f"/lib{run}.so")], 30).save_profile())
    assert run_diff(paths, paths).returncode == 0


@pytest.mark.parametrize(
    "new_times_ms, status, verdict",
    [
        ((1000, 1000, 1770, 1770, 1770), 4, "inconclusive"),
        ((700, 1090, 1480), 0, "same"),
        ((1760, 1770, 1780), 1, "slower"),
    ],
)
def test_slowdown_within_the_noise_is_inconclusive(
    new_times_ms: Sequence[int], status: int, verdict: str
) -> None:
    old = [create_exact_profile({"a": 1000})]
    new = [create_exact_profile({"a": ms}) for ms in new_times_ms]
    result = run_diff(old, new)
    assert result.returncode == status and result.stdout.startswith(f"Total: {verdict},")
    assert ("inconclusive: the total grew by 46.2%" in result.stderr) == (status == 4)
    assert json.loads(run_diff(old, new, "--format=json").stdout)["verdict"] == verdict


@pytest.mark.parametrize(
    "build_id, name, status, verdicts",
    [
        ("aa", "game", 1, {"game+0x100": "slower", "game+0x200": "faster"}),
        ("aa", "copy", 1, {"game+0x100": "slower", "game+0x200": "faster"}),
        ("bb", "game", 0, {}),
    ],
    ids=["same-build", "renamed", "rebuilt"],
)
def test_unnamed_functions_match_by_address_within_one_build(
    build_id: str, name: str, status: int, verdicts: dict[str, str]
) -> None:
    old = Synthetic(build_id="aa").add_samples("game+0x100", 1000).add_samples("game+0x200", 2000)
    new = Synthetic(build_id=build_id)
    for address, ms in (("0x100", 2000), ("0x200", 1000)):
        new.add_samples([Frame(f"{name}+{address}", module=f"/opt/{name}")], ms)
    assert get_verdicts([old.save_profile()], [new.save_profile()]) == (status, verdicts)


def test_header_shows_both_commands_if_they_differ() -> None:
    old, new = ([create_build_profile(100, "aa", command=f"./game -n {n}")] for n in (1, 2))
    assert run_diff(old, new).stdout.startswith("Old: ./game -n 1\nNew: ./game -n 2\nTotal:")
    assert run_diff(old, old).stdout.startswith("Total:")
    report = json.loads(run_diff(old, new, "--format=json").stdout)
    assert (report["old_command"], report["new_command"]) == ("./game -n 1", "./game -n 2")
    assert json.dumps("./game -n 1 → ./game -n 2") in run_diff(old, new, "--format=html").stdout


def test_functions_match_across_rebuilds_and_the_selection_applies() -> None:
    old = Synthetic(build_id="aa").add_samples(["main", Frame("f", module="/v1/old")], 1000)
    new = (
        Synthetic(build_id="bb")
        .add_samples("pad;main", 1)
        .add_samples([Frame("f", module="/v2/new")], 1000)
    )
    paths = [old.save_profile()], [new.add_samples("loading", 900, thread="loader").save_profile()]
    assert get_verdicts(*paths) == (1, {"loading": "slower"})
    assert get_verdicts(*paths, "--thread=main") == (0, {})


def test_noise_passes_and_30_percent_slowdown_is_detected() -> None:
    rng = random.Random(1)
    times = {"a": 400, "b": 400, **{f"f{n}": 60 // (n + 1) for n in range(20)}}
    passed = detected = 0
    for _ in range(20):
        old, same = ([create_sampled_profile(times, rng) for _ in range(3)] for _ in range(2))
        passed += get_verdicts(old, same)[0] == 0
        slower = [create_sampled_profile({**times, "a": 520}, rng) for _ in range(3)]
        status, verdicts = get_verdicts(old, slower)
        detected += status == 1 and verdicts.get("a") == "slower" and "b" not in verdicts
    assert passed >= 19 and detected >= 19


def test_incomplete_or_incompatible_profiles_are_rejected() -> None:
    complete, truncated = create_exact_profile({"a": 100, "b": 100}), create_exact_profile(
        {"a": 100, "b": 100}
    )
    truncated.write_bytes(truncated.read_bytes()[:-20])
    cases = {
        "truncated": truncated,
        "no samples": create_exact_profile({}),
        "--cpu": create_exact_profile({"a": 100}, wall=True),
    }
    for cause, path in cases.items():
        result = run_diff([complete], [path])
        assert result.returncode == 2 and cause in result.stderr


def test_recorded_runs_detect_tripled_workload() -> None:
    target = build_target("two_loops.c")
    old, new = (record_profile(target, steps, 100)[0] for steps in (100, 300))
    status, verdicts = get_verdicts([old], [new])
    assert (status, verdicts["varied"]) == (1, "slower")
    assert get_verdicts([new], [old])[1]["varied"] == "faster"
    assert get_verdicts([old], [old]) == (0, {})
