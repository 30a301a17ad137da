"""Decompiles one function of a stored program, and checks the result."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from msgspec import msgpack

from binloupe.decompiler.c.function import Function, to_function
from binloupe.decompiler.c.graph import flow_of
from binloupe.decompiler.c.printer import Printer
from binloupe.decompiler.c.spelling import Speller
from binloupe.decompiler.c.standalone import standalone
from binloupe.decompiler.c.steps import Step, steps_of
from binloupe.decompiler.calls.summaries import Summaries
from binloupe.decompiler.check.search import Outcome, check
from binloupe.decompiler.context import Context, Given
from binloupe.decompiler.csharp.method import decompile_method
from binloupe.decompiler.go import is_go
from binloupe.decompiler.passes import run_passes
from binloupe.decompiler.work import GAPS, Work
from binloupe.ir.code import Variable
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import MANAGED
from binloupe.model.pseudocode import Check, Pseudocode
from binloupe.store.program import Program
from binloupe.types.c_types import Signature, TypeHints

_log = logging.getLogger(__name__)
LARGEST = 60_000
"""In instructions."""
_DEEPEST_RECURSION = 50_000
_MOST_LISTED, _MOST_STARTS = 5, 4
Show = Callable[[str], object]


@contextmanager
def _deep() -> Iterator[None]:
    """Long chains of values and of blocks are walked by recursion."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


class Attempt(NamedTuple):
    function: Function
    steps: list[Step]
    outcome: Outcome


class Decompiler:
    """It keeps what it learns of the functions that are called, so one serves best for all of a program."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._summaries = cache(lambda is_go: Summaries(Context(program, is_go=is_go)))

    @_deep()
    def attempt(
        self, addr: int, hints: TypeHints, *, is_plain: bool = False, show: Show | None = None
    ) -> Attempt:
        program = self._program
        stored = program.function(addr)
        if stored is None or not program.blocks(addr):
            raise BinloupeError(Code.DECOMPILE_FAILED, f"There is no code for a function at {addr:#x}.")
        if stored.instructions > LARGEST:
            raise BinloupeError(
                Code.TOO_LARGE,
                f"The function at {addr:#x} has {stored.instructions:,} instructions, and the limit is {LARGEST:,}.",
            )
        summaries = self._summaries(is_go(program, stored))
        context, body = summaries.context, summaries.body(stored)
        given, pieces, spared = Given(context, hints), body.complete(), dict[int, set[Variable]]()
        prototypes: dict[int, tuple[Signature, str]] = {}
        for start in range(1, _MOST_STARTS + 1):
            counts = sum(map(len, spared.values())), len(prototypes)
            run_passes(
                work := Work(context, summaries, given, body, pieces, is_plain, spared, prototypes), show
            )
            if start == _MOST_STARTS or counts[0] == sum(map(len, spared.values())):
                function = to_function(work)
                if counts[1] == len(prototypes):
                    break
        steps = steps_of(function.body)
        return Attempt(function, steps, check(function, steps))

    def best(self, addr: int, hints: TypeHints, show: Show | None = None) -> Attempt:
        first = self.attempt(addr, hints, show=show)
        if first.outcome.verdict != "differs":
            return first
        second = self.attempt(addr, hints, is_plain=True, show=show)
        return second if second.outcome.verdict == "agrees" else first

    def decompile(self, addr: int, hints: TypeHints | None = None, *, alone: bool = False) -> Pseudocode:
        """With `alone`, as a file that gcc compiles."""
        if (stored := self._program.function(addr)) and stored.source == MANAGED:
            if alone:
                raise BinloupeError(Code.UNSUPPORTED, "It is a .NET method, so it has no file for gcc.")
            with _deep():
                return decompile_method(self._program, addr)
        show = _log.debug if _log.isEnabledFor(logging.DEBUG) else None
        return written(self.best(addr, hints or TypeHints(), show), alone=alone)


@_deep()
def written(attempt: Attempt, *, alone: bool = False) -> Pseudocode:
    function, steps, (verdict, reached, _, statement) = attempt
    printer = Printer(function, Speller())
    pseudocode = printer.run()
    pseudocode.flow = msgpack.encode(flow_of(function, steps, printer.line_of))
    line_of = printer.line_of
    if alone:
        file = standalone(function)
        pseudocode.lines, line_of = file.lines, file.line_of
    line = (line_of.get(statement, 0) if statement else 0) if verdict == "differs" else None
    pseudocode.check = Check(verdict, round(reached, 2), line)
    pseudocode.warnings = _warnings(function)
    return pseudocode


def _warnings(function: Function) -> list[str]:
    work = function.work
    gaps = {**work.gaps, "unreached": work.body.unreached()}
    found = [
        GAPS[kind].format(_listed([f"{addr:#x}" for addr in sorted(addrs)]))
        for kind, addrs in gaps.items()
        if addrs
    ]
    # Where the program starts, the loader's registers are no sign of a missed argument.
    entries = work.context.program.summary.entry_points
    is_start = any(entry.kind == "entry" and entry.addr == work.body.function.addr for entry in entries)
    foreign = [f"`{local.name}`" for local in function.variables if local.source]
    if foreign and not (is_start and work.context.processor.tracing):
        found.append(
            f"No argument is known to be passed where {_listed(foreign)} {'is' if len(foreign) == 1 else 'are'} read."
        )
    return [*found, *work.warnings]


def _listed(items: list[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
