"""The threads that a slow frame waited for, in synthetic profiles."""

from collections.abc import Callable
from typing import Any

import pytest
from support.profiles import get_report, get_report_json
from support.synthetic import Frame, Synthetic

# The values of the WAKE chunk in pr0f(5).
ANY, TIMER, DEVICE, OWN_PROCESS, OWNER = range(5)
WAS_RUNNING, BLOCKED = 1, 2
FINISHED = WAS_RUNNING | BLOCKED
LIBC = "/lib/libc.so.6"
# The main thread waits from 100 ms to 140 ms, and the recording ends at 240 ms.
START_MS, WAIT_MS, REST_MS = 100, 40, 100
EventWriter = Callable[[Synthetic], object]


def add_usual_frames(game: Synthetic) -> None:
    for _ in range(10):
        game.add_samples("main;update", 9).add_samples("main;finish_jobs", 1).end_frame()


def build_game(add_stutter: EventWriter) -> Synthetic:
    """Adds a thread that never blocks and one that works every 5 ms. Neither is ever the cause."""
    game = Synthetic()
    add_usual_frames(game)
    add_stutter(game)
    game.end_frame()
    add_usual_frames(game)
    game.add_samples("serve;encode", START_MS + WAIT_MS + REST_MS, "busy")
    for _ in range(48):
        game.add_wait("play", 4, "clock_nanosleep", "audio").add_samples("play;mix", 1, "audio")
    return game


def build_waiting_game(source: int, **wakers: int) -> Synthetic:
    return build_game(
        lambda game: game.add_wait("main;finish_jobs", WAIT_MS, "futex").add_wakeup(source, wakers)
    )


def add_idle_time(game: Synthetic, thread: str, ms: float) -> None:
    game.add_wait("work;get_job", ms, "futex", thread).add_wakeup(OWN_PROCESS)


def add_job(game: Synthetic, thread: str, function: str, ms: int = WAIT_MS) -> Synthetic:
    add_idle_time(game, thread, START_MS)
    game.add_samples(f"work;{function}", ms, thread)
    add_idle_time(game, thread, WAIT_MS + REST_MS - ms)
    return game


def get_links(game: Synthetic) -> Any:
    (frame,) = get_report_json("--frames", game.save_profile())["slow"]
    return frame["waited_for"]


def get_path(game: Synthetic) -> list[tuple[str, str]]:
    return [(link["thread"], link["function"]) for link in get_links(game)]


def test_worker_that_finished_last_is_named() -> None:
    game = build_waiting_game(OWN_PROCESS, busy=WAS_RUNNING, audio=FINISHED, last=FINISHED)
    add_job(add_job(game, "first", "animate", 36), "last", "rebuild")
    (link,) = get_links(game)
    assert (link["thread"], link["state"], link["exact"]) == ("last", "running", False)
    assert (link["stack"], link["ms"], link["end_seconds"]) == (["work", "rebuild"], WAIT_MS, 0.14)


def test_profile_without_wakeups_names_worker() -> None:
    game = build_game(lambda game: game.add_wait("main;finish_jobs", WAIT_MS, "futex"))
    assert get_path(add_job(game, "worker", "rebuild")) == [("worker", "rebuild")]


def test_joined_thread_is_exact() -> None:
    (link,) = get_links(add_job(build_waiting_game(OWNER, worker=0), "worker", "rebuild"))
    assert (link["thread"], link["exact"]) == ("worker", True)


@pytest.mark.parametrize("source", [TIMER, DEVICE])
def test_timeout_and_device_name_no_thread(source: int) -> None:
    assert get_path(add_job(build_waiting_game(source), "worker", "rebuild")) == []


def test_external_event_names_no_bystander() -> None:
    assert get_path(build_waiting_game(ANY, busy=WAS_RUNNING, audio=FINISHED)) == []


def test_only_running_thread_of_process_is_waker_of_private_futex() -> None:
    assert get_path(build_waiting_game(OWN_PROCESS, busy=WAS_RUNNING)) == [("busy", "encode")]


def build_chain(relay_ms: float, relay_resource: int) -> Synthetic:
    """The thread "relay" waits for `relay_ms`, while "loader" sleeps."""
    game = build_game(
        lambda game: game.add_wait("main;finish_jobs", WAIT_MS, "futex").add_wakeup(
            OWN_PROCESS, {"loader": FINISHED, "relay": FINISHED}, 1
        )
    )
    add_idle_time(game, "relay", START_MS)
    game.add_wait("work;request_asset", relay_ms, "read", "relay")
    game.add_wakeup(ANY, {"loader": FINISHED}, relay_resource)
    add_idle_time(game, "relay", REST_MS)
    add_idle_time(game, "loader", START_MS)
    stack = [Frame("work"), Frame("stream_asset"), Frame("nanosleep", module=LIBC)]
    game.add_wait(stack, WAIT_MS - 0.2, "clock_nanosleep", "loader").add_wakeup(TIMER)
    add_idle_time(game, "loader", REST_MS)
    return game


def test_chain_of_two_waits_is_followed() -> None:
    game = build_chain(WAIT_MS - 0.1, 2)
    assert get_path(game) == [("relay", "request_asset"), ("loader", "stream_asset")]
    assert (
        "waited 40.0 ms for relay (inferred), which waited 39.9 ms in request_asset for loader "
        "(inferred), which slept in stream_asset"
    ) in " ".join(get_report("--frames", game.save_profile()).split())


@pytest.mark.parametrize("relay_ms,resource", [(WAIT_MS + 0.1, 2), (WAIT_MS - 0.1, 1)])
def test_thread_woken_later_or_by_same_signal_is_skipped(relay_ms: float, resource: int) -> None:
    assert get_path(build_chain(relay_ms, resource)) == [("loader", "stream_asset")]


@pytest.mark.parametrize("is_usual_wait", [False, True])
def test_relay_without_exact_times_has_left_its_usual_wait(is_usual_wait: bool) -> None:
    game = build_game(lambda game: game.add_wait("main;finish_jobs", WAIT_MS, "futex"))
    game.add_wait("work;get_job", START_MS - 20, "futex", "relay")
    game.add_wait("work;request_asset" if is_usual_wait else "work;get_job", 10, "futex", "relay")
    game.add_wait("work;get_job", 10, "futex", "relay")
    game.add_wait("work;request_asset", WAIT_MS, "read", "relay")
    game.add_wait("work;get_job", REST_MS, "futex", "relay")
    relays = [] if is_usual_wait else [("relay", "request_asset")]
    assert get_path(add_job(game, "loader", "decode")) == [*relays, ("loader", "decode")]


def test_periodic_thread_with_samples_around_wait_is_not_waker() -> None:
    game = build_waiting_game(ANY, timer=FINISHED)
    for start_ms in range(0, START_MS + WAIT_MS + REST_MS, 5):
        if start_ms in (START_MS - 5, START_MS + WAIT_MS):
            game.add_samples("tick;fire", 5, "timer")
        else:
            game.add_wait("tick;pause", 5, "clock_nanosleep", "timer").add_wakeup(TIMER)
    assert get_path(game) == []


def test_queued_worker_with_late_samples_is_named() -> None:
    game = build_waiting_game(ANY, worker=WAS_RUNNING)
    add_idle_time(game, "worker", START_MS)
    game.add_wait("work;rebuild", WAIT_MS - 10, thread="worker")
    game.add_samples("work;rebuild", 10, "worker")
    add_idle_time(game, "worker", REST_MS)
    assert get_path(game) == [("worker", "rebuild")]


def test_wait_split_by_timeout_names_final_waker() -> None:
    def add_split_wait(game: Synthetic) -> None:
        game.add_wait("main;lock_row", 30, "epoll_wait").add_wakeup(TIMER)
        game.add_samples("main;check_deadlock", 1)
        game.add_wait("main;lock_row", 9, "epoll_wait").add_wakeup(ANY, {"holder": FINISHED})

    assert get_path(add_job(build_game(add_split_wait), "holder", "scan")) == [("holder", "scan")]


def test_idle_lock_holder_is_named_among_busy_server_processes() -> None:
    game = build_waiting_game(ANY, busy=FINISHED, holder=FINISHED)
    game.add_wait("serve;read_query", START_MS + WAIT_MS - 0.1, "epoll_wait", "holder")
    game.add_wakeup(ANY).add_wait("serve;read_query", 0.05, thread="holder")
    game.add_wait("serve;read_query", REST_MS, "epoll_wait", "holder")
    assert get_path(game) == [("holder", "read_query")]


def test_busy_thread_that_blocked_briefly_is_not_waker_of_external_event() -> None:
    assert get_path(build_waiting_game(ANY, busy=FINISHED)) == []


def test_cycle_of_owners_ends() -> None:
    game = build_waiting_game(OWNER, worker=0)
    add_idle_time(game, "worker", START_MS)
    game.add_wait("work;join_main", WAIT_MS, "futex", "worker").add_wakeup(OWNER, {"main": 0})
    assert get_path(game) == [("worker", "join_main")]


def test_spinning_thread_waited_for_worker() -> None:
    game = build_game(lambda game: game.add_samples("main;finish_jobs", WAIT_MS))
    assert get_path(add_job(game, "worker", "rebuild")) == [("worker", "rebuild")]


def test_queued_spinning_thread_waited_for_worker() -> None:
    game = build_game(
        lambda game: game.add_wait("main;finish_jobs", WAIT_MS - 8).add_samples(
            "main;finish_jobs", 8
        )
    )
    assert get_path(add_job(game, "worker", "rebuild")) == [("worker", "rebuild")]


def test_computing_thread_did_not_wait_for_spinning_worker() -> None:
    game = build_game(lambda game: game.add_samples("main;load_level", WAIT_MS))
    for index in range(21):
        game.add_samples("work;take_job", WAIT_MS if index == 10 else 5, "worker")
        game.add_samples("work;run_job", 5, "worker")
    assert get_path(game) == []


def test_slow_frames_are_grouped_by_function_of_last_thread() -> None:
    game = add_job(build_waiting_game(OWN_PROCESS, worker=FINISHED), "worker", "rebuild")
    (group,) = get_report_json("--frames", game.save_profile())["groups"]
    assert (group["thread"], group["function"]) == ("worker", "rebuild")
    assert group["summary"] == "waited for worker (inferred), which ran rebuild"
