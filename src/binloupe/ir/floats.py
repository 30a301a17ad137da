"""IEEE arithmetic on the bits of floating-point numbers of 2, 4, 8, 10 and 16 bytes."""

import math
import struct

LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
"""The outcomes of a comparison. A test is a set of them."""
NEAREST, FLOOR, CEILING, TRUNCATE, AWAY = range(5)

FORMATS = {2: (5, 10), 4: (8, 23), 8: (11, 52), 10: (15, 63), 16: (15, 112)}
"""The bits of the exponent and of the fraction. Only x87's format also stores the leading one."""
SIZES = tuple(FORMATS)
_NATIVE = {4: (struct.Struct("<I"), struct.Struct("<f")), 8: (struct.Struct("<Q"), struct.Struct("<d"))}

Exact = tuple[int, int]
"""`m, e` stands for `m * 2 ** e`."""


def sign(size: int) -> int:
    return 1 << 8 * size - 1


def _fields(bits: int, size: int) -> tuple[int, int]:
    exponent, fraction = FORMATS[size]
    return bits >> 8 * size - 1 - exponent & (1 << exponent) - 1, bits & (1 << fraction) - 1


def _join(negative: bool, exponent: int, fraction: int, size: int) -> int:
    width, digits = FORMATS[size]
    leading = (size == 10 and exponent > 0) << digits
    return negative * sign(size) | exponent << 8 * size - 1 - width | leading | fraction


def _top(size: int) -> int:
    return (1 << FORMATS[size][0]) - 1


def is_nan(bits: int, size: int) -> bool:
    exponent, fraction = _fields(bits, size)
    return exponent == _top(size) and fraction != 0


def nan(size: int) -> int:
    return _join(False, _top(size), 1 << FORMATS[size][1] - 1, size)


def exact(bits: int, size: int) -> Exact | None:
    """None for an infinity or a NaN."""
    exponent, fraction = _fields(bits, size)
    if exponent == _top(size):
        return None
    digits = FORMATS[size][1]
    mantissa = fraction | bool(exponent) << digits
    return -mantissa if bits & sign(size) else mantissa, max(exponent, 1) - (_top(size) >> 1) - digits


def _shifted(magnitude: int, count: int, mode: int) -> int:
    """Divided by `2 ** count`. FLOOR and CEILING are of the magnitude."""
    if count <= 0:
        return magnitude << -count
    kept, rest, half = magnitude >> count, magnitude & (1 << count) - 1, 1 << count - 1
    if mode in (NEAREST, AWAY):
        return kept + (rest > half or (rest == half and (mode == AWAY or kept & 1 == 1)))
    return kept + (mode == CEILING and rest > 0)


def rounded(number: Exact, size: int, *, negative_zero: bool = False) -> int:
    mantissa, scale = number
    if not mantissa:
        return negative_zero * sign(size)
    digits, bias = FORMATS[size][1], _top(size) >> 1
    exponent = max(abs(mantissa).bit_length() - 1 + scale + bias, 1)
    kept = _shifted(abs(mantissa), exponent - bias - digits - scale, NEAREST)
    exponent, fraction = divmod((exponent - 1 << digits) + kept, 1 << digits)
    if exponent >= _top(size):
        exponent, fraction = _top(size), 0
    return _join(mantissa < 0, exponent, fraction, size)


def convert(bits: int, size: int, wanted: int) -> int:
    """A NaN keeps its payload, so that a value which is widened and narrowed again is what it was."""
    negative = bits >= sign(size)
    if (number := exact(bits, size)) is not None:
        return rounded(number, wanted, negative_zero=negative)
    payload, growth = _fields(bits, size)[1], FORMATS[wanted][1] - FORMATS[size][1]
    kept = payload << growth if growth >= 0 else payload >> -growth
    return _join(negative, _top(wanted), kept or bool(payload), wanted)


def to_python(bits: int, size: int) -> float:
    if size not in _NATIVE:
        bits, size = convert(bits, size, 8), 8
    whole, real = _NATIVE[size]
    return float(real.unpack(whole.pack(bits))[0])


def from_python(value: float, size: int) -> int:
    if math.isnan(value):
        return nan(size)
    whole, real = _NATIVE[8]
    bits: int = whole.unpack(real.pack(value))[0]
    return bits if size == 8 else convert(bits, 8, size)


def _sum(left: Exact, right: Exact) -> Exact:
    scale = min(left[1], right[1])
    return (left[0] << left[1] - scale) + (right[0] << right[1] - scale), scale


def _roughly(bits: int, size: int) -> float:
    """Enough of a number to tell what it gives with a zero, an infinity or a NaN."""
    number = exact(bits, size)
    return math.copysign(1, number[0] > 0 or -1) if number and number[0] else to_python(bits, size)


def _native(symbol: str, left: float, right: float) -> float:
    if symbol == "/" and not right:
        return left * math.copysign(math.inf, right)
    return left + right if symbol == "+" else left * right if symbol == "*" else left / right


def arithmetic(symbol: str, left: int, right: int, size: int) -> int:
    """`symbol` is one of `+-*/`."""
    if symbol == "-":
        symbol, right = "+", right ^ sign(size)
    if size <= 8:
        return from_python(_native(symbol, to_python(left, size), to_python(right, size)), size)
    first, second = exact(left, size), exact(right, size)
    if (
        first is None
        or second is None
        or not (first[0] or second[0] if symbol == "+" else first[0] and second[0])
    ):
        return from_python(_native(symbol, _roughly(left, size), _roughly(right, size)), size)
    if symbol == "+":
        return rounded(_sum(first, second), size)
    if symbol == "*":
        return rounded((first[0] * second[0], first[1] + second[1]), size)
    # The last bit says whether anything was left over, which is all that rounding needs of it.
    quotient, rest = divmod(abs(first[0]) << 256, abs(second[0]))
    direction = 1 if (first[0] < 0) == (second[0] < 0) else -1
    return rounded((direction * (2 * quotient + bool(rest)), first[1] - second[1] - 257), size)


def fused(left: int, right: int, addend: int, size: int) -> int:
    """`left * right + addend`, rounded once."""
    first, second, third = (exact(bits, size) for bits in (left, right, addend))
    if first and second and first[0] and second[0]:
        product = first[0] * second[0], first[1] + second[1]
        return rounded(_sum(product, third), size) if third else arithmetic("+", 0, addend, size)
    return arithmetic("+", arithmetic("*", left, right, size), addend, size)


def square_root(bits: int, size: int) -> int:
    number = exact(bits, size)
    if is_nan(bits, size) or (bits >= sign(size) and (number is None or number[0])):
        return nan(size)
    if number is None or not number[0]:
        return bits
    square = number[0] << 256 + number[1] % 2
    root = math.isqrt(square)
    return rounded((2 * root + (root * root != square), number[1] // 2 - 129), size)


def compare(left: int, right: int, size: int) -> int:
    if is_nan(left, size) or is_nan(right, size):
        return UNORDERED
    difference = _rank(left, size) - _rank(right, size)
    return LESS if difference < 0 else GREATER if difference else EQUAL


def _rank(bits: int, size: int) -> int:
    exponent, fraction = _fields(bits, size)
    magnitude = exponent << FORMATS[size][1] | fraction
    return -magnitude if bits >= sign(size) else magnitude


def to_integer(bits: int, size: int, mode: int = TRUNCATE) -> int | None:
    if (number := exact(bits, size)) is None:
        return None
    if number[0] >= 0:
        return _shifted(number[0], -number[1], mode)
    return -_shifted(-number[0], -number[1], {FLOOR: CEILING, CEILING: FLOOR}.get(mode, mode))


def to_integral(bits: int, size: int, mode: int) -> int:
    whole = to_integer(bits, size, mode)
    return bits if whole is None else rounded((whole, 0), size, negative_zero=bits >= sign(size))
