"""How much pseudocode there is to read beside Ghidra's, and whether its types are those of the debug information."""

import random
import re
from collections import Counter
from collections.abc import Iterator

from elftools.dwarf.die import DIE

from benchmarks import ghidra
from benchmarks.debug_truth import DebugInformation, is_pointer, is_record, scalars_at, size_of
from benchmarks.report import Row
from benchmarks.substituting.builds import Build
from benchmarks.substituting.projects import BROTLI, LUA, LZ4, PCRE2, ZSTD
from binloupe.decompiler.decompile import Decompiler
from binloupe.model.pseudocode import Pseudocode
from tests.decompiler.support import stored, text_of

SEED, EACH = 15, 150
SETS = {
    "tuned on": [
        Build(LUA, "x86-64", "gcc", "-O2"),
        Build(PCRE2, "x86-64", "clang", "-O2"),
        Build(BROTLI, "x86-64", "gcc", "-Os"),
    ],
    "unseen": [
        Build(ZSTD, "x86-64", "gcc", "-O2"),
        Build(LZ4, "x86-64", "clang", "-O2"),
        Build(LZ4, "x86-64", "gcc", "-O0"),
    ],
}
_CUT_SHORT = re.compile("Possible PIC|Could not (?:emulate|recover)|Treating indirect|Bad instruction")


def bulk(code: str) -> Counter[str]:
    """Layout does not count: a wrapped statement is one line, and a lone brace or a warning of Ghidra's is none."""
    code = re.sub(r""""(?:\\.|[^"\\\n])*"|\'.\'|/\*.*?\*/""", "", code, flags=re.DOTALL)
    lines, depth = 0, 0
    for line in code.splitlines():
        depth += line.count("(") - line.count(")")
        lines += not depth and bool(line.strip(" {}")) and not line.endswith(tuple("=+-*&|^,"))
    declarations, gap, _ = code.partition("\n{\n")[2].partition("\n  \n")
    return Counter(lines=lines, locals=declarations.count(";") * bool(gap), gotos=code.count("goto "))


def compared(code: Pseudocode, theirs: str) -> Counter[str]:
    """Only where Ghidra has written the whole function."""
    if _CUT_SHORT.search(theirs):
        return Counter()
    counts = Counter({f"their {key}": count for key, count in bulk(theirs).items()}) + bulk(text_of(code))
    counts["locals"] = sum(not variable.argument for variable in code.variables)
    return counts + Counter(["compared"])


def judged(code: Pseudocode, parameters: list[DIE | None], debug: DebugInformation) -> Counter[str]:
    """A structure that is passed by value may take several places, so such functions are left out."""
    if any(map(is_record, parameters)):
        return Counter()
    found = [variable for variable in code.variables if variable.argument]
    counts = Counter({"functions": 1, "counts right": len(found) == len(parameters)})
    counts["counts too high"] = len(found) > len(parameters)
    whole = [
        kind
        for kind in parameters
        if kind is None or kind.tag != "DW_TAG_base_type" or kind.attributes["DW_AT_encoding"].value != 4
    ]
    for variable, kind in zip((v for v in found if v.type not in ("float", "double")), whole, strict=False):
        counts["pointers" if is_pointer(kind) else "numbers"] += 1
        counts["pointers typed" if is_pointer(kind) else "numbers mistyped"] += "*" in variable.type
        if kind and is_pointer(kind) and is_record(record := debug.pointee(kind)):
            for member in code.structure_of(variable):
                counts["members"] += 1
                offset = (
                    member.offset % size_of(record)
                    if not list(scalars_at(record, member.offset)) and member.offset >= size_of(record)
                    else member.offset
                )
                counts["members right"] += member.unit in map(size_of, scalars_at(record, offset))
    return counts


def measured(build: Build) -> Counter[str]:
    program, debug = stored(build.stripped.read_bytes()), DebugInformation(build.unstripped)
    own = sorted(addr for addr in build.functions if program.function(addr))
    theirs = ghidra.decompiled(program, random.Random(SEED).sample(own, min(EACH, len(own))))
    decompiler, counts = Decompiler(program), Counter[str]()
    for addr, (text, _) in theirs.items():
        code = decompiler.decompile(addr)
        counts += compared(code, text)
        if (parameters := debug.parameters.get(build.functions[addr][0])) is not None:
            counts += judged(code, parameters, debug)
    return counts


def rows(name: str, counts: Counter[str]) -> Iterator[Row]:
    for key, most in (("locals", 0.9), ("lines", 0.9), ("gotos", 0.5)):
        ratio = counts[key] / counts[f"their {key}"]
        measure = f"{ratio:.2f} times: {counts[key]:,} against {counts[f'their {key}']:,}"
        yield Row(f"{key.capitalize()} against `flatline`, {name}", f"at most {most}", measure, ratio <= most)
    for title, part, whole, least in (
        ("Count of arguments right", "counts right", "functions", 0.99),
        ("Count of arguments too high", "counts too high", "functions", 0),
        ("Pointer arguments typed as pointers", "pointers typed", "pointers", 0.9),
        ("Other arguments typed as pointers", "numbers mistyped", "numbers", 0),
        ("Inferred members at a right offset and size", "members right", "members", 0.95),
    ):
        share = counts[part] / max(counts[whole], 1)
        target = f"{least:.0%}" if least else ""
        yield Row(
            f"{title}, {name}", target, f"{share:.1%} of {counts[whole]:,}", share >= least if least else None
        )


def run() -> Iterator[Row]:
    for name, builds in SETS.items():
        yield from rows(name, sum(map(measured, builds), Counter[str]()))
