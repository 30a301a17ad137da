"""Goes through many functions in batches, on every core, behind the requests that someone awaits."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from binloupe.model.index import MANAGED
from binloupe.queries.reader import Reader
from binloupe.store.program import Program, StoredFunction
from binloupe.workers.control import POLL_SECONDS, Control

T = TypeVar("T")
Batch = list[StoredFunction]
_LARGEST_BATCH, _SMALLEST_BATCH = 10_000, 500
"""In instructions."""
_AHEAD = 8
"""Batches for each core: enough to keep the others busy beside a slow one, and all that an abandoned sweep costs."""


def has_pseudocode(function: StoredFunction) -> bool:
    return function.kind in ("function", "library")


def is_native(function: StoredFunction) -> bool:
    return has_pseudocode(function) and function.source != MANAGED


def native_functions(program: Program) -> Batch:
    return list(filter(is_native, program.functions()))


class Sweep(Generic[T]):
    """Gives what `work` makes of each function, in their order. It can be left, and taken up by another call."""

    def __init__(self, reader: Reader, functions: Batch, work: Callable[[Reader, Batch], list[T]]) -> None:
        self._reader, self._work, self._cores = reader, work, reader.workspace.pool.cores
        self._size, self._done = sum(function.instructions for function in functions), 0
        most = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, self._size // (4 * self._cores)))
        self._waiting = deque(_batches(functions, most))
        self._started: deque[tuple[Batch, Future[list[T]]]] = deque()
        self._threads = ThreadPoolExecutor(self._cores, "sweep")
        self._behind = reader.apart()

    @property
    def fraction(self) -> float:
        return self._done / max(self._size, 1)

    def take(
        self, control: Control, stage: str, deadline: float | None = None
    ) -> list[tuple[StoredFunction, T]]:
        """The next batch, or none at the end. At the deadline, `TimeoutError` is raised and the work goes on."""
        while self._waiting and len(self._started) < _AHEAD * self._cores:
            batch = self._waiting.popleft()
            self._started.append((batch, self._threads.submit(self._work, self._behind, batch)))
        if not self._started:
            return []
        batch, future = self._started[0]
        control.report(stage, self.fraction)
        while not control.cancelled and not wait([future], POLL_SECONDS).done:
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
        if control.cancelled:
            self.stop()
            control.check()
        found = list(zip(batch, future.result(), strict=True))
        self._started.popleft()
        self._done += sum(function.instructions for function in batch)
        return found

    def each(self, stage: str, deadline: float | None = None) -> Iterator[tuple[StoredFunction, T]]:
        try:
            while found := self.take(self._reader.control, stage, deadline):
                yield from found
        finally:
            self.stop()

    def stop(self) -> None:
        """Ends the work in progress. A later `take` starts it again."""
        self._behind.control.cancel()
        while self._started:
            batch, future = self._started.pop()
            future.cancel()
            self._waiting.appendleft(batch)
        self._behind = self._reader.apart()


def _batches(functions: Iterable[StoredFunction], most: int) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for function in functions:
        if batch and size + function.instructions > most:
            yield batch
            batch, size = [], 0
        batch.append(function)
        size += function.instructions
    if batch:
        yield batch
