"""How soon pseudocode arrives from a cold start, and how much of a sample of functions it covers."""

import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import Row
from binloupe.code.indexer import build_index
from binloupe.engines.angr.decompiler import decompile, warm_up
from binloupe.formats.load import load
from binloupe.model.errors import BinloupeError
from binloupe.model.image import LoadOptions
from binloupe.model.index import RefKind
from binloupe.store.program import Program
from binloupe.store.writer import write_entry

SAMPLE = 200
SEED = 2024
SECONDS_EACH = 60
COLD_RUNS = 3
CFG_FAST = "import angr, sys; angr.Project(sys.argv[1], auto_load_libs=False).analyses.CFGFast()"


class Outcome(NamedTuple):
    seconds: float
    calls: int
    shown: int
    warned: bool


def run() -> list[Row]:
    git = shutil.which("git")
    windows = [Path(str(files("distlib") / name)) for name in ("t64.exe", "t64-arm.exe")]
    if git is None:
        return [
            Row("Cold `decompile git main`", "20x CFGFast", "git is not installed", None),
            *coverage(windows),
        ]
    return [cold_start(git), *coverage([Path(git), *windows])]


def cold_start(git: str) -> Row:
    ours = statistics.median(timed("-m", "binloupe", "decompile", git, "main") for _ in range(COLD_RUNS))
    theirs = timed("-c", CFG_FAST, git)
    measured = f"{theirs / ours:.0f}x ({ours:.1f} s against {theirs:.0f} s)"
    return Row("Cold `decompile git main`", "20x CFGFast", measured, theirs / ours >= 20)


def timed(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        environment = {**os.environ, "BINLOUPE_HOME": home}
        subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
        return time.perf_counter() - start


def coverage(paths: list[Path]) -> list[Row]:
    warm_up()
    return [row for path in paths for row in _coverage_of(path)]


def _coverage_of(path: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = Path(scratch), path.read_bytes()
        image = load(data, LoadOptions())
        index = build_index(image)
        write_entry(folder, data, image, index)
        addrs = [function.addr for function in index.functions if function.kind == "function"]
        sample = random.Random(SEED).sample(addrs, min(SAMPLE, len(addrs)))
        done = [outcome for addr in sample if (outcome := _in_child(folder, addr))]
    calls, shown = sum(o.calls for o in done), sum(o.shown for o in done)
    seconds = [o.seconds for o in done]
    produced = (
        f"{len(done)} of {len(sample)}, {sum(o.warned for o in done)} with warnings; "
        f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.0f} s"
    )
    return [
        Row(f"Pseudocode produced, {path.name}", "97%", produced, len(done) >= 0.97 * len(sample)),
        Row(
            f"Known calls shown, {path.name}", "98%", f"{shown / calls:.1%} of {calls}", shown >= 0.98 * calls
        ),
    ]


def _in_child(folder: Path, addr: int) -> Outcome | None:
    """As the workspace does it: a fork of the warm parent, under a time limit."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_measure, (folder, addr)).get(SECONDS_EACH)
        except (multiprocessing.TimeoutError, BinloupeError):
            return None


def _measure(folder: Path, addr: int) -> Outcome:
    """A call counts as shown if a line has both its instruction and its target's name."""
    program = Program(folder)
    start = time.perf_counter()
    code = decompile(program, addr)
    seconds = time.perf_counter() - start
    named = {(source, span.ref) for line in code.lines for source in line.addrs for span in line.spans}
    owners = [addr, *(fragment.addr for fragment in program.fragments(addr))]
    calls = [ref[:2] for owner in owners for ref in program.references_of(owner) if ref[2] == RefKind.CALL]
    return Outcome(seconds, len(calls), sum(call in named for call in calls), bool(code.warnings))
