"""Tests the bash and zsh completions in the real shells, and the man page against --help."""

import contextlib
import os
import pty
import re
import select
import subprocess
from pathlib import Path
from typing import Callable

import pytest
from support.programs import ROOT, get_install_prefix, get_program, run_command

Completer = Callable[[str, Path], set[str]]
PROGRAMS = ["csamp", "csamp-report", "csamp-symbolize"]
ZSH_SETUP = f"""
PS1= fpath=({ROOT}/completions $fpath)
autoload -U compinit && compinit -u -D
compadd() {{
    local -a found
    [[ " $* " == *" -"[ODA]" "* ]] || builtin compadd -O found "$@"
    (( $#found )) && print -l -- $found >>$OFFERS
    builtin compadd "$@"
}}
complete-and-exit() {{ zle expand-or-complete; kill -HUP $$ }}
zle -N complete-and-exit; bindkey '^I' complete-and-exit; unsetopt autolist
"""


def get_path_environment() -> dict[str, str]:
    return {"PATH": f"{get_install_prefix() / 'bin'}:{os.environ['PATH']}"}


def complete_in_bash(line: str, directory: Path) -> set[str]:
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _csamp "$1"; printf '%s\\n' "${COMPREPLY[@]}" """
    words = line.replace("=", " = ").split(" ")
    command = ["bash", "-c", script, "bash", str(ROOT / "completions/csamp.bash"), *words]
    return set(run_command(*command, cwd=directory, env=get_path_environment()).stdout.split())


def complete_in_zsh(line: str, directory: Path) -> set[str]:
    matches = directory / ".offers"
    matches.write_text("")
    (directory / ".zshrc").write_text(ZSH_SETUP)
    env = {
        **get_path_environment(),
        "ZDOTDIR": str(directory),
        "OFFERS": str(matches),
        "TERM": "vt100",
    }
    master_fd, terminal_fd = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--wait", "--ctty", "zsh", "-d", "-i"],
        stdin=terminal_fd,
        stdout=terminal_fd,
        stderr=terminal_fd,
        cwd=directory,
        env=env,
    ) as shell:
        # With the parent's copy closed, reading fails with EIO as soon as the shell exits.
        os.close(terminal_fd)
        os.write(master_fd, line.encode() + b"\t")
        with contextlib.suppress(OSError):
            while select.select([master_fd], [], [], 60)[0] and os.read(master_fd, 4096):
                pass
        shell.kill()
    os.close(master_fd)
    return set(matches.read_text().split())


SHELLS = pytest.mark.parametrize(
    "complete", [complete_in_bash, pytest.param(complete_in_zsh, marks=pytest.mark.extended)]
)


@SHELLS
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_option_in_help_is_completed(name: str, complete: Completer, directory: Path) -> None:
    rows = [
        row
        for row in run_command(get_program(name), "--help").stdout.splitlines()
        if row[:2] == "  "
    ]
    usages = [row.strip().split("  ")[0] for row in rows if row.strip().startswith("-")]
    options = {option for usage in usages for option in re.findall(r"(?<!\S)--?\w[\w-]*", usage)}
    assert {"--help", "--version"} < options
    line = "csamp run -" if name == "csamp" else f"{name} -"
    assert options <= complete(line, directory)


@SHELLS
@pytest.mark.parametrize(
    "line, expected, unexpected",
    [
        ("csamp ", "run", "a-profile"),
        ("csamp run -F 100 ech", "echo", "run"),
        ("csamp run --engine p", "ptrace", "printf"),
        ("csamp run cat a-", "a-profile", "--wall"),
        ("csamp-report --format p", "pprof", "json"),
        ("csamp-report --format=s", "speedscope", "json"),
        ("csamp-report --tree a-", "a-profile", "--lines"),
        ("csamp-report --debug-dir a-", "a-directory", "a-profile"),
        ("csamp-symbolize -e a-", "a-profile", "--exe"),
    ],
)
def test_completions_match_argument_type(
    line: str, expected: str, unexpected: str, complete: Completer, directory: Path
) -> None:
    (directory / "a-profile").touch()
    (directory / "a-directory").mkdir()
    matches = complete(line, directory)
    assert expected in matches and unexpected not in matches


@pytest.mark.parametrize("name", PROGRAMS)
def test_manual_and_help_have_the_same_options(name: str) -> None:
    usage = run_command(get_program(name), "--help").stdout
    items = re.findall(r"^\.It Fl .*", (ROOT / f"man/{name}.1").read_text(), re.MULTILINE)
    documented = set(re.findall(r"Fl -([\w-]+)", "\n".join(items)))
    assert set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", usage, re.MULTILINE)) == documented
    assert max(map(len, usage.splitlines())) <= 80


def test_manual_describes_every_format() -> None:
    usage = run_command(get_program("csamp-report"), "--help").stdout
    manual = (ROOT / "man/csamp-report.1").read_text()
    for name in re.findall(r"Formats: (.*)", usage)[0].split():
        assert f".It Cm {name}\n" in manual
