"""The terminal workbench as a real process on a pseudo-terminal: from a key to the end of its frame."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.ida_listing import DEEP, ONE_BLOCK
from benchmarks.programs import libcrypto
from benchmarks.report import Row
from tests.fixtures import build_source

COMMAND = [sys.executable, "-m", "binloupe"]
PAGE_DOWN = b"\x1b[6~"
KEYS = [b"j", b"j", PAGE_DOWN, b"w", b"k", b"\x04"] * 40
_KEY_REPEAT = 0.035


class Terminal:
    def __init__(self, process: psutil.Popen, screen: int) -> None:
        self.process, self._screen = process, screen

    def read(self, silence: float) -> bytes:
        data = b""
        while select.select([self._screen], [], [], silence)[0]:
            data += os.read(self._screen, 1 << 16)
        return data

    def wait_for(self, text: bytes) -> None:
        seen = b""
        while text not in seen:
            if not select.select([self._screen], [], [], 60)[0]:
                raise TimeoutError(f"{text!r} never showed")
            seen += self.read(0)

    def paint(self, key: bytes) -> float:
        start = time.perf_counter()
        os.write(self._screen, key)
        select.select([self._screen], [], [], 1)
        self.read(0.001)
        seconds = time.perf_counter() - start
        time.sleep(max(_KEY_REPEAT - seconds, 0))
        self.read(0.005)
        return seconds

    def go(self, target: str) -> None:
        os.write(self._screen, f"g{target}\r".encode())
        self.read(1)

    def milliseconds(self) -> float:
        return statistics.quantiles(map(self.paint, KEYS), n=20)[-1] * 1000


@contextmanager
def _started(path: Path, environment: dict[str, str]) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    process = psutil.Popen(
        [*COMMAND, "tui", path], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    )
    try:
        terminal = Terminal(process, ours)
        terminal.wait_for(b"file:0x")
        yield terminal
    finally:
        process.terminate()
        os.close(ours)
        os.close(theirs)
        process.wait()


def _paint_row(where: str, terminal: Terminal) -> Row:
    figure = terminal.milliseconds()
    return Row(f"Key to paint, 95th percentile: {where}", "under 50 ms", f"{figure:.0f} ms", figure < 50)


def run() -> Iterator[Row]:
    library, long = libcrypto(), build_source(ONE_BLOCK, "elf-x86-64")
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"BINLOUPE_HOME": home, "TERM": "xterm-256color"}
        for path in (library, long.unstripped):
            subprocess.run([*COMMAND, "functions", path], env=environment, capture_output=True, check=True)
        start = time.perf_counter()
        with _started(library, environment) as terminal:
            seconds = time.perf_counter() - start
            yield Row("First screen of libcrypto, cached", "under 1.5 s", f"{seconds:.2f} s", seconds < 1.5)
            terminal.go("BN_mod_exp")
            yield _paint_row("libcrypto", terminal)
            sizes = []
            for _ in range(2):
                for _ in range(1000):
                    terminal.paint(PAGE_DOWN)
                sizes.append(terminal.process.memory_info().rss / 1e6)
            measured = f"{sizes[0]:.0f} MB and {sizes[1]:.0f} MB"
            yield Row("Memory after 1,000 and 2,000 pages", "flat", measured, sizes[1] < 1.05 * sizes[0])
        with _started(long.unstripped, environment) as terminal:
            terminal.go("main")
            yield _paint_row("a function of 60,000 instructions, at its start", terminal)
            terminal.go(f"main+{2 * DEEP}")
            yield _paint_row(f"the same, at instruction {DEEP:,}", terminal)
