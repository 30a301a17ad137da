"""The least and the most that a number can be, given the comparisons that hold."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from binloupe.analysis.dataflow.places import Pointer
from binloupe.analysis.taint.numbering import (
    Comparison,
    Merge,
    Number,
    Site,
    Test,
    comparisons,
    constant,
    converted,
)
from binloupe.library.effects import RESULT

CHOICE = (0, 0)
"""Stands for the function and the step of a test that is part of a value."""
_LONGEST_TEXT = 1 << 27
_MOST_STEPS = 600
_RESULT_BITS = {"ntohs": 16, "htons": 16}


class Range(NamedTuple):
    """It may be the signed or the unsigned reading of the bits."""

    low: int
    high: int

    def read(self, bits: int, signed: bool) -> "Range":
        first = -(1 << bits - 1) if signed else 0
        low = (self.low - first) % (1 << bits) + first
        high = low + self.high - self.low
        return Range(low, high) if high < first + (1 << bits) else Range(first, first + (1 << bits) - 1)

    @property
    def width(self) -> int:
        return self.high - self.low


def _any(bits: int) -> Range:
    return Range(0, (1 << bits) - 1)


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def linear(number: Number) -> tuple[Counter[Number], int]:
    """As a sum of multiples and a constant, on the assumption that nothing wraps round."""
    terms, offset, waiting = Counter[Number](), 0, [(number, 1)]
    while waiting:
        node, factor = waiting.pop()
        fixed = _signed(node.operands[1]) if len(node.operands) == 2 else None
        if node.op == "Const":
            offset += factor * (_signed(node) or 0)
        elif node.op in ("Add", "Sub"):
            waiting += [
                (node.operands[0], factor),
                (node.operands[1], factor if node.op == "Add" else -factor),
            ]
        elif node.op in ("Mul", "Shl") and fixed is not None and (node.op == "Mul" or 0 <= fixed < 64):
            waiting.append((node.operands[0], factor * (fixed if node.op == "Mul" else 1 << fixed)))
        elif node.op == "Mul" and node.operands[0].op == "Const":
            waiting.append((node.operands[1], factor * (_signed(node.operands[0]) or 0)))
        elif node.op == "Convert" and min(node.bits, node.operands[0].bits) >= 32:
            waiting.append((node.operands[0], factor))
        elif node.op == "Object":
            terms[node._replace(value=node.value._replace(offset=0, limit=None))] += factor
            offset += factor * node.value.offset
        else:
            terms[node] += factor
    return Counter({node: factor for node, factor in terms.items() if factor}), offset


def simplified(number: Number, extra: int = 0) -> Number:
    """What cancels out is dropped, such as a buffer's address from both its start and its end."""
    terms, offset = linear(number)
    found = constant(offset + extra, number.bits)
    for node, factor in terms.items():
        scaled = Number(
            "Mul", number.bits, False, (converted(node, number.bits), constant(factor, number.bits))
        )
        found = Number("Add", number.bits, False, (scaled if factor != 1 else scaled.operands[0], found))
    return found


def _signed(node: Number) -> int | None:
    return node.value - (node.value >> node.bits - 1 << node.bits) if node.op == "Const" else None


def objects_of(number: Number) -> list[Pointer]:
    """The objects in the frame or among the globals that it may point into, unless it may point elsewhere."""
    if number.op == "Object":
        return [number.value] * (number.value.limit is not None)
    if number.op in ("Opaque", "Merge"):
        found: list[Pointer] = number.value.numbering.function.targets(number.value.term)
        return found if all(pointer.limit is not None for pointer in found) else []
    if number.op == "Add" or (number.op == "Sub" and number.operands[1].op == "Const"):
        step = _signed(number.operands[1])
        found = objects_of(number.operands[0]) or (
            objects_of(number.operands[1]) if number.op == "Add" else []
        )
        step = step if step is None or number.op == "Add" else -step
        return [
            each.indexed(1) if step is None else each._replace(offset=each.offset + step) for each in found
        ]
    return []


class Ranges:
    def __init__(self, tests: Iterable[Test]) -> None:
        self._facts = [each for test in tests for each in comparisons(test)]
        self._open: set[Number] = set()
        self._steps = 0
        self.used: dict[tuple[int, int], None] = {}
        """The function and the step of each test that limits from above something that was asked about."""

    def most(self, number: Number) -> int:
        return self.of(number).read(number.bits, False).high

    def of(self, number: Number) -> Range:
        bits = number.bits or 8
        if number.op == "Const":
            return Range(number.value, number.value)
        self._steps += 1
        if number in self._open or self._steps > _MOST_STEPS:
            return _any(bits)
        self._open.add(number)
        found = self._made(number)
        found = found if found.width < 1 << bits else _any(bits)
        bounds = [bound for fact in self._facts for bound in self._bounds(number, fact)]
        self._open.remove(number)
        # A signed bound and an unsigned one may each need the other first.
        for signed, low, high in bounds * 2:
            own = found.read(bits, signed)
            narrowed = Range(max(own.low, low), min(own.high, high))
            found = narrowed if 0 <= narrowed.width < found.width else found
        for fact in self._facts if number.op != "Convert" else ():
            found = self._through_conversion(number, fact, found)
        return found

    def _through_conversion(self, number: Number, fact: Comparison, found: Range) -> Range:
        """A test of a wider or a narrower copy bounds the value too, if the copy loses nothing."""
        for side in (fact.left, fact.right):
            if side.op == "Convert" and side.operands[0] == number:
                own = found.read(number.bits, bool(side.value))
                for signed, low, high in self._bounds(side, fact) if own.high < 1 << side.bits else ():
                    wide = own.read(side.bits, signed)
                    narrowed = Range(max(wide.low, low), min(wide.high, high))
                    found = narrowed if 0 <= narrowed.width < found.width else found
        return found

    def _bounds(self, number: Number, fact: Comparison) -> list[tuple[bool, int, int]]:
        found = []
        for own, other, is_left in ((fact.left, fact.right, True), (fact.right, fact.left, False)):
            step = (
                (_signed(own.operands[1]) or 0)
                if own.op in ("Add", "Sub") and own.operands[0] == number
                else 0
            )
            step = -step if own.op == "Sub" else step
            if fact.op == "CmpNE" or (own != number and not step):
                if (
                    is_left
                    and fact.op in ("CmpLT", "CmpLE")
                    and any(_is_like(each, number) for each in own.walk())
                ):
                    self.used[fact.test.function, fact.test.step] = None
                continue
            limit, whole = (
                self.of(other).read(own.bits, fact.signed),
                _any(own.bits).read(own.bits, fact.signed),
            )
            gap = fact.op == "CmpLT"
            if fact.op != "CmpEQ":
                limit = Range(whole.low, limit.high - gap) if is_left else Range(limit.low + gap, whole.high)
            if is_left or fact.op == "CmpEQ":
                self.used[fact.test.function, fact.test.step] = None
            # With a step added, the test also passes values that wrap round, and those read as negative.
            signed = fact.signed or (step > 0 and limit.high < 1 << own.bits - 1)
            if limit.high - step <= whole.high:
                found.append((signed, limit.low - step, limit.high - step))
        return found

    def _made(self, number: Number) -> Range:
        op, bits, operands = number.op, number.bits or 8, number.operands
        match op:
            case "Merge":
                return self._merged(number.value, bits)
            case "Opaque":
                return self._returned(number.value, bits)
            case "Length":
                return Range(0, self._longest(operands[0]))
            case "Convert":
                inner = self.of(operands[0])
                return inner.read(operands[0].bits, number.value) if bits > operands[0].bits else inner
            case "Choose":
                sides = ((operands[1], True), (operands[2], False))
                return _hull(
                    self._under([Test(operands[0], side, *CHOICE)], each).read(bits, False)
                    for each, side in sides
                )
            case "Add" | "Sub" | "Mul" | "Shl":
                return self.exact(number, False)
            case "And" | "Or" | "Xor" | "Shr" | "Sar" | "Div" | "Mod":
                signed = op == "Sar" or bool(number.value)
                return _combined(op, *(self.of(each).read(each.bits, signed) for each in operands)) or _any(
                    bits
                )
        return Range(0, 1) if op.startswith(("Cmp", "Logical")) else _any(bits)

    def exact(self, number: Number, signed: bool) -> Range:
        """Of a sum or a product, before it is cut to its width."""
        left, right = (self.of(each) for each in number.operands)
        if number.op in ("Add", "Sub") and (step := _signed(number.operands[1])) is not None:
            right = Range(step, step)
        else:
            right = right.read(number.operands[1].bits, signed)
        left = left.read(number.bits, signed) if signed or left.low >= 0 else left
        if number.op == "Shl":
            right = Range(1 << min(right.low % 256, 64), 1 << min(right.high % 256, 64))
        if number.op in ("Add", "Sub"):
            right = right if number.op == "Add" else Range(-right.high, -right.low)
            return Range(left.low + right.low, left.high + right.high)
        return _hull(Range(a * b, a * b) for a in left for b in right)

    def _under(self, tests: list[Test], number: Number) -> Range:
        outer = self._facts
        self._facts = [*outer, *(each for test in tests for each in comparisons(test))]
        found = self.of(number)
        self._facts = outer
        return found

    def _merged(self, merge: Merge, bits: int) -> Range:
        numbering, found = merge.numbering, list[Range]()
        (place,) = numbering.function.places(merge.term)
        steps = frozenset(write.step for write in merge.writes)
        for write in merge.writes:
            if (given := numbering.assigned(write, place)) is None:
                if len(merge.writes) == 1:
                    return _any(bits)
                given = numbering.left_by(merge, write, bits)
            tests = [*numbering.tests_at(write.step), *numbering.tests_since(write.step, merge.step, steps)]
            each = self._under(tests, converted(given, bits)).read(bits, False)
            terms, offset = linear(given)
            # A counter is taken not to wrap round.
            is_counter = offset > 0 and [getattr(node, "value", None) for node in terms] == [merge]
            signed = self._under(tests, converted(given, bits)).read(bits, True).high if is_counter else 0
            found.append(Range(*[min(each.high, max(signed, 0))] * 2) if is_counter else each)
        return _hull(found)

    def _returned(self, site: Site, bits: int) -> Range:
        library = site.numbering.function.known(site.term) if site.name else None
        if site.name in _RESULT_BITS:
            return _any(_RESULT_BITS[site.name])
        if (
            library
            and library.inputs
            and RESULT not in library.inputs
            and library.length
            and not library.aliases
        ):
            return Range(-1, min(self.most(site.argument(library.length[-1])), (1 << bits - 1) - 1))
        if site.name == "strnlen":
            return Range(0, self.most(site.argument(1)))
        if library and library.gives == "measure" and not library.aliases:
            return Range(0, self._longest(site.argument(0)))
        return _any(bits)

    @staticmethod
    def _longest(text: Number) -> int:
        sizes = [(each.limit or 0) - each.offset - 1 for each in objects_of(text)]
        return max(sizes) if sizes and min(sizes) > 0 else _LONGEST_TEXT


def _is_like(first: Number, second: Number) -> bool:
    """The same, or read from the same place at another time."""
    if first.op == second.op == "Load":
        return len(first.operands) == 1 and _is_like(first.operands[0], second.operands[0])
    if first.op == second.op == "Merge":
        return first.value.numbering is second.value.numbering and first.value.term == second.value.term
    if first.op == second.op and first.operands and first.op != "Object":
        return all(map(_is_like, first.operands, second.operands))
    return first == second


def _combined(op: str, left: Range, right: Range) -> Range | None:
    if op == "And":
        return Range(0, min(left.high, right.high))
    if op in ("Or", "Xor"):
        return Range(0, (1 << max(left.high, right.high).bit_length()) - 1)
    if op in ("Shr", "Sar") and right.low >= 0:
        shift = min(right.low, 256)
        return Range(
            min(left.low >> shift, 0) if right.width else left.low >> shift, max(left.high >> shift, 0)
        )
    if op == "Div" and right.low > 0:
        return Range(min(left.low // right.low, 0), max(left.high // right.low, 0))
    if op == "Mod" and right.low >= 0 and right.high:
        return Range(0 if left.low >= 0 else 1 - right.high, right.high - 1)
    return None
