"""Compiles, runs and frees functions, so that each one gets the addresses of the previous one.

The function step_N is called only from call_N. Usage: reused_code.py SECONDS
"""

import sys
import time
from typing import Any

TEMPLATE = "def step_{}():\n    for _ in range({}): pass"


def compile_function(index: int, iteration_count: int) -> Any:
    namespace: dict[str, Any] = {}
    exec(TEMPLATE.format(index, iteration_count), namespace)
    return namespace.pop(f"step_{index}")


def call_0(iteration_count: int) -> None:
    compile_function(0, iteration_count)()


def call_1(iteration_count: int) -> None:
    compile_function(1, iteration_count)()


while time.process_time() < float(sys.argv[1]):
    for count in (1_000_000, 20_000, 20_000, 20_000):
        call_0(count)
        call_1(count)
