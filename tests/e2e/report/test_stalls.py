"""--stalls, clock times and the selection of processes, on synthetic profiles."""

import random
from pathlib import Path
from typing import Any

import pytest
from support.chromium import launch_chromium
from support.html_report import export_html
from support.profiles import get_report_json
from support.programs import Argument, get_program, run_command
from support.synthetic import MS, Synthetic
from support.tmux import open_tmux_pane

# Synthetic profiles start at 2023-11-14 22:13:20 UTC.
TIME_ZONE = {"TZ": "EET-2"}
# Values of the WAKE chunk in pr0f(5).
WAKEUP_UNKNOWN, WAKEUP_TIMER, WAKER_WAS_RUNNING = 0, 1, 1


def add_requests(profile: Synthetic, count: int = 30) -> Synthetic:
    """Adds `count` loop iterations of 5 ms each."""
    for _ in range(count):
        profile.add_wait("main;serve;epoll_wait", 2, "epoll_wait")
        profile.add_samples("main;serve;handle;parse", 2)
        profile.add_samples("main;serve;reply", 1)
    return profile


def create_server_profile() -> Path:
    profile = add_requests(Synthetic())
    profile.add_samples("main;serve;handle;scan_keys", 200)
    add_requests(profile)
    for _ in range(2):  # A flush splits a wait into contiguous rows.
        profile.add_wait("main;serve;handle;pause;nanosleep", 50, "clock_nanosleep")
    add_requests(profile).add_wait("main;serve;epoll_wait", 900, "epoll_wait")
    return add_requests(profile).save_profile()


def get_stalls(*arguments: Argument) -> list[tuple[Any, ...]]:
    stalls = get_report_json("--stalls", *arguments)["stalls"]
    return [(row["stack"][-1], row["cause"], row["start_seconds"], row["ms"]) for row in stalls]


def run_report(*arguments: Argument) -> str:
    result = run_command(get_program("csamp-report"), *arguments, env=TIME_ZONE, check=False)
    return str(result.stdout + result.stderr)


def test_slow_requests_are_stalls_and_idle_time_is_not() -> None:
    profile = create_server_profile()
    scan, sleep = ("scan_keys", "cpu", 0.15, 200), ("nanosleep", "wait", 0.5, 100)
    assert get_stalls(profile) == [scan, sleep]
    assert get_stalls("--from", 0.55, profile) == [sleep]
    assert get_stalls("--budget", 150, profile) == [scan]
    assert get_stalls("--focus", "pause", profile) == [sleep]
    text = run_report("--stalls", profile)
    assert "Started: 2023-11-15 00:13:20.000 +02:00" in text
    assert "stall 1: 200.0 ms, at 00:13:20.150" in text
    assert "scan_keys computed" in run_report("--format", "html", profile)


def test_long_phases_and_idle_threads_are_not_stalls() -> None:
    profile = Synthetic().add_samples("main;load", 300).add_samples("main;solve", 900)
    profile.add_wait("start;worker;pop;pthread_cond_wait", 1100, "futex", thread="worker")
    for index in range(8):
        profile.add_samples("start;task", 1000 if index == 0 else 5, thread=f"task{index}")
    assert get_stalls(profile.save_profile()) == []


def test_chance_runs_in_a_busy_function_are_not_stalls() -> None:
    generator, profile = random.Random(1), Synthetic()
    for _ in range(1000):
        profile.add_samples("main;handle", 1 + int(generator.expovariate(1 / 10)))
        profile.add_samples("main;reply", 1)
    assert get_stalls(profile.save_profile()) == []


@pytest.mark.parametrize("ms, sample_count, stall_count", [(24, 3, 0), (24, 24, 1), (240, 30, 1)])
def test_few_samples_are_no_stall_where_ticks_were_lost(
    ms: int, sample_count: int, stall_count: int
) -> None:
    profile = add_requests(Synthetic())
    profile.add_samples("main;serve;handle;parse", ms, samples=sample_count)
    assert len(get_stalls(add_requests(profile).save_profile())) == stall_count


def test_worker_waiting_for_a_job_is_idle_but_waiting_in_one_is_not() -> None:
    profile = Synthetic()
    for index in range(40):
        profile.add_wait("main;pop;pthread_cond_wait", 500 if index == 9 else 1, "futex")
        profile.add_samples("main;run_job", 2)
        profile.add_wait("main;run_job;recv", 80 if index == 20 else 1, "recvfrom")
    assert [(row[0], row[3]) for row in get_stalls(profile.save_profile())] == [("recv", 80)]


@pytest.mark.parametrize("caller, count", [("LockAcquire", 1), ("ReadBlock", 0), ("clock", 0)])
def test_lock_wait_needs_no_baseline(caller: str, count: int) -> None:
    profile = Synthetic().add_samples("main;start_up", 3)
    profile.add_wait(f"main;query;{caller};epoll_wait", 700, "epoll_wait")
    stalls = get_stalls(profile.add_samples("main;shut_down", 1).save_profile())
    assert stalls == [("epoll_wait", "lock", 0.003, 700)] * count


def test_work_items_of_a_batch_job_are_not_stalls() -> None:
    profile = Synthetic()
    for index in range(40):
        profile.add_samples("main;parse;declaration", 150 if index == 20 else 2)
        profile.add_samples("main;parse;next_token", 1)
    assert get_stalls(profile.save_profile()) == [("declaration", "cpu", 0.06, 150)]
    assert get_stalls(profile.add_samples("main;optimize", 900).save_profile()) == []


@pytest.mark.parametrize("has_idle_waits", [False, True])
def test_gaps_between_samples_do_not_make_the_loop_brief(has_idle_waits: bool) -> None:
    profile = add_requests(Synthetic(), 5 * has_idle_waits)
    for index in range(40):
        for _ in range(200 if index == 20 else 3):
            profile.add_samples("main;serve;handle;parse", 1).add_samples("main;serve;reply", 1)
        profile.clocks[profile.add_thread("main")] += 30 * MS
        if has_idle_waits:
            profile.add_samples("main", 1)
    assert get_stalls(profile.save_profile()) == []


@pytest.mark.parametrize("delays_ms, count", [([60], 1), ([6] * 10, 0)])
def test_only_a_single_queue_delay_is_a_stall(delays_ms: list[int], count: int) -> None:
    profile = add_requests(Synthetic()).add_samples("main;serve;handle;parse", 1)
    for delay_ms in delays_ms:
        profile.add_wait("main;serve;handle;parse", delay_ms)
        profile.clocks[profile.add_thread("main")] += 4 * MS
    assert [row[1] for row in get_stalls(add_requests(profile).save_profile())] == [
        "runqueue"
    ] * count


def test_wait_is_named_by_the_caller_of_the_generic_wait_function() -> None:
    profile = Synthetic()
    for index in range(40):
        profile.add_wait("main;read_command;WaitLatch;epoll_wait", 2, "epoll_wait")
        profile.add_samples("main;execute", 2)
        if index == 20:
            profile.add_wait("main;execute;pg_sleep;WaitLatch;epoll_wait", 90, "epoll_wait")
    [stall] = get_report_json("--stalls", profile.save_profile())["stalls"]
    assert stall["function"] == "pg_sleep"


@pytest.mark.parametrize("holder_exits", [False, True])
@pytest.mark.parametrize("holder_source", [WAKEUP_TIMER, WAKEUP_UNKNOWN])
def test_lock_holder_is_inferred_across_a_timeout(holder_exits: bool, holder_source: int) -> None:
    profile = Synthetic().add_wait("main;pg_sleep;WaitLatch", 2000, "epoll_wait", "holder")
    profile.add_wakeup(holder_source).add_samples("main;commit", 2, "holder")
    if not holder_exits:
        profile.add_wait("main;read_command;WaitLatch", 500, "epoll_wait", "holder")
    profile.add_samples("main;parse", 301)
    for ms, is_listed in (1000, False), (700, not holder_exits):
        profile.add_wait("main;heap_update;LockAcquire;WaitLatch", ms, "epoll_wait")
        profile.add_wakeup(WAKEUP_UNKNOWN, {"holder": WAKER_WAS_RUNNING} if is_listed else None)
    [stall] = get_report_json("--stalls", profile.add_samples("main", 5).save_profile())["stalls"]
    assert (stall["function"], stall["cause"], stall["ms"]) == ("heap_update", "lock", 1700)
    [link] = stall["waited_for"]
    assert (link["thread"], link["function"], link["exact"]) == ("holder", "pg_sleep", False)


@pytest.mark.extended
def test_terminal_browser_lists_opens_and_selects_a_stall() -> None:
    with open_tmux_pane() as pane:
        pane.start_command(get_program("csamp-report"), "--tui", create_server_profile())
        pane.wait_for_match("8 Stalls$")
        pane.send_keys("8")
        pane.wait_for_match(r"200\.0 +cpu: scan_keys computed.*\n.* 100\.0 +wait: nanosleep")
        pane.send_keys("Enter")
        pane.wait_for_match(r"Stall of 200\.0 ms(.*\n)+ scan_keys .*\n handle ")
        pane.send_keys("f")
        pane.wait_for_match(r"^ 100\.0% +0\.200 .* scan_keys")


@pytest.mark.extended
def test_terminal_browser_cycles_the_time_window() -> None:
    profile = add_requests(Synthetic()).add_samples("main;serve;handle;scan_keys", 200)
    with open_tmux_pane() as pane:
        path = add_requests(profile, 1200).save_profile()
        pane.start_command(get_program("csamp-report"), "--tui", path)
        pane.wait_for_match("scan_keys")
        pane.send_keys("8", "w")
        pane.wait_for_match(r"3000 samples.* last 5 s(.*\n)+ No stall matches the selection")
        pane.send_keys("w")
        pane.wait_for_match(r"last 30 s(.*\n)+.*scan_keys computed")
        pane.send_keys("w")
        pane.wait_for_match(r"3890 samples, 3\.890 s CPU$")


@pytest.mark.extended
def test_page_lists_stalls_and_selects_their_time_range() -> None:
    with launch_chromium() as page:
        page.open_file(export_html(create_server_profile()))
        page.click_target("#tabs :last-child")
        rows = page.get_table_rows("#stalls-panel")
        assert [row[-2] for row in rows] == ["cpu", "wait"] and rows[0][-1] == "scan_keys computed"
        page.click_target("#stalls-panel tbody tr")
        assert [float(page.get_property(name, "value")) for name in ("#from", "#to")] == [
            0.15,
            0.35,
        ]
        assert "Stall of 200" in page.get_property("#details")


@pytest.mark.parametrize(
    "start, end",
    [
        ("00:13:21", "00:13:21.5"),
        ("22:13:21Z", "2023-11-14 22:13:21,500 UTC"),
        ("2023-11-14T17:13:21-05:00", "1.5"),
    ],
)
def test_clock_times_select_samples(start: str, end: str) -> None:
    profile = Synthetic().add_samples("a", 1000).add_samples("b", 1000).save_profile()
    assert run_report("--from", start, "--to", end, "--format", "csv", profile) == run_report(
        "--from", 1, "--to", 1.5, "--format", "csv", profile
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--from 25:00", "--from takes seconds, or a clock time"),
        ("--to 2023-02-29T10:00", "--to takes seconds, or a clock time"),
        ("--from 00:14", "lasts from 2023-11-15 00:13:20.000"),
        ("--from 00:13:21 --to 00:13:20", "--to must be later than --from"),
        ("--pid 7", "no process has the ID 7"),
    ],
)
def test_invalid_selection_is_explained(arguments: str, message: str) -> None:
    profile = Synthetic().add_samples("a", 10).save_profile()
    assert message in " ".join(run_report(*arguments.split(), profile).split())


def test_last_selects_the_end_of_the_recording() -> None:
    profile = Synthetic().add_samples("a", 1000).add_samples("b", 1000).save_profile()
    [row] = get_report_json("--last", 0.25, "--pid", 100, profile)["functions"]
    assert (row["name"], row["self_seconds"]) == ("b", 0.25)


def test_wall_time_keeps_short_final_wait_of_unsampled_thread() -> None:
    profile = Synthetic(wall=True).add_samples("main;work", 1000)
    profile.add_wait("start;sleep", 800, thread="child")
    path = profile.add_wait("start;sleep", 200, "clock_nanosleep", thread="child").save_profile()
    assert get_report_json(path)["seconds"] == 2


def test_wall_time_omits_threads_that_never_ran() -> None:
    profile = Synthetic(wall=True).add_samples("main;work", 400).add_wait("main;read", 600, "read")
    path = profile.add_wait("start;park", 1000, "futex", thread="pool").save_profile()
    assert get_report_json(path)["seconds"] == 1
    assert "1 thread that never ran is omitted" in run_report(path)
    assert get_report_json("--all-threads", path)["seconds"] == 2
    assert get_report_json("--thread", "pool", path)["seconds"] == 1
    assert len(get_report_json("--threads", path)["threads"]) == 2
