"""The decompiler's time: against Ghidra's, as a function grows, and for the first answer of a command."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ghidra
from benchmarks.checking import PROGRAMS, sample
from benchmarks.peers import measure
from benchmarks.programs import output_of
from benchmarks.report import Row
from binloupe.decompiler.decompile import Decompiler

FUNCTIONS, COMMANDS = 300, 15


def run() -> Iterator[Row]:
    git = PROGRAMS["git"]()
    yield from (_against_ghidra(git), _growth(), _first_answer(git))


def _against_ghidra(path: Path) -> Row:
    program, functions = sample(path, FUNCTIONS)
    theirs = ghidra.decompiled(program, (function.addr for function in functions))
    Decompiler(program).decompile(functions[0].addr)
    start = time.process_time()
    for addr in theirs:
        Decompiler(program).decompile(addr)  # As a worker does: with nothing kept from the one before.
    ours, peer = time.process_time() - start, sum(seconds for _, seconds in theirs.values())
    measured = f"{ours / peer:.1f} times: {ours:.1f} s against {peer:.1f} s for {len(theirs)} functions"
    return Row("CPU time with the check, against `flatline`", "at most 4 times", measured, ours <= 4 * peer)


def _long_function(statements: int) -> str:
    generator = random.Random(statements)
    forms = ("{0} = {1} * {2} + t[{n} & 63];", "if ({0} > {n}) {1} ^= g({2});", "t[{0} & 63] = {1} - {n};")
    lines = (generator.choice(forms).format(*generator.sample("abcde", 3), n=n) for n in range(statements))
    start = "int t[64]; int rand(void); __attribute__((noipa)) int g(int x) { return rand() + x; }"
    body = f"{' '.join(lines)} return a + b + c + d + e;"
    return f"{start} int f(int a, int b, int c, int d, int e) {{ {body} }} int main() {{}}"


def _growth() -> Row:
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for statements in (500, 5000):
            (source := Path(folder, f"{statements}.c")).write_text(
                _long_function(statements), encoding="utf-8"
            )
            output_of("gcc", "-O1", source, "-o", program := source.with_suffix(""))
            command, home = (
                [sys.executable, "-m", "binloupe", "decompile", program],
                {"BINLOUPE_HOME": folder},
            )
            measure([*command, "main"], home)
            start, cost = measure([*command, "g"], home).seconds, measure([*command, "f"], home)
            costs.append((cost.seconds - start, cost.megabytes))
    (short, _), (long, megabytes) = costs
    measured = f"{long / short:.1f} times: {long:.1f} s against {short:.1f} s, {megabytes:.0f} MB"
    return Row(
        "5,000 statements against 500",
        "at most 15 times, 1 GB",
        measured,
        long <= 15 * short and megabytes < 1000,
    )


def _first_answer(path: Path) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        command, home = [sys.executable, "-m", "binloupe", "decompile", path], {"BINLOUPE_HOME": folder}
        measure([*command, "entry"], home)
        pairs = [
            [measure([*command, hex(f.addr)], home).seconds for _ in range(2)]
            for f in sample(path, COMMANDS)[1]
        ]
    first, cached = map(statistics.median, zip(*pairs, strict=True))
    measured = f"{first / cached:.1f} times: {first:.2f} s against {cached:.2f} s"
    return Row(
        "The first pseudocode by command, against a cached one",
        "at most 3 times",
        measured,
        first <= 3 * cached,
    )
