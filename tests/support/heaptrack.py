"""Compares the allocation sites of a real program with heaptrack's, which sees every call.

A site is the addresses of the innermost native frames, since most programs call malloc through a
few wrappers.
"""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path

from support.chunks import DELTA, MAX_DELTA, split_chunks
from support.programs import Argument, create_directory, run_command

Site = tuple[tuple[str, int], ...]  # the file name and the link-time address of each frame
SITE_DEPTH = 4
MEAN_GAP_BYTES = 512 << 10
ELF_MODULE = 1
MAX_COLUMNS = 16

SQL = """create table t(id integer primary key, name, size);
insert into t select value, printf('%080d', value * 7919 % 100003), value % 999
    from generate_series(1, {rows});
create index names on t(name);
select count(distinct name), sum(rank) from
    (select name, rank() over (partition by size order by name) as rank from t);
select length(json_group_array(upper(a.name))) from t a join t b on a.size = b.id;"""
PYTHON = """import ast, json, pickle, re, zlib
source = open(ast.__file__).read()
for _ in range({rounds}):
    text = ast.dump(ast.parse(source))
    words = json.loads(json.dumps([text, *re.split("[(,]", text)]))
    pickle.loads(zlib.decompress(zlib.compress(pickle.dumps(words), 1)))
    compile(source, "ast", "exec")
"""
PROGRAMS = ["SQLite", "Python"]
# heaptrack does not see the arenas that Python's own allocator maps.
ENVIRONMENT = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1"}


def get_command(program: str, scale: int) -> list[Argument]:
    if program == "SQLite":
        return ["sqlite3", ":memory:", SQL.format(rows=scale * 20_000).replace("\n", " ")]
    return ["/usr/bin/python3", "-c", PYTHON.format(rounds=scale)]


def record_heaptrack_sites(*command: Argument) -> collections.Counter[Site]:
    """Returns the bytes that each site allocates, from heaptrack's raw output."""
    directory = create_directory()
    run_command("heaptrack", "--raw", "-o", directory / "data", *command, env=ENVIRONMENT)
    text = run_command("zstd", "-dcf", *directory.iterdir()).stdout
    segments: list[tuple[range, str, int]] = []
    executable, sites = "", [Site()]
    bytes_by_site: collections.Counter[Site] = collections.Counter()
    for kind, *words in filter(None, map(str.split, text.splitlines())):
        if kind == "+":
            bytes_by_site[sites[int(words[1], 16)]] += int(words[0], 16)
        elif kind == "t":
            address = int(words[0], 16)
            frames = ((name, address - bias) for span, name, bias in segments if address in span)
            sites.append((next(frames, ("", 0)), *sites[int(words[1], 16)])[:SITE_DEPTH])
        elif kind == "x":
            executable = words[1]
        elif kind == "m" and len(words) > 2:
            name = Path(executable if words[1] == "x" else words[1]).resolve().name
            bias, *numbers = (int(word, 16) for word in words[2:])
            for start, size in zip(numbers[::2], numbers[1::2]):
                segments.append((range(bias + start, bias + start + size), name, bias))
    return bytes_by_site


def decode_varints(body: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in body:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def decode_rows(body: bytes) -> Iterator[tuple[int, ...]]:
    """Decodes a chunk of rows as pr0f(5) describes it. Missing columns are 0."""
    numbers = decode_varints(body)
    row_count, column_count = next(numbers), next(numbers)
    columns = []
    for _ in range(column_count):
        coding, state, column = next(numbers), 0, []
        for value in itertools.islice(numbers, row_count):
            if coding == DELTA:
                value = state = (state + (value >> 1 ^ -(value & 1))) % 2**64
            elif coding == MAX_DELTA:
                state += value >> 1 if value & 1 else 0
                value = state if value & 1 else value >> 1
            column.append(value)
        columns.append(column)
    return zip(*columns, *[[0] * row_count] * (MAX_COLUMNS - column_count))


def read_sampled_sites(profile: Path) -> collections.Counter[Site]:
    """Returns the bytes that each site allocates, from a profile with one epoch."""
    chunks = list(split_chunks(profile.read_bytes()))
    tags = [tag for tag, _ in chunks]
    strings, tables = [b""], collections.defaultdict(list)
    for tag, body in chunks[tags.index(b"EPOC") : tags.index(b"DONE")]:
        if tag == b"STRS":
            strings += body.split(b"\0")[:-1]
        elif tag in (b"MODS", b"LOCS", b"STAK", b"ALOC"):
            tables[tag].append(decode_rows(body))
    rows = {tag: list(itertools.chain(*parts)) for tag, parts in tables.items()}
    sites = [Site()]
    for parent, location, *_ in rows[b"STAK"]:
        module, address, *_ = rows[b"LOCS"][location - 1]
        path, _, kind, *_ = rows[b"MODS"][module - 1]
        frames = [(Path(strings[path].decode()).name, address)] if kind == ELF_MODULE else []
        sites.append((*frames, *sites[parent])[:SITE_DEPTH])
    bytes_by_site: collections.Counter[Site] = collections.Counter()
    for _, _, _, stack, _, weight_bytes, is_carried, *_ in rows[b"ALOC"]:
        bytes_by_site[sites[stack]] += 0 if is_carried else weight_bytes
    return bytes_by_site
