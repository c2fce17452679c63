"""`make install` and `make uninstall`, on the finished build."""

import os
from pathlib import Path

from support.programs import BUILD, ROOT, run_command

# The build is finished, so installing it must not need a supported compiler.
OLD_COMPILER = "gcc -U__GNUC__ -D__GNUC__=12"


def run_make(home: Path, *arguments: str) -> None:
    settings = [f"BUILD={os.path.relpath(BUILD, ROOT)}", f"CC={OLD_COMPILER}"]
    run_command("make", *settings, *arguments, cwd=ROOT, env={"MAKEFLAGS": "", "HOME": str(home)})


def list_files(directory: Path) -> set[str]:
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def test_installed_programs_find_their_files(directory: Path) -> None:
    home = directory / "Ann's home"
    run_make(home, "install", "PREFIX=~/.local")
    programs = home / ".local/bin"
    command = ["sh", "-c", "cat /proc/$$/maps; :"]
    result = run_command(programs / "csamp", "run", "--frames", "--heap", *command, cwd=directory)
    for hook in ("libcsamp-frames.so", "libcsamp-heap.so"):
        assert f"{home}/.local/lib/csamp/{hook}" in result.stdout
    assert "not symbolized" not in result.stderr


def test_uninstall_removes_only_installed_files(directory: Path) -> None:
    settings = ["DESTDIR=~/staged tree", "PREFIX=/usr"]
    run_make(directory, "install", *settings)
    prefix = directory / "staged tree/usr"
    assert {
        "bin/csamp-symbolize",
        "include/csamp.h",
        "lib/libcsamp.so",
        "lib/pkgconfig/csamp.pc",
        "share/bash-completion/completions/csamp-report",
        "share/man/man5/pr0f.5",
        "share/zsh/site-functions/_csamp",
    } < list_files(prefix)
    (prefix / "bin/csamp-wrapper").touch()
    run_make(directory, "uninstall", *settings)
    assert list_files(prefix) == {"bin/csamp-wrapper"}
