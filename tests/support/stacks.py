"""Real workloads for the unwinder, and a parser for the percentage of complete stacks."""

import re

from support.programs import Argument, Result

PYTHON_WORK = """
import decimal, json, re, zlib
for round in range(25):
    text = json.dumps([{"id": i, "size": f"{i * 1e30:f}"} for i in range(9000)])
    json.loads(text), zlib.compress(text.encode()), re.findall(r"\\d\\d", text)
    sum(decimal.Decimal(i).sqrt() for i in range(500))
"""
PERL_WORK = 'for (1 .. 700000) { $texts{$_ % 5000} .= sprintf("%.20g", $_ * 1e30) =~ s/1/2/gr }'

PROGRAMS: dict[str, list[Argument]] = {
    "Stockfish": ["/usr/games/stockfish", "bench", 16, 1, 10],
    "Python": ["/usr/bin/python3", "-c", PYTHON_WORK],
    "g++": ["g++", "-O1", "-c", "-o/dev/null", "-xc++", "-include", "bits/stdc++.h", "/dev/null"],
    "Perl": ["perl", "-e", PERL_WORK],
    "xz": ["sh", "-c", "xz -T2 -c /usr/bin/perl > /dev/null"],
}


def parse_complete_percent(recording: Result) -> float:
    """Returns the percentage of complete stacks from the health line in `recording.stderr`."""
    found = re.search(r"([\d.]+)% complete stacks", recording.stderr)
    assert found, recording.stderr
    return float(found[1])
