"""The IDA tool set over standard streams: one message a line, answered in the order that they finish."""

import asyncio
import sys
import threading
from contextlib import suppress

from binloupe.jsonrpc import lines_of
from binloupe.server.ida.protocol import LARGEST_REQUEST, IdaServer

_GRACE_SECONDS = 1


def _read_lines(loop: asyncio.AbstractEventLoop, lines: "asyncio.Queue[bytes]") -> None:
    # A reader of its own: the interpreter cannot exit while a thread holds the lock of sys.stdin.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream, suppress(RuntimeError):
        for line in lines_of(stream, LARGEST_REQUEST):
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")


async def serve(server: IdaServer) -> None:
    async def respond(line: bytes) -> None:
        if reply := await server.answer(line, "stdio"):
            with suppress(OSError):
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()

    lines: asyncio.Queue[bytes] = asyncio.Queue()
    running: set[asyncio.Task[None]] = set()
    threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
    while line := await lines.get():
        running.add(task := asyncio.create_task(respond(line)))
        task.add_done_callback(running.discard)
    if running:
        await asyncio.wait(running, timeout=_GRACE_SECONDS)
