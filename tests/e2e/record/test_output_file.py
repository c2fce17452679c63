"""csamp's output file: backups, overwrite checks, and truncated or empty profiles."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.daemons import run_ctl, run_workload, start_daemon, start_workload_server
from support.profiles import get_seconds_by_function, record_profile
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    assert_refused,
    build_target,
    create_directory,
    get_program,
    run_command,
    run_csamp,
)
from support.ticker import (
    build_ticker_target,
    get_sample_count,
    read_status_field,
    start_target,
    wait_until,
)


def test_existing_profile_is_backed_up(directory: Path) -> None:
    contents = []
    for _ in range(3):
        assert (
            run_csamp(
                "run", "-o", "a b", build_ticker_target("split"), 0.05, cwd=directory
            ).returncode
            == 0
        )
        contents.append((directory / "a b").read_bytes())
    assert sorted(os.listdir(directory)) == ["a b", "a b.old"]
    assert (directory / "a b.old").read_bytes() == contents[1] != contents[2]


def test_empty_file_is_used(directory: Path) -> None:
    (directory / "profile").touch()
    assert (
        run_csamp("run", build_ticker_target("split"), 0.1, cwd=directory, user=[]).returncode == 0
    )
    assert get_sample_count(directory / "profile") > 0


@pytest.mark.parametrize("content", ["notes\n", "PR", "PROF with a letter O", "PR0F is a format\n"])
@pytest.mark.parametrize("options", [[], ["--classic"]], ids=str)
def test_other_file_is_never_overwritten(content: str, options: list[str], directory: Path) -> None:
    (directory / "profile").write_text(content)
    result = run_csamp("run", *options, "echo", "ran", cwd=directory, user=[])
    assert_refused(result, "not a .*profile", "-o")
    assert os.listdir(directory) == ["profile"] and (directory / "profile").read_text() == content


def test_other_file_named_old_is_never_overwritten(directory: Path) -> None:
    run_csamp("run", "true", cwd=directory)
    earlier = (directory / "profile").read_bytes()
    (directory / "profile.old").write_text("notes\n")
    assert_refused(run_csamp("run", "echo", "ran", cwd=directory), r"profile\.old")
    assert (directory / "profile.old").read_text() == "notes\n"
    assert (directory / "profile").read_bytes() == earlier


def test_linked_file_is_never_overwritten(directory: Path) -> None:
    (directory / "notes").write_text("notes\n")
    (directory / "profile").symlink_to("notes")
    assert_refused(run_csamp("run", "echo", "ran", cwd=directory, user=[]), "profile")
    assert (directory / "notes").read_text() == "notes\n"


@pytest.mark.parametrize("output", ["missing/profile", "locked/profile", "locked", "fifo", ""])
def test_unwritable_output_fails_before_launch(output: str, directory: Path) -> None:
    (directory / "locked").mkdir(0o555)
    os.mkfifo(directory / "fifo")
    assert_refused(run_csamp("run", "-o", output, "echo", "ran", cwd=directory), output)


def test_truncated_profile_keeps_earlier_samples(directory: Path) -> None:
    profile, _ = record_profile(build_ticker_target("split"), 1.5, options=["--no-symbolize"])
    contents, truncated = profile.read_bytes(), directory / "truncated"
    truncated.write_bytes(contents[:-100])
    result = run_command(get_program("csamp-report"), truncated)
    assert "half" in result.stdout and len(result.stderr.splitlines()) == 1
    assert 0 < get_sample_count(truncated) <= get_sample_count(profile)


def test_empty_profile_is_reported(directory: Path) -> None:
    with start_target(build_ticker_target("idle"), 0, 1) as process:
        wait_until(lambda: read_status_field(process.pid, "State") == "S", "the target sleeps")
        recording = run_csamp("-p", process.pid, "-d", 0.1, cwd=directory)
    assert recording.returncode == 0 and re.search(r"\b(0|no) samples", recording.stderr)
    result = run_command(get_program("csamp-report"), directory / "profile", check=False)
    assert_refused(result, "no samples", status=2)


def record_with_removal(directory: Path, removal: str, *options: Argument) -> tuple[str, float]:
    """Records a workload and then the shell command `removal`, in `directory`/work. Returns csamp's
    stderr and the workload's CPU seconds.
    """
    run_command(*AS_ORDINARY_USER, "mkdir", directory / "work", directory / "temp")
    csamp: list[Argument] = [*AS_ORDINARY_USER, get_program("csamp"), "run", *options]
    result = run_command(
        *csamp,
        *["sh", "-c", f'"$0" && {removal}'],
        build_target("daemon/workload_server.c"),
        cwd=directory / "work",
        env={"TMPDIR": str(directory / "temp")},
        stdin="first 0.2\n",
    )
    return result.stderr, float(result.stdout.split()[-1])


def assert_first_seconds(expected_seconds: float, *arguments: Argument) -> None:
    measured = get_seconds_by_function(*arguments, key="total_seconds")
    assert measured["first"] == pytest.approx(expected_seconds, rel=0.1)


@pytest.mark.parametrize(
    "removal", ["rm profile", "mv profile moved", "cd .. && rm -r work && mkdir work"]
)
def test_removed_output_is_written_again(removal: str, directory: Path) -> None:
    _, expected_seconds = record_with_removal(directory, removal)
    assert_first_seconds(expected_seconds, directory / "work" / "profile")


def test_removed_classic_output_is_written_again(directory: Path) -> None:
    record_with_removal(directory, "rm profile", "--classic")
    assert get_sample_count(directory / "work" / "profile") > 0


@pytest.mark.parametrize(
    "removal, options",
    [
        ("rm -r ../work", []),
        ("rm -r ../work", ["--keep-last", 60]),
        ("rm -r ../work", ["--every", 60]),
        ("rm profile && echo notes >profile", []),
    ],
    ids=str,
)
def test_unusable_output_moves_to_temp_directory(
    removal: str, options: list[Argument], directory: Path
) -> None:
    stderr, expected_seconds = record_with_removal(directory, removal, *options)
    (profile,) = directory.glob("temp/*/*")
    assert f"wrote {profile}:" in stderr and "removed or replaced" in stderr
    assert_first_seconds(expected_seconds, profile)
    assert "notes" not in removal or (directory / "work" / "profile").read_text() == "notes\n"


def test_daemon_continues_after_its_directory_is_removed(directory: Path) -> None:
    temp_directory = create_directory()
    with start_workload_server() as process, start_daemon(
        process.pid, directory, env={"TMPDIR": str(temp_directory)}
    ):
        expected_seconds = run_workload(process, "first", 0.2)
        shutil.rmtree(directory)
        for command in ("dump", "quit"):
            stderr = run_ctl(process.pid, command).stderr
            (profile,) = temp_directory.glob("*/profile")
            assert f"wrote {profile}:" in stderr
            assert_first_seconds(expected_seconds, profile)
            expected_seconds = run_workload(process, "first", 0.3)
