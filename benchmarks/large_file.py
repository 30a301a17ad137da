"""A program of 50 MB or more: Node.js, or the file that `BINLOUPE_BENCHMARK_LARGE` names."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.index_speed import cold_run
from benchmarks.programs import Unavailable, libpython, stripped
from benchmarks.report import Row
from binloupe.client import Client
from tests.support import http_server


def run() -> Iterator[Row]:
    found = os.environ.get("BINLOUPE_BENCHMARK_LARGE") or shutil.which("node")
    if not found or (large := stripped(Path(found))).stat().st_size < 50e6:
        raise Unavailable("needs a program of 50 MB; set BINLOUPE_BENCHMARK_LARGE")
    small, size = stripped(libpython()), large.stat().st_size / 1e6
    usual = min(cold_run(small).seconds for _ in range(3)) / (small.stat().st_size / 1e6)
    cost = cold_run(large)
    ratio = cost.seconds / size / usual
    label = f"{Path(found).name}, {size:.0f} MB"
    measured = f"{ratio:.2f} times ({cost.seconds:.0f} s in all)"
    yield Row(
        f"Time for each megabyte against libpython's: {label}", "at most 1.5 times", measured, ratio <= 1.5
    )
    yield Row(
        f"Memory of all processes: {label}", "under 2 GB", f"{cost.megabytes:.0f} MB", cost.megabytes < 2000
    )
    with (
        tempfile.TemporaryDirectory() as home,
        http_server(env={"BINLOUPE_HOME": home, "BINLOUPE_REPLY_SECONDS": "100"}) as server,
        Client(f"{server.url}/mcp") as client,
        ThreadPoolExecutor(1) as pool,
    ):
        start, opening = time.perf_counter(), pool.submit(client.call, "open_binary", path=str(large))
        time.sleep(1)
        for part in ("headers", "imports"):
            client.call("inspect", binary=str(large), part=part)
        client.call("list_strings", binary=str(large), filter="error")
        early, is_early = time.perf_counter() - start, not opening.done()
        opening.result()
        measured = f"after {early:.0f} s of {time.perf_counter() - start:.0f} s"
    yield Row(f"Headers, imports and strings: {label}", "while it is indexed", measured, is_early)
