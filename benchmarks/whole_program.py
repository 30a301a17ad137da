"""All of a program as C: against Ghidra's decompiler, with more workers and more functions, and then taint on top."""

import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ghidra
from benchmarks.checking import PROGRAMS, sample
from benchmarks.peers import Cost, measure
from benchmarks.programs import output_of
from benchmarks.report import Row
from binloupe.queries.sweep import native_functions

SAMPLED, FEW = 300, 100
COMMAND = [sys.executable, "-m", "binloupe"]


def run() -> Iterator[Row]:
    yield from _git(PROGRAMS["git"]())
    yield from _growth()


def _as_c(path: Path, home: str, workers: int) -> Cost:
    command = [*COMMAND, "decompile", path, "--all", "--out", Path(home, "all.c")]
    return measure(command, {"BINLOUPE_HOME": home, "BINLOUPE_WORKERS": str(workers)})


def _git(path: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        whole, settings = _as_c(path, home, 2), {"BINLOUPE_HOME": home}
        verdicts = Path(home, "all.c").read_text(encoding="utf-8").splitlines()[-1].removeprefix("// ")
        search = measure([*COMMAND, "search", path, "execve(", "--kind", "pseudocode"], settings)
        taint = measure([*COMMAND, "dataflow", path, "paths"], settings)
    program, functions = sample(path, SAMPLED)
    theirs = ghidra.decompiled(program, (function.addr for function in functions))
    share = sum(f.instructions for f in functions if f.addr in theirs)
    share /= sum(function.instructions for function in native_functions(program))
    peer = sum(seconds for _, seconds in theirs.values()) / share
    measured = f"{whole.seconds / peer:.2f} times: {whole.seconds:.0f} s against {peer:.0f} s; {verdicts}"
    yield Row(
        "All of git, against `flatline` on one core", "2.5 times", measured, whole.seconds <= 2.5 * peer
    )
    yield Row("Its peak memory", "1.5 GB", f"{whole.megabytes:.0f} MB", whole.megabytes < 1500)
    yield Row("A search of its pseudocode afterwards", "", f"{search.seconds:.1f} s", None)
    measured = f"{taint.seconds / whole.seconds:.2f}: {taint.seconds:.0f} s, {taint.megabytes:.0f} MB"
    yield Row(
        "Taint afterwards, against decompiling", "a third", measured, 3 * taint.seconds <= whole.seconds
    )


def _program(folder: Path, count: int) -> Path:
    generator = random.Random(count)
    forms = (
        "{0} = {1} * {2} + t[{n} & 63];",
        "if ({0} > {n}) {1} ^= f{f}({2}, {0}, 1);",
        "t[{0} & 63] = {1} - {n};",
    )
    lines = ["int t[64], rand(void); int f0(int a, int b, int c) { return rand(); }"]
    for number in range(1, count):
        body = (
            generator.choice(forms).format(*generator.sample("abc", 3), n=n, f=generator.randrange(number))
            for n in range(20)
        )
        lines.append(f"int f{number}(int a, int b, int c) {{ {' '.join(body)} return a + b + c; }}")
    (source := folder / f"{count}.c").write_text("\n".join([*lines, "int main() {}"]), encoding="utf-8")
    output_of("gcc", "-O1", "-fno-inline", source, "-o", source.with_suffix(""))
    return source.with_suffix("")


def _growth() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        few, many = _program(Path(folder), FEW), _program(Path(folder), 10 * FEW)
        runs = [(few, 2), (many, 2), (many, 1)]
        short, long, alone = (_as_c(path, tempfile.mkdtemp(dir=folder), workers) for path, workers in runs)
    measured = f"{alone.seconds / long.seconds:.2f} times: {long.seconds:.0f} s against {alone.seconds:.0f} s"
    yield Row("Two workers against one", "1.8 times", measured, alone.seconds >= 1.8 * long.seconds)
    measured = f"{long.seconds / short.seconds:.1f} times; {short.megabytes:.0f} and {long.megabytes:.0f} MB"
    is_met = long.seconds <= 12 * short.seconds and long.megabytes <= 1.5 * short.megabytes
    yield Row("Ten times the functions", "12 times, flat memory", measured, is_met)
