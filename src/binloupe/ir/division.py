"""Recognises a division by a constant in the multiplication that a compiler made of it."""

from typing import NamedTuple

from binloupe.ir.evaluate import ones, signed
from binloupe.ir.maker import Maker
from binloupe.ir.values import Value

_SHIFTING = frozenset({"Shr", "Sar", "Slice"})


class _Scaled(NamedTuple):
    """Exactly `floor(value * factor / 2 ** shift)`."""

    value: Value
    factor: int
    shift: int


def as_division(value: Value, b: Maker) -> Value | None:
    """Only if it gives the same for every dividend."""
    op, first, last = value.op, value.args[0], value.args[-1]
    if op in _SHIFTING:
        found = _scaled(value, is_signed=False)
        if found and (divisor := _divisor(found, found.value.mask)):
            return b.resize(b.with_number("Div", found.value, divisor), value.size)
    elif op in ("Add", "Sub"):
        for rounded, sign in ((first, last), (last, first))[: 1 + (op == "Add")]:
            source = _sign_of(sign, "Sar" if op == "Sub" else "Shr")
            found = _scaled(rounded, is_signed=True) if source else None
            if not source or not found:
                continue
            same = _scaled(source, is_signed=True)
            has_sign = source is found.value or (same and same.value is found.value and same.factor > 0)
            if has_sign and (divisor := _divisor(found, 1 << 8 * found.value.size - 1, is_signed=True)):
                return b.resize(b.with_number("SDiv", found.value, divisor), value.size, "SExt")
    return None


def _sign_of(value: Value, shift: str) -> Value | None:
    """The value whose sign bit this is, as 1 or as -1."""
    if (value.op == "Slice" and not value.args[1].number) or value.op == (
        "SExt" if shift == "Sar" else "ZExt"
    ):
        value = value.args[0]
    is_sign = value.op == shift and value.args[1].op == "Const" and value.args[1].number == 8 * value.size - 1
    return value.args[0] if is_sign else None


def _divisor(found: _Scaled, largest: int, *, is_signed: bool = False) -> int | None:
    _, factor, shift = found
    if factor <= 0 or factor.bit_count() == 1:
        return None
    divisor = -(-(1 << shift) // factor)
    # The error grows with the dividend, and first shows just below a multiple of the divisor.
    worst = largest if is_signed else largest - (largest + 1) % divisor
    is_exact = (factor * divisor - (1 << shift)) * worst < 1 << shift
    return divisor if is_exact and 2 < divisor <= largest - is_signed else None


def _fits(found: _Scaled, size: int, is_signed: bool) -> bool:
    if is_signed:
        return abs(found.factor) << 8 * found.value.size - 1 >> found.shift < (1 << 8 * size - 1) - 1
    return found.value.mask * found.factor >> found.shift <= ones(size)


def _scaled(value: Value, *, is_signed: bool) -> _Scaled | None:
    op, extension = value.op, "SExt" if is_signed else "ZExt"
    if len(value.args) != 2:
        return _scaled(value.args[0], is_signed=is_signed) if op == extension else None
    first, last = value.args
    found = None
    if op == "Mul" and last.op == "Const" and (first.op == extension or not is_signed):
        factor = signed(last.number, last.size) if is_signed else last.number
        found = _Scaled(first.args[0] if first.op == extension else first, factor, 0)
    elif last.op == "Const" and op in ("Slice", "Sar" if is_signed else "Shr"):
        # The bits that a logical shift brings in do not matter if they are cut off again.
        cut = op == "Slice" and first.op == "Shr" and first.args[1].op == "Const"
        more = (
            first.args[1].number
            if cut and first.args[1].number + 8 * (last.number + value.size) <= 8 * first.size
            else 0
        )
        if inner := _scaled(first.args[0] if more else first, is_signed=is_signed):
            found = inner._replace(shift=inner.shift + more + last.number * (8 if op == "Slice" else 1))
    elif op == "Add":
        found = _with_dividend(first, last, is_signed) or _with_dividend(last, first, is_signed)
    return found if found and _fits(found, value.size, is_signed) else None


def _with_dividend(high: Value, rest: Value, is_signed: bool) -> _Scaled | None:
    """A factor of one bit too many is made up for by adding the dividend, or half of the way to it."""
    if high.op not in _SHIFTING or not (found := _scaled(high, is_signed=is_signed)):
        return None
    value, factor, shift = found
    if rest is value:
        return _Scaled(value, factor + (1 << shift), shift)
    is_half = rest.op == "Shr" and rest.args[1].op == "Const" and rest.args[1].number == 1
    if (
        is_half
        and not is_signed
        and factor < 1 << shift
        and rest.args[0].op == "Sub"
        and rest.args[0].args == (value, high)
    ):
        return _Scaled(value, factor + (1 << shift), shift + 1)
    return None
