"""Paging through the IDA tool set over HTTP, as ida-tui does."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from benchmarks.programs import libcrypto
from benchmarks.report import Row
from binloupe.client import IdaClient
from tests.fixtures import build_source

PAGE, DEEP = 500, 50_000
ONE_BLOCK = r'int main(void) { __asm__ volatile(".rept 60000\nincl %%eax\n.endr" ::: "eax"); return 0; }'


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _functions(client: IdaClient) -> Row:
    measure, target = f"Every function of libcrypto, in pages of {PAGE}", "under 1 s"
    library = libcrypto()
    client.open(str(library))
    rows: list[object] = []

    def list_all() -> None:
        while page := client.call("list_funcs", queries={"offset": len(rows), "count": PAGE})["result"][0][
            "data"
        ]:
            rows.extend(page)

    seconds = _seconds(list_all)
    return Row(measure, target, f"{seconds:.2f} s for {len(rows):,}, the first time", seconds < 1)


def _depth(client: IdaClient, tool: str, size: str) -> Row:
    pages = [partial(client.call, tool, addr="main", offset=offset, **{size: PAGE}) for offset in (0, DEEP)]
    rounds = [[_seconds(page) * 1000 for page in pages] for _ in range(40)]
    first, deep = map(statistics.median, zip(*rounds, strict=True))
    measure = f"A page of `{tool}` at instruction {DEEP:,} of one block"
    return Row(measure, "as at 0, within 25%", f"{deep:.1f} ms against {first:.1f} ms", deep <= first * 1.25)


def run() -> list[Row]:
    program = build_source(ONE_BLOCK, "elf-x86-64", name="one_block").unstripped
    command = [sys.executable, "-m", "binloupe", "serve", "--http", "--port", "0", "--tools", "ida"]
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "BINLOUPE_HOME": home, "BINLOUPE_PREFETCH": "false"}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                with IdaClient(re.search(r"http://\S+", server.stderr.readline())[0]) as client:
                    functions = _functions(client)
                    client.open(str(program))
                    return [
                        functions,
                        _depth(client, "heads", "count"),
                        _depth(client, "disasm", "max_instructions"),
                    ]
            finally:
                server.terminate()
