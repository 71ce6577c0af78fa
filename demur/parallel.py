"""Working through items on several cores, where that pays."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

# Decoders release the interpreter's lock. On quicker work, threads only fight over it.
_SECONDS_WORTH_A_THREAD = 0.001
# Each may hold a decoded photo of hundreds of megabytes.
_MOST_THREADS = 8


def map_items(work: Callable[[int], Result], indices: range) -> list[Result]:
    """The first two are timed, and threads take the rest if both were slow."""
    results, quickest = [], float("inf")
    for index in indices[:2]:
        started = time.thread_time()
        results.append(work(index))
        quickest = min(quickest, time.thread_time() - started)
    if quickest < _SECONDS_WORTH_A_THREAD:
        return [*results, *map(work, indices[2:])]
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        return [*results, *pool.map(work, indices[2:])]
