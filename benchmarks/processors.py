"""MIPS, RISC-V and PowerPC, on Debian's cross packages: function starts, the check, substitution and speed.

Most measures have one input that the code was developed on, and one that was kept aside.
"""

import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.checking import EACH, sample
from benchmarks.function_starts import found_starts, true_starts
from benchmarks.peers import CACHE, measure
from benchmarks.programs import CPP, Unavailable, output_of, shipped, stripped
from benchmarks.report import Row
from benchmarks.substituting.builds import Build
from benchmarks.substituting.projects import BROTLI, LIBDEFLATE, LUA, PCRE2, ZLIB, Project
from benchmarks.substituting.trial import Trial
from benchmarks.substitution import SEED
from binloupe.decompiler.decompile import Decompiler
from binloupe.types.c_types import TypeHints

TRIPLES = {
    "mips": "mips-linux-gnu", "mipsel": "mipsel-linux-gnu", "mips64": "mips64-linux-gnuabi64",
    "mips64el": "mips64el-linux-gnuabi64", "riscv32": "riscv64-unknown-elf", "riscv64": "riscv64-linux-gnu",
    "ppc": "powerpc-linux-gnu", "ppc64": "powerpc64-linux-gnu", "ppc64le": "powerpc64le-linux-gnu",
}  # fmt: skip
_BARE_METAL = """-march=rv32imafdc -mabi=ilp32d --specs=picolibc.specs -Wl,--no-gc-sections,-z,muldefs
-Wl,--unresolved-symbols=ignore-all,--defsym=__flash_size=0x1000000,--defsym=__ram_size=0x1000000"""
"""Debian has no Linux for 32-bit RISC-V."""
_INDEX = """
import sys, time
from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.model.image import LoadOptions
image = load(open(sys.argv[1], "rb").read(), LoadOptions())
started = time.process_time()
build_index(image)
size = sum(section.size for section in image.sections if section.executable)
open(sys.argv[2], "w").write(f"{time.process_time() - started} {size}")
"""


def _linked(name: str, triple: str, compiler: str, *arguments: str | Path) -> Path:
    path = CACHE / f"{name}-{triple}"
    if not path.exists():
        flags = _BARE_METAL.split() * triple.endswith("elf")
        output_of(f"{triple}-{compiler}", "-O2", "-w", *flags, *arguments, "-o", path)
    return path


def static(triple: str) -> Path:
    """libstdc++ and glibc, or all of picolibc."""
    CACHE.mkdir(parents=True, exist_ok=True)
    if triple.endswith("elf"):
        (CACHE / "empty.c").write_text("int main(void) { return 0; }", encoding="utf-8")
        return _linked(
            "static", triple, "gcc", "empty.c", "-Wl,--whole-archive", "-lc", "-Wl,--no-whole-archive"
        )
    (CACHE / "cpp.cpp").write_text(CPP, encoding="utf-8")
    return _linked("static", triple, "g++", "-static", "cpp.cpp")


def program(project: Project, triple: str) -> Path:
    flags = [
        f"-I{project.root() / flag[2:]}" if flag.startswith("-I") else flag for flag in project.flags.split()
    ]
    return _linked(
        project.name, triple, "gcc", "-fasynchronous-unwind-tables", *flags, *project.files(), "-lm"
    )


def starts(name: str, label: str, path: Path) -> Iterator[Row]:
    truth, bare = true_starts(path), stripped(path)
    # picolibc's linker script drops the tables.
    for tables, target in ((True, 0.99), (False, 0.95))[name == "riscv32" :]:
        found = found_starts(bare, tables=tables)
        score = 2 * len(found & truth) / (len(found) + len(truth))
        errors = f"{len(found - truth)} false, {len(truth - found)} missed of {len(truth):,}"
        measured = f"Function starts, {name}, {label}{'' if tables else ', tables removed'}"
        yield Row(measured, f"F1 {target}", f"{score:.4f} ({errors})", score >= target)


def check(name: str, label: str, path: Path) -> Row:
    stored, functions = sample(path, EACH)
    decompiler, verdicts = Decompiler(stored), Counter[str]()
    for function in functions:
        try:
            verdicts[decompiler.best(function.addr, TypeHints()).outcome.verdict] += 1
        except Exception:  # A crash counts against it.
            traceback.print_exc()
            verdicts["failed"] += 1
    wrong = (verdicts["differs"] + verdicts["failed"]) / verdicts.total()
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    return Row(f"The check, {name}, {label}", "`differs` under 1%", f"{wrong:.1%} ({counts})", wrong < 0.01)


def substitution(build: Build, count: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        outcomes = Counter(result.outcome for result in Trial(build, Path(folder)).run(count, SEED))
    share = outcomes["same"] / (outcomes["same"] + outcomes["wrong"])
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return Row(f"Same behaviour under QEMU, {build}", "99%", f"{share:.1%} ({counts})", share >= 0.99)


def index_cost(path: Path) -> tuple[float, float]:
    """Seconds of CPU for each megabyte of code, on one core, and the megabytes of the process."""
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for _ in range(3):
            cost = measure([sys.executable, "-c", _INDEX, path, (result := Path(folder, "result"))])
            seconds, size = map(float, result.read_text(encoding="ascii").split())
            runs.append((seconds / size * 1e6, cost.megabytes))
    return min(runs)


def rows(name: str, triple: str, usual: tuple[float, float]) -> Iterator[Row]:
    is_bare = triple.endswith("elf")
    yield from starts(name, "picolibc" if is_bare else "static C++", static(triple))
    # PCRE2's test program needs an operating system.
    own = program(LUA._replace(flags="") if is_bare else PCRE2, triple)
    yield from starts(name, f"{'Lua' if is_bare else 'PCRE2 (kept aside)'}", own)
    if is_bare:
        yield check(name, "Lua", stripped(own))
    else:
        yield check(name, "libstdc++", shipped(f"{triple}-gcc", "libstdc++.so.6")())
        yield check(name, "libgomp (kept aside)", shipped(f"{triple}-gcc", "libgomp.so.1")())
    seconds, megabytes = index_cost(stripped(static(triple)))
    cost = f"{seconds / usual[0]:.1f} times ({seconds:.2f} s); {megabytes:.0f} MB against {usual[1]:.0f} MB"
    yield Row(f"Index time for each MB, {name}", "5 times x86-64's", cost, seconds <= 5 * usual[0])


def run() -> Iterator[Row]:
    usual = index_cost(stripped(static("x86_64-linux-gnu")))
    for name, triple in TRIPLES.items():
        try:
            yield from rows(name, triple, usual)
        except Unavailable as reason:
            yield Row(name, "", f"not measured: {reason}", None)
    for processor, projects in (("mips", (BROTLI, ZLIB, LIBDEFLATE)), ("riscv64", (BROTLI, ZLIB))):
        for project in projects:
            yield substitution(Build(project, processor, "gcc", "-O2"), 200)
