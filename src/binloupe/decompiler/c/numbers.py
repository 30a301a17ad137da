"""Writes numbers as a reader of disassembly expects them."""

import math

from binloupe.ir import floats
from binloupe.ir.evaluate import ones

_NEGATIVE_REACH = 0x100000
_SUFFIXES = {4: "f", 8: ""}


def natural(value: int, size: int) -> int:
    """Negative if it is just short of all ones."""
    below = value - ones(size) - 1
    return below if -below <= (_NEGATIVE_REACH if size >= 4 else 1) else value


def number(value: int) -> str:
    """Decimal if it is small or round."""
    size = abs(value)
    is_round = (size % 0x100 != 0 or (size % 1_000_000 == 0 and size % 0x10000 != 0)) and size % (
        100 if size < 1 << 20 else 100_000
    ) == 0
    is_decimal = size < 0x100 or is_round or (size < 10_000 and size % 16 not in (0, 15))
    return str(value) if is_decimal else hex(value)


def mask(value: int) -> str:
    if value < 0:
        return f"~{mask(~value)}"
    return str(value) if value < 10 else hex(value)


def real(bits: int, size: int) -> str | None:
    """None if no literal has just these bits."""
    value = (
        floats.to_python(bits, size)
        if size in _SUFFIXES
        else floats.to_python(floats.convert(bits, size, 8), 8)
    )
    if math.isnan(value) or floats.convert(floats.from_python(value, 8), 8, size) != bits:
        return None
    if math.isinf(value):
        return {4: "HUGE_VALF", 8: "HUGE_VAL"}.get(size, "HUGE_VALL").join(["-" * (value < 0), ""])
    if size == 4:
        shortest = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        value = next(short for short in shortest if floats.from_python(short, 4) == bits)
    if size not in _SUFFIXES:
        return f"{value!r}L" if value.is_integer() and abs(value) < 1e15 else f"(long double){value!r}"
    return f"{value!r}{_SUFFIXES[size]}"
