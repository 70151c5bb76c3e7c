"""Using the machine's cores, through threads."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Returns how many cores this process may use.

    `OMP_NUM_THREADS` takes priority, since Ray and Spark use it to tell a worker its share.
    """
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    import joblib  # which knows a container's CPU quota, and is slow to import

    return joblib.cpu_count()


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yields `work(item)` for each item in order, computing a few items ahead on threads.

    That is faster only where `work` spends its time in NumPy or Arrow.
    """
    if threads <= 1:
        yield from map(work, items)
        return
    running = collections.deque[Future[Result]]()
    # BLAS's own threads would spin on the cores that these need.
    with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
