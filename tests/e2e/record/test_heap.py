"""`csamp run --heap` and --page-faults, against the amounts that the targets planted."""

import math
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
from support import heaptrack
from support.daemons import has_exited, list_window_files, run_ctl
from support.heaptrack import MEAN_GAP_BYTES
from support.marks import mark_extended_except, needs_root
from support.profiles import get_folded_stacks, get_report, get_report_json, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    assert_refused,
    build_target,
    create_directory,
    get_program,
    run_command,
    run_csamp,
    start_process,
)
from support.ticker import Process, finish_process, send_start_byte, wait_until

ALLOCATOR_FLAGS: dict[str, list[str]] = {
    "glibc": [],
    "jemalloc": ["-Wl,--no-as-needed", "-l:libjemalloc.so.2"],
    "tcmalloc": ["-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"],
}
SAMPLED_BYTES = 16 << 20  # of each block in transparency.c
# This is over five standard errors of each planted amount: 1.6% for 2 GiB of small blocks, and 1.9%
# for the leak of 1 GiB, whose 4,096 blocks give 1,612 samples.
TOLERANCE = 0.1
EXACT_LIMIT_BYTES = 100 << 20  # smaller amounts are planted as blocks that are always sampled


def build_memory_target(name: str, *flags: Argument) -> Path:
    return build_target(f"memory/{name}", flags)


def record_heap(*command: Argument, options: Sequence[Argument] = ()) -> tuple[Path, str]:
    """Returns the profile and the target's output, and asserts that there was no warning."""
    profile, result = record_profile(*command, options=["--heap", *options])
    assert "the heap of" not in result.stderr
    return profile, result.stdout


def get_functions(*arguments: Argument) -> dict[str, Any]:
    return {row["name"]: row for row in get_report_json("--top", 0, *arguments)["functions"]}


def get_live_names(*profiles: Path) -> dict[str, int]:
    """Maps each of transparency.c's named allocators to its live bytes, if it has any."""
    functions = get_functions("--heap", *profiles)
    names = functions.keys() & {"leak_early", "leak_late", "allocate_temporary"}
    return {name: size for name in names if (size := functions[name]["total_live_bytes"])}


def assert_planted_bytes(profile: Path, output: str) -> None:
    functions = get_functions("--heap", profile)
    rows = [line.split() for line in output.splitlines()]
    assert rows
    for name, *amounts in rows:
        for key, expected in zip(["total_allocated_bytes", "total_live_bytes"], map(int, amounts)):
            tolerance = TOLERANCE * expected if expected > EXACT_LIMIT_BYTES else 0
            actual = functions.get(name, {}).get(key, 0)
            assert abs(actual - expected) <= tolerance, (name, key, actual, expected)


@pytest.mark.parametrize("allocator", mark_extended_except(ALLOCATOR_FLAGS, "glibc"))
def test_each_allocation_function_is_counted_once(allocator: str) -> None:
    target = build_memory_target("allocators.c", *ALLOCATOR_FLAGS[allocator])
    assert_planted_bytes(*record_heap(target, "functions"))


@pytest.mark.extended
@pytest.mark.parametrize("allocator", ALLOCATOR_FLAGS)
def test_each_form_of_new_is_counted_once(allocator: str) -> None:
    target = build_memory_target("operators.cpp", *ALLOCATOR_FLAGS[allocator])
    assert_planted_bytes(*record_heap(target))


@pytest.mark.parametrize("allocator", mark_extended_except(ALLOCATOR_FLAGS, "glibc"))
def test_leak_is_found_among_frees(allocator: str) -> None:
    target = build_memory_target("allocators.c", *ALLOCATOR_FLAGS[allocator])
    assert_planted_bytes(*record_heap(target, "leak"))


@pytest.mark.extended
def test_thinned_loop_keeps_its_total_peak_and_last_block() -> None:
    profile, output = record_heap(build_memory_target("allocators.c"), "churn")
    assert_planted_bytes(profile, output)
    report = get_report_json("--heap", profile)
    assert report["samples"] < 100_000
    assert 40 << 20 <= report["peak_bytes"] <= 2 * (40 << 20) + 4 * MEAN_GAP_BYTES


def test_leak_is_not_charged_to_a_loop_that_shares_its_wrapper() -> None:
    profile, _ = record_heap(build_memory_target("allocators.c"), "shared")
    functions = get_functions("--heap-live", profile)
    # Of its 128 blocks, two may take the loop's stack.
    assert 126 * (8 << 20) <= functions["leak_same_size"]["total_live_bytes"] < 129 * (8 << 20)
    assert functions["leak_other_size"]["total_live_bytes"] == 32 << 20


@pytest.mark.extended
def test_script_leak_is_not_charged_to_a_loop_beside_it() -> None:
    script = (
        "import os\n"
        "def churn(): return bytes(64 << 20)\n"
        "def leak(): return bytes(64 << 20)\n"
        "kept = []\n"
        "for _ in range(40):\n"
        "    for _ in range(200): churn()\n"
        "    kept.append(leak())\n"
        "os._exit(0)\n"
    )
    profile, _ = record_heap("/usr/bin/python3", "-c", script)
    live_bytes = get_functions("--heap-live", profile)["leak"]["total_live_bytes"]
    assert live_bytes == pytest.approx(40 * (64 << 20), rel=TOLERANCE)


@pytest.mark.parametrize(
    "options", mark_extended_except(["--quiet", "--frames", "--engine=perf"], "--quiet")
)
def test_threads_forks_and_exec_are_followed(options: str) -> None:
    profile, output = record_heap(build_memory_target("allocators.c"), "tree", options=[options])
    assert_planted_bytes(profile, output)
    assert "leak_in_thread" in get_functions("--heap", "--thread", "worker", profile)


@needs_root
@pytest.mark.extended
def test_target_in_a_pid_namespace_is_followed() -> None:
    target = build_memory_target("allocators.c")
    command: list[Argument] = ["unshare", "--pid", "--fork", target, "tree"]
    profile, result = record_profile(*command, options=["--heap"], ordinary=False)
    assert_planted_bytes(profile, result.stdout)
    assert "leak_in_thread" in get_functions("--heap", "--thread", "worker", profile)


def test_deep_and_coroutine_stacks_are_complete() -> None:
    profile, _ = record_heap(build_memory_target("allocators.c"), "stacks")
    stacks = {stack[-1]: stack for stack, _ in get_folded_stacks("--heap", profile)}
    assert stacks["leak_on_deep_stack"][0] == "_start"
    assert stacks["leak_on_deep_stack"].count("descend") == 101
    assert stacks["leak_in_coroutine"][-2] == "run_coroutine"


@pytest.mark.extended
def test_script_frames_survive_epochs() -> None:
    script = create_directory() / "leak.py"
    script.write_text(
        "import time\n"
        "def load(): return bytes(64 << 20)\n"
        "def drop(): bytes(32 << 20)\n"
        "kept = load(); drop(); time.sleep(0.6)\n"
        "import os; os._exit(0)\n"
    )
    whole = get_functions("--heap", record_heap("/usr/bin/python3", script)[0])
    assert whole["drop"]["total_allocated_bytes"] == pytest.approx(32 << 20, rel=TOLERANCE)
    assert whole["drop"]["total_live_bytes"] <= 4 * MEAN_GAP_BYTES
    profile, _ = record_heap("/usr/bin/python3", script, options=["--keep-last", 0.1])
    live_bytes = get_functions("--heap-live", profile)["load"]["total_live_bytes"]
    assert live_bytes == pytest.approx(64 << 20, rel=TOLERANCE)


@pytest.mark.extended
def test_library_is_named_after_dlclose_and_its_new_still_throws() -> None:
    plugin = build_memory_target("operators.cpp", "-shared", "-fPIC")
    assert_planted_bytes(*record_heap(build_memory_target("transparency.c"), "plugin", plugin))


@pytest.mark.extended
def test_plugin_of_a_c_program_keeps_its_own_operator_new() -> None:
    source = create_directory() / "plugin.cpp"
    source.write_text(
        "static int pool;\nint *volatile object;\n"
        "void *operator new(unsigned long) { return &pool; }\n"
        'extern "C" int run_plugin() { object = new int; return object != &pool; }\n'
    )
    run_command("g++", "-shared", "-fPIC", "-o", source.with_suffix(".so"), source)
    record_heap(build_memory_target("transparency.c"), "plugin", source.with_suffix(".so"))


def test_signal_handler_may_interrupt_the_hook() -> None:
    profile, output = record_heap(build_memory_target("transparency.c"), "signals")
    functions = get_functions("--heap", profile)
    assert functions["handle_alarm"]["total_allocated_bytes"] == int(output)
    assert functions["map_and_unmap"]["total_live_bytes"] == 0


def test_hook_has_no_cancellation_point_and_keeps_no_descriptor() -> None:
    profile, _ = record_heap(build_memory_target("transparency.c"), "cancel")
    assert "allocate_while_cancelled" in get_functions("--heap", profile)


def test_stack_copy_does_not_cross_revoked_pages() -> None:
    profile, _ = record_heap(build_memory_target("transparency.c"), "coroutine")
    functions = get_functions("--heap", profile)
    assert functions["map_and_unmap"]["total_allocated_bytes"] == 2 * SAMPLED_BYTES


@pytest.mark.extended
@pytest.mark.parametrize("flags", ["-fsanitize=address", "musl-gcc"])
def test_unusual_runtime_still_runs(flags: str) -> None:
    source = create_directory() / "hello.c"
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        'int main(void) { void *block = malloc(1 << 24); puts("hello"); free(block); }\n'
    )
    compiler = [flags] if flags == "musl-gcc" else ["gcc", flags]
    run_command(*compiler, "-o", source.with_suffix(""), source)
    profile, output = record_heap(source.with_suffix(""))
    assert output == "hello\n"
    assert get_functions("--heap", profile)["main"]["total_allocated_bytes"] >= 1 << 24


def send_commands(process: Process, letters: str) -> tuple[int, int]:
    """Has transparency.c run `letters`. Returns its PID and that of the recorder."""
    assert process.stdin and process.stdout
    process.stdin.write(letters)
    process.stdin.flush()
    pid, recorder_pid = [process.stdout.readline() for _ in letters][-1].split()
    return int(pid), int(recorder_pid)


def get_commands_line(*options: Argument) -> list[Argument]:
    target = build_memory_target("transparency.c")
    return [*AS_ORDINARY_USER, get_program("csamp"), "run", "--heap", *options, target, "commands"]


@pytest.mark.extended
def test_full_ring_loses_samples_but_no_frees() -> None:
    directory = create_directory()
    with start_process(*get_commands_line("--engine", "perf"), cwd=directory) as process:
        _, recorder_pid = send_commands(process, "et")
        os.kill(recorder_pid, signal.SIGSTOP)
        try:
            send_commands(process, "ou")
        finally:
            os.kill(recorder_pid, signal.SIGCONT)
        _, errors = finish_process(process)
    assert "samples were lost" in errors and "frees were lost" not in errors
    assert get_live_names(directory / "profile") == {"leak_early": SAMPLED_BYTES}
    assert get_report_json("--heap", directory / "profile")["live_bytes"] < 2 * SAMPLED_BYTES


def test_target_continues_after_csamp_is_killed() -> None:
    with start_process(*get_commands_line("--engine", "perf"), cwd=create_directory()) as process:
        _, recorder_pid = send_commands(process, "e")
        os.kill(recorder_pid, signal.SIGKILL)
        wait_until(lambda: has_exited(recorder_pid), "the recorder exits")
        assert send_commands(process, "ocl")[1] != recorder_pid


@pytest.mark.extended
def test_damaged_ring_keeps_earlier_samples() -> None:
    directory = create_directory()
    with start_process(*get_commands_line(), cwd=directory) as process:
        send_commands(process, "edl")
        assert "it overwrote the memory" in finish_process(process)[1]
    assert get_live_names(directory / "profile") == {"leak_early": SAMPLED_BYTES}


@pytest.mark.extended
def test_each_window_has_the_whole_live_heap() -> None:
    directory = create_directory()
    with start_process(*get_commands_line("--every", 0.2), cwd=directory) as process:
        send_commands(process, "et")
        window_count = len(list_window_files(directory)) + 3
        wait_until(lambda: len(list_window_files(directory)) >= window_count, "three rotations")
        send_commands(process, "ul")
        finish_process(process)
    windows = list_window_files(directory)
    expected = {"leak_early": SAMPLED_BYTES, "leak_late": SAMPLED_BYTES}
    assert get_live_names(*windows) == expected
    assert get_functions("--heap", *windows)["leak_early"]["total_allocated_bytes"] == SAMPLED_BYTES
    carried = get_functions("--heap-live", windows[window_count - 1])
    assert carried["leak_early"]["total_live_bytes"] == SAMPLED_BYTES
    assert carried["allocate_temporary"]["total_live_bytes"] == SAMPLED_BYTES


def test_paused_recording_has_only_later_allocations() -> None:
    directory = create_directory()
    with start_process(*get_commands_line("--paused"), cwd=directory) as process:
        pid, _ = send_commands(process, "e")
        run_ctl(pid, "start")
        send_commands(process, "l")
        finish_process(process)
    assert get_live_names(directory / "profile") == {"leak_late": SAMPLED_BYTES}


@pytest.mark.extended
def test_program_without_the_hook_gets_a_warning() -> None:
    target = build_memory_target("allocators.c", "-static")
    _, result = record_profile(target, "child", options=["--heap"])
    assert "the heap of allocators" in result.stderr and "static" in result.stderr
    busy = (
        "import time\n"
        "for seconds in 0.1, 0.18:\n"
        "    while time.process_time() < seconds: pass\n"
        "    time.sleep(0.3)\n"
    )
    _, result = record_profile("env", "-i", "/usr/bin/python3", "-c", busy, options=["--heap"])
    assert "the heap of python3" in result.stderr


@pytest.mark.extended
def test_allocator_in_the_executable_gets_a_warning() -> None:
    source = create_directory() / "private.c"
    source.write_text(
        "void *__libc_malloc(unsigned long size);\n"
        "void *malloc(unsigned long size) { return __libc_malloc(size); }\nint main(void) {}\n"
    )
    run_command("gcc", "-o", source.with_suffix(""), source)
    _, result = record_profile(source.with_suffix(""), options=["--heap"])
    assert "its executable defines malloc" in result.stderr


def test_unusable_options_are_refused() -> None:
    directory = create_directory()
    assert_refused(run_csamp("-p", os.getpid(), "--heap", cwd=directory), "--heap requires `run`")
    for option in "--heap", "--page-faults":
        assert_refused(run_csamp("run", "--classic", option, "true", cwd=directory), option)


@pytest.mark.extended
@pytest.mark.parametrize("program", heaptrack.PROGRAMS)
def test_top_sites_agree_with_heaptrack(program: str, monkeypatch: pytest.MonkeyPatch) -> None:
    run_count, sigma_limit = 6, 6
    command = heaptrack.get_command(program, 2)
    expected = heaptrack.record_heaptrack_sites(*command)
    for name, value in heaptrack.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    repeat = f'for run in $(seq {run_count}); do "$@"; done'
    sampled = heaptrack.read_sampled_sites(record_heap("sh", "-c", repeat, "sh", *command)[0])
    assert sampled.total() == pytest.approx(run_count * expected.total(), rel=0.2)
    for site, _ in expected.most_common(10) + sampled.most_common(10):
        expected_samples = run_count * expected[site] / MEAN_GAP_BYTES
        # The square root of a Poisson count has a standard error of one half.
        difference = math.sqrt(sampled[site] / MEAN_GAP_BYTES) - math.sqrt(expected_samples)
        assert abs(difference) <= sigma_limit / 2, (site, sampled[site], expected[site])


def assert_planted_faults(profile: Path, output: str) -> None:
    functions = get_functions("--page-faults", profile)
    rows = [line.split() for line in output.splitlines()]
    assert len(rows) == 3
    for name, expected, _ in rows:
        assert functions[name]["total_faults"] == pytest.approx(int(expected), rel=0.2), name


@pytest.mark.extended
@pytest.mark.parametrize("engine", ["ptrace", "perf"])
def test_page_faults_under_run(engine: str) -> None:
    target = build_memory_target("allocators.c")
    command: list[Argument] = ["sh", "-c", 'sleep 0.1; exec "$0" touch', target]
    profile, result = record_profile(*command, options=["--page-faults"], engine=engine)
    assert_planted_faults(profile, result.stdout)


@pytest.mark.extended
@pytest.mark.parametrize(
    "command",
    [
        '"$0" read',
        "for i in $(seq 300); do env; done >/dev/null",
        '"$0" touch </dev/null >/dev/null; sleep 1.2; "$0" read',
    ],
    ids=["system calls", "short processes", "several flushes"],
)
def test_page_faults_add_up_to_the_kernels_count(command: str) -> None:
    script = f"{command}; read -r stat </proc/$$/stat; echo $stat"
    target = build_memory_target("allocators.c")
    profile, result = record_profile("sh", "-c", script, target, options=["--page-faults"])
    expected = sum(map(int, result.stdout.split()[9:13]))  # minflt to cmajflt
    functions = get_functions("--page-faults", profile)
    # The shell's first faults precede the recording.
    assert sum(row["self_faults"] for row in functions.values()) == pytest.approx(expected, abs=500)
    assert "are [unsampled]" in get_report("--page-faults", profile)


@pytest.mark.extended
def test_page_faults_of_a_running_process() -> None:
    profile = create_directory() / "profile"
    command: list[Argument] = [build_memory_target("allocators.c"), "touch"]
    with start_process(*AS_ORDINARY_USER, *command) as target:
        name = Path(f"/proc/{target.pid}/comm")
        wait_until(lambda: name.read_text() == "allocators\n", "the target has started")
        options: list[Argument] = ["-p", target.pid, "--page-faults", "-o", profile]
        with start_process(*AS_ORDINARY_USER, get_program("csamp"), *options) as recorder:
            wait_until(profile.exists, "csamp has attached")
            send_start_byte(target)
            output, _ = finish_process(target)
            finish_process(recorder)
    assert_planted_faults(profile, output)
