"""Server-sent events, as the HTML standard defines them."""

import re
from collections.abc import Iterable, Iterator

_LINE_END = re.compile(rb"\r\n|\r|\n")


class EventStream:
    """Outlives a connection, because resuming needs what the last one said."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0

    def messages(self, chunks: Iterable[bytes]) -> Iterator[str]:
        """The data of each `message` event. One that the stream's end cuts off is dropped."""
        data: list[str] = []
        kind, pending_id = "", self.last_id
        for number, raw in enumerate(_lines(chunks)):
            line = raw.decode("utf-8" if number else "utf-8-sig", "replace")
            field, _, value = line.partition(":")
            value = value.removeprefix(" ")
            if not line:
                self.last_id = pending_id
                if any(data) and kind in ("", "message"):
                    yield "\n".join(data)
                data, kind = [], ""
            elif field == "data":
                data.append(value)
            elif field == "event":
                kind = value
            elif field == "id" and "\0" not in value:
                pending_id = value
            elif field == "retry" and value.isascii() and value.isdigit():
                self.retry_seconds = int(value[:12]) / 1000


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial: list[bytes] = []
    after_return = False
    for chunk in chunks:
        # A CR at the end of one chunk and an LF at the start of the next are one line end.
        *complete, rest = _LINE_END.split(chunk.removeprefix(b"\n") if after_return else chunk)
        after_return = chunk.endswith(b"\r")
        for line in complete:
            yield b"".join([*partial, line])
            partial = []
        partial.append(rest)
