"""A cold `binloupe functions` on a stripped libpython beside SMDA and a bare decoder sweep, each as a whole process."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import Cost, measure, python_with
from benchmarks.programs import libpython, stripped
from benchmarks.report import Row

ROUNDS = 3
SMDA = "smda==5.0.1"
_RUN_SMDA = (
    "import sys; from smda.Disassembler import Disassembler; Disassembler().disassembleFile(sys.argv[1])"
)
_SWEEP = """
import sys, iced_x86, lief
binary = lief.parse(sys.argv[1])
text, starts, targets = binary.get_section(".text"), [f.address for f in binary.functions], []
for instruction in iced_x86.Decoder(64, bytes(text.content), ip=text.virtual_address):
    if instruction.is_call_near:
        targets.append(instruction.near_branch_target)
    elif instruction.is_ip_rel_memory_operand:
        targets.append(instruction.ip_rel_memory_address)
"""


def cold_run(path: Path) -> Cost:
    with tempfile.TemporaryDirectory() as home:
        return measure([sys.executable, "-m", "binloupe", "functions", path], {"BINLOUPE_HOME": home})


def run() -> list[Row]:
    name = "Cold `functions` on a stripped libpython"
    path = stripped(libpython())
    peer = python_with(SMDA)
    # In turns, so that a busy spell of the machine slows both.
    runs = [
        (
            cold_run(path),
            measure([peer, "-c", _RUN_SMDA, path]),
            measure([sys.executable, "-c", _SWEEP, path]),
        )
        for _ in range(ROUNDS)
    ]
    ours, theirs, sweep = (
        statistics.median(cost.seconds for cost in costs) for costs in zip(*runs, strict=True)
    )
    peak = max(cost.megabytes for cost, *_ in runs)
    speed = f"{theirs / ours:.1f} times ({ours:.2f} s against {theirs:.1f} s)"
    return [
        Row(name, "8 times faster than SMDA", speed, theirs / ours >= 8),
        Row(name, "the further aim of 15 times", speed, theirs / ours >= 15),
        Row(
            f"{name}, against the unwind table and one bare sweep",
            "within 4 times",
            f"{ours / sweep:.1f} times ({sweep:.2f} s)",
            ours <= 4 * sweep,
        ),
        Row(f"{name}, memory of all processes", "under 500 MB", f"{peak:.0f} MB", peak < 500),
    ]
