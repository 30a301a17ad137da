"""Decompiles some of the functions that a build's tests run, and finds those whose C changes what the tests see."""

import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.substituting.builds import Build
from benchmarks.substituting.wrappers import wrapper
from binloupe.decompiler.c.standalone import standalone
from binloupe.decompiler.decompile import Decompiler, written
from binloupe.model.errors import BinloupeError
from binloupe.types.c_types import TypeHints
from tests.decompiler.support import stored

_SMALLEST = {"mips": 8, "riscv64": 8}
"""In bytes: room for a jump."""
_FLAGS = {"x86": ("-msse2", "-mfpmath=sse")}


class Result(NamedTuple):
    addr: int
    name: str
    outcome: Literal["same", "wrong", "does not compile", "not decompiled"]
    is_warned: bool = False


class _Substitute(NamedTuple):
    objects: list[Path]
    externals: dict[str, int]
    is_warned: bool


class Trial:
    def __init__(self, build: Build, folder: Path) -> None:
        self._build, self._folder = build, folder
        self._gcc = [build.tool("gcc"), *build.target.flags, *_FLAGS.get(build.processor, ()), "-w", "-fPIC"]
        self._program = stored(build.stripped.read_bytes())
        self._decompiler = Decompiler(self._program)
        self._library, self._chosen, self._seen = (folder / name for name in ("patch.so", "chosen", "seen"))
        started = time.monotonic()
        self._expected = list(build.run())
        self._seconds = 10 + 10 * (time.monotonic() - started)
        assert not any(status for status, _ in self._expected), f"the tests of {build} fail as it is"

    def executed(self) -> list[int]:
        self._link({})
        least = _SMALLEST.get(self._build.processor, 5)
        self._seen.write_text("", encoding="ascii")
        assert self._passes([addr for addr, (_, size) in self._build.functions.items() if size >= least])
        return sorted({int(line, 16) for line in self._seen.read_text(encoding="ascii").split()})

    def run(self, count: int, seed: int) -> Iterator[Result]:
        executed, ready = self.executed(), {}
        for addr in random.Random(seed).sample(executed, min(count, len(executed))):
            made = self._compile(addr)
            if isinstance(made, Result):
                yield made
            else:
                ready[addr] = made
        self._link(ready)
        wrong = set(self._wrong(list(ready)))
        for addr, substitute in ready.items():
            yield Result(
                addr,
                self._build.functions[addr][0],
                "wrong" if addr in wrong else "same",
                substitute.is_warned,
            )

    def _compile(self, addr: int) -> _Substitute | Result:
        name, start = self._build.functions[addr][0], addr & ~(self._build.processor == "thumb")
        try:
            attempt = self._decompiler.best(start, TypeHints())
        except BinloupeError:
            return Result(addr, name, "not decompiled", True)
        file, work = standalone(attempt.function), attempt.function.work
        is_warned = bool(written(attempt).warnings) or attempt.outcome.verdict == "differs"
        text = "".join(f"{line.text}\n" for line in file.lines)
        source, assembly = self._folder / f"{start:x}.c", self._folder / f"{start:x}_wrapper.s"
        source.write_text(text, encoding="utf-8")
        result = work.signature.result.places if work.signature.result else ()
        spared = (
            work.summaries.kept(start)
            - work.context.preserved
            - {work.context.registers.cell(p.register) for p in result}
        )
        # On RISC-V, gcc keeps nothing in the registers that a callee spares.
        spared = frozenset() if self._build.processor == "riscv64" else spared
        is_wrapped = bool(
            work.signature.pops or (spared and self._build.compiler == "gcc" and self._build.level != "-O0")
        )
        outer, inner = f"substitute_{addr:x}", f"inner_{addr:x}"
        imports = {entry.name for entry in self._program.imports if not entry.is_data}
        externals = {name: place for name, place in file.externals.items() if name not in imports}
        weak = self._folder / "weak.h"
        weak.write_text("".join(f"#pragma weak {name}\n" for name in externals), encoding="utf-8")
        command = [
            *self._gcc,
            "-c",
            "-include",
            weak,
            f"-D{file.name}={inner if is_wrapped else outer}",
            source,
            "-o",
            source.with_suffix(".o"),
        ]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            source.with_suffix(".errors").write_text(done.stderr, encoding="utf-8")
            return Result(addr, name, "does not compile", is_warned)
        needed = subprocess.run(
            [self._build.tool("nm"), "-uj", source.with_suffix(".o")], capture_output=True, text=True
        )
        if _has_intrinsics(needed.stdout.split(), text, imports):
            return Result(addr, name, "does not compile", is_warned)
        if is_wrapped:
            code = wrapper(
                self._build.processor, outer, inner, [cell.name for cell in spared], work.signature.pops
            )
            assembly.write_text(code, encoding="ascii")
        return _Substitute([source.with_suffix(".o"), *[assembly] * is_wrapped], externals, is_warned)

    def _link(self, ready: dict[int, _Substitute]) -> None:
        externals = {
            name: addr for substitute in ready.values() for name, addr in substitute.externals.items()
        }
        if self._build.processor == "thumb":
            functions = {name: self._program.function(addr & ~1) for name, addr in externals.items()}
            externals |= {name: found.addr | found.thumb for name, found in functions.items() if found}
        tables = [
            *(f"extern void substitute_{addr:x}();" for addr in ready),
            "const struct { const char *name; long addr; } externals[] = {",
            *(f'{{"{name}", {addr:#x}}},' for name, addr in externals.items()),
            "{0}};\nconst struct { long addr; void *code; } substitutes[] = {",
            *(f"{{{addr:#x}, substitute_{addr:x}}}," for addr in ready),
            "{0}};",
        ]
        (self._folder / "tables.c").write_text("\n".join(tables), encoding="utf-8")
        sources = [Path(__file__).with_name("patch.c"), self._folder / "tables.c"]
        sources += [path for substitute in ready.values() for path in substitute.objects]
        settings = (
            f'-DCHOSEN="{self._chosen}"',
            f'-DSEEN="{self._seen}"',
            "-Wl,-z,now,-z,norelro,-z,noexecstack",
        )
        subprocess.run([*self._gcc, "-shared", *settings, *sources, "-lm", "-o", self._library], check=True)

    def _passes(self, chosen: list[int]) -> bool:
        self._chosen.write_text("\n".join(f"{addr:x}" for addr in chosen), encoding="ascii")
        outcomes = self._build.run(self._library, self._seconds)
        return all(outcome == expected for outcome, expected in zip(outcomes, self._expected, strict=True))

    def _wrong(self, chosen: list[int]) -> list[int]:
        """If some fail only together, all of those count as wrong."""
        if self._passes(chosen):
            return []
        if len(chosen) <= 1:
            assert chosen, "the tests fail with nothing substituted"
            return chosen
        half = len(chosen) // 2
        return [*self._wrong(chosen[:half]), *self._wrong(chosen[half:])] or chosen


def _has_intrinsics(needed: list[str], text: str, imports: set[str]) -> bool:
    """Whether it calls what stands for an instruction that C cannot express, and so cannot be linked."""
    return any(name.startswith("__") and name not in imports and f"{name}(" in text for name in needed)
