"""A mock Pyroscope server on loopback, which enforces the real server's default limits."""

import contextlib
import gzip
import http.server
import itertools
import json
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Optional, Union
from urllib.parse import parse_qsl, urlsplit

from support.programs import run_command

NO_PROXY_ENV = {"no_proxy": "127.0.0.1"}
BURST_BYTES = 2 << 20
BYTES_PER_SECOND = 4 << 20
MAX_PROFILE_BYTES = 4 << 20
MAX_SAMPLES = 16_000
MAX_SERIES = 5_000
MAX_AGE_SECONDS = 3600
PUSH_FAILED = "pushing IngestInput-pprof failed "


class Response(NamedTuple):
    status: int
    message: str = ""


ACCEPTED = Response(200)
BACKEND_OUTAGE = Response(422, PUSH_FAILED + "unavailable: connection refused")


class Sample(NamedTuple):
    function: str  # of the innermost frame
    depth: int
    labels: tuple[tuple[str, str], ...]
    ns: int


class Pprof(NamedTuple):
    size: int  # uncompressed
    time_ns: int
    samples: list[Sample]


class Push(NamedTuple):
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    profile: Pprof
    status: int


def read_varint(stream: Iterator[int], first_byte: int) -> int:
    value, shift, byte = first_byte & 0x7F, 7, first_byte
    while byte & 0x80:
        byte = next(stream)
        value |= (byte & 0x7F) << shift
        shift += 7
    return value


def parse_packed_integers(data: bytes) -> list[int]:
    stream = iter(data)
    return [read_varint(stream, byte) for byte in stream]


def parse_message(data: bytes) -> dict[int, list[Any]]:
    """Returns the values of each protobuf field number, as integers or bytes."""
    fields: dict[int, list[Any]] = defaultdict(list)
    stream = iter(data)
    for byte in stream:
        tag, value = read_varint(stream, byte), read_varint(stream, next(stream))
        fields[tag >> 3].append(bytes(itertools.islice(stream, value)) if tag & 7 else value)
    return fields


def parse_pprof(body: bytes) -> Pprof:
    """Decodes gzipped profile.proto, whose field numbers are the indexes below."""
    data = gzip.decompress(body)
    profile = parse_message(data)
    strings = [string.decode() for string in profile[6]]
    functions = {row[1][0]: strings[row[2][0]] for row in map(parse_message, profile[5])}
    locations = {
        row[1][0]: functions[parse_message(row[4][0])[1][0]]
        for row in map(parse_message, profile[4])
    }
    samples = []
    for row in map(parse_message, profile[2]):
        stack = [locations[location] for location in parse_packed_integers(row[1][0])]
        labels = [(strings[pair[1][0]], strings[pair[2][0]]) for pair in map(parse_message, row[3])]
        ns = parse_packed_integers(row[2][0])[1]
        samples.append(Sample(stack[0], len(stack), tuple(labels), ns))
    return Pprof(len(data), profile[9][0], samples)


class Limiter:
    """Applies the limits in the real server's order."""

    def __init__(self, get_unix_time: Callable[[], float]) -> None:
        self.get_unix_time = get_unix_time
        self.available_bytes: float = BURST_BYTES
        self.refill_time = time.monotonic()
        self.series: set[tuple[str, object]] = set()

    def check_request(self, name: str, profile: Pprof) -> Response:
        if profile.size > MAX_PROFILE_BYTES:
            return Response(422, "parsing IngestInput-pprof failed decompressed size exceeds limit")
        previous_time, self.refill_time = self.refill_time, time.monotonic()
        refill_bytes = (self.refill_time - previous_time) * BYTES_PER_SECOND
        self.available_bytes = min(self.available_bytes + refill_bytes, BURST_BYTES)
        if profile.size > self.available_bytes:
            return Response(429, "push rate limit (4.0 MiB) exceeded")
        self.available_bytes -= profile.size
        invalid = f"{PUSH_FAILED}invalid_argument: profile with labels '{name}' "
        if profile.time_ns / 1e9 < self.get_unix_time() - MAX_AGE_SECONDS:
            return Response(422, invalid + "is outside of ingestion window")
        if len(profile.samples) > MAX_SAMPLES:
            return Response(422, invalid + "exceeds the samples count limit")
        series = self.series | {(name, sample.labels) for sample in profile.samples}
        if len(series) > MAX_SERIES:
            return Response(429, "Maximum active series limit exceeded")
        self.series = series
        return ACCEPTED


@contextlib.contextmanager
def run_mock_server(
    *first_responses: Union[int, Response],
    get_fault: Callable[[Pprof], Optional[Response]] = lambda _: None,
    get_unix_time: Callable[[], float] = time.time,
) -> Iterator[tuple[str, list[Push]]]:
    """Yields the address and the requests. A request gets the next of `first_responses`, then the
    result of `get_fault`; if neither is an error, the limits decide."""
    pushes: list[Push] = []
    responses = (item if isinstance(item, Response) else Response(item) for item in first_responses)
    limiter = Limiter(get_unix_time)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            body = self.rfile.read(int(self.headers["Content-Length"]))
            profile = parse_pprof(body)
            response = next(responses, None) or get_fault(profile) or ACCEPTED
            if response == ACCEPTED:
                response = limiter.check_request(query["name"], profile)
            pushes.append(Push(url.path, query, dict(self.headers), body, profile, response.status))
            self.send_response(response.status)
            self.end_headers()
            if response.message:
                code = "resource_exhausted" if response.status == 429 else "unknown"
                self.wfile.write(json.dumps({"code": code, "message": response.message}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", pushes
        finally:
            server.shutdown()


def get_stored_samples(pushes: Sequence[Push]) -> list[Sample]:
    """Returns the accepted samples. Profiles of one series in the same millisecond are replicas,
    of which a query returns one."""
    owners: dict[object, int] = {}
    return [
        sample
        for index, push in enumerate(pushes)
        if push.status == 200
        for sample in push.profile.samples
        if owners.setdefault((sample.labels, push.profile.time_ns // 10**6), index) == index
    ]


def sum_stored_ns(pushes: Sequence[Push], get_key: Callable[[Sample], str]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for sample in get_stored_samples(pushes):
        totals[get_key(sample)] += sample.ns
    return dict(totals)


def get_pprof_seconds(pushes: Sequence[Push], directory: Path) -> float:
    """Returns the total seconds of `pushes` according to `go tool pprof`."""
    files = [directory / f"{number}.pb.gz" for number in range(len(pushes))]
    for file, push in zip(files, pushes):
        file.write_bytes(push.body)
    top = run_command(
        "go", "tool", "pprof", "-top", "-unit=ms", *files, env={"CGO_ENABLED": "0"}
    ).stdout
    return float(re.findall(r"of ([\d.]+)ms total", top)[0]) / 1000
