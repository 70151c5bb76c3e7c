"""Joining concurrent requests into one call of a model, on a separate thread."""

import asyncio
import collections
import dataclasses
import os
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

Work = Callable[[list[Any]], list[Any]]
"""A function that takes several requests' inputs, and returns their results in order."""


class Overloaded(Exception):
    """Too many rows are already waiting."""


@dataclasses.dataclass
class _Request:
    work: Work
    key: Hashable
    value: Any
    rows: int
    result: asyncio.Future[Any]


class Batcher:
    """Runs the requests that arrived during one call together in the next. It adds no delay."""

    def __init__(self, batch_rows: int, most_rows: int) -> None:
        self.rows = 0  # how many are waiting or running
        self._batch_rows, self._most_rows = batch_rows, most_rows
        self._waiting = collections.deque[_Request]()
        # By process id, since a forked process does not have its parent's thread.
        self._threads = collections.defaultdict[int, Executor](
            lambda: ThreadPoolExecutor(1, "model")
        )
        self._running: asyncio.Task[None] | None = None

    async def submit(self, work: Work, key: Hashable, value: Any, rows: int) -> Any:
        """Queues `value` for `work`, and returns its result.

        Requests with the same `key` must have the same `work`, and may share a batch. A request
        whose key is None runs alone.
        """
        if self.rows and self.rows + rows > self._most_rows:
            raise Overloaded
        result = asyncio.get_running_loop().create_future()
        self._waiting.append(_Request(work, key, value, rows, result))
        self.rows += rows
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run_all())
        return await result

    async def _run_all(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            outcomes = await asyncio.wrap_future(
                self._threads[os.getpid()].submit(_outcomes, batch)
            )
            for request, outcome in zip(batch, outcomes, strict=True):
                self.rows -= request.rows
                if not request.result.cancelled():
                    failed = isinstance(outcome, Exception)
                    (request.result.set_exception if failed else request.result.set_result)(outcome)

    def _next_batch(self) -> list[_Request]:
        first, others = self._waiting.popleft(), self._waiting
        batch, rows, self._waiting = [first], first.rows, collections.deque()
        for other in others:
            if (
                first.key is not None
                and other.key == first.key
                and rows + other.rows <= self._batch_rows
            ):
                batch.append(other)
                rows += other.rows
            else:
                self._waiting.append(other)
        return batch


def _outcomes(batch: list[_Request]) -> list[Any]:
    """Returns each request's result or error. A batch that fails is retried a request at a time."""
    try:
        return batch[0].work([request.value for request in batch])
    except Exception as error:
        return [error] if len(batch) == 1 else [_outcomes([request])[0] for request in batch]
