"""The functions of a program as data-flow analyses need them, decompiled as they are asked for."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from binloupe.analysis.dataflow.callees import callee_at, callees_in
from binloupe.analysis.dataflow.def_use import Function, Source, Thing
from binloupe.analysis.dataflow.objects import Globals
from binloupe.analysis.resolved_calls.calls import references_of
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.flow import Term
from binloupe.model.index import MANAGED, RefKind
from binloupe.model.pseudocode import Line, Pseudocode
from binloupe.model.text import shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row
from binloupe.queries import reader as queries
from binloupe.queries.function_metrics import callers_of
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.targets import function_holding
from binloupe.queries.xrefs import references_to
from binloupe.store.program import StoredFunction

_LONGEST_LINE, _LONGEST_WAIT = 300, 86400


class OutOfTime(Exception):
    pass


class LineRow(Row, kw_only=True):
    function: str = ""
    line: int
    """Counted from 1, as `decompile` gives it."""
    addr: str
    text: str
    note: str = ""
    depends_on: list[int] = []


def source_of(reader: queries.Reader, code: Pseudocode) -> Source:
    pointers = reader.names.pointers
    callees = callees_in(reader.program, code.addr, pointers.at, pointers.used_by(code.addr))
    # Names do not bear on the flow, and so must not make a new summary.
    return Source(code.addr, code.flow, [replace(v, name="", plain_name="") for v in code.variables], callees)


class Reader:
    def __init__(self, call: Call, seconds: float) -> None:
        self.call, self.program = call, call.program
        self.pointers = call.names.pointers
        self.missing: list[str] = []
        """The functions that could not be decompiled."""
        self.deadline = time.monotonic() + seconds
        self._globals = Globals(self.program)
        self._functions: dict[int, Function | None] = {}
        self._code: dict[int, Pseudocode] = {}
        self._numbers: dict[int, list[int]] = {}

    def check(self) -> None:
        self.call.control.check()
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def read(self, stored: StoredFunction) -> Function:
        self.check()
        if stored.source == MANAGED:
            raise BinloupeError(
                Code.UNSUPPORTED, "It is a .NET method, and data is followed only in native code."
            )
        try:
            code = pseudocode_of(self.call, stored, wait=min(self.deadline - time.monotonic(), _LONGEST_WAIT))
        except TimeoutError:
            raise OutOfTime from None
        self._code[stored.addr] = code
        # The user's comments have lines of their own, which the flow knows nothing of.
        self._numbers[stored.addr] = [
            n for n, x in enumerate(code.lines) if not x.text.lstrip().startswith("//")
        ]
        function = Function(self.program, self._globals, source_of(self.call, code), self.check)
        self._functions[stored.addr] = function
        return function

    def function(self, addr: int) -> Function | None:
        if addr not in self._functions and (stored := self.program.function(addr)):
            try:
                self.read(stored)
            except BinloupeError as error:
                if error.code == Code.CANCELLED:
                    raise
                self._functions[addr] = None
                self.missing.append(self.call.names.of_function(stored))
        return self._functions.get(addr)

    def functions(self, wanted: Iterable[StoredFunction]) -> Iterator[Function]:
        """The smallest first, so that time runs out on the fewest, and on every core."""
        addrs = list(dict.fromkeys(f.addr for f in sorted(wanted, key=lambda function: function.size)))
        pool = ThreadPoolExecutor(self.call.workspace.settings.workers)
        try:
            yield from filter(None, pool.map(self.function, addrs))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def callers(self, addr: int) -> list[StoredFunction]:
        """Also those that call it through a pointer that is resolved at run time."""
        through = (references_of(self.program, each) for each in self.pointers.leading_to(addr))
        readers = (owner for found in through for _, _, kind, owner in found if kind <= RefKind.READ)
        holders = (function_holding(self.program, part) for part in readers if part is not None)
        return [f for f in (*callers_of(self.program, addr), *holders) if f and f.kind != "thunk"]

    def calls_of(self, addr: int) -> Iterator[tuple[Function, int, Term]]:
        wanted = callee_at(self.program, addr, self.pointers.at)[:2]
        for caller in self.functions(self.callers(addr)):
            yield from (
                (caller, step, call) for step, call in caller.calls[::-1] if caller.callee(call)[:2] == wanted
            )

    def all_calls_of(self, addr: int) -> list[tuple[Function, int, Term]] | None:
        """None if it can also be called through a pointer or from outside, or a caller could not be read."""
        references = references_to(self.program, addr)
        if any(kind > RefKind.JUMP for _, _, kind, _ in references) or any(
            e.addr == addr for e in self.program.exports
        ):
            return None
        sites = list(self.calls_of(addr))
        return (
            sites if {call.value for _, _, call in sites} >= {source for source, *_ in references} else None
        )

    # Showing

    def code(self, function: Function) -> Pseudocode:
        return self._code[function.addr]

    def number(self, function: Function, step: int) -> int:
        """0 for a step with no line."""
        line = function.steps[step].line
        return 0 if line is None else self._numbers[function.addr][line] + 1

    def line(self, function: Function, number: int) -> Line:
        return self.code(function).lines[number - 1]

    def row(self, function: Function, number: int, *, named: bool = False) -> LineRow:
        line = self.line(function, number)
        return LineRow(
            function=self.call.names.at(function.addr) or "" if named else "",
            line=number,
            addr=hex(line.addrs[0]) if line.addrs else "",
            text=shorten(line.text.strip(), _LONGEST_LINE),
        )

    def name(self, function: int, thing: Thing) -> str:
        text = str(thing)
        if text.startswith("*"):
            return f"*{self.name(function, text[1:])}"
        if text.isdecimal():
            return self.call.names.around(int(text)) or f"g_{int(text):x}"
        return next((v.name for v in self._code[function].variables if v.key == text), "memory")
