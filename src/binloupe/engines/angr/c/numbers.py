"""Writes numbers as a reader of disassembly expects them."""

import math
import struct

_NEGATIVE_REACH = 0x100000


def number(value: int, bits: int = 0) -> str:
    """Decimal if it is small or round. With `bits`, negative if it is just short of all ones."""
    if bits and (1 << bits) - value <= (_NEGATIVE_REACH if bits >= 32 else 1) and bits > 1:
        value -= 1 << bits
    size = abs(value)
    is_decimal = (
        size < 0x100
        or (size % 0x100 != 0 and size % 100 == 0)
        or (size < 10_000 and size % 16 not in (0, 15))
    )
    return str(value) if is_decimal else hex(value)


def mask(value: int, bits: int) -> str:
    if bits >= 32 and (1 << bits) - value <= 0x10000:
        return f"~{mask((1 << bits) - 1 - value, 0)}"
    return str(value) if value < 10 else hex(value)


def real(value: int | float, bits: int) -> str:
    """A floating-point number, or the one that an integer's bits spell."""
    layout = "<f" if bits == 32 else "<d"
    if isinstance(value, int):
        size = struct.calcsize(layout)
        value = struct.unpack(layout, (value % (1 << 8 * size)).to_bytes(size, "little"))[0]
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    if bits != 32:
        return repr(value)
    digits = next((n for n in range(1, 9) if math.isclose(float(f"{value:.{n}g}"), value, rel_tol=2**-25)), 9)
    return f"{float(f'{value:.{digits}g}')!r}f"
