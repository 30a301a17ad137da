"""From starting a stdio server to its answer to `initialize`, beside the barest server that the SDK can make."""

import json
import statistics
import subprocess
import sys
import time

from benchmarks.report import Row

ROUNDS = 9
_BARE = """
import asyncio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def main():
    async with stdio_server() as streams:
        await (server := Server("bare")).run(*streams, server.create_initialization_options())

asyncio.run(main())
"""
_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "timer", "version": "1"},
}


def _seconds(*arguments: str) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _GREETING}),
            file=server.stdin,
            flush=True,
        )
        assert "result" in json.loads(server.stdout.readline())
        return time.perf_counter() - start


def run() -> list[Row]:
    runs = [(_seconds("-m", "binloupe", "serve"), _seconds("-c", _BARE)) for _ in range(ROUNDS)]
    ours, bare = map(statistics.median, zip(*runs, strict=True))
    measured = f"{ours - bare:+.2f} s ({ours:.2f} s against {bare:.2f} s)"
    return [
        Row("Server start to `initialize`", "within 0.3 s of a bare SDK server", measured, ours - bare <= 0.3)
    ]
