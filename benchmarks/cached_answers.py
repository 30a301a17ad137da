"""What a cached answer costs: over MCP beside a ping, and on the command line in imports."""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from mcp import Client, StdioServerParameters

from benchmarks.report import Row

ROUNDS = 400
CALLS = {
    "decompile main": ("decompile", {"target": "main"}),
    "xrefs": ("xrefs", {"target": "execve"}),
    "a full page of list_functions": ("list_functions", {}),
}


async def _medians(program: str, environment: dict[str, str]) -> dict[str, float]:
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "binloupe", "serve", program], env=environment
    )
    # Revisions from 2026 on have no ping.
    async with Client(server, mode="legacy") as client:
        calls = {name: lambda call=call: client.call_tool(*call) for name, call in CALLS.items()}
        for call in calls.values():
            while (await call()).structured_content["status"] == "pending":
                pass
        calls["ping"] = client.session.send_ping
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(ROUNDS):
            for name, call in calls.items():
                start = time.perf_counter()
                await call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) * 1000 for name, values in times.items()}


def _heavy_imports(arguments: list[str], environment: dict[str, str]) -> tuple[set[str], float]:
    start = time.perf_counter()
    command = [sys.executable, "-X", "importtime", "-m", "binloupe", *arguments]
    report = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    seconds = time.perf_counter() - start
    return {line.rpartition("|")[2].strip() for line in report.splitlines()} & {
        "pypcode",
        "lief",
        "mcp",
    }, seconds


def run() -> list[Row]:
    program = shutil.which("git")
    if program is None:
        return [Row("Cached answers", "", "needs git", None)]
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "BINLOUPE_HOME": home, "BINLOUPE_PREFETCH": "false"}
        medians = asyncio.run(_medians(program, environment))
        ping = medians.pop("ping")
        rows = [
            Row(
                f"Cached {name} over MCP",
                "at most 2x a ping",
                f"{ms / ping:.2f}x ({ms:.2f} ms, ping {ping:.2f} ms)",
                ms <= 2 * ping,
            )
            for name, ms in medians.items()
        ]
        for arguments in (["--help"], ["decompile", program, "main"]):
            heavy, seconds = _heavy_imports(arguments, environment)
            measured = f"{', '.join(sorted(heavy)) or 'none'} ({seconds:.2f} s)"
            rows.append(
                Row(
                    f"Cached `binloupe {arguments[0]}`",
                    "imports none of pypcode, LIEF, mcp",
                    measured,
                    not heavy,
                )
            )
    return rows
