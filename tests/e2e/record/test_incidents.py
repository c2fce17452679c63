"""Stalls, process titles and --dump-over, in recordings of an event loop."""

from datetime import datetime
from pathlib import Path

import pytest
from support.daemons import list_window_files, run_workload, start_daemon, start_workload_server
from support.profiles import get_report_json, record_profile
from support.programs import AS_ORDINARY_USER, get_program, run_command, start_process
from support.ticker import build_ticker_target, parse_target_metrics, wait_until
from support.tmux import open_tmux_pane


@pytest.mark.extended
def test_default_recording_has_stall_and_process_title(engine: str) -> None:
    profile, result = record_profile(build_ticker_target("stalling_server"), 1, engine=engine)
    expected = parse_target_metrics(result.stdout)
    stall = get_report_json("--stalls", profile)["stalls"][0]
    assert (stall["function"], stall["cause"]) == ("load_from_disk", "wait")
    assert stall["ms"] == pytest.approx(expected["ms"], abs=100)
    start = datetime.fromisoformat(stall["start_time"]).timestamp()
    assert start == pytest.approx(expected["start"], abs=0.1)
    [thread] = get_report_json("--threads", profile)["threads"]
    assert thread["process_title"] == "server: ready"


def test_arguments_are_not_a_process_title() -> None:
    profile, _ = record_profile("sh", "-c", "sleep 0.05; true", options=["--wall"])
    threads = get_report_json("--threads", profile)["threads"]
    assert {thread["process_title"] for thread in threads} == {None}


@pytest.mark.extended
@pytest.mark.parametrize("stall_count, max_files, file_count", [(0, 5, 0), (1, 5, 1), (4, 1, 1)])
def test_dump_over_saves_and_explains_each_incident_once(
    stall_count: int, max_files: int, file_count: int
) -> None:
    options = f"--keep-last 3 --dump-over 300 --max-files {max_files}".split()
    target = build_ticker_target("stalling_server")
    profile, _ = record_profile(target, stall_count, options=options)
    dumps = list(profile.parent.glob("profile.*Z"))
    assert len(dumps) == len(list(profile.parent.glob("*.txt"))) == file_count
    for dump in dumps:
        assert get_report_json("--stalls", dump)["stalls"][0]["function"] == "load_from_disk"
        assert "load_from_disk blocked in" in dump.with_name(f"{dump.name}.txt").read_text()


@pytest.mark.extended
def test_daemon_saves_an_incident_while_the_target_runs(directory: Path) -> None:
    options = "--keep-last 4 --dump-over 300 -o profile".split()
    with start_process(*AS_ORDINARY_USER, build_ticker_target("stalling_server"), 100) as target:
        wait_until(lambda: "ready" in Path(f"/proc/{target.pid}/cmdline").read_text(), "it starts")
        with start_daemon(target.pid, directory, *options):
            wait_until(
                lambda: any("load_from_disk" in p.read_text() for p in directory.glob("*.txt")),
                "the daemon explains a stall",
            )
        target.kill()
    stalls = get_report_json("--stalls", list_window_files(directory)[0])["stalls"]
    assert "load_from_disk" in [stall["function"] for stall in stalls]


@pytest.mark.extended
def test_top_shows_only_the_last_seconds() -> None:
    with start_workload_server() as target, open_tmux_pane() as pane:
        pane.start_command(*AS_ORDINARY_USER, get_program("csamp"), "top", "--last", 2, target.pid)
        pane.wait_for_match("recording +last 2 s")
        for function, previous in ("first", "second"), ("second", "first"):
            wait_until(
                lambda: run_workload(target, function, 0.2) > 0
                and f" {function} " in (screen := pane.capture_screen())
                and f" {previous} " not in screen,
                f"only {function} is listed",
            )
        pane.send_keys("w", "w", "w")
        pane.wait_for_match(r"recording$(.*\n)+.* first ")
        pane.send_keys("q")
        pane.wait_for_match("status=0")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--dump-over 50", "requires --keep-last"),
        ("--dump-over 900 --keep-last 1", "twice its own threshold"),
        ("--dump-over x --keep-last 5", "--dump-over takes milliseconds"),
        ("--last 5", "--last requires `top`"),
    ],
)
def test_invalid_options_are_explained(options: str, message: str) -> None:
    result = run_command(get_program("csamp"), "run", *options.split(), "true", check=False)
    assert result.returncode == 125 and message in result.stderr
