"""Runs clang's front end on a unit, with the headers that zig has for the target."""

import re
import shlex
import subprocess
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from clang import cindex

from scripts.type_libraries.targets import HEADERS, ZIG, Target, Unit

_OPTIONS = cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
_COMMON = "-x c -std=gnu17 -nostdinc -w -ferror-limit=0 -fno-builtin -D_Noreturn=__attribute__((noreturn))"
# Microsoft's long double is a double. The headers of intrinsics need a newer clang, and declare no import.
_WINDOWS = "-fms-extensions -mlong-double-64 -D__X86INTRIN_H -D__IMMINTRIN_H -D__INTRIN_H_"

# The bindings have no names for some of what their own library returns, and raise on meeting it.
for _kinds, _numbers in ((cindex.TypeKind, range(32, 41)), (cindex.CursorKind, range(400, 450))):
    for _number in _numbers:
        if _number >= len(_kinds._kinds) or _kinds._kinds[_number] is None:
            setattr(_kinds, f"KIND_{_number}", _kinds(_number))


@cache
def _zig_flags(triple: str) -> list[str]:
    command = [ZIG / "zig", "cc", "-target", triple, "-E", "-v", HEADERS / "runtime.h"]
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    words = shlex.split(next(line for line in printed.splitlines() if " -cc1 " in line))
    flags = []
    for option, value in pairwise(words):
        if option in ("-isystem", "-D"):
            flags += [option, value]
        elif option == "-triple":
            flags += ["-target", value]
    return flags


def flags_of(target: Target, unit: Unit) -> list[str]:
    flags = [*_COMMON.split(), *_zig_flags(target.triple), *unit.flags.split(), "-idirafter", str(HEADERS)]
    if target.header.os == "windows":
        flags += [flag for flag in _WINDOWS.split() if "x86" in target.triple or not flag.startswith("-m")]
    return flags


def parse(target: Target, unit: Unit, appended: str = "", options: int = 0) -> cindex.TranslationUnit:
    source = f'#include "{HEADERS / unit.file}"\n{appended}'
    return cindex.Index.create().parse(
        "unit.c", flags_of(target, unit), [("unit.c", source)], _OPTIONS | options
    )


def errors(parsed: cindex.TranslationUnit) -> list[cindex.Diagnostic]:
    return [each for each in parsed.diagnostics if each.severity >= cindex.Diagnostic.Error]


def macro_names(parsed: cindex.TranslationUnit) -> list[str]:
    """In the order of their definitions."""
    cursors = parsed.cursor.get_children()
    return [cursor.spelling for cursor in cursors if cursor.kind == cindex.CursorKind.MACRO_DEFINITION]


def evaluate(target: Target, unit: Unit, names: Iterable[str]) -> dict[str, int]:
    """The value of each name that is an integer constant."""
    listed = [name for name in names if re.fullmatch(r"\w+", name)]
    parsed = parse(target, unit, "".join(f"enum {{ value_of_{n} = (long long)({n}) }};\n" for n in listed))
    refused = {each.location.line for each in errors(parsed) if str(each.location.file) == "unit.c"}
    values = {}
    for cursor in parsed.cursor.get_children():
        if cursor.kind == cindex.CursorKind.ENUM_DECL and str(cursor.location.file) == "unit.c":
            for member in cursor.get_children():
                if cursor.location.line not in refused:
                    values[member.spelling.removeprefix("value_of_")] = member.enum_value
    return values
