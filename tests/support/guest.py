"""Boots a Debian kernel in QEMU, with no network device, and runs commands in the guest."""

import base64
import contextlib
import io
import os
import select
import shutil
import subprocess
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest
from support.programs import BUILD, ROOT, create_directory, run_command
from support.ticker import get_sample_count, parse_target_metrics
from support.transparency import EXIT_UNAVAILABLE

RESPONSE_TIMEOUT_SECONDS = 300
MIN_SAMPLE_COUNT = 20
MAX_RUN_COUNT = 10
# The guest's clock counts instructions, so the host's speed and load do not affect it.
INSTRUCTION_CLOCK = ["-icount", "shift=1,sleep=off"]


# A command prefix for csamp that makes some stops arrive after the thread has started to sleep.
DELAY_TRACER = "LD_PRELOAD=/targets/tracer_delays"


class Platform(NamedTuple):
    qemu_command: str
    kernel_options: str
    csamp_build: Path
    package_root: Path  # has the unpacked kernels and busybox
    library_root: Path  # has the libraries that the programs were linked with
    multiarch: str
    loader: str


ARM64 = Platform(
    # QEMU emulates its own pointer authentication algorithm much faster than the standard one.
    qemu_command="qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off,sme=off",
    kernel_options="console=ttyAMA0",
    csamp_build=BUILD / "arm64",
    package_root=BUILD / "arm64/system/root",
    library_root=BUILD / "arm64/system/root",
    multiarch="aarch64-linux-gnu",
    loader="lib/ld-linux-aarch64.so.1",
)
X86_64 = Platform(
    qemu_command="qemu-system-x86_64 -accel tcg -machine pc -cpu Nehalem,+rdtscp",
    kernel_options="console=ttyS0 mitigations=off tsc=reliable no_timer_check",
    csamp_build=BUILD,
    package_root=BUILD / "kernels/root",
    library_root=Path("/"),
    multiarch="x86_64-linux-gnu",
    loader="lib64/ld-linux-x86-64.so.2",
)


class GuestResult(NamedTuple):
    status: int
    stdout: str
    stderr: str
    profile: Path


def list_kernels(platform: Platform) -> list[Path]:
    """Returns the unpacked kernels, oldest first."""
    return sorted(platform.package_root.glob("boot/vmlinuz-*"), key=os.path.getmtime)


def _copy_library(platform: Platform, name: str, root: Path) -> Path:
    """Copies library `name` and its dependencies under `root`, and returns the copy's path."""
    copy = root / "lib" / platform.multiarch / name
    if not copy.exists():
        paths = (
            platform.library_root / lib / platform.multiarch / name for lib in ("lib", "usr/lib")
        )
        shutil.copy(next(path for path in paths if path.exists()), copy)
        _copy_dependencies(platform, copy, root)
    return copy


def _copy_dependencies(platform: Platform, binary: Path, root: Path) -> None:
    for line in run_command("readelf", "--dynamic", binary).stdout.splitlines():
        if "(NEEDED)" in line:
            _copy_library(platform, line.split("[")[1].rstrip("]"), root)


def build_initramfs(platform: Platform, targets: Mapping[str, Path]) -> Path:
    """Returns an archive with busybox, csamp, and `targets` on the PATH under their keys."""
    root = create_directory()
    for name in f"bin dev etc proc sys tmp targets lib64 lib/{platform.multiarch}".split():
        (root / name).mkdir(parents=True)
    shutil.copy(next(platform.package_root.glob("**/bin/busybox")), root / "bin")
    (root / "bin/sh").symlink_to("busybox")
    shutil.copy(ROOT / "tests/support/guest_init.sh", root / "init")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    shutil.copytree(platform.csamp_build / "bin", root / "csamp/bin")
    for name, path in targets.items():
        shutil.copy(path, root / "targets" / name)
    for program in [*root.glob("csamp/bin/*"), *root.glob("targets/*")]:
        _copy_dependencies(platform, program, root)
    _copy_library(platform, "libgcc_s.so.1", root)  # pthread_cancel loads it
    shutil.copy(_copy_library(platform, Path(platform.loader).name, root), root / platform.loader)
    archive = create_directory() / "initramfs"
    run_command("sh", "-c", 'find . | cpio --quiet -o -H newc -R 0:0 >"$0"', archive, cwd=root)
    return archive


class Guest:
    """The host's end of the console protocol of guest_init.sh."""

    def __init__(self, qemu: "subprocess.Popen[bytes]") -> None:
        assert qemu.stdin and qemu.stdout
        self._console_input = qemu.stdin
        self._console_output_fd = qemu.stdout.fileno()
        self._read_response()

    def _read_response(self) -> bytes:
        text = b""
        while not text.endswith(b"ready\n"):
            ready_fds, _, _ = select.select(
                [self._console_output_fd], [], [], RESPONSE_TIMEOUT_SECONDS
            )
            assert ready_fds, f"no response within {RESPONSE_TIMEOUT_SECONDS} s: {text[-2000:]!r}"
            chunk = os.read(self._console_output_fd, 65536)
            assert chunk, f"QEMU exited: {text[-2000:]!r}"
            text += chunk
        return text.removesuffix(b"ready\n")

    def run_command(self, command: str, user: str = "nobody") -> GuestResult:
        self._console_input.write(f"{user} {command}\n".encode())
        self._console_input.flush()
        directory = create_directory()
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(self._read_response()))) as archive:
            archive.extractall(directory)
        status, stdout, stderr = (
            (directory / name).read_text() for name in ("status", "stdout", "stderr")
        )
        return GuestResult(int(status), stdout, stderr, directory / "profile")

    def run_sampled(
        self, command: str, options: str = "", user: str = "nobody", wrapper: str = ""
    ) -> GuestResult:
        """Runs `command` under csamp, and asserts that it succeeds."""
        result = self.run_command(f"{wrapper} csamp run {options} -- {command}", user)
        if result.status == EXIT_UNAVAILABLE:
            pytest.skip(f"not available on this kernel: {result.stderr.splitlines()[0]}")
        assert result.status == 0, result
        return result

    def assert_undisturbed(self, command: str, wrapper: str = "") -> dict[str, float]:
        """Runs a target until it has been sampled MIN_SAMPLE_COUNT times in all, and asserts that
        no run reports a disturbance. Returns the metrics of the last run."""
        sample_count = 0
        for _ in range(MAX_RUN_COUNT):
            result = self.run_sampled(
                f"run_at_low_priority {command}", "--no-symbolize -F 2000", wrapper=wrapper
            )
            metrics = parse_target_metrics(result.stdout)
            assert metrics["rounds"] > 0 and metrics["disturbances"] == 0, result
            sample_count += get_sample_count(result.profile)
            if sample_count >= MIN_SAMPLE_COUNT:
                return metrics
        raise AssertionError(f"{sample_count} samples in {MAX_RUN_COUNT} runs; last run: {result}")

    def set_security_levels(self, ptrace_scope: int, perf_event_paranoid: int) -> None:
        settings = f"kernel.yama.ptrace_scope={ptrace_scope}"
        settings += f" kernel.perf_event_paranoid={perf_event_paranoid}"
        assert self.run_command(f"sysctl -w {settings}", user="root").status == 0


@contextlib.contextmanager
def boot_guest(
    platform: Platform, kernel: Path, initramfs: Path, qemu_options: Sequence[str]
) -> Iterator[Guest]:
    devices = "-m 1024 -nodefaults -nic none -display none -serial stdio -no-reboot"
    command = ["nice", *platform.qemu_command.split(), *devices.split(), *qemu_options]
    command += ["-kernel", str(kernel), "-initrd", str(initramfs)]
    command += ["-append", f"{platform.kernel_options} loglevel=1 panic=-1 cryptomgr.notests"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        try:
            yield Guest(qemu)
        finally:
            qemu.kill()
