"""A Python program that reports its progress and the time at which it ended."""

from support.programs import Argument

# Writes one space for each iteration, which takes about 0.5 ms.
SOURCE = """
import collections, decimal, json, os, random, re, sys, time, zlib
deadline = time.monotonic() + float(sys.argv[1])
while time.monotonic() < deadline:
    rows = [{"id": i, "name": f"row {random.random()}", "tags": [i % 7] * 4} for i in range(100)]
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    collections.Counter(re.findall(r"[a-z]+|\\d\\d", text)), json.loads(text)
    zlib.compress(text.encode()), sum(decimal.Decimal(i).sqrt() for i in range(25))
    os.write(1, b" ")
print("ended_at", time.monotonic())
"""


def get_python_command(seconds: float) -> list[Argument]:
    return ["/usr/bin/python3", "-c", SOURCE, seconds]
