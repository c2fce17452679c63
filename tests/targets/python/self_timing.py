"""Runs several kinds of Python code in turn, and prints the CPU seconds that each has used.

Usage: self_timing.py SECONDS
"""

import asyncio
import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

LIBC = ctypes.CDLL(None)
seconds_by_function: dict[str, float] = {}


def spin(count: int) -> int:
    total = 0
    for index in range(count):
        total += index * index  # the hot line
    return total


def run_plain() -> None:
    spin(240_000)


def generate_sums() -> Iterator[int]:
    for _ in range(1000):
        yield spin(120)


def run_generator() -> None:
    sum(generate_sums())


async def await_sums() -> None:
    for _ in range(10):
        spin(8000)
        await asyncio.sleep(0)


def run_coroutine() -> None:
    LOOP.run_until_complete(await_sums())


def compare_items(left: Any, right: Any) -> int:
    return spin(400) * 0 + int(left[0] - right[0])


def run_callback() -> None:
    pointer = ctypes.POINTER(ctypes.c_int)
    items = (ctypes.c_int * 64)(*range(64, 0, -1))
    callback = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare_items)
    LIBC.qsort(items, len(items), ctypes.sizeof(ctypes.c_int), callback)


class Größe:
    def __init__(self) -> None:
        spin(300)


def run_constructor() -> None:
    for _ in range(200):
        Größe()


def run_in_thread() -> None:
    spin(160_000)


def measure_call(function: Callable[[], None]) -> None:
    start = time.thread_time()
    function()
    name = function.__name__
    seconds_by_function[name] = seconds_by_function.get(name, 0) + time.thread_time() - start


def serve_requests() -> None:
    while REQUESTS.acquire():
        measure_call(run_in_thread)
        REPLIES.release()


LOOP = asyncio.new_event_loop()
REQUESTS, REPLIES = threading.Semaphore(0), threading.Semaphore(0)
threading.Thread(target=serve_requests, daemon=True).start()
while sum(seconds_by_function.values()) < float(sys.argv[1]):
    for workload in (run_plain, run_generator, run_coroutine, run_callback, run_constructor):
        measure_call(workload)
    REQUESTS.release()
    REPLIES.acquire()
for function_name, seconds in seconds_by_function.items():
    print(function_name, seconds)
