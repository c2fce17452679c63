"""Runs the named benchmarks, or all that do not set ON_REQUEST, then prints a summary."""

import importlib
import os
import sys
import time
import traceback
from pathlib import Path

from bench.summary import print_summary
from support.symbolizers import NO_SERVERS

SUFFIX = "_bench.py"
known = sorted(path.name[: -len(SUFFIX)] for path in Path(__file__).parent.glob(f"*{SUFFIX}"))
for name in sys.argv[1:]:
    if name not in known:
        sys.exit(f"unknown benchmark {name}; choose from: {' '.join(known)}")

os.environ.update(NO_SERVERS)
failed = []
for name in sys.argv[1:] or known:
    module = importlib.import_module(f"bench.{name}_bench")
    if sys.argv[1:] or not getattr(module, "ON_REQUEST", False):
        print(f"\n## {name}\n", flush=True)
        start = time.monotonic()
        try:
            module.main()
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"({name} took {time.monotonic() - start:.0f} s)", flush=True)
print_summary()
if failed:
    sys.exit(f"these benchmarks failed: {' '.join(failed)}")
