"""What Go's runtime adds to compiled code: the test for more stack, write barriers, and Duff's devices."""

import re
from collections import Counter
from collections.abc import Iterator

from binloupe.arch.record import Place
from binloupe.ir.code import Piece, Variable
from binloupe.model.index import RefKind
from binloupe.store.program import Program, StoredFunction

_PACKAGED = re.compile(r"\.(?!isra|part|cold|constprop)\D")
_CALLERS_ASKED = 12
DUFF = ("runtime.duffzero", "runtime.duffcopy")


def is_go(program: Program, function: StoredFunction) -> bool:
    """A program that uses cgo has functions of C too."""
    is_packaged = bool(_PACKAGED.search(function.name or ""))
    return function.source == "go" or (is_packaged and bool(program.named("runtime.newstack")))


def calls_to(program: Program, function: int, prefix: str) -> list[int]:
    return [
        source
        for source, target, kind, _ in program.references_of(function)
        if kind == RefKind.CALL and (name := program.name_at(target)) and name.name.startswith(prefix)
    ]


def spilled(piece: Piece) -> Iterator[Place]:
    """Before it asks for more stack, a function saves just its arguments, each at its own size."""
    parts: dict[Variable, Variable] = {}
    for step in piece.steps:
        if step.op in ("Slice", "Copy"):
            parts[step.out] = parts.get(step.args[0], step.args[0])
        elif step.op == "Store" and (name := parts.get(step.args[1], step.args[1]).name):
            yield Place(name, step.args[1].size)


def write_barrier(program: Program) -> int | None:
    """The flag that is set while the collector runs. A store to a pointer then tells it, and does the same."""
    votes = Counter[int]()
    for name in ("runtime.gcWriteBarrier", "runtime.gcWriteBarrier1", "runtime.gcWriteBarrier2"):
        for found in program.named(name):
            callers = {
                owner
                for _, _, kind, owner in program.references_to(found.addr)
                if kind == RefKind.CALL and owner
            }
            for caller in sorted(callers)[:_CALLERS_ASKED]:
                votes.update({to for _, to, kind, _ in program.references_of(caller) if kind == RefKind.READ})
    return max(votes, key=votes.__getitem__) if votes.total() > 3 else None
