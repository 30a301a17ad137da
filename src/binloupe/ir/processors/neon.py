"""What Arm's vector instructions compute, under their names on 64-bit Arm."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes

Compute = Callable[..., Variable]
"""Takes the emitter, the size of the result's lane, and one lane of each source."""

ROUNDING = {"z": floats.TRUNCATE, "m": floats.FLOOR, "p": floats.CEILING, "a": floats.AWAY}
_OUTCOMES = {
    "eq": floats.EQUAL, "gt": floats.GREATER, "ge": floats.GREATER | floats.EQUAL, "lt": floats.LESS,
    "le": floats.LESS | floats.EQUAL,
}  # fmt: skip
_SAME_SIZE: dict[str, lanes.Lanewise] = {
    **{name: lanes.plain(name.title()) for name in ("add", "sub", "mul", "neg", "and", "shl", "clz", "rbit")},
    **{f"f{name}": lanes.plain(f"F{name.title()}") for name in ("add", "sub", "mul", "div", "neg", "abs", "sqrt")},
    "orr": lanes.plain("Or"), "eor": lanes.plain("Xor"), "mvn": lanes.plain("Not"), "not": lanes.plain("Not"),
    "cnt": lanes.plain("Popcount"), "rev": lanes.plain("Bswap"), "sdiv": lanes.plain("SDiv"),
    "udiv": lanes.plain("Div"), "abs": lanes.absolute,
    "bic": lambda e, a, b: e.op("And", a, e.op("Not", b)), "orn": lambda e, a, b: e.op("Or", a, e.op("Not", b)),
    "eor3": lambda e, a, b, c: e.op("Xor", e.op("Xor", a, b), c),
    "bcax": lambda e, a, b, c: e.op("Xor", a, e.op("And", b, e.op("Not", c))),
    "rax1": lambda e, a, b: e.op("Xor", a, e.with_number("Rol", b, 1)),
    "xar": lambda e, a, b, count: e.with_number("Rol", e.op("Xor", a, b), 64 - (count.constant or 0)),
    "cls": lambda e, a: e.with_number("Sub", e.op("Clz", e.op("Xor", a, e.with_number("Sar", a, 8 * a.size))), 1),
    "umin": lanes.choosing("Less"), "smin": lanes.choosing("SLess"),
    "umax": lanes.greatest("Less"), "smax": lanes.greatest("SLess"),
    "cmeq": lanes.testing("Eq"), "cmhi": lanes.swapped(lanes.testing("Less")),
    "cmhs": lanes.swapped(lanes.testing("LessEq")), "cmgt": lanes.swapped(lanes.testing("SLess")),
    "cmge": lanes.swapped(lanes.testing("SLessEq")), "cmlt": lanes.testing("SLess"), "cmle": lanes.testing("SLessEq"),
    "cmtst": lambda e, a, b: lanes.as_mask(e, e.with_number("Ne", e.op("And", a, b), 0), a.size),
    "fabd": lambda e, a, b: e.op("FAbs", e.op("FSub", a, b)),
}  # fmt: skip


class Operation(NamedTuple):
    compute: Compute
    accumulates: bool = False
    """The result's old lane is its last source."""


def _extended(e: Emitter, sign: str, size: int, *values: Variable) -> list[Variable]:
    return [e.resize(value, size, "SExt" if sign == "s" else "ZExt") for value in values]


def _saturated(e: Emitter, value: Variable, size: int, sign: str) -> Variable:
    return lanes.clamped(e, value, size, signed=sign == "s")


def _down(e: Emitter, sign: str, rounds: str, value: Variable, count: Variable) -> Variable:
    op = "Sar" if sign == "s" else "Shr"
    shifted = e.op(op, value, count)
    if not rounds:
        return shifted
    return e.op("Add", shifted, e.with_number("And", e.op(op, value, e.with_number("Sub", count, 1)), 1))


def _combined(sign: str, name: str) -> Operation:
    """Sums, products and distances, which may be wider than their sources and may be added to the result."""

    def compute(e: Emitter, size: int, left: Variable, right: Variable, *old: Variable) -> Variable:
        pair = _extended(e, sign, size, left, right)
        if name[:2] == "ab":
            value = lanes.distance(e, pair[0], pair[1], "SLess" if sign == "s" else "Less")
        else:
            value = e.op("Mul" if name[0] == "m" else name.title(), *pair)
        return e.op("Sub" if name == "mls" else "Add", old[0], value) if old else value

    return Operation(compute, name in ("mla", "mls", "aba"))


def _halving(sign: str, rounds: str, name: str) -> Operation:
    return Operation(lambda e, _, a, b: lanes.halved(e, name.title(), a, b, sign == "s", rounds=bool(rounds)))


def _high_half(rounds: str, name: str) -> Operation:
    def compute(e: Emitter, size: int, left: Variable, right: Variable) -> Variable:
        total = e.op(name.title(), left, right)
        return e.slice(e.with_number("Add", total, 1 << 8 * size - 1) if rounds else total, size, size)

    return Operation(compute)


def _saturating(sign: str, name: str) -> Operation:
    def compute(e: Emitter, size: int, *sources: Variable) -> Variable:
        return _saturated(e, _SAME_SIZE[name](e, *_extended(e, sign, 2 * size, *sources)), size, sign)

    return Operation(compute)


def _doubling(rounds: str, name: str) -> Operation:
    def compute(e: Emitter, size: int, left: Variable, right: Variable, *old: Variable) -> Variable:
        wide = 4 * left.size
        value = e.with_number("Mul", e.op("Mul", *_extended(e, "s", wide, left, right)), 2)
        if name == "mulh":
            return _saturated(e, _down(e, "s", rounds, value, constant(8 * size, 1)), size, "s")
        value = _saturated(e, value, size, "s")
        return (
            lanes.saturating("Add" if name == "mlal" else "Sub", signed=True)(e, *old, value)
            if old
            else value
        )

    return Operation(compute, name in ("mlal", "mlsl"))


def _shift_right(sign: str, rounds: str, name: str) -> Operation:
    def compute(e: Emitter, _: int, value: Variable, count: Variable, *old: Variable) -> Variable:
        shifted = _down(e, sign, rounds, value, count)
        return e.op("Add", old[0], shifted) if old else shifted

    return Operation(compute, name == "sra")


def _shift_by_lane(sign: str, saturates: str, rounds: str, unsigned: str) -> Operation:
    def compute(e: Emitter, size: int, value: Variable, counts: Variable) -> Variable:
        count = e.slice(counts, 0, 1)
        up = e.op("Shl", value, count)
        if saturates:
            kind = "u" if unsigned else sign
            is_negative = e.with_number("SLess", value, 0)
            highest = constant((1 << 8 * size - (kind == "s")) - 1, size)
            limit = e.select(is_negative, e.op("Not", highest), highest) if kind == "s" else highest
            up = e.select(e.op("Eq", _down(e, kind, "", up, count), value), up, limit)
            up = e.select(is_negative, constant(0, size), up) if unsigned else up
        return e.select(
            e.with_number("SLess", count, 0), _down(e, sign, rounds, value, e.op("Neg", count)), up
        )

    return Operation(compute)


def _insertion(side: str) -> Operation:
    def compute(e: Emitter, size: int, value: Variable, count: Variable, old: Variable) -> Variable:
        op = "Shl" if side == "l" else "Shr"
        kept = e.op("And", old, e.op("Not", e.op(op, constant(-1, size), count)))
        return e.op("Or", kept, e.op(op, value, count))

    return Operation(compute, accumulates=True)


def _widening(sign: str) -> Operation:
    def compute(e: Emitter, size: int, value: Variable, *count: Variable) -> Variable:
        (wide,) = _extended(e, sign, size, value)
        return e.op("Shl", wide, *count) if count else wide

    return Operation(compute)


def _narrowing(sign: str, rounds: str, unsigned: str) -> Operation:
    """With a sign, it saturates."""

    def compute(e: Emitter, size: int, value: Variable, *count: Variable) -> Variable:
        value = _down(e, sign, rounds, value, *count) if count else value
        if sign == "s":
            return _saturated(e, value, size, "u" if unsigned else "s")
        if sign:
            value = _SAME_SIZE["umin"](e, value, constant((1 << 8 * size) - 1, value.size))
        return e.slice(value, 0, size)

    return Operation(compute)


def _bitwise_choice(name: str) -> Operation:
    def compute(e: Emitter, _: int, left: Variable, right: Variable, old: Variable) -> Variable:
        mask, *sides = {"bsl": (old, left, right), "bit": (right, left, old), "bif": (right, old, left)}[name]
        return e.op("Or", e.op("And", sides[0], mask), e.op("And", sides[1], e.op("Not", mask)))

    return Operation(compute, accumulates=True)


def _fused(name: str) -> Operation:
    def compute(e: Emitter, _: int, left: Variable, right: Variable, addend: Variable) -> Variable:
        left = e.op("FNeg", left) if name in ("msub", "nmadd", "mls") else left
        return e.op("Fma", left, right, e.op("FNeg", addend) if name[0] == "n" else addend)

    return Operation(compute, name in ("mla", "mls"))


def _unfused(name: str) -> Operation:
    """Only 32-bit Arm has these."""
    return Operation(
        lambda e, _, a, b, old: e.op(f"F{name.title()}", old, e.op("FMul", a, b)), accumulates=True
    )


def _extreme(name: str, skips_nan: str) -> Operation:
    def compute(e: Emitter, _: int, left: Variable, right: Variable) -> Variable:
        is_odd = e.is_nan(right if skips_nan else left)
        wins = e.compare_floats(left, right, floats.GREATER if name == "max" else floats.LESS)
        return e.select(e.op("Or", wins, is_odd), left, right)

    return Operation(compute)


def _float_test(kind: str, test: str) -> Operation:
    def compute(e: Emitter, size: int, *pair: Variable) -> Variable:
        left, right = (e.op("FAbs", side) if kind == "ac" else side for side in pair)
        return lanes.as_mask(e, e.compare_floats(left, right, _OUTCOMES[test]), size)

    return Operation(compute)


def _scaled(e: Emitter, value: Variable, point: Sequence[Variable], direction: int) -> Variable:
    scale = floats.rounded((1, direction * (point[0].constant or 0)), value.size) if point else 0
    return e.with_number("FMul", value, scale) if scale else value


def _to_whole(rounding: str, sign: str = "") -> Operation:
    """With no sign, the result is still a floating-point number."""

    def compute(e: Emitter, size: int, value: Variable, *point: Variable) -> Variable:
        value = e.op("FConvert", value, size=8) if point and value.size == 2 else value
        whole = e.op(
            "FRound", _scaled(e, value, point, 1), constant(ROUNDING.get(rounding, floats.NEAREST), 1)
        )
        return e.op("FloatToInt" if sign == "s" else "FloatToUInt", whole, size=size) if sign else whole

    return Operation(compute)


def _to_real(sign: str) -> Operation:
    def compute(e: Emitter, size: int, value: Variable, *point: Variable) -> Variable:
        # A half-precision number would overflow before it is scaled.
        real = e.op("IntToFloat" if sign == "s" else "UIntToFloat", value, size=8 if size == 2 else size)
        real = _scaled(e, real, point, -1)
        return real if real.size == size else e.op("FConvert", real, size=size)

    return Operation(compute)


_FAMILIES: dict[str, Callable[..., Operation]] = {
    r"([su])(add|sub|mul|mla|mls|abd|aba)[lw]?": _combined,
    r"()(mla|mls)": _combined,
    r"([su])(r?)h(add|sub)": _halving,
    r"(r?)(add|sub)hn": _high_half,
    r"([su])q(add|sub|abs|neg)": _saturating,
    r"sq(r?)d(mulh|mull|mlal|mlsl)": _doubling,
    r"([su])(r?)(shr|sra)": _shift_right,
    r"([su])(q?)(r?)shl(u?)": _shift_by_lane,
    r"s([lr])i": _insertion,
    r"([su]?)(?:xtl|shll)": _widening,
    r"([su]?)q?(r?)(?:xt|shr)(u?)n": _narrowing,
    r"(bsl|bit|bif)": _bitwise_choice,
    r"f(n?madd|n?msub|mla|mls)": _fused,
    r"fmul(add|sub)": _unfused,
    r"f(max|min)(nm)?": _extreme,
    r"f(cm|ac)(eq|g[et]|l[et])": _float_test,
    r"frint([a-z])": _to_whole,
    r"fcvt([a-z])([su])": _to_whole,
    r"([su])cvtf": _to_real,
    r"fcvt[ln]": lambda: Operation(lambda e, size, value: e.op("FConvert", value, size=size)),
}


@cache
def operation(name: str) -> Operation | None:
    """One that makes each lane of its result from the same lane of its sources."""
    if same := _SAME_SIZE.get(name):
        return Operation(lambda e, _, *sources: same(e, *sources))
    for pattern, family in _FAMILIES.items():
        if found := re.fullmatch(pattern, name):
            return family(*found.groups())
    return None


def result(
    e: Emitter, name: str, lane: int, sources: list[list[Variable]], old: Callable[[], list[Variable]]
) -> list[Variable] | None:
    """The lanes of the result, from those of each source. `lane` is their size."""
    if found := operation(name):
        rows = zip(*sources, *[old()] if found.accumulates else (), strict=True)
        return [found.compute(e, lane, *row) for row in rows]
    every = [each for source in sources for each in source]
    if name[1:] in ("addlp", "adalp", "addlv", "dot"):
        if name[1:] == "dot":
            every = [e.op("Mul", *_extended(e, name[0], lane, *row)) for row in zip(*sources, strict=True)]
        wide, totals = _extended(e, name[0], lane, *every), old()
        group = len(wide) // len(totals)
        return [
            lanes.folded(
                e, _SAME_SIZE["add"], [total] * (name[1:] in ("adalp", "dot")) + wide[at : at + group]
            )
            for total, at in zip(totals, range(0, len(wide), group), strict=True)
        ]
    if name[-1] in "pv" and (found := operation(name[:-1])) and not found.accumulates:
        while True:
            every = [found.compute(e, lane, *pair) for pair in zip(every[::2], every[1::2], strict=True)]
            if name[-1] == "p" or len(every) == 1:
                return every
    return _permuted(name, lane, every)


def _permuted(name: str, lane: int, every: list[Variable]) -> list[Variable] | None:
    half, second = len(every) // 2, name.endswith("2")
    if name in ("rev16", "rev32", "rev64"):
        return [every[at ^ int(name[3:]) // 8 // lane - 1] for at in range(len(every))]
    if name[:3] == "uzp":
        return every[second::2]
    if name[:3] == "zip":
        return [every[second * half // 2 + at // 2 + at % 2 * half] for at in range(half)]
    if name[:3] == "trn":
        return [every[at - at % 2 + second + at % 2 * half] for at in range(half)]
    return None


def looked_up(e: Emitter, table: list[Variable], indexes: Variable, old: Variable | None) -> Variable:
    """An index past the table gives the old byte, or else zero."""
    chunks = [chunk for part in table for chunk in e.lanes(part, 8)]

    def byte(e: Emitter, index: Variable, *kept: Variable) -> Variable:
        is_inside = e.with_number("Less", index, 8 * len(chunks))
        return e.select(is_inside, lanes.picked(e, chunks, index, 1), *kept or [constant(0, 1)])

    return lanes.each(e, byte, 1, indexes, *[old] if old else ())


def loaded(e: Emitter, addr: Variable, count: int, size: int, members: int, lane: int) -> list[Variable]:
    """`count` registers, each of `size` bytes, from an array of structures."""
    parts = [e.op("Load", e.with_number("Add", addr, at * size), size=size) for at in range(count)]
    if members == 1:
        return parts
    every = [each for part in parts for each in e.lanes(part, lane)]
    return [part for member in range(members) for part in e.lanes(e.join(every[member::members]), size)]


def store(e: Emitter, addr: Variable, values: list[Variable], members: int, lane: int) -> None:
    size = values[0].size
    if members > 1:
        every = [each for value in values for each in e.lanes(value, lane)]
        length = len(every) // members
        values = e.lanes(e.join([each for at in range(length) for each in every[at::length]]), size)
    for at, value in enumerate(values):
        e.effect("Store", e.with_number("Add", addr, at * size), value)
