"""A cold `binloupe functions` on a stripped libpython beside SMDA, each as a whole process."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import Cost, measure, python_with
from benchmarks.programs import Unavailable, libpython, stripped
from benchmarks.report import Row

ROUNDS = 3
SMDA = "smda==5.0.1"
_RUN_SMDA = (
    "import sys; from smda.Disassembler import Disassembler; Disassembler().disassembleFile(sys.argv[1])"
)


def _cold_run(path: Path) -> Cost:
    with tempfile.TemporaryDirectory() as home:
        return measure([sys.executable, "-m", "binloupe", "functions", path], {"BINLOUPE_HOME": home})


def run() -> list[Row]:
    name = "Cold `functions` on a stripped libpython"
    try:
        path = stripped(libpython())
    except Unavailable as reason:
        return [Row(name, "", f"not measured: {reason}", None)]
    peer = python_with(SMDA)
    # In turns, so that a busy spell of the machine slows both.
    runs = [(_cold_run(path), measure([peer, "-c", _RUN_SMDA, path])) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(cost.seconds for cost in costs) for costs in zip(*runs, strict=True))
    peak = max(cost.megabytes for cost, _ in runs)
    speed = f"{theirs / ours:.1f} times ({ours:.2f} s against {theirs:.1f} s)"
    return [
        Row(name, "8 times faster than SMDA", speed, theirs / ours >= 8),
        Row(f"{name}, memory of all processes", "under 500 MB", f"{peak:.0f} MB", peak < 500),
    ]
