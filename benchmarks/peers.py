"""Installs other tools, each in an environment of its own outside the repository, and times processes."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import psutil

CACHE = Path(os.environ.get("BINLOUPE_BENCHMARK_CACHE") or platformdirs.user_cache_dir("binloupe-benchmarks"))


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the process and its workers together."""


def python_with(requirement: str, *bounds: str) -> Path:
    """An interpreter that has a package, such as `smda==5.0.1`."""
    folder = CACHE / requirement.replace("==", "-")
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement, *bounds], check=True)
        ready.touch()
    return python


def measure(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end, sampling its memory."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env={**os.environ, **(environment or {})}, stdout=subprocess.DEVNULL)
    while True:
        try:
            status = process.wait(0.05)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.perf_counter() - start, peak / 1e6)
