"""What each of `evaluate`'s operations means to z3.

Here a division by zero gives zero, and leaves the dividend as its remainder.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import z3

from binloupe.ir import floats
from binloupe.ir.evaluate import FLOAT_SYMBOLS, GIVE_FLOATS, TAKE_FLOATS, ones
from binloupe.ir.values import Value, bottom_up

Formula = Any
"""One of z3's bit vectors or truth values."""

_TESTS: dict[str, Callable[[Formula, Formula], Formula]] = {
    "Eq": operator.eq, "Ne": operator.ne, "Less": z3.ULT, "LessEq": z3.ULE, "SLess": operator.lt,
    "SLessEq": operator.le, "Carry": lambda a, b: z3.ULT(a + b, a),
    "SCarry": lambda a, b: ~(a ^ b) & (a ^ a + b) < 0, "SBorrow": lambda a, b: (a ^ b) & (a ^ a - b) < 0,
}  # fmt: skip
_PLAIN: dict[str, Callable[..., Formula]] = {
    "Copy": lambda a: a, "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Neg": operator.neg,
    "Not": operator.invert, "And": operator.and_, "Or": operator.or_, "Xor": operator.xor, "Concat": z3.Concat,
    "Div": lambda a, b: z3.If(b == 0, b, z3.UDiv(a, b)), "Mod": z3.URem,
    "SDiv": lambda a, b: z3.If(b == 0, b, a / b), "SMod": z3.SRem,
    "Select": lambda test, a, b: z3.If(test != 0, a, b),
    "Bswap": lambda a: _joined(_fields(a, 8)), "Rbit": lambda a: _joined(_fields(a, 1)),
}  # fmt: skip
_SHIFTS = {"Shl": operator.lshift, "Shr": z3.LShR, "Sar": operator.rshift}
_LOGIC = {"And": z3.And, "Or": z3.Or, "Xor": z3.Xor}
_ARITHMETIC = {"+": z3.fpAdd, "-": z3.fpSub, "*": z3.fpMul, "/": z3.fpDiv}
_ROUNDING = {
    floats.NEAREST: z3.RNE, floats.FLOOR: z3.RTN, floats.CEILING: z3.RTP, floats.TRUNCATE: z3.RTZ,
    floats.AWAY: z3.RNA,
}  # fmt: skip


@cache
def number(value: int, size: int) -> Formula:
    return z3.BitVecVal(value, 8 * size)


def formula(op: str, size: int, args: Sequence[Formula]) -> Formula:
    """The offset of a `Slice` or an `Insert` must be a number."""
    first, last, bits = args[0], args[-1], 8 * size
    if op in _PLAIN:
        return _PLAIN[op](*args)
    if op in _TESTS:
        return _as_number(_TESTS[op](first, last), size)
    if op in ("ZExt", "SExt"):
        return (z3.ZeroExt if op == "ZExt" else z3.SignExt)(bits - first.size(), first)
    if op == "Slice":
        return _resized(z3.Extract(first.size() - 1, 8 * last.as_long(), first), bits)
    if op == "Insert":
        shift, part = 8 * last.as_long(), args[1]
        return first & ~(ones(part.size() // 8) << shift) | _resized(part, bits) << shift
    if op in _SHIFTS:
        if last.size() > bits:
            last = z3.If(z3.ULT(last, bits), last, bits)
        return _SHIFTS[op](first, _resized(last, bits))
    if op == "Rol":
        count = _resized(z3.URem(_resized(last, max(last.size(), 16)), bits), bits)
        return first << count | z3.LShR(first, bits - count)
    if op == "Popcount":
        return reduce(operator.add, (_resized(bit, bits) for bit in _fields(first, 1)))
    if op in ("Clz", "Ctz"):
        count = number(first.size(), size)
        for position, bit in enumerate(_fields(first, 1)[:: 1 if op == "Clz" else -1], 1):
            count = z3.If(bit == 1, number(first.size() - position, size), count)
        return count
    return _floating(op, size, args)


def _as_number(test: Formula, size: int) -> Formula:
    return z3.If(test, number(1, size), number(0, size))


def _resized(value: Formula, bits: int) -> Formula:
    if value.size() == bits:
        return value
    return z3.Extract(bits - 1, 0, value) if bits < value.size() else z3.ZeroExt(bits - value.size(), value)


def _fields(value: Formula, bits: int) -> list[Formula]:
    """The lowest first."""
    return [z3.Extract(low + bits - 1, low, value) for low in range(0, value.size(), bits)]


def _joined(parts: list[Formula]) -> Formula:
    return z3.Concat(*parts) if parts[1:] else parts[0]


def _sort(size: int) -> Any:
    exponent, fraction = floats.FORMATS[size]
    return z3.FPSort(exponent, fraction + 1)


def _real(bits: Formula) -> Formula:
    size = bits.size() // 8
    if size == 10:
        bits = z3.Concat(z3.Extract(79, 64, bits), z3.Extract(62, 0, bits))
    return z3.fpBVToFP(bits, _sort(size))


def _bits(real: Formula, size: int, nan: Formula = None) -> Formula:
    """z3 has only one NaN, and leaves its bits open."""
    bits = z3.fpToIEEEBV(real)
    if size == 10:
        leading = z3.If(z3.Extract(77, 63, bits) == 0, z3.BitVecVal(0, 1), z3.BitVecVal(1, 1))
        bits = z3.Concat(z3.Extract(78, 63, bits), leading, z3.Extract(62, 0, bits))
    return z3.If(z3.fpIsNaN(real), number(floats.nan(size), size) if nan is None else nan, bits)


def _converted_nan(bits: Formula, size: int) -> Formula:
    old, new = floats.FORMATS[bits.size() // 8][1], floats.FORMATS[size][1]
    payload = z3.Extract(old - 1, max(old - new, 0), bits)
    kept = _resized(payload, 8 * size) << max(new - old, 0)
    infinity = floats.nan(size) ^ 1 << new - 1
    return z3.If(kept == 0, 1, kept) | infinity | z3.If(bits < 0, number(floats.sign(size), size), 0)


def _floating(op: str, size: int, args: Sequence[Formula]) -> Formula:
    first, last, nearest = args[0], args[-1], z3.RNE()
    if op in ("FNeg", "FAbs"):
        return first ^ floats.sign(size) if op == "FNeg" else first & floats.sign(size) - 1
    if op in ("IntToFloat", "UIntToFloat"):
        convert = z3.fpSignedToFP if op == "IntToFloat" else z3.fpUnsignedToFP
        return _bits(convert(nearest, first, _sort(size)), size)
    real = _real(first)
    if op in FLOAT_SYMBOLS:
        return _bits(_ARITHMETIC[FLOAT_SYMBOLS[op]](nearest, real, _real(last)), size)
    if op in ("FSqrt", "Fma"):
        return _bits((z3.fpSqrt if op == "FSqrt" else z3.fpFMA)(nearest, *map(_real, args)), size)
    if op == "FConvert":
        return _bits(z3.fpFPToFP(nearest, real, _sort(size)), size, _converted_nan(first, size))
    if op == "FRound":
        for code, mode in _ROUNDING.items():
            nearest = z3.If(last == code, mode(), nearest)
        return _bits(z3.fpRoundToIntegral(z3.simplify(nearest), real), size, first)
    if op == "FCmp":
        other = _real(args[1])
        tests = z3.fpLT(real, other), z3.fpEQ(real, other), z3.fpGT(real, other)
        outcome = number(floats.UNORDERED, 1)
        for test, code in zip(tests, (floats.LESS, floats.EQUAL, floats.GREATER), strict=True):
            outcome = z3.If(test, number(code, 1), outcome)
        return _as_number(outcome & last != 0, size)
    return _to_integer(real, first.size() // 8, size, is_signed=op == "FloatToInt")


def _to_integer(real: Formula, inner: int, size: int, *, is_signed: bool) -> Formula:
    lowest = -floats.sign(size) * is_signed
    low, end = (_real(number(floats.rounded((n, 0), inner), inner)) for n in (lowest, lowest + 256**size))
    whole = z3.fpRoundToIntegral(z3.RTZ(), real)
    fits = z3.And(z3.fpLEQ(low, whole), z3.fpLT(whole, end), z3.Not(z3.fpIsInf(whole)))
    value = (z3.fpToSBV if is_signed else z3.fpToUBV)(z3.RTZ(), whole, z3.BitVecSort(8 * size))
    return z3.If(fits, value, number(floats.sign(size), size))


class Translation:
    """Turns values into formulas. An `Input` is an unknown, whose name is its `about`."""

    def __init__(self) -> None:
        self.has_floats = False
        self._numbers: dict[Value, Formula] = {}
        self._truths: dict[Value, Formula] = {}

    def of(self, value: Value) -> Formula:
        for node in bottom_up(value, self._numbers):
            self._numbers[node] = self._made(node)
        return self._numbers[value]

    def holds(self, value: Value) -> Formula:
        """That it is not zero."""
        bits = self.of(value)
        if value not in self._truths:
            self._truths[value] = bits != 0
        return self._truths[value]

    def _made(self, value: Value) -> Formula:
        op, size = value.op, value.size
        if op == "Const":
            return number(value.number, size)
        if op == "Input":
            return z3.BitVec(str(value.about), 8 * size)
        args = [self._numbers[arg] for arg in value.args]
        if op == "Select":
            return z3.If(self.holds(value.args[0]), *args[1:])
        # z3 is far quicker with logic that is written as such than with arithmetic on zeros and ones.
        if op in _TESTS:
            self._truths[value] = _TESTS[op](*args)
        elif op in _LOGIC and all(arg.mask <= 1 for arg in value.args):
            self._truths[value] = _LOGIC[op](*map(self.holds, value.args))
        else:
            self.has_floats |= op in TAKE_FLOATS or op in GIVE_FLOATS
            return formula(op, size, args)
        return _as_number(self._truths[value], size)
