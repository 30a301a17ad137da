"""Sixteen clients and fifty binaries on one server, with cancelled calls and killed workers.

Each binary holds its own number, so that every answer shows which one it is about.
"""

import os
import random
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.report import Row
from binloupe.client import Client, TimedOut, ToolError
from tests.fixtures import build
from tests.support import alive, http_server

CLIENTS, BINARIES = 16, 50
SECONDS = float(os.environ.get("BINLOUPE_SOAK_SECONDS", "600"))
_EXPECTED = ("worker_crashed", "busy", "cancelled")


def _mark(number: int) -> str:
    return f"number {number:04}"


class _Soak:
    def __init__(self, url: str, paths: list[Path]) -> None:
        self.url, self.paths, self.end = url, paths, time.monotonic() + SECONDS
        self.counts, self.problems = Counter[str](), list[str]()
        self.notes: dict[tuple[int, str], str] = {}

    def client(self, seed: int) -> None:
        chance = random.Random(seed)
        with Client(self.url) as client:
            while time.monotonic() < self.end:
                try:
                    self._act(client, chance, seed)
                    self.counts["calls"] += 1
                except TimedOut:
                    self.counts["cancellations"] += 1
                except ToolError as error:
                    if error.payload["error"]["code"] not in _EXPECTED:
                        self.problems.append(error.message)

    def _act(self, client: Client, chance: random.Random, seed: int) -> None:
        number, roll = chance.randrange(BINARIES), chance.random()
        binary = {"binary": str(self.paths[number])}
        if roll < 0.2:
            # Until it is acknowledged, a note may hold either text.
            title, text = f"client {seed}", str(chance.random())
            self.notes.pop((number, title), None)
            if client.call(
                "annotate", **binary, edits=[{"action": "note", "target": title, "value": text}]
            ).get("applied"):
                self.notes[number, title] = text
                self.counts["edits"] += 1
        elif roll < 0.25:
            binary = {"binary": client.call("open_binary", path=binary["binary"]).get("binary", "")}
            with suppress(ToolError):
                client.call("close_binary", **binary)
        elif roll < 0.27:
            # A new prototype makes it decompile again.
            prototype = f"int f(char (*attempt)[{chance.randrange(1, 999)}])"
            client.call(
                "annotate",
                **binary,
                edits=[{"action": "type", "target": "check_password", "value": prototype}],
            )
            client.call_tool("decompile", binary | {"target": "check_password"}, timeout=0.2)
        else:
            tool, arguments = chance.choice(
                [("decompile", {"target": "check_password"}), ("disassemble", {"target": "check_password"})]
                + [("list_strings", {"filter": "number"}), ("search", {"query": "number 0"})] * 3
            )
            result = client.call(tool, **binary, **arguments)
            if result["status"] != "pending" and _mark(number) not in str(result):
                self.problems.append(f"{tool} on {number} gave {str(result)[:200]}")

    def lost_edits(self) -> int:
        with Client(self.url) as client:
            kept = [str(client.call("inspect", binary=str(path), part="annotations")) for path in self.paths]
        return sum(text not in kept[number] for (number, _), text in self.notes.items())


def run() -> Iterator[Row]:
    original, chance = build("sample", "elf-x86-64").unstripped.read_bytes(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"program-{number}") for number in range(BINARIES)]
        for number, path in enumerate(paths):
            path.write_bytes(original.replace(b"open sesame", _mark(number).encode()))
        with http_server(env={"BINLOUPE_HOME": folder}) as server, ThreadPoolExecutor(CLIENTS) as pool:
            threading.Thread(target=server.stderr.read, daemon=True).start()
            soak, process = _Soak(f"{server.url}/mcp", paths), psutil.Process(server.pid)
            clients, sizes, seen = [pool.submit(soak.client, seed) for seed in range(CLIENTS)], [], set()
            while time.monotonic() < soak.end:
                time.sleep(2)
                sizes.append(process.memory_info().rss / 1e6)
                with suppress(psutil.Error, IndexError):
                    seen.update(family := process.children(recursive=True))
                    # Now and then it is a preloaded parent, with all of its children.
                    chance.choice(
                        [p for p in family if p.ppid() != process.pid or chance.random() < 0.02]
                    ).kill()
                    soak.counts["killed workers"] += 1
            for client in clients:
                client.result()
            lost = soak.lost_edits()
        time.sleep(2)
    orphans, quarter = sum(map(alive, seen)), len(sizes) // 4
    early, late = statistics.mean(sizes[quarter : 2 * quarter]), statistics.mean(sizes[-quarter:])
    done = ", ".join(f"{count:,} {name}" for name, count in soak.counts.items())
    measured = f"{len(soak.problems)} wrong answers, {lost} lost edits, {orphans} orphans, in {done}"
    yield Row(f"A soak of {SECONDS:g} s", "none of each", measured, not (soak.problems or lost or orphans))
    yield Row(
        "The server's memory in its second and last quarter",
        "flat",
        f"{early:.0f} MB and {late:.0f} MB",
        late < 1.1 * early,
    )
    yield from (Row("Problem", "", problem, False) for problem in list(dict.fromkeys(soak.problems))[:10])
