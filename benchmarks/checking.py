"""What the decompiler's check says of real programs, and how many planted faults it notices."""

import random
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.programs import in_wheel, installed, shipped
from benchmarks.report import Row
from binloupe.decompiler.decompile import Decompiler
from binloupe.store.program import Program, StoredFunction
from binloupe.types.c_types import TypeHints
from tests.decompiler.planting import planted
from tests.decompiler.support import stored

SEED, EACH, PLANTED_IN = 2028, 1000, 10
PROGRAMS = {
    "git": installed("git"),
    "static busybox": installed("busybox"),
    "MSVC, 32 bits": in_wheel("pillow==11.3.0", "win32", "_imaging.*.pyd"),
    "MSVC, 64 bits": in_wheel("pillow==11.3.0", "win_amd64", "_imaging.*.pyd"),
    "ARM64 libstdc++": shipped("aarch64-linux-gnu-gcc", "libstdc++.so.6"),
}


def sample(path: Path, count: int) -> tuple[Program, list[StoredFunction]]:
    program = stored(path.read_bytes())
    functions = [f for f in program.functions() if f.parent is None and f.target is None and f.blocks]
    return program, random.Random(SEED).sample(functions, min(count, len(functions)))


def run() -> Iterator[Row]:
    total, caught = Counter[str](), list[bool]()
    for name, find in PROGRAMS.items():
        program, functions = sample(find(), EACH)
        decompiler, verdicts, reached = Decompiler(program), Counter[str](), 0.0
        for position, function in enumerate(functions):
            try:
                attempt = decompiler.best(function.addr, TypeHints())
            except Exception:  # A crash counts against it.
                traceback.print_exc()
                verdicts["failed"] += 1
                continue
            verdicts[attempt.outcome.verdict] += 1
            reached += attempt.outcome.reached
            if position % PLANTED_IN == 0 and attempt.outcome.verdict == "agrees":
                caught += planted(attempt, 3, SEED)
        total += verdicts
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        yield Row(f"The check, {name}", "", f"{counts}; {reached / len(functions):.0%} of blocks", None)
    wrong, untested = (total["differs"] + total["failed"]) / total.total(), total["untested"] / total.total()
    yield Row("`differs`, or failed", "under 0.5%", f"{wrong:.2%} of {total.total():,}", wrong < 0.005)
    yield Row("`untested`", "under 10%", f"{untested:.1%}", untested < 0.1)
    share = sum(caught) / len(caught)
    yield Row("Planted faults caught", "90%", f"{share:.1%} of {len(caught):,}", share >= 0.9)
