"""The IDA tool set over standard streams: one message a line, answered in the order that they finish."""

import asyncio
import sys
import threading
from contextlib import suppress

from binloupe.server.ida.protocol import LARGEST_REQUEST, IdaServer, rpc_error

_GRACE_SECONDS = 1


def _read_lines(loop: asyncio.AbstractEventLoop, lines: "asyncio.Queue[bytes]") -> None:
    # A reader of its own: the interpreter cannot exit while a thread holds the lock of sys.stdin.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream, suppress(RuntimeError):
        while line := stream.readline(LARGEST_REQUEST + 1):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = stream.readline(LARGEST_REQUEST)
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")


async def serve(server: IdaServer) -> None:
    async def respond(line: bytes) -> None:
        too_long = len(line) > LARGEST_REQUEST
        reply = (
            rpc_error(None, -32600, "The request is too large")
            if too_long
            else await server.answer(line, "stdio")
        )
        if reply:
            with suppress(OSError):
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()

    lines: asyncio.Queue[bytes] = asyncio.Queue()
    running: set[asyncio.Task[None]] = set()
    threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
    while line := await lines.get():
        if line.strip():
            running.add(task := asyncio.create_task(respond(line)))
            task.add_done_callback(running.discard)
    if running:
        await asyncio.wait(running, timeout=_GRACE_SECONDS)
