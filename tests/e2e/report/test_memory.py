"""--heap and --page-faults, on synthetic profiles."""

import functools
import json
from pathlib import Path
from typing import Any

import pytest
from support.memory_profiles import LIBC, MIB, create_memory_profile
from support.profiles import get_folded_stacks, get_report, get_report_json
from support.programs import Argument, Result, assert_refused, get_program, run_command
from support.synthetic import INTERPRETER, SCRIPT, WITH_HEAP, Frame, Stack, Synthetic

SAMPLING_GAP = MIB // 2
# Each option, its JSON suffix, and the self weight of each function of create_memory_profile.
METRICS = [
    ("--heap", "allocated_bytes", {"parse": 600 * MIB, "load": 300 * MIB, "leak": 100 * MIB}),
    ("--heap-live", "live_bytes", {"leak": 100 * MIB}),
    ("--heap-peak", "peak_bytes", {"load": 300 * MIB, "parse": 60 * MIB, "leak": 50 * MIB}),
    ("--page-faults", "faults", {"load": 700, "leak": 300}),
]
FOR_EACH_METRIC = pytest.mark.parametrize("option, suffix, expected", METRICS)


def run_report(*arguments: Argument) -> Result:
    return run_command(get_program("csamp-report"), *arguments, check=False)


def get_weights(rows: list[Any], key: str, name: str = "name") -> dict[str, int]:
    return {row[name]: row[key] for row in rows if row[key]}


def get_view_options(view: str) -> list[str]:
    """Returns the options that choose `view` under --diff."""
    return [] if view == "functions" else [f"--{view}"]


def get_function_weights(key: str, *arguments: Argument) -> dict[str, int]:
    return get_weights(get_report_json(*arguments)["functions"], key)


def test_listing_has_allocated_live_and_peak_bytes() -> None:
    report = get_report_json("--heap", create_memory_profile())
    for _, suffix, expected in METRICS[:3]:
        assert report[suffix] == sum(expected.values())
        assert get_weights(report["functions"], f"self_{suffix}") == expected
    assert get_weights(report["functions"], "total_live_bytes")["serve"] == 100 * MIB
    assert report["peak_seconds"] == 0.4
    lines = get_report("--heap", create_memory_profile()).splitlines()
    assert "0.98 GiB allocated, 100 MiB live at the end, 410 MiB peak at 0.400 s" in lines[2]
    first_row = next(line for line in lines if "%" in line)
    assert first_row.split() == "60.0% 600 MiB 0 B 60.0 MiB 60.0% parse game".split()


@FOR_EACH_METRIC
def test_views_have_the_weights(option: str, suffix: str, expected: dict[str, int]) -> None:
    get_view = functools.partial(get_report_json, option, create_memory_profile())
    total = sum(expected.values())
    assert get_weights(get_view()["functions"], f"self_{suffix}") == expected
    assert get_weights(get_view("--tree")["tree"], f"self_{suffix}") == expected
    assert get_weights(get_view("--lines")["lines"], f"self_{suffix}") == expected
    roots = [row for row in get_view("--callers")["callers"] if not row["depth"]]
    assert get_weights(roots, f"total_{suffix}") == expected
    assert get_weights(get_view("--modules")["modules"], f"self_{suffix}") == {"game": total}
    assert get_weights(get_view("--threads")["threads"], suffix)["worker"] == expected["leak"]
    callers = get_view("--function=leak")["callers"]
    assert get_weights(callers, f"total_{suffix}") == {"serve": expected["leak"]}
    for view in ["--functions", "--tree", "--lines", "--addresses", "--threads", "--function=leak"]:
        for style in ["text", "csv"]:
            text = get_report(option, view, "--format", style, create_memory_profile())
            assert "seconds" not in text and "time" not in text


@FOR_EACH_METRIC
def test_exports_have_the_weights(option: str, suffix: str, expected: dict[str, int]) -> None:
    profile, total = create_memory_profile(), sum(expected.values())
    assert {stack[-1]: weight for stack, weight in get_folded_stacks(option, profile)} == expected
    threads = json.loads(get_report(option, "--format=speedscope", profile))["profiles"]
    assert {thread["unit"] for thread in threads} == {"none" if suffix == "faults" else "bytes"}
    assert sum(sum(thread["weights"]) for thread in threads) == total
    callgrind = get_report(option, "--format=callgrind", profile)
    assert f"{suffix}\nsummary: {total}\n" in callgrind.lower()


@pytest.mark.parametrize(
    "options, key, expected_mib",
    [
        ("--heap --thread=worker", "self_allocated_bytes", {"leak": 100}),
        ("--heap --from=0.5", "self_allocated_bytes", {"parse": 300, "leak": 50}),
        ("--heap-live --from=0.5", "self_live_bytes", {"leak": 50}),
        ("--heap --ignore=parse|leak", "self_allocated_bytes", {"load": 300}),
        ("--heap --focus=memcpy|strdup", "self_allocated_bytes", {"leak": 100}),
        ("--heap --only=main|serve", "self_allocated_bytes", {"main": 900, "serve": 100}),
        ("--heap-peak --thread=worker", "self_peak_bytes", {"leak": 100}),
        ("--heap-peak --focus=leak", "self_peak_bytes", {"leak": 50}),
    ],
)
def test_selection(options: str, key: str, expected_mib: dict[str, int]) -> None:
    weights = get_function_weights(key, *options.split(), create_memory_profile())
    assert weights == {name: mib * MIB for name, mib in expected_mib.items()}


@pytest.mark.parametrize(
    "library_frames",
    [
        [Frame("operator new(unsigned long)"), Frame("malloc", module=LIBC)],
        [Frame("void std::vector<a, b>::_M_realloc_insert<int const&>(int const&)")],
        [Frame("std::allocator<char>::allocate(unsigned long)", inlined=True)],
        [Frame("xstrdup"), Frame("xmalloc.part.0")],
        [Frame("ngx_alloc"), Frame("Perl_safesysmalloc"), Frame("zmalloc_usable")],
        [Frame("<alloc::vec::Vec<T> as core::clone::Clone>::clone", file="vec.rs")],
    ],
)
def test_library_frames_are_charged_to_their_caller(library_frames: list[Frame]) -> None:
    stack: Stack = ["main", Frame("site", 7), *library_frames]
    profile = Synthetic().add_allocation(stack, MIB).save_profile()
    assert get_folded_stacks("--heap", "--inline", profile) == [(["main", "site"], MIB)]
    lines = get_report_json("--heap", "--lines", profile)["lines"]
    assert get_weights(lines, "self_allocated_bytes", "location") == {"game.c:7": MIB}
    [(kept, _)] = get_folded_stacks("--heap", "--inline", "--library-frames", profile)
    assert kept[2:] == [frame.name for frame in library_frames]


def test_program_functions_are_kept() -> None:
    names = ["use_malloc", "core::load(int)", "std::vector<int> make_list<int>()"]
    profile = Synthetic()
    for name in names:
        profile.add_allocation(["main", Frame("qsort", module=LIBC), name], MIB)
    invoker = Frame("std::_Function_handler<void ()>::_M_invoke()")
    profile.add_allocation(["main", invoker, Frame("callback", inlined=True)], MIB)
    profile.add_allocation(["_start", Frame("init_locale", module=LIBC)], MIB)
    stacks = get_folded_stacks("--heap", "--inline", profile.save_profile())
    assert {stack[-1] for stack, _ in stacks} == {*names, "callback", "init_locale"}


def test_function_view_finds_a_library_function() -> None:
    callers = get_report_json("--heap", "--function=strdup", create_memory_profile())["callers"]
    assert get_weights(callers, "total_allocated_bytes") == {"leak": 100 * MIB}


def test_site_is_the_script_function_if_the_stack_has_one() -> None:
    script = Frame("strdup", 12, "/app/job.py", "/app/job.py", role=SCRIPT)
    internals = [
        Frame(name, module="/usr/bin/python3", role=INTERPRETER) for name in ["eval", "list_resize"]
    ]
    stack: Stack = ["main", script, *internals, Frame("realloc", module=LIBC)]
    synthetic = Synthetic().add_allocation(stack, MIB).add_page_faults(["main", *internals], 9)
    profile = synthetic.save_profile()
    lines = get_report_json("--heap", "--lines", profile)["lines"]
    assert get_weights(lines, "self_allocated_bytes", "location") == {"job.py:12": MIB}
    assert get_function_weights("self_faults", "--page-faults", profile) == {"list_resize": 9}


def test_peak_counts_only_blocks_that_were_live_together() -> None:
    profile = Synthetic()
    profile.add_allocation("main;first_process", 30 * MIB, at_ms=0, exited_ms=10)
    profile.add_allocation("main;before_realloc", 20 * MIB, at_ms=10, freed_ms=20)
    profile.add_allocation("main;after_realloc", 25 * MIB, at_ms=20)
    profile.add_allocation("main;brief", 6 * MIB, at_ms=30, freed_ms=30)
    rows = get_report_json("--heap", profile.save_profile())["functions"]
    assert get_weights(rows, "self_peak_bytes") == {"after_realloc": 25 * MIB, "brief": 6 * MIB}
    assert set(get_weights(rows, "self_live_bytes")) == {"first_process", "after_realloc"}


def test_rotated_files_count_a_carried_allocation_once() -> None:
    first = Synthetic().add_allocation("main;early", 8 * MIB, allocation_id=77).save_profile()
    second = Synthetic().add_allocation("main;early", 8 * MIB, allocation_id=77, is_carried=True)
    second_path = second.add_allocation("main;late", MIB, at_ms=5, freed_ms=6).save_profile()
    keys = ["allocated_bytes", "live_bytes", "peak_bytes"]
    merged = get_report_json("--heap", first, second_path)
    assert [merged[key] for key in keys] == [9 * MIB, 8 * MIB, 9 * MIB]
    assert get_function_weights("self_live_bytes", "--heap", second_path) == {"early": 8 * MIB}
    assert get_function_weights("self_allocated_bytes", "--heap", second_path) == {"late": MIB}


@pytest.mark.parametrize("options", ["--heap --heap-live", "--heap-live --heap"])
def test_heap_option_may_accompany_a_variant(options: str) -> None:
    stacks = get_folded_stacks(*options.split(), create_memory_profile())
    assert stacks == [(["serve", "leak"], 100 * MIB)]


def test_time_report_is_unaffected_and_points_to_memory() -> None:
    assert get_function_weights("self_seconds", create_memory_profile()) == {"compute": 1}
    assert "See also: --heap, --page-faults\n" in get_report(create_memory_profile())


@pytest.mark.parametrize(
    "options, message",
    [
        ("--heap --frames", "--heap --slow-frames"),
        ("--heap --stalls", "--stalls reports only time; omit --heap"),
        ("--page-faults --zones", "--zones reports only time; omit --page-faults"),
        ("--heap --calls", "only time"),
        ("--heap --format=chrome", "exports only time"),
        ("--heap --format=perf-script", "exports only time"),
        ("--heap --cpu", "--cpu selects a kind of time"),
        ("--heap --page-faults", "different metrics"),
        ("--heap-live --heap-peak", "different metrics"),
        ("--library-frames", "requires --heap"),
        ("--heap --thread=absent", "no thread has the name"),
    ],
)
def test_unsuitable_request_is_an_error(options: str, message: str) -> None:
    assert_refused(run_report(*options.split(), create_memory_profile()), message, status=2)


def test_missing_samples_are_explained() -> None:
    profile = Synthetic().add_samples("main", 5)
    assert_refused(run_report("--heap", profile.save_profile()), "csamp run --heap", status=2)
    assert_refused(run_report("--page-faults", profile.save_profile()), "record it", status=2)
    path = profile.add_flag(WITH_HEAP).add_note("it is statically linked").save_profile()
    assert_refused(run_report("--heap", path), "no heap samples.*statically linked", status=2)
    result = run_report("--heap", "--diff", create_memory_profile(), "--fail-over=1", path)
    assert_refused(result, "no heap samples", status=2)


def create_run(small_count: int, leaked_mib: int = 0) -> Path:
    """A run with `small_count` samples of small blocks, which are freed, and one leaked block."""
    profile = Synthetic()
    for _ in range(small_count):
        profile.add_allocation("main;churn", SAMPLING_GAP, size=64, freed_ms=0)
    if leaked_mib:
        profile.add_allocation("main;leak", leaked_mib * MIB)
    return profile.save_profile()


@pytest.mark.parametrize(
    "option, old, new, verdict, status",
    [
        # The difference of two Poisson counts near 40 has a standard deviation of 9.
        ("--heap", (35, 0), (50, 0), "inconclusive", 4),
        ("--heap", (700, 0), (1000, 0), "more", 1),
        ("--heap", (1000, 0), (700, 0), "less", 0),
        # A block far above the sampling gap is always sampled, so its weight is exact.
        ("--heap-live", (1, 35), (1, 50), "more", 1),
        ("--heap-live", (1, 0), (1, 50), "more", 1),
        ("--heap-live", (1, 50), (1, 0), "less", 0),
        ("--heap-live", (1, 0), (1, 0), "same", 0),
    ],
)
def test_fail_over_allows_for_sampling_noise(
    option: str, old: tuple[int, int], new: tuple[int, int], verdict: str, status: int
) -> None:
    result = run_report(option, "--fail-over=10%", "--diff", create_run(*old), create_run(*new))
    assert result.returncode == status
    assert result.stdout.startswith(f"Total: {verdict}, from ")
    assert "nan" not in result.stdout + result.stderr


@pytest.mark.parametrize("view", ["functions", "tree", "lines"])
def test_diff_noise_is_that_of_each_row(view: str) -> None:
    """Both functions double, but each sample of `thinned` represents 32 sampling gaps."""
    paths = []
    for scale in [1, 2]:
        profile = Synthetic()
        for index in range(128 * scale):
            profile.add_allocation("main;steady", SAMPLING_GAP, size=64)
            if index % 32 == 0:
                profile.add_allocation("main;thinned", 32 * SAMPLING_GAP, size=64)
        paths.append(profile.save_profile())
    rows = get_report_json("--heap", *get_view_options(view), "--diff", *paths)[view]
    verdicts = {row["name"]: row["verdict"] for row in rows}
    assert (verdicts["steady"], verdicts["thinned"]) == ("more", "same")


@pytest.mark.parametrize("view", ["functions", "tree", "lines"])
def test_diff_views_have_bytes(view: str) -> None:
    options = get_view_options(view)
    report = get_report_json("--heap", *options, "--diff", create_run(4, 20), create_run(4, 60))
    [row] = [row for row in report[view] if row["name"] == "leak"]
    assert (row["old_allocated_bytes"], row["new_allocated_bytes"]) == (20 * MIB, 60 * MIB)
    assert row["verdict"] == "more"


def test_slow_frame_reports_unusual_allocations() -> None:
    profile = Synthetic()
    extra_mib = {10: 39, 20: 2, 25: 16}
    for index in range(30):
        profile.add_allocation("main;update", MIB)
        if index in extra_mib:
            stack: Stack = ["main", "load_level", Frame("malloc", module=LIBC)]
            size = 64 if index == 25 else None  # one sample of a small block proves nothing
            profile.add_allocation(stack, extra_mib[index] * MIB, size=size)
            profile.add_samples("main;load_level", 40)
        profile.add_samples("main;update", 10).end_frame()
    path = profile.add_allocation("decode", 90 * MIB, "audio", at_ms=260).save_profile()
    slow = get_report_json("--frames", path)["slow"]
    keys = ["allocated_bytes", "typical_allocated_bytes", "allocated_unusually", "allocation_site"]
    assert [[frame[key] for key in keys] for frame in slow] == [
        [40 * MIB, MIB, True, "load_level"],
        [3 * MIB, MIB, False, "load_level"],
        [17 * MIB, MIB, False, "load_level"],
    ]
    text = " ".join(get_report("--frames", "--top=0", path).split())
    assert text.count("allocated") == 1
    assert "allocated 40.0 MiB (usually 1.00 MiB), mostly in load_level" in text
    weights = get_function_weights("self_allocated_bytes", "--heap", "--frame=11", path)
    assert weights == {"load_level": 39 * MIB, "update": MIB}
