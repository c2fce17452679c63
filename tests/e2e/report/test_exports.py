"""Each export, parsed by an independent reader, has the same percentages as csamp's report."""

import base64
import functools
import gzip
import importlib
import json
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from support.chromium import Page, launch_chromium
from support.profiles import get_folded_stacks, get_report, get_report_json
from support.programs import ROOT, create_directory, run_command
from support.synthetic import INTERPRETER, SCRIPT, WITH_WALL, Frame, Synthetic

Percentages = dict[str, tuple[float, float]]  # self and total percent
SPEEDSCOPE_DIRECTORY = ROOT / "report/html/node_modules/speedscope/dist/release"
NAMES = [
    "update",
    "operator<<(std::ostream&, Vec<3, float> const&)",
    "(anonymous namespace)::step(int)",
    "(anonymous namespace)::step(long)",
    "größe",
    "lib x.so+0x1a40",
    "lib x.so+0x2b00",
]
FOR_EACH_SELECTION = pytest.mark.parametrize(
    "options", ["", "--cpu", "--cpu --inline --thread=100"]
)


@functools.cache
def create_mixed_profile() -> Path:
    """A profile with recursion, inlining, waits, several threads and unequal sample weights."""
    generator = random.Random(1)
    profile = Synthetic(wall=True, command="./game\nfn=x")
    for _ in range(400):
        stack = [Frame("main")]
        for name in generator.choices(NAMES, k=generator.randint(1, 6)):
            module = "/lib/lib x.so" if "+0x" in name else "/opt/game"
            stack.append(Frame(name, generator.randint(1, 9), module=module))
        if "+0x" not in stack[-1].name and generator.random() < 0.3:
            stack.append(Frame("dot", 4, "/src/vec.h", inlined=True))
        thread = generator.choice(["main", "# pool 1/2 3.0:", "new\nline", ""])
        profile.add_samples(stack, generator.uniform(5, 25), thread, samples=10)
        if generator.random() < 0.1:
            profile.add_wait(stack, generator.uniform(1, 50), "futex", thread)
    return profile.add_samples("[kernel]", 200, samples=0).save_profile()


def export_profile(name: str, options: str) -> Path:
    path = create_directory() / name
    get_report("--format", name, "-o", path, *options.split(), create_mixed_profile())
    return path


def assert_percentages_match_report(percentages: Percentages, options: str) -> None:
    rows = get_report_json(*options.split(), create_mixed_profile())["functions"]
    assert set(percentages) == {row["name"] for row in rows}
    for row in rows:
        expected = (row["self_percent"], row["total_percent"])
        assert percentages[row["name"]] == pytest.approx(expected, abs=0.3), row["name"]


def compute_percentages(stacks: Iterable[tuple[Sequence[str], int]]) -> Percentages:
    self_values: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for stack, weight in stacks:
        self_values[stack[-1]] += weight
        total.update(dict.fromkeys(stack, weight))
    one_percent = sum(self_values.values()) / 100
    return {name: (self_values[name] / one_percent, total[name] / one_percent) for name in total}


def run_pprof(*arguments: Any) -> str:
    return run_command(
        "go", "tool", "pprof", *arguments, env={"CGO_ENABLED": "0"}, timeout=600
    ).stdout


@pytest.mark.extended
@FOR_EACH_SELECTION
def test_pprof_percentages(options: str) -> None:
    path = export_profile("pprof", options)
    assert b"nanoseconds" in gzip.decompress(path.read_bytes())
    listing = run_pprof("-top", "-nodefraction=0", path)
    rows = re.findall(r"^ *\S+ +(\S+)% +\S+% +\S+ +(\S+)%  (.*?)(?: \(inline\))?$", listing, re.M)
    percentages = {
        name: (float(self_values), float(total))
        for self_values, total, name in rows
        if self_values != "flat"
    }
    assert_percentages_match_report(percentages, options)
    assert "File: game" in listing


@pytest.mark.extended
def test_pprof_spans_multiple_gzip_batches(directory: Path) -> None:
    profile = Synthetic()
    for leaf in range(3000):
        profile.add_samples([*["main"] * 299, f"f{leaf}"], 1, "x" * (1 + leaf % 9))
    get_report(
        "--format=pprof",
        "-o",
        directory / "pprof",
        profile.add_random_samples(200_000).save_profile(),
    )
    first_member = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    assert len(first_member.decompress((directory / "pprof").read_bytes())) > 5 << 20
    assert first_member.eof and not first_member.unused_data
    assert "of 203000 total" in run_pprof("-top", "-sample_index=samples", directory / "pprof")


@pytest.mark.extended
def test_pprof_names_the_interpreter_of_a_script(directory: Path) -> None:
    evaluate = Frame("_PyEval_EvalFrameDefault", module="/usr/bin/python3", role=INTERPRETER)
    script = Frame("work", file="/srv/app.py", module="/srv/app.py", role=SCRIPT)
    profile = Synthetic().add_samples([evaluate, script], 90)
    profile.add_samples([Frame("main", module="/bin/sh")], 10, "sh")
    get_report("--format=pprof", "-o", directory / "pprof", profile.save_profile())
    assert "File: python3\n" in run_pprof("-top", directory / "pprof")


@pytest.mark.extended
def test_pprof_has_lines_and_labels() -> None:
    path = export_profile("pprof", "--inline")
    assert "dot /src/vec.h:4" in run_pprof("-top", "-lines", path)
    tags = run_pprof("-tags", path)
    assert all(word in tags for word in ("thread", "new\\x0aline", "blocked", "futex"))


@pytest.mark.extended
@FOR_EACH_SELECTION
def test_callgrind_percentages(options: str) -> None:
    path = export_profile("callgrind", options)
    columns = []
    for inclusive in ("no", "yes"):
        flags = ["--auto=no", "--threshold=100", f"--inclusive={inclusive}"]
        result = run_command("callgrind_annotate", *flags, path)
        assert result.stderr == ""
        rows = re.findall(r"^ *[\d,]+ \( *([\d.]+)%\) +[^:\n]+:(.*) \[\S.*\]$", result.stdout, re.M)
        columns.append({name: float(percent) for percent, name in rows})
    self_values, total = columns
    assert_percentages_match_report(
        {name: (self_values.get(name, 0), total[name]) for name in total}, options
    )


def compute_speedscope_percentages(document: Any) -> Percentages:
    names = [frame["name"] for frame in document["shared"]["frames"]]
    for thread in document["profiles"]:
        assert len(thread["samples"]) == len(thread["weights"])
        assert sum(thread["weights"]) == thread["endValue"]
    return compute_percentages(
        ([names[frame] for frame in stack], weight)
        for thread in document["profiles"]
        for stack, weight in zip(thread["samples"], thread["weights"])
    )


@FOR_EACH_SELECTION
def test_speedscope_percentages(options: str) -> None:
    document = json.loads(export_profile("speedscope", options).read_text())
    assert_percentages_match_report(compute_speedscope_percentages(document), options)


def test_speedscope_preserves_time_order_below_sample_limit() -> None:
    profile = Synthetic().add_samples("a", 1).add_samples("b", 2).add_samples("a", 3)
    thread = json.loads(get_report("--format=speedscope", profile.save_profile()))["profiles"][0]
    assert thread["weights"] == [1e6, 2e6, 3e6]
    thread = json.loads(
        get_report("--format=speedscope", profile.add_samples("b", 5e5).save_profile())
    )["profiles"][0]
    assert thread["weights"] == [500002e6, 4e6]


def test_speedscope_counts_waits_toward_sample_limit() -> None:
    profile = Synthetic().add_flag(WITH_WALL).add_samples("a", 499_998)
    profile.add_wait("b", 1, "read").add_samples("a", 1).add_wait("b", 1, "read")
    thread = json.loads(get_report("--format=speedscope", profile.save_profile()))["profiles"][0]
    assert thread["weights"] == [499_999e6, 2e6]


def test_speedscope_groups_large_profile_by_thread_and_stack() -> None:
    generator = random.Random(2)
    profile = Synthetic().add_flag(WITH_WALL)
    expected: Counter[tuple[str, ...]] = Counter()
    for _ in range(600):
        thread = generator.choice("xyz")
        names = generator.choices("abc", k=generator.randint(1, 5))
        stack = [Frame(name, generator.randint(1, 2)) for name in names]
        profile.add_samples(stack, 900, thread).add_wait(stack, 7, "read", thread)
        expected[(thread, *names)] += 907
    document = json.loads(get_report("--format=speedscope", profile.save_profile()))
    frame_names = [frame["name"] for frame in document["shared"]["frames"]]
    actual = [
        ((thread["name"][0], *(frame_names[index] for index in indexes)), weight // 10**6)
        for thread in document["profiles"]
        for indexes, weight in zip(thread["samples"], thread["weights"])
    ]
    assert sorted(actual) == sorted(expected.items())


@pytest.mark.extended
def test_pprof_merges_threads_with_same_name(directory: Path) -> None:
    path = Synthetic().add_samples("a", 30, "pool").add_samples("a", 10, "main").save_profile()
    get_report("--format=pprof", "-o", directory / "pprof", path, path)
    samples = re.findall(
        r"^ +(\d+) +\d+: .*\n +thread:\[(\w+)", run_pprof("-raw", directory / "pprof"), re.M
    )
    assert sorted(samples) == [("20", "main"), ("60", "pool")]


def get_speedscope_file(name: str) -> Path:
    path = SPEEDSCOPE_DIRECTORY / name
    assert path.exists(), f"{path} does not exist; make test-all installs it with npm"
    return path


@pytest.mark.extended
def test_speedscope_export_matches_schema() -> None:
    schema = json.loads(get_speedscope_file("file-format-schema.json").read_text())
    # Imported here, so that collection does not require the package.
    validator = importlib.import_module("jsonschema").Draft7Validator(schema)
    assert not validator.is_valid({"profiles": []})
    validator.validate(json.loads(export_profile("speedscope", "").read_text()))


@FOR_EACH_SELECTION
def test_perf_script_follows_firefox_profiler_grammar(options: str) -> None:
    """Firefox Profiler is not packaged, so this checks a strict subset of what it accepts.

    Its importer treats a line that starts with # as a comment, and a file that starts with { as
    JSON. It reads the last "NUMBER:" of a header as the time, and the integers before that as the
    IDs. It drops a frame whose name starts with "(" or whose module contains whitespace, and
    strips one +0x suffix from the name. Every record has the same weight.
    """
    *records, remainder = export_profile("perf-script", options).read_text().split("\n\n")
    assert remainder == ""
    stacks, thread_names = [], set()
    for record in records:
        header, *frames = record.split("\n")
        header_match = re.fullmatch(
            r"([^\s#{].*) 100/10\d \d+\.\d{6}: 1000000 (?:cpu|wall)-clock:", header
        )
        assert header_match and frames, record
        thread_names.add(header_match[1])
        stack = []
        for frame in reversed(frames):
            match = re.fullmatch(r"\t *[0-9a-f]+ ([^\s(].*)\+0x[0-9a-f]+ \([^\s()]*\)", frame)
            assert match, frame
            stack.append(match[1].removeprefix("::"))
        stacks.append((stack, 1))
    if "--thread" not in options:
        assert len(thread_names) == 4 and {"main", "_# pool 1/2 3.0:"} < thread_names
    assert_percentages_match_report(compute_percentages(stacks), options)
    rows = get_report_json(*options.split(), create_mixed_profile())["functions"]
    total_seconds = sum(row["self_seconds"] for row in rows)
    assert len(records) == pytest.approx(total_seconds * 1000, abs=1)


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    with launch_chromium() as new_page:
        yield new_page


def import_into_speedscope(page: Page, path: Path) -> Any:
    """Loads `path` in the speedscope application, and returns the JSON that it saves."""
    loader = path.with_name("loader.js")
    encoded = base64.b64encode(path.read_bytes()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('{path.name}', '{encoded}')")
    page.open_file(get_speedscope_file("index.html"), fragment=f"#localProfilePath={loader}")
    # Ctrl+S does nothing until the import finishes. It then passes a Blob to createObjectURL.
    script = """new Promise(resolve => {
        HTMLAnchorElement.prototype.click = () => {};
        URL.createObjectURL = blob => { clearInterval(timer); resolve(blob.text()); };
        const event = { key: "s", ctrlKey: true, bubbles: true };
        const timer = setInterval(
            () => document.dispatchEvent(new KeyboardEvent("keydown", event)), 100);
    })"""
    return json.loads(page.evaluate_script(script))


@pytest.mark.extended
@pytest.mark.parametrize("export, ms_per_unit", [("perf-script", 1000), ("chrome", 0.001)])
def test_speedscope_imports_timeline(page: Page, export: str, ms_per_unit: float) -> None:
    """The profile has no idle time, because speedscope derives weights from timestamp gaps."""
    profile = Synthetic()
    expected: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for thread in ("main", "pool worker"):
        for index, name in enumerate(NAMES, 1):
            module = "/lib/lib x.so" if "+0x" in name else "/opt/game"
            profile.add_samples([Frame("main"), Frame(name, module=module)], 100 * index, thread)
            expected[thread, ("main", name)] = 100 * index
    path = create_directory() / export
    get_report("--format", export, "-o", path, profile.save_profile())
    document = import_into_speedscope(page, path)
    names = [frame["name"].removeprefix("::") for frame in document["shared"]["frames"]]
    actual: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
    for imported in document["profiles"]:
        thread = re.sub(r"^game \(pid 100\), | pid: 100 tid: .*| \(tid .*", "", imported["name"])
        stack: list[str] = []
        previous_time = 0.0
        for event in imported["events"]:
            if stack and event["at"] > previous_time:
                actual[thread, tuple(stack)] += ms_per_unit * (event["at"] - previous_time)
            previous_time = event["at"]
            stack = [*stack, names[event["frame"]]] if event["type"] == "O" else stack[:-1]
    assert actual == pytest.approx(expected, abs=1)


@FOR_EACH_SELECTION
def test_folded_percentages(options: str) -> None:
    assert_percentages_match_report(
        compute_percentages(get_folded_stacks(*options.split(), create_mixed_profile())), options
    )
