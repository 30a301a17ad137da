"""Progress and cancellation for one piece of work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from binloupe.model.errors import BinloupeError, Code

POLL_SECONDS = 0.05
SESSIONLESS = "connection "
"""Starts the name of an HTTP client that has no session, and is known only by its present connection."""


class Progress(NamedTuple):
    stage: str = ""
    fraction: float | None = None


class Control:
    """Shared by the thread that does some work and those that watch or stop it."""

    def __init__(self, client: str = "") -> None:
        self.client = client
        """Whose work it is. Empty where there can be only one client."""
        self.progress = Progress()
        self.cancelled = False
        self._lock = threading.Lock()
        self._stops: list[Callable[[], None]] = []

    def report(self, stage: str, fraction: float | None = None) -> None:
        self.progress = Progress(stage, fraction)

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for stop in self._stops:
                stop()

    def check(self) -> None:
        if self.cancelled:
            raise BinloupeError(Code.CANCELLED, "The work was cancelled.")

    @contextmanager
    def stopping_with(self, stop: Callable[[], None]) -> Iterator[None]:
        """Call `stop` if the work is cancelled during the block."""
        with self._lock:
            self.check()
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)
