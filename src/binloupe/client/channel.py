"""What the client needs of a transport."""

import json
import time
from collections.abc import Callable
from typing import Any, Protocol

from binloupe.client.errors import TimedOut

Message = dict[str, Any]
Listener = Callable[[Message], None]
LARGEST_MESSAGE = 256 << 20


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """Seconds, capped at what sockets and locks accept. Raises once there are none."""
        if (left := self._end - time.monotonic()) <= 0:
            raise self.expired()
        return min(left, 1e6)

    def allows(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self._end

    def expired(self, detail: str = "") -> TimedOut:
        return TimedOut(f"The server did not answer within {self.seconds:g} s.{detail}")


class Channel(Protocol):
    """One session with a server. Any number of threads may use it at once."""

    version: str
    """The revision of the protocol, once it is agreed."""

    @property
    def alive(self) -> bool: ...

    def exchange(self, request: Message, deadline: Deadline, listener: Listener | None) -> Message:
        """The response. Notifications that come on the way go to `listener`."""

    def send(self, message: Message, deadline: Deadline) -> None: ...

    def close(self) -> None: ...


class Transport(Protocol):
    startup_timeout: float

    def connect(self, deadline: Deadline) -> Channel: ...

    def close(self) -> None: ...


def encode(message: Message) -> bytes:
    """ASCII, so that no line separator of Unicode's can split it."""
    return json.dumps(message, separators=(",", ":"), allow_nan=False).encode()


def is_response(message: Message) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def answer_to(request: Message) -> Message:
    """The client offers a server nothing but `ping`."""
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    return {
        "jsonrpc": "2.0",
        "id": request["id"],
        **({"result": {}} if request["method"] == "ping" else unknown),
    }
