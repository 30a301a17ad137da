"""Methods of real assemblies as C#: how many, whether anything is lost, and whether they still do the same."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import dnfile

from benchmarks.checking import PROGRAMS, sample
from benchmarks.programs import in_debian, in_wheel, installed, output_of
from benchmarks.report import Row
from binloupe.decompiler.csharp import spelling
from binloupe.decompiler.decompile import Decompiler
from binloupe.model.index import MANAGED
from binloupe.model.managed import Method, Type
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program
from tests.decompiler.support import stored_assembly


def _debian(package: str, name: str) -> Callable[[], Path]:
    return lambda: next(path for path in in_debian(package).rglob(name) if not path.is_symlink())


TUNED_ON = {
    "System.Xml": _debian("libmono-system-xml4.0-cil", "System.Xml.dll"),
    "Mono.Security": _debian("libmono-security4.0-cil", "Mono.Security.dll"),
    "Python.Runtime": in_wheel("pythonnet==3.0.5", "any", "Python.Runtime.dll"),
}
UNSEEN = {
    "System": _debian("libmono-system4.0-cil", "System.dll"),
    "System.Numerics": _debian("libmono-system-numerics4.0-cil", "System.Numerics.dll"),
    "System.Data": _debian("libmono-system-data4.0-cil", "System.Data.dll"),
    "Newtonsoft.Json": _debian("libnewtonsoft-json5.0-cil", "Newtonsoft.Json.dll"),
    "SharpZipLib": _debian("libmono-sharpzip4.84-cil", "ICSharpCode.SharpZipLib.dll"),
}
_HARMLESS = re.compile(
    r"string|char|u?int|u?long|u?short|s?byte|double|float|bool|object|Math|Array|Buffer|Convert|BitConverter|Decimal|"
    r"StringBuilder|Encoding|CultureInfo|NumberFormatInfo|TimeSpan|RuntimeHelpers|"
    r"(List|Dictionary|Nullable)`\d.*|\w*Exception"
)
"""What a method may use from elsewhere, if it is to be run."""
_SIMPLE = (
    "bool",
    "char",
    "sbyte",
    "byte",
    "short",
    "ushort",
    "int",
    "uint",
    "long",
    "ulong",
    "float",
    "double",
    "string",
)
_RUNNER = Path(__file__).with_name("csharp_runner.cs")


def run() -> Iterator[Row]:
    installed("mcs")()
    for label, assemblies in (("tuned on", TUNED_ON), ("unseen", UNSEEN)):
        counts, seconds = Counter[str](), 0.0
        for find in assemblies.values():
            program, start = stored_assembly((path := find()).read_bytes()), time.process_time()
            found = decompiled(program)
            seconds += time.process_time() - start
            counts.update(_completeness(program, addr, code) for addr, code in found.items())
            counts.update(verdict.split()[0] for verdict in twins(path, program, found).values())
            counts["instructions"] += sum(f.instructions for f in program.functions() if f.source == MANAGED)
        methods = counts["whole"] + counts["incomplete"] + counts["IL"]
        measured = f"{counts['whole'] / methods:.2%} of {methods:,}; {counts['IL']} left as IL"
        yield Row(
            f"C# with every call and literal, {label}", "98%", measured, counts["whole"] >= 0.98 * methods
        )
        tried = counts["same"] + counts["differs"] + counts["refused"]
        measured = f"{counts['same'] / tried:.1%} of {tried}; {counts['differs']} differ"
        is_met = counts["same"] >= 0.98 * tried and not counts["differs"]
        yield Row(f"Static methods that do the same, {label}", "98%, none wrong", measured, is_met)
    native, functions = sample(PROGRAMS["git"](), 60)
    start = time.process_time()
    for function in functions:
        Decompiler(native).decompile(function.addr)
    ratio = (
        seconds
        / counts["instructions"]
        / ((time.process_time() - start) / sum(f.instructions for f in functions))
    )
    yield Row("Time for an instruction, against a native one", "no more", f"{ratio:.2f} times", ratio <= 1)


def decompiled(program: Program) -> dict[int, Pseudocode]:
    decompiler = Decompiler(program)
    return {f.addr: decompiler.decompile(f.addr) for f in program.functions() if f.source == MANAGED}


def _completeness(program: Program, addr: int, code: Pseudocode) -> str:
    """Each call that can run is on some line, and each text and each large number is written."""
    if code.warnings or (method := program.method(addr)) is None:
        return "IL"
    text, shown = "\n".join(line.text for line in code.lines), {a for line in code.lines for a in line.addrs}
    calls = [op for op in method.code if op.name in ("call", "callvirt", "newobj") and op.member]
    lost = [op for op in calls if op.addr not in shown and op.member and op.member.name != "InitializeArray"]
    lost += [op for op in method.code if op.name == "ldstr" and spelling.string(op.text) not in text]
    return "incomplete" if lost else "whole"


def _is_simple(kind: Type) -> bool:
    inner = kind.arguments[0] if kind.kind in ("array", "reference") and kind.rank == 1 else kind
    return (inner.kind == "primitive" and inner.name in _SIMPLE) or bool(inner.underlying)


def _runnable(program: Program, addrs: list[int]) -> list[Method]:
    """Static methods on plain values that, with all that they call, touch nothing outside the process."""

    @cache
    def callees(addr: int) -> list[int] | None:
        if (method := program.method(addr)) is None:
            return None
        called = [op.member for op in method.code if op.member and op.member.parameters is not None]
        if any(
            m.outs is None and m.owner.kind != "array" and not _HARMLESS.fullmatch(m.owner.name)
            for m in called
        ):
            return None
        # With a made-up offset, a pointer would write outside its array.
        has_offset = method.pinned and any(
            kind.name in ("int", "uint") for kind in method.member.parameters or ()
        )
        if has_offset or any(op.name == "calli" for op in method.code):
            return None
        if method.member.name != ".cctor" and any(op.name == "stsfld" for op in method.code):
            return None
        return [m.addr for m in called if m.outs is not None]

    def is_harmless(first: int) -> bool:
        reached = [first]
        for addr in reached:
            if (found := callees(addr)) is None or len(reached) > 200:
                return False
            reached += set(found) - set(reached)
        return True

    methods = (method for method in map(program.method, addrs) if method and method.member.is_static)
    return [
        method
        for method in methods
        if method.member.parameters
        and not method.member.arguments
        and not method.member.owner.arguments
        and all(map(_is_simple, method.member.parameters))
        and is_harmless(method.member.addr)
    ]


def _opened(path: Path, folder: Path) -> tuple[Path, dict[int, int]]:
    """A copy in which everything is public, and each method's token by its address."""
    data, pe = bytearray(path.read_bytes()), dnfile.dnPE(str(path))
    tables = pe.net.mdtables
    for table, at in ((tables.TypeDef, 0), (tables.Field, 0), (tables.MethodDef, 6)):
        for number in range(len(table.rows) if table else 0):
            place = table.file_offset + number * table.row_size + at
            visible = 6 if table is not tables.TypeDef else 2 if data[place] & 7 > 1 else 1
            data[place] = data[place] & ~7 | visible
    (copy := folder / path.name).write_bytes(data)
    base = pe.OPTIONAL_HEADER.ImageBase
    return copy, {base + row.Rva: 6 << 24 | number for number, row in enumerate(tables.MethodDef.rows, 1)}


def twins(path: Path, program: Program, found: dict[int, Pseudocode]) -> dict[int, str]:
    """By address: `same`, `differs`, `refused` with the compiler's words, or `slow`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy, tokens = _opened(path, folder)
        if is_standard := b"netstandard\0" in path.read_bytes():
            shutil.copy(_debian("mono-devel", "netstandard.dll")(), folder)
        sources, verdicts = dict[str, int](), dict[int, str]()
        for addr in (method.member.addr for method in _runnable(program, list(found))):
            lines = [line.text for line in found[addr].lines]
            usings = lines.pop().removeprefix("// using ").split(", ") if lines[-1].startswith("//") else []
            head = re.sub(r"^.*?static ", "public static ", lines[0])
            text = [
                *(f"using {each};" for each in usings),
                f"unsafe class Twin{tokens[addr]} {{",
                head,
                *lines[1:],
                "}",
            ]
            (folder / f"{tokens[addr]}.cs").write_text("\n".join(text), encoding="utf-8")
            sources[f"{tokens[addr]}.cs"] = addr
        others = [
            f"-r:{each}" for each in ("System.dll", "System.Xml.dll", "System.Core.dll") if each != path.name
        ]
        others += ["-r:netstandard.dll"] * is_standard
        command = [
            "mcs",
            "-noconfig",
            "-unsafe",
            "-warn:0",
            "-t:library",
            "-out:twins.dll",
            f"-r:{copy}",
            *others,
        ]
        while (
            sources
            and (
                done := subprocess.run([*command, *sources], cwd=folder, capture_output=True, text=True)
            ).returncode
        ):
            errors = dict(re.findall(r"^(\d+\.cs)\(.*?error (.*)", done.stdout + done.stderr, re.M))
            if not errors:
                raise RuntimeError(done.stdout + done.stderr)
            verdicts |= {sources.pop(file): f"refused {error}" for file, error in errors.items()}
        if sources:
            output_of("mcs", "-out:" + str(folder / "runner.exe"), _RUNNER)
            arguments = ["mono", "runner.exe", copy.name, "twins.dll"]
            environment = {**os.environ, "MONO_PATH": name, "MONO_GC_PARAMS": "max-heap-size=1g"}
            done = subprocess.run(
                arguments,
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
                timeout=900,
                check=True,
            )
            rows = (line.split(" ", 1) for line in done.stdout.splitlines())
            verdicts |= {sources[f"{token}.cs"]: verdict for token, verdict in rows}
        return verdicts
