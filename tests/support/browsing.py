"""Profiles shared by the tests of the HTML report and the terminal browser."""

import functools
from pathlib import Path

from support.games import build_game
from support.programs import create_directory, get_program, run_command
from support.synthetic import MS, Frame, Synthetic

STACK_DEPTH = 10_000
THREAD_COUNT = 3000


@functools.cache
def create_small_profile() -> Path:
    """One second of CPU time. The main thread's stacks start at 0, 0.4, 0.6 and 0.8 s."""
    return (
        Synthetic()
        .add_samples(["main", "update", Frame("physics", 7), Frame("dot", 3, inlined=True)], 400)
        .add_samples("main;update;walk;visit;walk", 200)
        .add_samples("main;draw;blend", 200)
        .add_samples("main;draw;walk", 100)
        .add_samples(["start", Frame("inflate", module="/lib/libz.so")], 100, thread="loader")
        .save_profile()
    )


@functools.cache
def create_large_profile() -> Path:
    """One stack of STACK_DEPTH frames with half of the time, and THREAD_COUNT worker threads."""
    deep = ["main", *["ping", "pong"] * (STACK_DEPTH // 2), "bottom"]
    profile = Synthetic().add_samples(deep, THREAD_COUNT)
    for number in range(THREAD_COUNT):
        profile.add_samples(f"start;job_{number}", 1, thread=f"worker-{number}")
    return profile.save_profile()


def create_gap_profile() -> Path:
    """One frame of 100 ms, with no events from 46 to 54 ms."""
    profile = Synthetic().add_samples("main;update", 46)
    profile.clocks[profile.add_thread("main")] = 54 * MS
    return profile.add_samples("main;draw", 46).end_frame().save_profile()


def create_interrupted_wait_profile() -> Path:
    """A run-queue wait of 100 ms, with samples from 40 to 60 ms."""
    profile = Synthetic(wall=True).add_wait("main;queued", 100)
    thread_id = profile.add_thread("main")
    profile.clocks[thread_id] = 40 * MS
    profile.add_samples("main;sampled", 20)
    profile.clocks[thread_id] = 100 * MS
    return profile.save_profile()


@functools.cache
def record_slow_frames() -> Path:
    """Frame 20 is slow because of CPU time, and frame 35 because of a lock wait."""
    path = create_directory() / "profile"
    run_command(get_program("csamp"), "run", "-o", path, build_game("stutters.c"))
    return path


@functools.cache
def record_zone_profile() -> Path:
    path = create_directory() / "profile"
    run_command(get_program("csamp"), "run", "-o", path, build_game("steady.c"))
    return path


@functools.cache
def create_classic_profile() -> Path:
    """300 samples at 0x10 and 100 at 0x20."""
    path = create_directory() / "profile"
    path.write_bytes(b"PR0F" + b"".join(n.to_bytes(4, "little") for n in (2, 0, 300, 100)))
    return path
