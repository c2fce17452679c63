"""Script frames of Lua and LuaJIT."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from support.luas import (
    PUC_RUNTIMES,
    RUNTIMES,
    build_host,
    copy_script,
    create_unknown_build,
    get_source_directory,
)
from support.profiles import get_folded_stacks, get_report, get_report_json, record_profile
from support.programs import (
    ROOT,
    Argument,
    build_target,
    create_directory,
    run_command,
    run_csamp,
    start_process,
)
from support.ticker import FAST_RATE, Recording, assert_recordings_match, parse_target_metrics

pytestmark = pytest.mark.extended

COMMANDS = [*RUNTIMES, "luajit -joff"]
MAIN = "<main chunk>"
# self_timing.lua runs for ten units. At FAST_RATE, four standard errors are then under 3 points.
UNIT_SECONDS = 0.12


def find_line(script: Path, text: str) -> int:
    return next(i for i, line in enumerate(script.read_text().splitlines(), 1) if text in line)


def get_script_stacks(profile: Path, *native_names: str) -> Counter[tuple[str, ...]]:
    """Returns the weight of each stack, reduced to its Lua functions and `native_names`.
    Recursive calls count as one.
    """
    rows = get_report_json(profile)["functions"]
    names = {row["name"] for row in rows if re.search(r"\.lua$|^\[string\]$", row["file"] or "")}
    names |= {"[truncated]", *native_names}
    stacks: Counter[tuple[str, ...]] = Counter()
    for stack, weight in get_folded_stacks(profile):
        stacks[tuple(name for name, _ in groupby(stack) if name in names)] += weight
    return stacks


def get_hottest_line(profile: Path, function: str) -> int:
    return int(get_report_json(profile, "--function", function)["lines"][0]["line"])


@pytest.mark.parametrize("command", COMMANDS)
def test_stacks_match_self_timing_program(command: str) -> None:
    script = copy_script("self_timing.lua")
    recordings: list[Recording] = []

    def record() -> Recording:
        profile, result = record_profile(*command.split(), script, UNIT_SECONDS, options=FAST_RATE)
        recordings.append((profile, parse_target_metrics(result.stdout)))
        return recordings[-1]

    assert_recordings_match(record)
    profile, expected = recordings[0]
    rows = {row["name"]: row for row in get_report_json(profile)["functions"]}
    assert rows["compute_sum"]["file"] == str(script)

    def get_name(text: str) -> str:
        return f"{script.name}:{find_line(script, text)}"

    callees = {
        "run_recursion": ["compute_fibonacci"],
        "sort_records": [get_name("-- comparator")],
        "run_coroutine": [get_name("-- coroutine body"), "produce_values"],
        "run_protected": ["join_words"],
    }
    paths = [
        (MAIN, "measure", get_name(f'measure("{name}"'), name, *callees.get(name, []))
        for name in expected
    ]
    stacks = get_script_stacks(profile)
    assert set(paths) <= set(stacks)
    valid_stacks = {path[:depth] for path in paths for depth in range(len(path) + 1)}
    assert sum(stacks[stack] for stack in valid_stacks) >= 0.99 * stacks.total(), stacks

    assert get_hottest_line(profile, "run_recursion") == find_line(script, "compute_fibonacci(20)")
    if command != "luajit":  # a trace has no snapshot at each line
        assert get_hottest_line(profile, "compute_sum") == find_line(script, "hot line")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_functions_have_the_names_that_their_callers_use(runtime: str) -> None:
    script = copy_script("names.lua")
    profile, _ = record_profile(runtime, script)
    expected = {
        match[1].replace("?", f"names.lua:{number}")
        for number, line in enumerate(script.read_text().splitlines(), 1)
        if (match := re.search(r"-- expect (\S+)$", line))
    }
    callers = {stack[-2] for stack in get_script_stacks(profile) if stack[-1:] == ("spin",)}
    assert callers == {*expected, MAIN}
    assert "[string]" in {row["file"] for row in get_report_json(profile)["functions"]}
    assert "private" not in get_report(profile, "--format", "json")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_reused_prototype_address_never_keeps_old_file(runtime: str) -> None:
    profile, _ = record_profile(runtime, copy_script("reloaded.lua"))
    for caller, file in (("run_first", "one.lua"), ("run_second", "two.lua")):
        rows = get_report_json(profile, "--focus", caller)["functions"]
        assert {row["file"] for row in rows} & {"one.lua", "two.lua"} == {file}


def assert_threads_have_interleaved_stacks(host: Path) -> None:
    script = copy_script("embedded.lua")
    profile, _ = record_profile(host, script)
    physics, audio, physics_root, audio_root = (
        f"embedded.lua:{find_line(script, text)}"
        for text in (
            "  call_from_c(",
            "coroutine.wrap",
            "function run_physics",
            "function run_audio",
        )
    )
    stacks = get_script_stacks(profile, "run_script", "call_from_c")
    assert {stack for stack, _ in stacks.most_common(2)} == {
        ("run_script", physics_root, "step_physics", "call_from_c", physics, "spin"),
        ("run_script", audio_root, "mix_audio", audio, "call_from_c", audio, "spin"),
    }


STRIPPED: list[Argument] = [
    "-s",
    "-Wl,--export-dynamic-symbol=run_script,--export-dynamic-symbol=call_from_c",
]


@pytest.mark.parametrize("is_static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_embedded_interpreter(runtime: str, is_static: bool) -> None:
    assert_threads_have_interleaved_stacks(build_host("host.c", runtime, is_static, STRIPPED))


@pytest.mark.parametrize(
    "runtime, compiler, flags",
    [("lua5.4", "gcc", "-O0 -no-pie -fno-pie"), ("lua5.1", "clang-22", "-O0")],
)
def test_other_builds_of_the_interpreter(runtime: str, compiler: str, flags: str) -> None:
    directory = get_source_directory(runtime)
    sources = [path for path in directory.glob("l*.c") if path.name not in ("lua.c", "luac.c")]
    options: list[Argument] = ["-std=gnu23", "-g0", "-w", f"-I{directory}", *flags.split()]
    host = build_target("lua/host.c", [*options, *STRIPPED, *sources, "-lm"], compiler)
    assert_threads_have_interleaved_stacks(host)


def test_trace_shows_its_inlined_functions() -> None:
    script = copy_script("inlined.lua")
    profile, _ = record_profile("luajit", script)
    stacks = get_script_stacks(profile)
    assert stacks[MAIN, "run_loop", "add_wave", "compute_wave"] > 0.7 * stacks.total(), stacks


@pytest.mark.parametrize(
    "runtime, body",
    [
        ("luajit", "while true do end"),
        ("luajit", "ffi.C.poll(nil, 0, -1)"),
        ("luajit", "for i = 1, 2000 do ffi.C.poll(nil, 0, -math.floor(i / 1000)) end"),
        *((runtime, "io.read()") for runtime in RUNTIMES),
    ],
)
def test_attach_finds_running_or_blocked_function(runtime: str, body: str) -> None:
    directory = create_directory()
    (directory / "server.lua").write_text(
        f"""
        local ffi = jit and require "ffi"
        if ffi then ffi.cdef "int poll(void *, long, int);" end
        local function serve() {body} end
        print() io.stdout:flush()
        serve()"""
    )
    with start_process(runtime, directory / "server.lua") as process:
        assert process.stdout and process.stdout.readline()
        result = run_csamp("-p", process.pid, "-d", 0.2, "--wall", cwd=directory, user=[])
    assert result.returncode == 0, result.stderr
    assert get_script_stacks(directory / "profile").most_common(1)[0][0] == (MAIN, "serve")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_deep_recursion_is_complete(runtime: str) -> None:
    source = """
        local function spin() while os.clock() < 0.25 do for _ = 1, 10000 do end end end
        local function recurse(depth) if depth == 1 then spin() else recurse(depth - 1) end end
        recurse(3000)"""
    profile, _ = record_profile(runtime, "-e", source)
    stacks = get_folded_stacks(profile)
    assert {stack.count("recurse") for stack, _ in stacks if "spin" in stack} == {3000}


@pytest.mark.parametrize("runtime, name", [("lua5.4", "Lua 5.9"), ("luajit", "LuaJIT")])
def test_unknown_build_gives_native_stacks_and_one_note(runtime: str, name: str) -> None:
    profile, _ = record_profile(create_unknown_build(runtime), copy_script("self_timing.lua"), 0.01)
    (note,) = [note for note in get_report_json(profile)["notes"] if "native frames" in note]
    assert name in note
    assert set(get_script_stacks(profile)) <= {(), ("[truncated]",)}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_layout_matches_headers(runtime: str) -> None:
    directory = get_source_directory(runtime)
    flags: list[Argument] = ["-std=gnu23", "-O0", "-isystem", directory]
    if runtime in PUC_RUNTIMES:
        flags += [directory / "lopcodes.c", ROOT / "sampler/script/lua/puc_layout.c"]
    kind = "puc" if runtime in PUC_RUNTIMES else "luajit"
    assert run_command(build_target(f"lua/check_{kind}_layout.c", flags)).stdout == ""
