"""binloupe's client beside the SDK's, on one server, and how long each takes to import."""

import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import distlib
import mcp

from benchmarks.report import Row
from binloupe.client import Client

ROUNDS = 500
CALL = "read_memory", {"target": "entry", "size": 16}


def _ours(url: str) -> tuple[float, float]:
    """Milliseconds for a warm call: the CPU time of this process, and the time on the clock."""
    with Client(url) as client:
        client.call_tool(*CALL)
        cpu, clock = time.process_time(), time.perf_counter()
        for _ in range(ROUNDS):
            client.call_tool(*CALL)
        return (time.process_time() - cpu) * 1000 / ROUNDS, (time.perf_counter() - clock) * 1000 / ROUNDS


async def _theirs(url: str) -> tuple[float, float]:
    async with mcp.Client(url) as client:
        await client.call_tool(*CALL)
        cpu, clock = time.process_time(), time.perf_counter()
        for _ in range(ROUNDS):
            await client.call_tool(*CALL)
        return (time.process_time() - cpu) * 1000 / ROUNDS, (time.perf_counter() - clock) * 1000 / ROUNDS


def _import_milliseconds(module: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return (
        statistics.median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
        * 1000
    )


def run() -> list[Row]:
    program = Path(distlib.__file__).parent / "t64.exe"
    command = [sys.executable, "-m", "binloupe", "serve", "--http", "--port", "0", str(program)]
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "BINLOUPE_HOME": home, "BINLOUPE_PREFETCH": "false"}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stderr.readline())[0]
                ours, theirs = _ours(url), asyncio.run(_theirs(url))
            finally:
                server.terminate()
    overhead = f"{ours[0] / theirs[0]:.2f}x ({ours[0]:.2f} against {theirs[0]:.2f} ms of CPU; "
    overhead += f"whole call {ours[1]:.2f} against {theirs[1]:.2f} ms)"
    own, sdk = _import_milliseconds("binloupe.client"), _import_milliseconds("mcp")
    return [
        Row(
            "Client overhead for a warm HTTP call",
            "at most 0.5x the SDK's",
            overhead,
            ours[0] <= theirs[0] / 2,
        ),
        Row("`import binloupe.client`", "under 100 ms", f"{own:.0f} ms (the SDK: {sdk:.0f} ms)", own < 100),
    ]
