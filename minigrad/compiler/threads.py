"""Share a long loop between threads. Machine code runs without Python's lock, so they overlap."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from concurrent import futures

#: Waking a thread takes tens of microseconds, so a loop with less `work` than this stays on one.
WORK_FOR_A_THREAD = 2_000_000


def count_for(work: int, length: int) -> int:
    """Return how many threads should share a loop of `length` passes."""
    return max(1, min(_cores(), work // WORK_FOR_A_THREAD, length))


def share(code: Callable[[int, int, int], int], length: int, count: int, arguments: int) -> None:
    """Run a kernel in `count` parts. No two parts write to the same entry."""
    first, *others = itertools.pairwise(length * i // count for i in range(count + 1))
    running = [_pool(os.getpid()).submit(code, *part, arguments) for part in others]
    try:
        code(*first, arguments)
    finally:
        futures.wait(running)


@functools.cache
def _pool(process: int) -> futures.ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process starts its own."""
    return futures.ThreadPoolExecutor(_cores(), "minigrad")


def _cores() -> int:
    """The setting for Numba's threads, which run the optimizer's kernels, counts here too."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or usable or 1)
