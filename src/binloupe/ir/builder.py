"""Simplifies each value as it is made."""

from binloupe.ir import floats, parts, rules
from binloupe.ir.division import as_division
from binloupe.ir.evaluate import (
    COMMUTATIVE,
    DIVISIONS,
    SHIFTS,
    TAKE_FLOATS,
    TESTS,
    ones,
    operation,
    sized_by,
)
from binloupe.ir.maker import Maker
from binloupe.ir.values import PLACED, Value

_ON_ADDRESSES = frozenset({"Add", "Sub", "And", "Or"})
_PAGE = 4096


class Builder(Maker):
    def _simplest(self, op: str, size: int, args: tuple[Value, ...]) -> Value:
        first, last = args[0], args[-1]
        if first.op == "Const":
            if op == "Select":
                return args[1] if first.number else last
            if (
                last.op == "Const"
                and args[len(args) // 2].op == "Const"
                and (last.number or op not in DIVISIONS)
            ):
                compute = operation(op, size, args[sized_by(op)].size)
                return self.constant(compute(*[arg.number for arg in args]), size)
            if op in COMMUTATIVE:
                return self.make(op, size, last, first)
        elif last.op == "Const":
            if op in SHIFTS and last.size != 2:
                return self.make(
                    op, size, first, self.constant(min(last.number, 0x4000 + last.number % 1024), 2)
                )
        elif op in COMMUTATIVE and (found := self._values.get((op, size, (last, first)))):
            return found
        if size == self.word and op in _ON_ADDRESSES and (moved := self._address(op, first, last)):
            return moved
        value = Value(op, size, args, _mask(op, size, args), self.addr)
        if not value.mask:
            return self.constant(0, size)
        if simpler := parts.simplified(value, self):
            return simpler
        if op in TAKE_FLOATS or op == "IntToFloat":
            return self._floating(value) or value
        return as_division(value, self) or rules.rewritten(value, self) or self._into_choice(value) or value

    def _address(self, op: str, first: Value, last: Value) -> Value | None:
        """An address takes in the constants that are added to it, and stands last in a sum."""
        if first.op in PLACED:
            if last.op != "Const":
                if op == "Sub" and last.op == first.op:
                    return self.constant(first.number - last.number, self.word)
                return (
                    self.make(op, self.word, last, first) if op == "Add" and last.op not in PLACED else None
                )
            number = last.number
            if op in ("Add", "Sub"):
                return self.leaf(first.op, first.number + (number if op == "Add" else -number))
            step = -number & ones(self.word)
            if first.op == "Address" and (
                number < 16 if op == "Or" else step.bit_count() == 1 and step <= _PAGE
            ):
                return self.leaf(
                    "Address",
                    operation(op, self.word, self.word)(first.number - self.skew, number) + self.skew,
                )
        elif op == "Add" and last.op == "Const" and first.op in ("Add", "Sub"):
            left, right = first.args
            if first.op == "Add" and right.op in PLACED:
                return self.make(op, self.word, left, self.make(op, self.word, right, last))
            if left.op in PLACED and right.op not in PLACED:
                return self.make(first.op, self.word, self.make(op, self.word, left, last), right)
        elif op == "Add" and last.op in PLACED and first.op == "Add" and first.args[1].op == "Const":
            return self.make(op, self.word, first.args[0], self.make(op, self.word, last, first.args[1]))
        if op == "Add" and last.op not in (*PLACED, "Const"):
            for inner, other in ((first, last), (last, first)):
                if inner.op == "Add" and inner.args[1].op in PLACED and inner.args[0].op not in PLACED:
                    return self.make(
                        op, self.word, self.make(op, self.word, inner.args[0], other), inner.args[1]
                    )
        return None

    def _into_choice(self, value: Value) -> Value | None:
        """An operation on a choice of constants, or on two choices of truth values, is done in each arm."""
        choice, other = value.args[0], value.args[-1]
        if choice.op != "Select" or value.op == "Select" or value.op in DIVISIONS:
            return None
        test, *arms = choice.args
        if other.op == "Select" and other is not choice:
            fits = other.args[0] is test and choice.mask <= 1
            rests: list[tuple[Value, ...]] = [(arm,) for arm in other.args[1:]]
        else:
            fits = (other is choice or other.op == "Const") and (
                all(arm.op == "Const" for arm in arms)
                or (value.op == "Eq" and choice.mask == choice.size == 1)
            )
            rests = [value.args[1:]] * 2
        if not fits or (other is choice and len(value.args) > 1):
            return None
        sides = (self.make(value.op, value.size, arm, *rest) for arm, rest in zip(arms, rests, strict=True))
        return self.make("Select", value.size, test, *sides)

    def _floating(self, value: Value) -> Value | None:
        op, inner = value.op, value.args[0]
        source = inner.args[0] if inner.args else inner
        is_widened = inner.op == "FConvert" and source.size < inner.size
        if op == "FConvert":
            if value.size == inner.size:
                return inner
            if is_widened or (inner.op in ("IntToFloat", "UIntToFloat") and source.size < inner.size):
                return self.make(inner.op, value.size, source)
        elif op == "IntToFloat" and inner.op in ("SExt", "ZExt"):
            return self.make(op if inner.op == "SExt" else "UIntToFloat", value.size, source)
        elif op in ("FloatToInt", "FloatToUInt"):
            if is_widened or (inner.op == "FRound" and inner.args[1] is self.constant(floats.TRUNCATE, 1)):
                return self.make(op, value.size, source)
            if inner.op == "IntToFloat" and op == "FloatToInt" and source.size == value.size < inner.size:
                return source
        elif op in ("FNeg", "FAbs", "FRound") and is_widened:
            return self.make("FConvert", value.size, self.make(op, source.size, source, *value.args[1:]))
        elif op == "FCmp":
            return self._float_test(*value.args)
        return None

    def _float_test(self, left: Value, right: Value, outcomes: Value) -> Value | None:
        if outcomes.number in (0, 15):
            return self.constant(outcomes.number & 1, 1)
        sizes = [side.args[0].size for side in (left, right) if side.op == "FConvert"]
        if not sizes or (size := max(sizes)) >= left.size:
            return None
        narrow = [self.make("FConvert", size, side) for side in (left, right)]
        if any(
            self.make("FConvert", left.size, small) is not side
            for small, side in zip(narrow, (left, right), strict=True)
        ):
            return None
        return self.make("FCmp", 1, *narrow, outcomes)


def _mask(op: str, size: int, args: tuple[Value, ...]) -> int:
    if op in TESTS:
        return 1
    whole, first, last = (1 << 8 * size) - 1, args[0].mask, args[-1]
    if op == "ZExt":
        return first
    if op == "Slice":
        return first >> 8 * last.number & whole
    if op == "Add":
        either = first | last.mask
        return (1 << (first + last.mask).bit_length()) - (either & -either) & whole
    if op == "And":
        return first & last.mask
    if op in ("Or", "Xor"):
        return first | last.mask
    if op == "Mul":
        if last.op == "Const" and last.number.bit_count() <= 1:
            return first * last.number & whole
        return (1 << (first * last.mask).bit_length()) - (
            (first & -first) * (last.mask & -last.mask) or 1
        ) & whole
    if op == "Shr" and last.op == "Const":
        return first >> min(last.number, 8 * size)
    if op == "Shl" and last.op == "Const":
        return first << min(last.number, 8 * size) & whole
    if op == "Shr" or (op in ("Div", "Mod") and last.op == "Const" and last.number):
        highest = (
            first if op == "Shr" else first // last.number if op == "Div" else min(first, last.number - 1)
        )
        return (1 << highest.bit_length()) - 1
    if op == "Concat":
        return first << 8 * last.size | last.mask
    if op == "Select":
        return args[1].mask | last.mask
    if op in ("Popcount", "Clz", "Ctz"):
        return 16 * args[0].size - 1 & whole
    return whole
