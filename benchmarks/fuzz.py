"""Mutated files against a real server. `BINLOUPE_FUZZ=FIRST:COUNT` chooses them; a failure names its number."""

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.report import Row
from binloupe.client import Client
from tests.fuzzing.mutants import FAULTS, examine, originals
from tests.support import http_server

_THOROUGHNESS = 41


def run() -> Iterator[Row]:
    first, count = map(int, os.environ.get("BINLOUPE_FUZZ", "0:10000").split(":"))
    originals()
    codes, faults, logged = Counter[str](), 0, list[str]()
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "HOME": folder,
            "CACHE_MB": "64",
            "PREFETCH": "false",
            "INDEX_SECONDS": "60",
            "ANALYSIS_SECONDS": "60",
        }
        with (
            http_server(env={f"BINLOUPE_{name}": value for name, value in settings.items()}) as server,
            Client(f"{server.url}/mcp") as client,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            threading.Thread(target=logged.extend, args=(server.stderr,), daemon=True).start()
            numbers = range(first, first + count)
            results = pool.map(lambda number: examine(client, Path(folder), number, _THOROUGHNESS), numbers)
            for number, errors in zip(numbers, results, strict=True):
                codes.update({code for code, _ in errors})
                for message in (message for code, message in errors if code in FAULTS):
                    faults += 1
                    yield Row(f"Mutant {number}", "", message.replace(folder, "")[:300], False)
            is_sound = (
                server.poll() is None and not faults and not any("Traceback" in line for line in logged)
            )
    measured = f"{faults} faults; errors: " + ", ".join(
        f"{count:,} {code}" for code, count in codes.most_common()
    )
    yield Row(f"{count:,} mutated files", "no server crash, hang or traceback", measured, is_sound)
