"""IL's operators and conversions."""

import math
import operator
from typing import Any

from binloupe.emulation.managed.values import Long, Stop, as_stored
from binloupe.model.managed import SUFFIXES

_PLAIN = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor,
}  # fmt: skip
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
BINARY = (*_PLAIN, "div", "rem", "shl", "shr")


def _bits(*values: Any) -> int:
    return 64 if any(isinstance(value, Long) for value in values) else 32


def binary(name: str, left: Any, right: Any) -> Any:
    word = name.partition(".")[0]
    if isinstance(left, float):
        return (
            left / right
            if word == "div"
            else math.fmod(left, right)
            if word == "rem"
            else _PLAIN[word](left, right)
        )
    bits = _bits(left) if word in ("shl", "shr") else _bits(left, right)
    if name.endswith(".un"):
        left, right = left % (1 << bits), right % (1 << bits)
    if word in _PLAIN:
        value = _PLAIN[word](left, right)
    elif word in ("shl", "shr"):
        value = left << right % bits if word == "shl" else left >> right % bits
    else:
        quotient = abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
        value = quotient if word == "div" else left - quotient * right
    kept = as_stored(value, "long" if bits == 64 else "int")
    if "ovf" in name and value != (kept % (1 << bits) if name.endswith(".un") else kept):
        raise Stop("it throws OverflowException")
    return kept


def convert(name: str, value: Any) -> Any:
    if name in ("conv.r.un", "conv.r4", "conv.r8"):
        return float(value % (1 << _bits(value)) if name == "conv.r.un" else value)
    target = next(SUFFIXES[flag] for flag in name.split(".") if flag in SUFFIXES)
    target = {"IntPtr": "long", "UIntPtr": "ulong"}.get(target, target)
    is_unsigned = name.endswith(".un") or (target == "ulong" and "ovf" not in name)
    return as_stored(
        value % (1 << _bits(value)) if is_unsigned and isinstance(value, int) else int(value), target
    )


def compare(name: str, left: Any, right: Any) -> bool:
    """`name` is a relation, with `.un` or without."""
    word = name[:2]
    if not isinstance(left, int | float):
        return (left is right) == (word == "eq")
    if word in ("eq", "ne"):
        return bool((left == right) == (word == "eq"))
    if name.endswith(".un") and isinstance(left, int):
        left, right = left % (1 << _bits(left, right)), right % (1 << _bits(left, right))
    return bool(_ORDERS[word](left, right))
