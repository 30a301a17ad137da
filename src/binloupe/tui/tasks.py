"""Runs whatever may be slow off the screen's thread."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from textual.message_pump import MessagePump

from binloupe.model.errors import BinloupeError, Code
from binloupe.workers.control import Control

T = TypeVar("T")


class Task(NamedTuple):
    label: str
    """Empty for work that the user did not ask for, which shows no progress and is not theirs to cancel."""
    control: Control
    started: float


class Tasks:
    """One task at a time on each channel: a newer request cancels the one before, whose result is dropped."""

    def __init__(self, owner: MessagePump, complain: Callable[[BinloupeError], None]) -> None:
        self._owner = owner
        self._complain = complain
        self.running: dict[str, Task] = {}

    def start(
        self,
        channel: str,
        label: str,
        work: Callable[[Control], T],
        done: Callable[[T], object],
        failed: Callable[[BinloupeError], object] | None = None,
    ) -> None:
        self.cancel(channel)
        task = self.running[channel] = Task(label, Control(), time.monotonic())

        def deliver(result: T | BinloupeError) -> None:
            if self.running.get(channel) is task:
                del self.running[channel]
                if isinstance(result, BinloupeError):
                    (failed or self._complain)(result)
                else:
                    done(result)

        def run() -> None:
            result: T | BinloupeError
            try:
                result = work(task.control)
            except BinloupeError as error:
                result = error
            except Exception as error:  # An odd reply from a server must not cost the user their place.
                result = BinloupeError(Code.INTERNAL, f"Unexpected {type(error).__name__}: {error}")
            self._owner.call_later(deliver, result)

        # Not Textual's workers: the program would wait at exit for one that is stuck on a server.
        threading.Thread(target=run, name=channel, daemon=True).start()

    def cancel(self, *channels: str) -> None:
        for channel in channels:
            if task := self.running.pop(channel, None):
                task.control.cancel()

    def slow(self, seconds: float = 0.15) -> dict[str, Task]:
        """What the user is waiting for."""
        now = time.monotonic()
        return {
            name: task for name, task in self.running.items() if task.label and now - task.started >= seconds
        }
