"""Runs a piece of work in a forked copy of this process, on another core."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec import msgpack

T = TypeVar("T")
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CAN_FORK = hasattr(os, "fork") and _CORES > 1


@contextmanager
def beside(work: Callable[[Callable[[], None]], T], kind: type[T]) -> Iterator[Callable[[], T | None]]:
    """Yields a function that waits for the result, or gives None if the copy failed.

    `work` gets a function to call now and then, which ends the copy if this process has been killed.
    """
    parent = os.getpid()

    def check_parent() -> None:
        if os.getppid() != parent:
            os._exit(1)

    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(reading)
            with os.fdopen(writing, "wb") as results:
                results.write(msgpack.encode(work(check_parent)))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            yield lambda: msgpack.decode(data, type=kind) if (data := pipe.read()) else None
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
