"""Root profiles another user's process, which controls its own files and paths."""

import contextlib
import os
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest
from support.chunks import split_chunks
from support.marks import needs_root
from support.programs import (
    AS_ORDINARY_USER,
    NOBODY,
    Argument,
    Result,
    build_target,
    create_directory,
    get_program,
    run_command,
)
from support.ticker import send_start_byte, start_target

pytestmark = [needs_root, pytest.mark.extended]
SECRET_MAP = "0 ffffffffffffff secret_name\n"
WITHOUT_MAP_FILES = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
GIB = 1 << 30


def copy_untrusted_target() -> Path:
    """Returns a copy of the target, which the test may modify."""
    return Path(shutil.copy(build_target("limits/untrusted.c"), create_directory()))


@contextlib.contextmanager
def run_target(*command: Argument, user: Sequence[str] = AS_ORDINARY_USER) -> Iterator[int]:
    with start_target(*command, user=user) as process:
        send_start_byte(process)
        try:
            yield process.pid
        finally:
            get_jit_map_path(process.pid).unlink(missing_ok=True)


def get_jit_map_path(pid: int) -> Path:
    return Path(f"/tmp/perf-{pid}.map")


def attach_as_root(
    pid: int, directory: Path, *options: Argument, command_prefix: Sequence[str] = ()
) -> Result:
    """Attaches as root. The timeout is below the kernel's lease-break time of 45 s."""
    command: list[Argument] = [
        *command_prefix,
        get_program("csamp"),
        "-p",
        pid,
        "-d",
        1.2,
        *options,
    ]
    return run_command(*command, cwd=directory, timeout=35, check=False)


def record_strings(pid: int, *options: Argument, command_prefix: Sequence[str] = ()) -> bytes:
    directory = create_directory()
    result = attach_as_root(pid, directory, *options, command_prefix=command_prefix)
    assert result.returncode == 0 and "signal" not in result.stderr, result.stderr
    chunks = split_chunks((directory / "profile").read_bytes())
    return b"".join(body for tag, body in chunks if tag == b"STRS")


@pytest.mark.parametrize("command_prefix", [[], WITHOUT_MAP_FILES], ids=["root", "container root"])
@pytest.mark.parametrize("mode", [0o755, 0o711], ids=oct)
def test_program_is_symbolized_only_if_its_user_can_read_it(
    mode: int, command_prefix: list[str], engine: str
) -> None:
    binary = copy_untrusted_target()
    binary.chmod(mode)
    with run_target(binary, 0) as pid:
        strings = record_strings(pid, "--engine", engine, command_prefix=command_prefix)
    assert (b"run_private_loop" in strings) == (mode == 0o755)


def test_target_group_grants_file_access() -> None:
    binary = copy_untrusted_target()
    os.chown(binary, 0, 12345)
    binary.chmod(0o750)
    user = ["setpriv", f"--reuid={NOBODY}", "--regid=12345", "--clear-groups"]
    with run_target(binary, 0, user=user) as pid:
        assert b"run_private_loop" in record_strings(pid)


@pytest.mark.parametrize("create_link", [shutil.copy, os.symlink, os.link])
def test_jit_map_linked_to_private_file_is_ignored(
    create_link: Callable[[Path, Path], object], directory: Path
) -> None:
    secret = directory / "secret"
    secret.write_text(SECRET_MAP)
    secret.chmod(0o600)
    with run_target(copy_untrusted_target(), 0) as pid:
        try:
            create_link(secret, get_jit_map_path(pid))
        except OSError as error:
            pytest.skip(f"cannot link into /tmp: {error}")
        is_own_copy = create_link is shutil.copy
        if create_link is not os.link:
            os.lchown(get_jit_map_path(pid), NOBODY, NOBODY)
        assert (b"secret_name" in record_strings(pid)) == is_own_copy


def test_fifo_or_sparse_jit_map_does_not_block() -> None:
    with run_target(copy_untrusted_target(), 0) as pid:
        os.mkfifo(get_jit_map_path(pid))
        assert b"run_private_loop" in record_strings(pid)
        get_jit_map_path(pid).unlink()
        get_jit_map_path(pid).touch()
        os.truncate(get_jit_map_path(pid), 3 * GIB)
        assert b"run_private_loop" in record_strings(pid)


def test_leased_library_and_jit_map_do_not_block(directory: Path, engine: str) -> None:
    with run_target("env", "LEASE=1", copy_untrusted_target(), 0, directory / "library") as pid:
        assert b"run_private_loop" in record_strings(pid, "--engine", engine)


def test_fifo_replacing_mapped_file_does_not_block(directory: Path) -> None:
    library = directory / "library"
    with run_target(copy_untrusted_target(), 0, library) as pid:
        library.unlink()
        os.mkfifo(library)
        assert b"run_private_loop" in record_strings(pid, command_prefix=WITHOUT_MAP_FILES)


def inflate_elf_field(binary: Path, field: str) -> None:
    """Makes `field` of a 64-bit little-endian ELF file refer to gigabytes of a sparse region."""
    image = bytearray(binary.read_bytes())
    sections, count, names = struct.unpack_from("<40xQ12xHH", image)
    headers = [struct.unpack_from("<I20xQ", image, sections + 64 * i) for i in range(count)]
    if field == "sections":
        struct.pack_into("<H", image, 60, 0)
        struct.pack_into("<Q", image, sections + 32, 20_000_000)
    elif field == "notes":
        note = struct.pack("<II6Q", 4, 4, 0, 0, 0, 1 << 20, 1 << 20, 4)
        struct.pack_into("<Q", image, 32, len(image) + -len(image) % 8)
        struct.pack_into("<H", image, 56, 3000)
        image += bytes(-len(image) % 8)
        for i in range(3000):
            image += note[:8] + struct.pack("<Q", GIB + 8 * i) + note[16:]
    else:
        for i, (name, _) in enumerate(headers):
            if image.startswith(field.encode() + b"\0", headers[names][1] + name):
                struct.pack_into("<Q", image, sections + 64 * i + 32, 2 * GIB)
    binary.write_bytes(image)
    os.truncate(binary, 3 * GIB)


@pytest.mark.parametrize("field", ["sections", "notes", ".shstrtab", ".dynstr"])
def test_sparse_library_with_huge_sizes_uses_bounded_memory(field: str, directory: Path) -> None:
    library = copy_untrusted_target()
    inflate_elf_field(library, field)
    library.chmod(0o666)
    with run_target(copy_untrusted_target(), 0, library) as pid:
        result = attach_as_root(pid, directory, command_prefix=["time", "--format=%M"])
    assert result.returncode == 0
    assert int(result.stderr.split()[-1]) * 1024 < GIB


@pytest.mark.parametrize("name", ["profile", "profile.old"])
def test_other_users_symlink_at_output_is_not_followed(name: str, directory: Path) -> None:
    link_target = create_directory() / "empty"
    link_target.touch()
    if name != "profile":
        run_command(get_program("csamp"), "run", "true", cwd=directory)
    run_command(*AS_ORDINARY_USER, "ln", "-s", link_target, directory / name)
    with run_target(copy_untrusted_target(), 0) as pid:
        result = attach_as_root(pid, directory)
    assert os.listdir(link_target.parent) == ["empty"] and link_target.read_bytes() == b""
    assert ("another user's symbolic link" in result.stderr) == (name == "profile")
