"""The one evaluator: what each pure operation gives. Values are unsigned integers, and sizes are in bytes.

Both operands of an operation have one size, except in these:

    Shl Shr Sar Rol   the count has any size. A shift by the width or more leaves nothing of the value
    Slice             the bytes from a constant offset on
    Insert            a value, a smaller one, and the constant offset at which that replaces its bytes
    Concat            the high part, then the low one
    Select            a condition, and the values for when it is and is not zero
    FCmp              two numbers, and the set of outcomes (see `floats`) that make it true
    FRound            a number, and a mode of rounding
"""

import operator
import zlib
from collections.abc import Callable, Iterable
from functools import cache

from binloupe.ir import floats

Operation = Callable[..., int]

COMMUTATIVE = frozenset({"Add", "Mul", "And", "Or", "Xor", "Eq", "Ne", "Carry", "SCarry"})
COMPARISONS = frozenset({"Eq", "Ne", "Less", "LessEq", "SLess", "SLessEq"})
TESTS = COMPARISONS | {"Carry", "SCarry", "SBorrow", "FCmp"}
"""Those that give 0 or 1, in one byte."""
DIVISIONS = frozenset({"Div", "Mod", "SDiv", "SMod"})
"""They raise `ZeroDivisionError`."""
SHIFTS = frozenset({"Shl", "Shr", "Sar", "Rol"})
FLOAT_SYMBOLS = {"FAdd": "+", "FSub": "-", "FMul": "*", "FDiv": "/"}
GIVE_FLOATS = frozenset(
    {*FLOAT_SYMBOLS, "FNeg", "FAbs", "FSqrt", "Fma", "FRound", "FConvert", "IntToFloat", "UIntToFloat"}
)
TAKE_FLOATS = (GIVE_FLOATS - {"IntToFloat", "UIntToFloat"}) | {"FCmp", "FloatToInt", "FloatToUInt"}


def ones(size: int) -> int:
    return (1 << 8 * size) - 1


def signed(value: int, size: int) -> int:
    return value - (value >> 8 * size - 1 << 8 * size)


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


@cache
def operation(op: str, size: int, inner: int) -> Operation:
    """`inner` is the size of the operand that `sized_by` names."""
    return _integer(op, size, inner) or _floating(op, size, inner)


def sized_by(op: str) -> int:
    """The operand whose size, with that of the result, settles what an operation does."""
    return 1 if op in ("Concat", "Insert") else 0


def _integer(op: str, size: int, inner: int) -> Operation | None:
    mask, bits = ones(size), 8 * size
    top, part = 1 << 8 * inner - 1, ones(inner)
    table: dict[str, Operation] = {
        "Copy": int,
        "ZExt": int,
        "SExt": lambda a: (a ^ top) - top & mask,
        "Slice": lambda a, at: a >> 8 * at & mask,
        "Concat": lambda a, b: a << 8 * inner | b,
        "Insert": lambda a, b, at: a & ~(part << 8 * at) | b << 8 * at,
        "Select": lambda test, a, b: a if test else b,
        "Add": lambda a, b: a + b & mask,
        "Sub": lambda a, b: a - b & mask,
        "Mul": lambda a, b: a * b & mask,
        "Div": operator.floordiv,
        "Mod": operator.mod,
        "SDiv": lambda a, b: _quotient((a ^ top) - top, (b ^ top) - top) & mask,
        "SMod": lambda a, b: a - _quotient((a ^ top) - top, (b ^ top) - top) * b & mask,
        "Neg": lambda a: -a & mask,
        "Not": lambda a: a ^ mask,
        "And": operator.and_,
        "Or": operator.or_,
        "Xor": operator.xor,
        "Shl": lambda a, n: a << n & mask if n < bits else 0,
        "Shr": lambda a, n: a >> n if n < bits else 0,
        "Sar": lambda a, n: (a ^ top) - top >> min(n, bits) & mask,
        "Rol": lambda a, n: (a << n % bits | a >> -n % bits) & mask,
        "Eq": operator.eq,
        "Ne": operator.ne,
        "Less": operator.lt,
        "LessEq": operator.le,
        "SLess": lambda a, b: a ^ top < b ^ top,
        "SLessEq": lambda a, b: a ^ top <= b ^ top,
        "Carry": lambda a, b: a + b > part,
        "SCarry": lambda a, b: (a ^ a + b) & (b ^ a + b) & top != 0,
        "SBorrow": lambda a, b: (a ^ b) & (a ^ a - b) & top != 0,
        "Popcount": int.bit_count,
        "Clz": lambda a: 8 * inner - a.bit_length(),
        "Ctz": lambda a: (a & -a).bit_length() - 1 if a else 8 * inner,
        "Bswap": lambda a: int.from_bytes(a.to_bytes(size, "little"), "big"),
        "Rbit": lambda a: int(f"{a:0{bits}b}"[::-1], 2),
    }
    return table.get(op)


def _floating(op: str, size: int, inner: int) -> Operation:
    def to_integer(bits: int, lowest: int) -> int:
        # Processors differ in what they give for a number that does not fit, and C leaves it open.
        whole = floats.to_integer(bits, inner)
        fits = whole is not None and lowest <= whole <= lowest + ones(size)
        return (whole or 0) & ones(size) if fits else floats.sign(size)

    if symbol := FLOAT_SYMBOLS.get(op):
        return lambda a, b: floats.arithmetic(symbol, a, b, size)
    table: dict[str, Operation] = {
        "FNeg": lambda a: a ^ floats.sign(size),
        "FAbs": lambda a: a & ~floats.sign(size),
        "FSqrt": lambda a: floats.square_root(a, size),
        "Fma": lambda a, b, c: floats.fused(a, b, c, size),
        "FRound": lambda a, mode: floats.to_integral(a, size, mode),
        "FConvert": lambda a: floats.convert(a, inner, size),
        "FCmp": lambda a, b, outcomes: floats.compare(a, b, inner) & outcomes != 0,
        "IntToFloat": lambda a: floats.rounded((signed(a, inner), 0), size),
        "UIntToFloat": lambda a: floats.rounded((a, 0), size),
        "FloatToInt": lambda a: to_integer(a, -floats.sign(size)),
        "FloatToUInt": lambda a: to_integer(a, 0),
    }
    return table[op]


def scramble(seed: int, size: int) -> int:
    """Bits that look random, and that depend on nothing but `seed`."""
    value = 0
    for _ in range(0, size, 8):
        seed = (seed ^ seed >> 31) * 0x9E3779B97F4A7C15 + 0x2545F491 & 0xFFFFFFFFFFFFFFFF
        seed = (seed ^ seed >> 29) * 0xD6E8FEB86659FD93 & 0xFFFFFFFFFFFFFFFF
        value = value << 64 | seed ^ seed >> 32
    return value & ones(size)


def uninterpreted(name: str, arguments: Iterable[int], size: int) -> int:
    """Stands for an operation with no model: the same arguments give the same result."""
    return scramble(hash((zlib.crc32(name.encode()), *arguments)) & ones(8), size)
