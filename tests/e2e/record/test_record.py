"""What `csamp run` and `csamp -p` record, for each option and each kind of target."""

import re
import shutil
import struct
import time
from pathlib import Path
from typing import Optional

import pytest
from support.marks import mark_extended_except, needs_root
from support.profiles import (
    get_folded_stacks,
    get_report,
    get_seconds_by_function,
    get_total_seconds,
    record_profile,
)
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    run_command,
    run_csamp,
    start_process,
)
from support.ticker import (
    FAST_RATE,
    SPLIT_FUNCTIONS,
    Recording,
    assert_profile_matches,
    assert_recordings_match,
    attach_csamp,
    build_ticker_target,
    compute_share_tolerance,
    finish_process,
    get_sample_count,
    list_children,
    parse_target_metrics,
    read_cpu_seconds,
    read_number,
    read_status_field,
    send_start_byte,
    start_target,
    wait_until,
)

USERS = [pytest.param(AS_ORDINARY_USER, id="user"), pytest.param([], id="root", marks=needs_root)]
LAYOUTS = ["-no-pie", "-static", "-static-pie", "-Wl,-z,noseparate-code"]
PROCESS_SHAPES = ["thread", "child", "grandchild", "main_exits", "exec", "thread_exec"]


@pytest.mark.parametrize("user", USERS)
def test_launched_target_is_measured_accurately(user: list[str], engine: str) -> None:
    def record() -> Recording:
        profile = create_directory() / "profile"
        command: list[Argument] = ["--engine", engine, build_ticker_target("split"), "2.5cpu"]
        result = run_csamp("run", *command, cwd=profile.parent, user=user)
        assert result.returncode == 0, result.stderr
        reported_counts = re.findall(r"([\d,]+) samples", result.stderr)
        assert get_sample_count(profile) in [int(n.replace(",", "")) for n in reported_counts]
        return profile, parse_target_metrics(result.stdout)

    assert_recordings_match(record)


@pytest.mark.parametrize("user", USERS)
def test_attached_target_is_measured_accurately(user: list[str], engine: str) -> None:
    def record() -> Recording:
        directory = create_directory()
        with start_target(build_ticker_target("split"), "1cpu") as process:
            with attach_csamp(
                process.pid, directory, *FAST_RATE, "--engine", engine, user=user
            ) as recorder:
                output, _ = finish_process(process)
                finish_process(recorder)
        return directory / "profile", parse_target_metrics(output)

    assert_recordings_match(record)


@pytest.mark.parametrize("flag", mark_extended_except(LAYOUTS, "-static"))
def test_executable_layout_is_supported(flag: str, engine: str) -> None:
    def record() -> Recording:
        target = build_ticker_target("split", flag)
        profile, result = record_profile(target, "1cpu", options=FAST_RATE, engine=engine)
        return profile, parse_target_metrics(result.stdout)

    assert_recordings_match(record)


@pytest.mark.parametrize("hertz", mark_extended_except([100, 3000], 100))
def test_sample_count_matches_rate(hertz: int, directory: Path, engine: str) -> None:
    """Waits for a fixed CPU time, so that the number of ticks does not depend on the load."""
    start = time.monotonic()
    command: list[Argument] = [
        "run",
        "-F",
        hertz,
        "--engine",
        engine,
        build_ticker_target("split"),
        0,
    ]
    with start_process(
        *AS_ORDINARY_USER, get_program("csamp"), *command, cwd=directory
    ) as recorder:
        pid = read_number(recorder, "pid")
        send_start_byte(recorder)
        wait_until(lambda: read_cpu_seconds(pid) > 1.2, "the target has used 1.2 s of CPU", 60)
        expected_seconds = parse_target_metrics(finish_process(recorder)[0])
    profile, elapsed = directory / "profile", time.monotonic() - start
    assert (
        0.5 * hertz * sum(expected_seconds.values())
        < get_sample_count(profile)
        < 1.2 * hertz * elapsed
    )
    assert get_total_seconds(profile) == pytest.approx(sum(expected_seconds.values()), rel=0.1)


def test_duration_leaves_an_attached_target_running(directory: Path, engine: str) -> None:
    with start_target(build_ticker_target("split"), 0) as process:
        send_start_byte(process)
        result = run_csamp("-p", process.pid, "-d", 0.5, "--engine", engine, cwd=directory)
        assert result.returncode == 0, result.stderr
        assert process.poll() is None and read_status_field(process.pid, "TracerPid") == "0"
        finish_process(process)
    assert 0.05 < get_total_seconds(directory / "profile") < 0.56


def test_duration_writes_profile_then_waits_for_command(directory: Path, engine: str) -> None:
    options: list[Argument] = ["run", "-d", 0.3, "--engine", engine]
    command: list[Argument] = ["sh", "-c", '"$0" 0; exit 7', build_ticker_target("split")]
    with start_process(get_program("csamp"), *options, *command, cwd=directory) as recorder:
        pid = read_number(recorder, "pid")
        send_start_byte(recorder)
        wait_until(lambda: read_cpu_seconds(pid) > 0.8, "the target runs past the recording")
        assert recorder.poll() is None
        seconds = get_total_seconds(directory / "profile")
        finish_process(recorder, status=7)
    assert 0.03 < seconds == get_total_seconds(directory / "profile") < 0.35


@pytest.mark.extended
def test_delay_skips_start_of_command(engine: str) -> None:
    script = '"$0" 0.3; "$1" 1.2'
    command: list[Argument] = [
        "sh",
        "-c",
        script,
        build_ticker_target("in_kernel"),
        build_ticker_target("split"),
    ]
    profile, _ = record_profile(*command, options=["--delay", 1, "--engine", engine])
    seconds = get_seconds_by_function(profile)
    assert (
        "spin_half" in seconds
        and "spin_in_user_mode" not in seconds
        and sum(seconds.values()) < 0.9
    )


def test_exit_during_delay_preserves_status(directory: Path) -> None:
    assert run_csamp("run", "--delay", 600, "sh", "-c", "exit 7", cwd=directory).returncode == 7


@pytest.mark.extended
@pytest.mark.parametrize(
    "thread_count, functions", [(1, {"spin_in_worker"}), (2, {"spin_in_worker", "spin_in_main"})]
)
def test_tid_option_selects_threads(
    thread_count: int, functions: set[str], directory: Path, engine: str
) -> None:
    with start_process(
        *AS_ORDINARY_USER, build_ticker_target("named_threads"), "2cpu", "worker"
    ) as process:
        tids = [read_number(process, "pid") for _ in range(2)]
        options = [*FAST_RATE, *(f"--tid={tid}" for tid in tids[:thread_count])]
        with attach_csamp(process.pid, directory, *options, "--engine", engine) as recorder:
            expected_seconds = parse_target_metrics(finish_process(process)[0])
            finish_process(recorder)
    assert set(get_seconds_by_function(directory / "profile")) & set(expected_seconds) == functions
    assert_profile_matches(
        directory / "profile", {name: expected_seconds[name] for name in functions}
    )


def test_flat_records_no_callers(engine: str) -> None:
    target = build_ticker_target("split")

    def record_flat() -> Recording:
        flat, result = record_profile(target, "1cpu", options=["--flat", *FAST_RATE], engine=engine)
        assert {len(stack) for stack, _ in get_folded_stacks(flat)} == {1}
        return flat, parse_target_metrics(result.stdout)

    with_stacks, _ = record_profile(target, "0.2cpu", engine=engine)
    assert any(stack[-2:] == ["main", "spin_half"] for stack, _ in get_folded_stacks(with_stacks))
    assert_recordings_match(record_flat)


def test_granularity_aligns_addresses(engine: str) -> None:
    def record_addresses(*options: Argument) -> list[int]:
        profile, _ = record_profile(
            build_ticker_target("split"), 0.3, options=options, engine=engine
        )
        rows = re.findall(r"^ *(?:0x)?([0-9a-f]{4,}) ", get_report("--addresses", profile), re.M)
        return [int(address, 16) for address in rows]

    coarse = record_addresses("-g", 3)
    assert coarse and all(address % 32 == 0 for address in coarse)
    assert any(address % 32 for address in record_addresses())


@pytest.mark.parametrize("granularity", mark_extended_except([None, 0, 1], None))
@pytest.mark.parametrize("layout", mark_extended_except(["-pie", "-no-pie"], "-pie"))
def test_classic_file_matches_format(granularity: Optional[int], layout: str, engine: str) -> None:
    """Decodes the file independently of csamp-report, with struct, readelf and nm."""
    binary = build_ticker_target("split", layout)
    options: list[Argument] = [] if granularity is None else ["-g", granularity]
    profile, result = record_profile(
        binary, "1cpu", options=["--classic", *FAST_RATE, "--engine", engine, *options]
    )
    shift = 2 if granularity is None else granularity
    data = profile.read_bytes()
    assert data[:8] == b"PR0F" + struct.pack("=i", shift)
    counts = [count for (count,) in struct.iter_unpack("=i", data[8:])]
    segments = map(str.split, run_command("readelf", "-lW", binary).stdout.splitlines())
    code = next(row for row in segments if row[:1] == ["LOAD"] and "E" in row)
    assert len(counts) == ((int(code[2], 16) + int(code[5], 16) - 1) >> (shift + 2)) + 1

    expected_seconds, total = parse_target_metrics(result.stdout), sum(counts)
    assert min(counts) >= 0 and total > 4000 * sum(expected_seconds.values()) / 3
    tolerance = compute_share_tolerance(expected_seconds, total) / 100
    listing = run_command("nm", "-P", binary).stdout.splitlines()
    symbols = {row[0]: row[2:] for row in map(str.split, listing)}
    for name, seconds in expected_seconds.items():
        start, size = (int(number, 16) for number in symbols[name])
        inside = sum(counts[start >> (shift + 2) : (start + size) >> (shift + 2)])
        assert inside / total == pytest.approx(
            seconds / sum(expected_seconds.values()), abs=tolerance
        )


def test_classic_counts_libraries_in_bucket_zero() -> None:
    profile, _ = record_profile(
        build_ticker_target("plugin_host"), 0.6, 1, *build_plugin("one"), options=["--classic"]
    )
    counts = [count for (count,) in struct.iter_unpack("=i", profile.read_bytes()[8:])]
    assert counts[0] > 0.8 * sum(counts) > 0


@pytest.mark.parametrize("shape", mark_extended_except(PROCESS_SHAPES, "grandchild", "thread_exec"))
@pytest.mark.parametrize("mode", mark_extended_except(["run", "attach"], "run"))
def test_recording_follows_threads_children_and_exec(shape: str, mode: str, engine: str) -> None:
    # Both programs load at the same addresses, but their functions have different offsets.
    command: list[Argument] = [build_ticker_target("process_tree", "-no-pie"), 0.8, shape]
    command.append(build_ticker_target("process_tree", "-no-pie", "-falign-functions=512"))

    def record() -> Recording:
        directory = create_directory()
        if mode == "run":
            output = run_csamp(
                "run", *FAST_RATE, "--engine", engine, *command, cwd=directory
            ).stdout
        else:
            with start_target(*command) as process:
                with attach_csamp(
                    process.pid, directory, *FAST_RATE, "--engine", engine
                ) as recorder:
                    output, _ = finish_process(process)
                    finish_process(recorder)
        assert set(parse_target_metrics(output)) == {"run_first_phase", "run_second_phase"}
        return directory / "profile", parse_target_metrics(output)

    assert_recordings_match(record)


def test_attach_after_the_main_thread_has_exited(directory: Path, engine: str) -> None:
    with start_target(build_ticker_target("process_tree"), 1.2, "main_exits") as process:
        send_start_byte(process)
        wait_until(lambda: read_status_field(process.pid, "State") == "Z", "the main thread exits")
        result = run_csamp("-p", process.pid, "-d", 0.3, "--engine", engine, cwd=directory)
    assert result.returncode == 0, result.stderr
    assert "run_second_phase" in get_seconds_by_function(directory / "profile")


@pytest.mark.extended
def test_attach_covers_existing_children(directory: Path, engine: str) -> None:
    with start_target("sh", "-c", '"$0" 1cpu; exit', build_ticker_target("split")) as shell:
        with attach_csamp(shell.pid, directory, *FAST_RATE, "--engine", engine) as recorder:
            output, _ = finish_process(shell)
            finish_process(recorder)
    assert_profile_matches(directory / "profile", parse_target_metrics(output))


def build_plugin(name: str) -> list[Argument]:
    return [
        build_ticker_target("plugin", "-shared", "-fPIC", f"-DNAME=spin_in_{name}"),
        f"spin_in_{name}",
    ]


@pytest.mark.parametrize("count, rounds", mark_extended_except([(1, 1), (2, 1), (2, 20)], (2, 20)))
def test_libraries_reusing_an_address_are_distinguished(
    count: int, rounds: int, engine: str
) -> None:
    libraries = [word for name in ["one", "two"][:count] for word in build_plugin(name)]
    profile, result = record_profile(
        build_ticker_target("plugin_host"),
        1.2,
        rounds,
        *libraries,
        options=FAST_RATE,
        engine=engine,
    )
    assert_profile_matches(profile, parse_target_metrics(result.stdout))


@pytest.mark.parametrize("options, has_names", [([], True), (["--no-symbolize"], False)])
def test_symbols_persist_after_binary_is_deleted(
    options: list[str], has_names: bool, directory: Path, engine: str
) -> None:
    binary = Path(shutil.copy(build_ticker_target("split"), directory))
    profile, _ = record_profile(binary, "0.2cpu", options=options, engine=engine)
    assert SPLIT_FUNCTIONS <= set(get_seconds_by_function(profile))
    binary.unlink()
    assert SPLIT_FUNCTIONS & set(get_seconds_by_function(profile)) == (
        SPLIT_FUNCTIONS if has_names else set()
    )


@pytest.mark.extended
@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize("when", ["before", "after"])
def test_binary_deleted_near_attach_is_symbolized(
    when: str, rebuilt: bool, directory: Path, engine: str
) -> None:
    binary = Path(shutil.copy(build_ticker_target("split"), directory))

    def delete_binary_at(current_stage: str) -> None:
        if current_stage == when:
            binary.unlink()
            if rebuilt:
                shutil.copy(build_ticker_target("nice_threads"), binary)

    with start_target(binary, 0) as process:
        delete_binary_at("before")
        with attach_csamp(process.pid, directory, *FAST_RATE, "--engine", engine) as recorder:
            send_start_byte(process)
            wait_until(lambda: read_cpu_seconds(process.pid) > 0.05, "the target has started")
            delete_binary_at("after")
            wait_until(lambda: read_cpu_seconds(process.pid) > 1, "the target has used 1 s of CPU")
            output, _ = finish_process(process)
            finish_process(recorder)
    assert_profile_matches(directory / "profile", parse_target_metrics(output))


@needs_root
@pytest.mark.parametrize("mode", ["run", "attach"])
def test_target_in_other_namespaces_is_symbolized(mode: str, directory: Path, engine: str) -> None:
    """Outside the mount namespace, the target's path names a different program."""
    inside = directory / "inside"
    inside.mkdir()
    shutil.copy(build_ticker_target("nice_threads"), inside / "split")
    script = 'mount -t tmpfs none "$0" && cp "$1" "$0" && exec "$0/split" 1cpu'
    unshare = "unshare --mount --pid --kill-child --mount-proc sh -c".split()
    command: list[Argument] = [*unshare, script, inside, build_ticker_target("split")]
    if mode == "run":
        output = run_csamp(
            "run", *FAST_RATE, "--engine", engine, *command, cwd=directory, user=[]
        ).stdout
    else:
        with start_target(*command, user=[]) as process:
            (pid,) = list_children(process.pid)
            with attach_csamp(pid, directory, *FAST_RATE, "--engine", engine, user=[]) as recorder:
                output, _ = finish_process(process)
                finish_process(recorder)
    assert_profile_matches(directory / "profile", parse_target_metrics(output))
