"""Starts Redis, PostgreSQL and nginx on loopback as an ordinary user, and applies load to them."""

import contextlib
import csv
import re
import signal
import socket
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    run_command,
    start_process,
)
from support.ticker import wait_until

HOST = "127.0.0.1"
CLIENT_COUNT = 8
NGINX_CONFIGURATION = """daemon off; pid nginx.pid; worker_processes 2;
events {}
http {
    access_log off;
    client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    server { listen %s:%d; root .; }
}
"""


class LoadResult(NamedTuple):
    requests_per_second: float
    p99_ms: float


class Service(NamedTuple):
    pid: int
    port: int
    run_load: Callable[[int], LoadResult]  # the argument is the duration in seconds


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def is_port_open(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def start_server(port: int, directory: Path, *command: Argument) -> Iterator[int]:
    """Yields the server's PID once it listens. SIGINT makes each server end its children too."""
    with start_process(*AS_ORDINARY_USER, *command, cwd=directory) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_port_open(port), "it listens")
            assert server.poll() is None, server.communicate()
            yield server.pid
        finally:
            server.send_signal(signal.SIGINT)
            server.wait(timeout=30)


@contextlib.contextmanager
def start_redis() -> Iterator[Service]:
    port = find_free_port()

    def send_requests(request_count: int) -> LoadResult:
        client = f"redis-benchmark -h {HOST} -p {port} -c {CLIENT_COUNT} -t set -r 10000 --csv"
        output = run_command(*AS_ORDINARY_USER, *client.split(), "-n", request_count).stdout
        [row] = csv.DictReader(output.splitlines())
        return LoadResult(float(row["rps"]), float(row["p99_latency_ms"]))

    command: list[Argument] = ["redis-server", "--bind", HOST, "--port", port, "--save", ""]
    with start_server(port, create_directory(), *command) as pid:
        # redis-benchmark has no option for a duration.
        rate = send_requests(50_000).requests_per_second
        yield Service(pid, port, lambda seconds: send_requests(round(seconds * rate)))


@contextlib.contextmanager
def start_debug_redis() -> Iterator[tuple[int, list[str]]]:
    """Yields the PID of a server that accepts DEBUG commands, and its clients' address options."""
    port = find_free_port()
    server = f"redis-server --bind {HOST} --port {port} --enable-debug-command local"
    with start_server(port, create_directory(), *server.split(), "--save", "") as pid:
        yield pid, f"-h {HOST} -p {port}".split()


@contextlib.contextmanager
def start_postgresql() -> Iterator[Service]:
    port, directory = find_free_port(), create_directory()
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))

    def run_client(name: str, options: str, check: bool = True) -> tuple[int, str]:
        arguments = f"-h {HOST} -p {port} -U bench {options}".split()
        result = run_command(
            *AS_ORDINARY_USER, programs / name, *arguments, cwd=directory, check=check
        )
        return result.returncode, result.stdout

    def run_load(seconds: int) -> LoadResult:
        options = f"--select-only --no-vacuum --log -c {CLIENT_COUNT} -T {seconds} postgres"
        _, output = run_client("pgbench", options)
        [log] = directory.glob("pgbench_log.*")
        latencies_us = [int(line.split()[2]) for line in log.read_text().splitlines()]
        log.unlink()
        p99_us = statistics.quantiles(latencies_us, n=100)[-1]
        return LoadResult(float(re.findall(r"tps = ([\d.]+)", output)[0]), p99_us / 1000)

    initdb_options = "-D data -U bench --auth=trust --no-sync --no-locale".split()
    run_command(*AS_ORDINARY_USER, programs / "initdb", *initdb_options, cwd=directory)
    options = f"-D data -h {HOST} -p {port} --unix_socket_directories= --fsync=off --autovacuum=off"
    with start_server(port, directory, programs / "postgres", *options.split()) as pid:
        wait_until(lambda: run_client("pg_isready", "", check=False)[0] == 0, "PostgreSQL is ready")
        run_client("pgbench", "--initialize --scale=2 postgres")
        yield Service(pid, port, run_load)


@contextlib.contextmanager
def start_nginx() -> Iterator[Service]:
    port, directory = find_free_port(), create_directory()

    def run_load(seconds: int) -> LoadResult:
        client = f"wrk -t 1 -c {CLIENT_COUNT} -d {seconds} --latency http://{HOST}:{port}/page.html"
        output = run_command(*AS_ORDINARY_USER, *client.split()).stdout
        assert "Non-2xx" not in output, output
        [(p99, unit)] = re.findall(r"^ +99% +([\d.]+)(\w+)", output, re.MULTILINE)
        [rate] = re.findall(r"Requests/sec: +([\d.]+)", output)
        return LoadResult(float(rate), float(p99) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit])

    (directory / "page.html").write_text("x" * 1024)
    (directory / "nginx.conf").write_text(NGINX_CONFIGURATION % (HOST, port))
    command: list[Argument] = ["/usr/sbin/nginx", "-p", directory, "-c", "nginx.conf"]
    with start_server(port, directory, *command, "-e", "error.log") as pid:
        yield Service(pid, port, run_load)


SERVICES = {"redis": start_redis, "postgresql": start_postgresql, "nginx": start_nginx}
