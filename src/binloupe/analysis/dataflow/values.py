"""The values that an expression can have."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from binloupe.analysis.dataflow.def_use import Function, Thing
from binloupe.analysis.dataflow.places import FRAME, argument_of
from binloupe.ir.evaluate import operation
from binloupe.model.flow import Term

MOST_VALUES = 32
_LONGEST_CHAIN = 60
_OPERATORS = {
    **{op: (op, op) for op in ("Add", "Sub", "Mul", "And", "Or", "Xor", "Not", "Neg", "Shl", "Shr", "Sar", "Rol")},
    "Convert": ("ZExt", "SExt"), "CmpEQ": ("Eq", "Eq"), "CmpNE": ("Ne", "Ne"), "CmpLT": ("Less", "SLess"),
    "CmpLE": ("LessEq", "SLessEq"),
}  # fmt: skip
"""The IR's operation for a term, unsigned and signed."""


class Unknown(NamedTuple):
    """A value that is not a constant, by where it comes from."""

    origin: str
    """`result` of a call, `argument`, `address` of a variable, `memory` or `computed`."""
    function: int
    subject: Thing = ""


Value = int | str | Unknown
CallSites = Callable[[int], Iterable[tuple[Function, int, Term]] | None]
"""Every call of a function, or None if they are not all known."""


class Values:
    def __init__(self, call_sites: CallSites, depth: int) -> None:
        self._call_sites, self._depth = call_sites, depth
        self._found: dict[tuple[int, int], set[Value]] = {}
        self._chain = 0

    def of(self, function: Function, step: int, term: Term, depth: int | None = None) -> set[Value]:
        depth = self._depth if depth is None else depth
        computed: set[Value] = {Unknown("computed", function.addr)}
        if (key := (id(term), depth)) not in self._found and self._chain < _LONGEST_CHAIN:
            # What a loop works out from its own last value is not a short list.
            self._found[key] = computed
            self._chain += 1
            found = set(self._values(function, step, term, depth))
            self._chain -= 1
            self._found[key] = found if 0 < len(found) <= MOST_VALUES else computed
        return self._found.get(key, computed)

    def _values(self, function: Function, step: int, term: Term, depth: int) -> Iterator[Value]:
        match term.op:
            case "Const" if term.value is not None:
                yield term.value
            case "Address":
                yield Unknown("address", function.addr, term.value or "")
            case "Call":
                yield Unknown("result", function.addr, function.callee(term).name)
            case "Choose" | "Comma" | "Assign":
                for operand in term.operands[1:] if term.op == "Choose" else term.operands[-1:]:
                    yield from self.of(function, step, operand, depth)
            case "Local" | "Load":
                for value in self._held(function, step, term, depth):
                    yield value % (1 << term.bits) if isinstance(value, int) else value
            case _:
                operands = [self.of(function, step, operand, depth) for operand in term.operands]
                for chosen in product(*operands) if term.op in _OPERATORS else [()]:
                    yield _computed(function, term, chosen)

    def _held(self, function: Function, step: int, term: Term, depth: int) -> Iterator[Value]:
        memory = Unknown("memory", function.addr)
        if term.op == "Load" and term.operands[0].op != "Address":
            for addr in self.of(function, step, term.operands[0], depth):
                if (
                    isinstance(addr, int)
                    and function.globals.is_constant(addr)
                    and addr not in function.program.import_slots
                ):
                    value = function.program.memory.integer(addr, term.bits // 8)
                    yield memory if value is None else value
                else:
                    yield memory._replace(subject=addr) if isinstance(addr, int) else memory
            return
        (place,) = function.places(term)
        writes = function.reaching(step, place)
        if place.root == FRAME:
            # What was on the stack before is no value of a variable's member that has been set since.
            writes = [write for write in writes if write.term] or writes
        for write in writes:
            for call in function.meddlers(write, step):
                yield Unknown("result", function.addr, function.callee(call).name)
            if write.term is None:
                is_whole = term.op == "Local" or not place.path[0].start
                yield from self._passed(function, function.thing_of(place), depth) if is_whole else [memory]
            elif write.term.op == "Call":
                yield Unknown("result", function.addr, function.callee(write.term).name)
            elif (
                write.place.is_exact
                and write.place.covers(place)
                and write.place.path[0][0] == place.path[0][0]
            ):
                yield from self.of(function, write.step, write.term.operands[1], depth)
            else:
                yield memory

    def _passed(self, function: Function, thing: Thing, depth: int) -> Iterator[Value]:
        position = argument_of(str(thing))
        own = Unknown("memory" if position is None else "argument", function.addr, thing)
        sites = self._call_sites(function.addr) if position is not None and depth else None
        if not sites or position is None:
            yield own
            return
        for caller, step, call in sites:
            arguments = call.operands[1:]
            yield from (
                self.of(caller, step, arguments[position], depth - 1) if position < len(arguments) else [own]
            )


def _computed(function: Function, term: Term, chosen: tuple[Value, ...]) -> Value:
    if term.op == "Convert" and chosen and not isinstance(chosen[0], int):
        return chosen[0]
    numbers = [value for value in chosen if isinstance(value, int)]
    if not chosen or len(numbers) < len(chosen):
        return Unknown("computed", function.addr)
    evaluate = operation(_OPERATORS[term.op][term.signed], term.bits // 8, term.operands[0].bits // 8)
    return int(evaluate(*numbers)) % (1 << term.bits)
