"""Frame detection in real programs, and the reported causes of injected slow frames."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Optional

import pytest
from support.games import build_game, get_calls_by_name, get_library_flags, get_zones_by_name
from support.profiles import get_report, get_report_json, get_seconds_by_function, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    ROOT,
    Argument,
    Result,
    build_target,
    create_directory,
    get_install_prefix,
    get_program,
    run_command,
    start_process,
)

# As in stutters.c, swaps.c and presents.c.
CPU_FRAME, LOCK_FRAME, READ_FRAME, SLEEPING_HOLDER_FRAME, RUNQUEUE_FRAME, FRAME_COUNT = (
    20,
    35,
    50,
    65,
    80,
    95,
)
SWAPS = 25
GRAPHICS_LIBRARIES = ["-lGL", "-lEGL", "-lX11"]


@pytest.fixture(scope="module")
def recording(engine: str) -> tuple[Path, Result]:
    return record_profile(build_game("stutters.c"), engine=engine)


@pytest.fixture(scope="module")
def slow_frames(recording: tuple[Path, Result]) -> dict[int, Any]:
    return {row["frame"]: row for row in get_report_json("--frames", recording[0])["slow"]}


def test_frame_times_match_target_clock(recording: tuple[Path, Result]) -> None:
    profile, result = recording
    own = [[float(word) for word in line.split()] for line in result.stdout.splitlines()]
    data = get_report_json("--frames", profile)
    assert data["frames"] == FRAME_COUNT == len(own) and data["frame_ms"][0] is None
    for ms, (own_ms, error_ms), (_, previous_error_ms) in zip(data["frame_ms"][1:], own[1:], own):
        assert ms == pytest.approx(own_ms, abs=0.01 + own_ms / 1000 + error_ms + previous_error_ms)


def test_long_computation_has_cause_cpu(slow_frames: dict[int, Any]) -> None:
    frame = slow_frames[CPU_FRAME]
    assert frame["cause"] == "cpu" and frame["stack"][-2:] == ["main", "rebuild_navmesh"]
    assert frame["grew"][0]["name"] == "rebuild_navmesh"


@pytest.mark.parametrize(
    "number,holder_function",
    [(LOCK_FRAME, "compress_save"), (SLEEPING_HOLDER_FRAME, "sync_to_cloud")],
)
def test_contended_mutex_has_cause_lock(
    slow_frames: dict[int, Any], number: int, holder_function: str
) -> None:
    frame = slow_frames[number]
    assert (frame["cause"], frame["holder"]) == ("lock", "saver")
    assert "touch_world" in frame["stack"] and holder_function in frame["holder_stack"]


def test_blocking_read_has_cause_wait(slow_frames: dict[int, Any]) -> None:
    frame = slow_frames[READ_FRAME]
    assert (frame["cause"], frame["system_call"]) == ("wait", "read")
    assert "load_texture" in frame["stack"] and frame["holder_stack"] == []


def test_cpu_contention_has_cause_runqueue(slow_frames: dict[int, Any]) -> None:
    assert slow_frames[RUNQUEUE_FRAME]["cause"] == "runqueue"


def test_frame_filters_select_samples(recording: tuple[Path, Result]) -> None:
    profile = recording[0]
    one = get_seconds_by_function("--frame", CPU_FRAME, profile)
    assert max(one, key=one.__getitem__) == "rebuild_navmesh" and "compress_save" not in one
    assert {"rebuild_navmesh", "compress_save"} <= set(
        get_seconds_by_function("--slow-frames", profile)
    )
    assert "navmesh" in get_zones_by_name("--frame", CPU_FRAME, profile)
    assert "navmesh" not in get_zones_by_name("--frame", LOCK_FRAME, profile)
    assert get_seconds_by_function(profile, key="total_seconds").get("load_texture", 0) < 0.05
    text = get_report("--frames", profile)
    assert (
        f"{FRAME_COUNT} frames: median" in text and "#" in text and "holder  compress_save" in text
    )


@pytest.fixture(scope="module")
def display() -> Iterator[str]:
    read_fd, write_fd = os.pipe()
    command = ["Xvfb", "-displayfd", str(write_fd), "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, pass_fds=[write_fd], stderr=subprocess.DEVNULL) as server:
        os.close(write_fd)
        with open(read_fd) as pipe:
            number = pipe.readline().strip()
        yield f":{number}"
        server.terminate()


def record_frames(
    display: str, *command: Argument, env: Optional[dict[str, str]] = None, status: int = 0
) -> tuple[Path, Result]:
    home = create_directory()
    settings = {"DISPLAY": display, "HOME": str(home), "XDG_RUNTIME_DIR": str(home), **(env or {})}
    settings |= {"SDL_AUDIODRIVER": "dummy", "LIBGL_ALWAYS_SOFTWARE": "1"}
    settings["ASAN_OPTIONS"] = "verify_asan_link_order=0"  # for a sanitized build of csamp
    csamp: list[Argument] = [*AS_ORDINARY_USER, get_program("csamp"), "run", "--frames"]
    result = run_command(*csamp, *command, cwd=home, env=settings, check=False, timeout=600)
    assert result.returncode == status, result.stderr
    return home / "profile", result


def count_frames(profile: Path) -> int:
    return int(get_report_json("--frames", profile)["frames"])


@pytest.mark.extended
@pytest.mark.parametrize("method", ["linked", "lookup", "dlsym"])
@pytest.mark.parametrize("api", ["glx", "egl"])
def test_opengl_swaps_are_counted(display: str, api: str, method: str, engine: str) -> None:
    game = build_target("games/swaps.c", GRAPHICS_LIBRARIES)
    assert count_frames(record_frames(display, "--engine", engine, game, api, method)[0]) == SWAPS


@pytest.mark.extended
def test_opengl_on_top_of_vulkan_is_counted_once(display: str) -> None:
    game = build_target("games/swaps.c", GRAPHICS_LIBRARIES)
    zink = {"MESA_LOADER_DRIVER_OVERRIDE": "zink", "GALLIUM_DRIVER": "zink"}
    assert count_frames(record_frames(display, game, "glx", "linked", env=zink)[0]) == SWAPS


@pytest.mark.extended
def test_hook_preserves_user_preload(display: str) -> None:
    game = build_target("games/swaps.c", GRAPHICS_LIBRARIES)
    overlay = build_target("games/overlay.c", ["-shared", "-fPIC"])
    profile, result = record_frames(
        display, game, "glx", "linked", env={"LD_PRELOAD": str(overlay)}
    )
    assert result.stdout.count("overlay swaps") == SWAPS and "overlay opens" in result.stdout
    assert count_frames(profile) == SWAPS


@pytest.mark.extended
def test_hook_finds_rtld_local_libraries(display: str) -> None:
    game = build_target("games/swaps.c", ["-shared", "-fPIC", *GRAPHICS_LIBRARIES])
    profile, result = record_frames(
        display, build_target("games/plug_in_host.c"), game, "glx", "linked"
    )
    assert result.stdout == "no OpenGL\n" and count_frames(profile) == SWAPS


def build_presenting_game(*flags: Argument) -> Path:
    mock = build_target("games/presents.c", ["-DAS_LIBRARY", "-shared", "-fPIC"])
    return build_target("games/presents.c", [mock, *flags])


@pytest.mark.parametrize("has_zones", [False, True])
def test_hook_works_if_only_the_preloaded_file_is_visible(has_zones: bool, directory: Path) -> None:
    game = build_presenting_game(*(["-DUSE_ZONES", *get_library_flags()] if has_zones else []))
    script = 'cp "$LD_PRELOAD" "$1" && LD_PRELOAD="$1/${LD_PRELOAD##*/}" exec "$0"'
    profile, _ = record_profile("sh", "-c", script, game, directory, options=["--frames"])
    assert count_frames(profile) == SWAPS
    assert not has_zones or get_calls_by_name(profile) == {"render": SWAPS}


def test_address_sanitizer_starts_with_hook_preloaded() -> None:
    host = build_target("games/plug_in_host.c", ["-fsanitize=address"])
    _, result = record_profile(host, options=["--frames"])
    assert result.stdout == "no OpenGL\n" and "no frames were found" in result.stderr


@pytest.mark.extended
def test_vulkan_presents_are_counted(display: str, engine: str) -> None:
    profile, _ = record_frames(
        display, "--engine", engine, "vkcube", "--c", 30, "--width", 64, "--height", 64
    )
    assert count_frames(profile) == 30


@pytest.mark.extended
def test_hook_loads_from_path_with_space(display: str, directory: Path) -> None:
    moved = shutil.copytree(get_install_prefix(), directory / "my tools", symlinks=True)
    game = build_target("games/swaps.c", GRAPHICS_LIBRARIES)
    command: list[Argument] = [moved / "bin" / "csamp", "run", "--frames", game, "egl", "linked"]
    run_command(*command, cwd=directory, env={"DISPLAY": display, "HOME": str(directory)})
    assert count_frames(directory / "profile") == SWAPS


@pytest.mark.extended
def test_chocolate_doom_frames_are_counted(display: str) -> None:
    demo = "-iwad freedoom1.wad -timedemo demo1 -nosound -nogui -window -geometry 320x240 -nomouse"
    doom = shutil.which("chocolate-doom", path=os.environ["PATH"] + ":/usr/games")
    assert doom
    counter = {"LD_PRELOAD": str(build_target("games/overlay.c", ["-shared", "-fPIC"]))}
    profile, result = record_frames(display, doom, *demo.split(), env=counter, status=255)
    assert "timed 1531 gametics" in result.stderr
    # The screen wipe runs by the clock, so a busy machine draws fewer than its 40 frames.
    assert 1531 < count_frames(profile) == result.stdout.count("overlay presents") <= 1571


@pytest.mark.extended
def test_love_slow_frames_are_blamed_on_lua_functions(display: str) -> None:
    game = shutil.copytree(ROOT / "tests/targets/lua/game", create_directory() / "game")
    profile, _ = record_frames(display, "love", game)
    slow_frames = get_report_json("--frames", "--top", 0, profile)["slow"]
    causes = {frame["frame"]: frame["grew"][0]["name"] for frame in slow_frames if frame["grew"]}
    assert [causes[number] for number in (10, 20, 30)] == [
        "plan_route",
        "free_memory",
        "plan_route",
    ]


@pytest.mark.extended
def test_overlay_example_marks_each_frame_once(display: str, directory: Path, engine: str) -> None:
    sdl = run_command("pkg-config", "--cflags", "--libs", "sdl2").stdout.split()
    example = directory / "overlay"
    source = ROOT / "examples" / "overlay.c"
    run_command(
        "gcc",
        "-O2",
        "-Wall",
        "-Werror",
        source,
        "-lSDL2_test",
        *get_library_flags(),
        *sdl,
        "-o",
        example,
    )
    profile, result = record_frames(display, "--engine", engine, example, 20)
    assert count_frames(profile) == 20 == get_calls_by_name(profile)["collide"]
    assert "      collide\n" in result.stdout


def test_views_without_data_fail_with_hint() -> None:
    profile, _ = record_profile("true")
    assert count_frames(profile) == 0 and get_calls_by_name(profile) == {}
    for view, hint in [
        (["--frames"], "--frames"),
        (["--slow-frames"], "CSAMP_FRAME"),
        (["--zones"], "CSAMP_ZONE"),
        (["--calls"], "-finstrument-functions"),
        (["--frames", "--budget", "soon"], "milliseconds"),
    ]:
        result = run_command(get_program("csamp-report"), *view, profile, check=False)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert hint in result.stderr


def test_running_process_cannot_be_hooked(directory: Path) -> None:
    with start_process("sleep", 60) as sleeper:
        result = run_command(
            get_program("csamp"), "-p", sleeper.pid, "--frames", "-d", 0.05, cwd=directory
        )
    assert "csamp run --frames" in result.stderr
