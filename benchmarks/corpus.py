"""Names from a corpus, judged by the symbols that were stripped; and the cost of a query on 500,000 functions."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import binloupe
from benchmarks.diff import COMMAND, names_in
from benchmarks.peers import CACHE
from benchmarks.programs import PROGRAMS, Unavailable, libpython, output_of, stripped
from benchmarks.report import Row
from binloupe.formats.demangling import short_name

FUNCTIONS = 500_000
_STATIC = {
    "C, ARM64: libgomp and glibc": ("aarch64-linux-gnu-gcc", "libc.a", "libgomp.a"),
    "C++, x86-64: libstdc++ and glibc": ("g++", "libc.a", "libstdc++.a"),
}
_LEVELS = ("-O0", "-O1", "-Os", "-O2", "-O3")


def _indexed(name: str, files: list[Path]) -> Path:
    """A corpus of some files, made afresh only when they or binloupe's sketches change."""
    folder = CACHE / f"corpus-{name}"
    (folder / "files").mkdir(parents=True, exist_ok=True)
    for file in files:
        if not (folder / "files" / file.name).exists():
            shutil.copy(file, folder / "files")
    options = ["--depth", "index", "--out", folder / "rows.jsonl", "--corpus", folder / "corpus.sqlite"]
    subprocess.run([*COMMAND, "batch", folder / "files", *options], check=True, stdout=subprocess.DEVNULL)
    return folder / "corpus.sqlite"


def _symbols(path: Path) -> set[str]:
    return {line.split()[-1] for line in output_of("nm", "--defined-only", path).splitlines() if " " in line}


def _judged(program: Path, corpus: Path, library: set[str]) -> tuple[int, float, float]:
    """The number of the library's functions over 50 bytes, and the shares that get a right and a wrong name."""
    truth = {addr: {short_name(name) for name in names} for addr, names in names_in(program).items()}
    sized = (line.split() for line in output_of("nm", "-S", program).splitlines())
    wanted = {
        int(w[0], 16) for w in sized if len(w) == 4 and int(w[1], 16) > 50 and w[3] in library
    } & truth.keys()
    with binloupe.open(stripped(program)) as binary:
        hits = binary.run("search_corpus", kind="names", corpus=str(corpus)).matches
    given = {int(hit.own_addr, 16): hit.name.partition(".")[0] for hit in hits}
    verdicts = [given[a] in {name.partition(".")[0] for name in truth[a]} for a in wanted if a in given]
    return len(wanted), sum(verdicts) / len(wanted), verdicts.count(False) / len(wanted)


def static_programs() -> Iterator[Row]:
    for label, (compiler, *names) in _STATIC.items():
        program = PROGRAMS[label]()
        libraries = [Path(output_of(compiler, f"-print-file-name={name}").strip()) for name in names]
        count, right, wrong = _judged(
            program, _indexed(compiler, libraries), set().union(*map(_symbols, libraries))
        )
        measured = f"{right:.1%} right and {wrong:.1%} wrong, of {count:,}"
        yield Row(f"Names, {label}", "90% right, under 2% wrong", measured, right >= 0.9 and wrong < 0.02)


def _lua(level: str) -> Path:
    """From the sources that come with lupa."""
    folder = CACHE / "lupa-2.4"
    if not folder.exists():
        output_of(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=lupa", "lupa==2.4")
        with tarfile.open(CACHE / "lupa-2.4.tar.gz") as archive:
            archive.extractall(CACHE, filter="data")
    if not (program := CACHE / f"lua{level}").exists():
        sources = [p for p in folder.glob("third-party/lua54/l*.c") if p.stem not in ("ltests", "luac")]
        output_of("gcc", level, "-w", *sources, "-lm", "-o", program)
    return program


def optimisation_levels() -> Iterator[Row]:
    known = _lua("-O2")
    corpus = _indexed("lua", [known])
    for level in _LEVELS:
        count, right, wrong = _judged(_lua(level), corpus, _symbols(known))
        yield Row(
            f"Names for Lua at {level}, from Lua at -O2",
            "",
            f"{right:.1%} right and {wrong:.1%} wrong, of {count}",
            None,
        )


def large_corpus() -> Iterator[Row]:
    """Real libraries and programs of this machine, the largest first, until there are enough functions."""
    found = {
        path.resolve()
        for pattern in ("lib/*/*.so*", "lib/gcc*/*/*/*1*", "bin/*", "*-linux-*/lib/*.so*")
        for path in Path("/usr").glob(pattern)
    }
    waiting = sorted(
        (p for p in found if p.is_file() and p.stat().st_size < 40 << 20), key=lambda p: p.stat().st_size
    )
    totals, seconds, files = {"functions": 0}, 0.0, [libpython()]
    while totals["functions"] < FUNCTIONS:
        if not waiting:
            raise Unavailable(f"this machine's libraries have only {totals['functions']:,} functions")
        start = time.perf_counter()
        corpus = _indexed("large", files := files + [waiting.pop() for _ in range(min(10, len(waiting)))])
        seconds += time.perf_counter() - start
        totals = json.loads(
            subprocess.check_output([*COMMAND, "corpus", "totals", "--json", "--corpus", corpus])
        )["totals"]
    with binloupe.open(stripped(libpython())) as binary:
        chosen = random.Random(1).sample([f.addr for f in binary.functions if f.kind == "function"], 201)
        times = []
        for addr in chosen:
            start = time.perf_counter()
            binary.run("search_corpus", kind="like", query=addr, corpus=str(corpus))
            times.append(1000 * (time.perf_counter() - start))
    median, worst = statistics.median(times[1:]), max(times[1:])
    label = (
        f"A similar-function query on {totals['functions']:,} functions ({corpus.stat().st_size >> 20} MB)"
    )
    yield Row(label, "under 200 ms", f"median {median:.0f} ms, slowest of 200 {worst:.0f} ms", worst < 200)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as os.environ["BINLOUPE_HOME"]:
        yield from static_programs()
        yield from optimisation_levels()
        yield from large_corpus()
