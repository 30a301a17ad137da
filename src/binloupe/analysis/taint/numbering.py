"""Gives equal values one expression, whichever variables hold them, and says which comparisons hold at each step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from binloupe.analysis.dataflow.def_use import Function, Write
from binloupe.analysis.dataflow.places import GLOBALS, VALUE, Place, argument_of
from binloupe.library.effects import plain_name
from binloupe.model.flow import ENTRY, Term

_DEEPEST = 24
_LENGTHS = ("strlen", "wcslen", "lstrlen")
_OPPOSITES = {"CmpLT": "CmpLE", "CmpLE": "CmpLT", "CmpEQ": "CmpNE", "CmpNE": "CmpEQ"}


class Number(NamedTuple):
    """`op` is a `Term`'s operator, with `value` for whether it is signed, or one of these:

    Const     `value` is the number
    Object    the address that is the `Pointer` in `value`
    Argument  the one at the position `value`
    Length    of the text that its operand points to
    Merge     `value` is a `Merge`
    Load      `value` is the writes that it may see
    Opaque    `value` is a `Site`: a call, or something too long to follow
    """

    op: str
    bits: int
    value: Any = None
    operands: tuple["Number", ...] = ()

    def walk(self) -> Iterator["Number"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def given(self, arguments: list["Number"]) -> "Number":
        """As a caller sees it."""
        if self.op == "Argument":
            found = (
                arguments[self.value] if self.value < len(arguments) else Number("Unknown", self.bits, self)
            )
            return converted(found, self.bits)
        return self._replace(operands=tuple(operand.given(arguments) for operand in self.operands))


def constant(value: int, bits: int) -> Number:
    return Number("Const", bits, value % (1 << bits))


def converted(number: Number, bits: int, signed: bool = False) -> Number:
    if number.op == "Convert" and bits <= min(number.bits, number.operands[0].bits):
        return converted(number.operands[0], bits)
    if number.op == "Convert" and bits <= number.bits:
        return Number("Convert", bits, number.value, number.operands)
    return (
        number if number.bits == bits else Number("Convert", bits, signed and bits > number.bits, (number,))
    )


@dataclass(eq=False)
class Site:
    numbering: "Numbering"
    step: int
    term: Term

    @property
    def name(self) -> str:
        return plain_name(self.numbering.function.callee(self.term).name) if self.term.op == "Call" else ""

    def argument(self, position: int) -> Number:
        given = self.term.operands[1 + position :][:1]
        return self.numbering.of(self.step, given[0]) if given else Number("Unknown", 64, self)


@dataclass(eq=False)
class Merge(Site):
    """What any of several writes left in a place."""

    writes: list[Write]


class Test(NamedTuple):
    """A condition, and which way it went."""

    condition: Number
    is_true: bool
    function: int
    step: int


class Comparison(NamedTuple):
    op: str
    signed: bool
    left: Number
    right: Number
    test: Test


def comparisons(
    test: Test, condition: Number | None = None, is_true: bool | None = None
) -> Iterator[Comparison]:
    """Those that are sure to hold."""
    node, holds = (test.condition, test.is_true) if condition is None else (condition, bool(is_true))
    if node.op in ("LogicalAnd", "LogicalOr") or (
        node.op in ("And", "Or") and all(map(is_truth, node.operands))
    ):
        for operand in node.operands if holds == node.op.endswith("And") else ():
            yield from comparisons(test, operand, holds)
    elif node.op == "Convert" and is_truth(node):
        yield from comparisons(test, node.operands[0], holds)
    elif (
        node.op in ("CmpEQ", "CmpNE") and is_truth(node.operands[0]) and node.operands[1][::2] == ("Const", 0)
    ):
        yield from comparisons(test, node.operands[0], holds == (node.op == "CmpNE"))
    elif node.op in _OPPOSITES:
        left, right = node.operands if holds else node.operands[::-1]
        yield Comparison(node.op if holds else _OPPOSITES[node.op], node.value, left, right, test)
    else:
        yield Comparison("CmpNE" if holds else "CmpEQ", False, node, constant(0, node.bits or 8), test)


def is_truth(node: Number) -> bool:
    if node.op in ("Convert", "And", "Or"):
        return all(map(is_truth, node.operands))
    return node.op.startswith(("Cmp", "Logical"))


class Numbering:
    def __init__(self, function: Function) -> None:
        self.function = function
        self._numbers: dict[int, Number] = {}
        self._merges: dict[tuple[Place, tuple[int, ...]], Merge] = {}
        self._depth = 0
        self._since: dict[tuple[int, frozenset[int]], list[int | None]] = {}

    def of(self, step: int, term: Term) -> Number:
        if id(term) not in self._numbers:
            self._numbers[id(term)] = opaque = Number("Opaque", term.bits, Site(self, step, term))
            self._depth += 1
            found = self._number(step, term) if self._depth < _DEEPEST else None
            self._depth -= 1
            is_short = found and next((False for n, _ in enumerate(found.walk()) if n > 4 * _DEEPEST), True)
            self._numbers[id(term)] = found if found and is_short else opaque
        return self._numbers[id(term)]

    def _number(self, step: int, term: Term) -> Number | None:
        function = self.function
        match term.op:
            case "Const" | "Address" if pointers := function.targets(term):
                return Number(
                    "Object", term.bits, pointers[0], (constant(function.addr * (term.op == "Address"), 64),)
                )
            case "Const" if isinstance(term.value, int):
                return constant(term.value, term.bits or 8)
            case "Local" | "Load":
                return self._held(step, term)
            case "Assign" | "Comma":
                return self.of(step, term.operands[-1])
            case "Convert":
                return converted(self.of(step, term.operands[0]), term.bits, term.signed)
            case "Call" if term.operands[1:] and plain_name(function.callee(term).name) in _LENGTHS:
                return converted(self.length(self.of(step, term.operands[1])), term.bits)
            case "Call" | "Const" | "Address" | "Intrinsic" | "Alloca":
                return None
        return Number(term.op, term.bits, term.signed, tuple(self.of(step, each) for each in term.operands))

    def length(self, text: Number) -> Number:
        return Number("Length", 8 * self.function.word, None, (text,))

    def _held(self, step: int, term: Term) -> Number:
        function = self.function
        places = function.places(term)
        writes = [write for place in places for write in function.reaching(step, place)]
        if len(places) == 1 and (place := places[0]).is_exact:
            position = argument_of(place.root) if len(place.path) == 1 else None
            if len(place.path) == 1 and position is None:
                writes = [write for write in writes if write.term or place.root == GLOBALS] or writes
            if (
                len(writes) == 1
                and writes[0].term is None
                and position is not None
                and not place.path[0].start
            ):
                return Number("Argument", term.bits, position)
            if len(writes) == 1 and (given := self.assigned(writes[0], place)):
                return converted(given, term.bits)
            if term.op == "Local" or any(write.place == place and write.term for write in writes):
                key = (place, tuple(write.step for write in writes))
                return Number(
                    "Merge", term.bits, self._merges.setdefault(key, Merge(self, step, term, writes))
                )
        address = self.of(step, term.operands[0]) if term.op == "Load" else Number("Unknown", 64, term.value)
        return Number("Load", term.bits, (function.addr, *(write.step for write in writes)), (address,))

    def assigned(self, write: Write, place: Place) -> Number | None:
        """What a write leaves in a place, if it sets all of it."""
        if write.term is None:
            position = argument_of(place.root) if place.path == (VALUE,) else None
            return None if position is None else Number("Argument", self._width(place), position)
        is_whole = write.term.op == "Assign" and write.place.is_exact and write.place.covers(place)
        is_aligned = is_whole and write.place.path[-1].start == place.path[-1].start
        return self.of(write.step, write.term.operands[1]) if is_aligned else None

    def left_by(self, merge: Merge, write: Write, bits: int) -> Number:
        """What a call left in a place, as a test that follows the call sees it."""
        (place,) = self.function.places(merge.term)
        alone = Merge(self, merge.step, merge.term, [write])
        return Number("Merge", bits, self._merges.setdefault((place, (write.step,)), alone))

    def _width(self, place: Place) -> int:
        named = (term for terms in self.function.terms for term in terms if term.op == "Local")
        return max(term.bits for term in named if term.value == place.root)

    # Conditions

    def tests_at(self, step: int, inner: Term | None = None) -> list[Test]:
        """What every run has found by the time that it comes to a step, or to one term in it."""
        found = self.tests_since(ENTRY, step, frozenset())
        outer = self.function.steps[step].term
        while inner is not None and outer is not None and outer is not inner:
            chosen = next(
                (n for n, each in enumerate(outer.operands) if any(t is inner for t in each.walk())), None
            )
            if chosen and outer.op in ("LogicalAnd", "LogicalOr", "Choose"):
                is_true = outer.op == "LogicalAnd" or (outer.op == "Choose" and chosen == 1)
                found.append(Test(self.of(step, outer.operands[0]), is_true, self.function.addr, step))
            outer = None if chosen is None else outer.operands[chosen]
        return found

    def tests_since(self, start: int, step: int, avoided: frozenset[int]) -> list[Test]:
        """Those on every way from one step to another that passes none of the avoided ones."""
        if (start, avoided) not in self._since:
            self._since[start, avoided] = self._sides(start, avoided)
        bits, found = self._since[start, avoided][step] or 0, []
        for n, (at, term) in enumerate(self._tests):
            if side := bits >> 2 * n & 3:
                found.append(Test(self.of(at, term), side == 1, self.function.addr, at))
        return found

    @cached_property
    def _tests(self) -> list[tuple[int, Term]]:
        return [(n, step.term) for n, step in enumerate(self.function.steps) if step.is_test and step.term]

    def _sides(self, start: int, avoided: frozenset[int]) -> list[int | None]:
        """For each step, two bits for each test: that it was last true, or last false."""
        steps, numbers = self.function.steps, {step: n for n, (step, _) in enumerate(self._tests)}
        known: list[int | None] = [None] * len(steps)
        changed = True
        while changed:
            self.function.check()
            changed = False
            for step in self.function.order:
                if (bits := 0 if step == start else None if step in avoided else known[step]) is None:
                    continue
                for side, successor in enumerate(steps[step].successors):
                    out = (
                        bits & ~(3 << 2 * numbers[step]) | 1 + side << 2 * numbers[step]
                        if step in numbers
                        else bits
                    )
                    before = known[successor]
                    known[successor] = out if before is None else before & out
                    changed |= known[successor] != before
        return known
