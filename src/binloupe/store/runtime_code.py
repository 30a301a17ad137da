"""The functions that a program has from its compiler and runtime, and not from its author."""

import re

from binloupe.library import runtimes
from binloupe.store.program import Program

_GO_ROOT = re.compile(r"([a-z]+)[/.]")


def runtime_functions(program: Program, *, only_unasked: bool = False) -> set[int]:
    """With `only_unasked`, less the parts of a standard library that are there because the program uses them."""
    functions = list(program.functions())
    is_go = is_go_program(program)
    found = set()
    for function in functions:
        name = function.name or ""
        if is_go and _is_go_library(name):
            is_runtime = not (only_unasked and runtimes.GO_ON_REQUEST.match(name))
        else:
            is_runtime = bool(name) and (function.kind == "library" or bool(runtimes.NAMES.match(name)))
        if is_runtime:
            found.add(function.addr)
    if is_go and (
        core := [f.addr for f in functions if (f.name or "").startswith(("runtime.", "internal/"))]
    ):
        # The runtime's assembly has names with no package. So has a program's C, which lies outside this range.
        inside = range(min(core), max(core))
        found |= {
            f.addr
            for f in functions
            if f.addr in inside and f.name and "." not in f.name.removesuffix(".abi0")
        }
    if program.header.format == "pe":
        messages = (string for string in program.strings() if string.text.strip() in runtimes.MESSAGES)
        users = {ref[3] for string in messages for ref in program.references_to(string.addr)}
        found |= {f.addr for f in functions if f.addr in users and f.size <= runtimes.LARGEST_WITH_MESSAGE}
    return found | {function.addr for function in functions if function.parent in found}


def is_go_program(program: Program) -> bool:
    return bool(program.named("runtime.main"))


def _is_go_library(name: str) -> bool:
    """A path outside the standard library has a dot before its first slash, as `go.uber.org/zap` has."""
    root, slash, _ = name.partition("[")[0].partition("/")
    found = _GO_ROOT.match(name)
    return name.startswith(("type:", "type..", "_rt0_")) or bool(
        found and found[1] in runtimes.GO_PACKAGES and not (slash and "." in root)
    )
