"""The parts of a triage that go on in workers while the rest of the report is made."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import shorten
from binloupe.operations.capabilities.tool import matched_with_hidden
from binloupe.operations.framework.call import Call
from binloupe.queries.hidden_strings import recovered

T = TypeVar("T")
_PATIENCE = 1.5
"""Seconds that an MCP call waits for the slow parts before it leaves them to a job."""


class _SlowPart(Generic[T]):
    """Work that goes on in a worker while the rest of the report is made."""

    def __init__(self, name: str, read: Callable[[float | None], T]) -> None:
        self.name = name
        self.found: T | None = None
        self.error: BinloupeError | None = None
        self._read = read

    @property
    def unfinished(self) -> bool:
        return self.found is None and self.error is None

    def collect(self, deadline: float | None) -> None:
        try:
            if self.unfinished:
                self.found = self._read(deadline and max(deadline - time.monotonic(), 0))
        except TimeoutError:
            pass
        except BinloupeError as error:
            self.error = error


class SlowParts:
    """Starts them all at once, and collects those that finish in time."""

    def __init__(self, call: Call, depth: str) -> None:
        self.capabilities = _SlowPart("capabilities", lambda wait: matched_with_hidden(call, wait=wait))
        self.strings = _SlowPart("hidden strings", lambda wait: recovered(call, wait=wait))
        self._call = call
        self._parts = (self.capabilities, self.strings)
        self._patience = _PATIENCE if call.paged and depth == "auto" else None
        for part in self._parts:
            if depth == "quick":
                part.error = BinloupeError(Code.UNSUPPORTED, "left out of a quick triage.")
            part.collect(time.monotonic())

    def finish(self) -> None:
        """Every part is asked even after a cancellation, since asking is what stops it."""
        deadline = self._patience and time.monotonic() + self._patience
        for part in self._parts:
            part.collect(deadline)
        self._call.control.check()

    @property
    def unfinished(self) -> list[str]:
        return [part.name for part in self._parts if part.unfinished]

    def errors(self, *, expected: bool) -> list[str]:
        return [
            shorten(f"{part.name.capitalize()}: {part.error}", 300)
            for part in self._parts
            if part.error and expected == (part.error.code in (Code.MISSING_EXTRA, Code.UNSUPPORTED))
        ]
