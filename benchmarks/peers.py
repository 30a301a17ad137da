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
    own_seconds: float = 0
    """The CPU time of the process without its workers, at the last sample."""


def python_with(requirement: str, *bounds: str, python: str = "") -> Path:
    """An interpreter that has a package, such as `smda==5.0.1`. `python` is a version other than this one."""
    folder = CACHE / requirement.replace("==", "-")
    interpreter, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        conda = ["micromamba", "create", "-y", "-q", "-c", "conda-forge", f"python={python}", "pip", "-p"]
        subprocess.run(
            [*(conda if python else [sys.executable, "-m", "venv", "--clear"]), folder], check=True
        )
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", requirement, *bounds], check=True)
        ready.touch()
    return interpreter


def _resident(process: psutil.Process) -> int:
    """Pages that a forked worker shares with its parent count once, where the system tells."""
    usage = process.memory_full_info()
    return getattr(usage, "pss", usage.rss)


def measure(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end, sampling its memory."""
    start, peak, sampled, own = time.perf_counter(), 0, 0.0, 0.0
    process = psutil.Popen(command, env={**os.environ, **(environment or {})}, stdout=subprocess.DEVNULL)
    while True:
        try:
            status = process.wait(0.01)
            break
        except psutil.TimeoutExpired:
            # A sample of a large process takes long enough to slow it.
            if time.perf_counter() - sampled < max(0.25, peak / 1e9):
                continue
            sampled = time.perf_counter()
            with suppress(psutil.Error):
                own = sum(process.cpu_times()[:2])
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(map(_resident, family)))
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.perf_counter() - start, peak / 1e6, own)
