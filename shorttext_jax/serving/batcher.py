"""Joining concurrent requests into one call of a model, in a thread of its own."""

import asyncio
import collections
import dataclasses
import os
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

Work = Callable[[list[Any]], list[Any]]
"""From several requests' inputs to their results, in order."""


class Overloaded(Exception):
    """Too many rows wait already."""


@dataclasses.dataclass
class _Request:
    work: Work
    key: Hashable
    value: Any
    rows: int
    result: asyncio.Future[Any]


class Batcher:
    """Never waits for company: a batch is whatever arrived while the last one ran."""

    def __init__(self, batch_rows: int, most_rows: int) -> None:
        self.rows = 0  # that wait or run
        self._batch_rows, self._most_rows = batch_rows, most_rows
        self._waiting = collections.deque[_Request]()
        # By process id, since a forked process does not have its parent's thread.
        self._threads = collections.defaultdict[int, Executor](
            lambda: ThreadPoolExecutor(1, "model")
        )
        self._running: asyncio.Task[None] | None = None

    async def submit(self, work: Work, key: Hashable, value: Any, rows: int) -> Any:
        """Requests with one `key` have the same `work`, and may be joined. None joins no other."""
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
    """If a batch fails, its requests run apart, so that only the one at fault fails."""
    try:
        return batch[0].work([request.value for request in batch])
    except Exception as error:
        return [error] if len(batch) == 1 else [_outcomes([request])[0] for request in batch]
