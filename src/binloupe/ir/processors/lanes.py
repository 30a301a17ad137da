"""What the models of vector instructions share."""

from collections.abc import Callable, Sequence

from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import ones

Lanewise = Callable[..., Variable]
"""Takes the emitter, and one lane of each operand."""


def each(e: Emitter, compute: Lanewise, size: int, *vectors: Variable) -> Variable:
    rows = zip(*(e.lanes(vector, size) for vector in vectors), strict=True)
    return e.join([compute(e, *row) for row in rows])


def plain(op: str) -> Lanewise:
    return lambda e, *lanes: e.op(op, *lanes)


def choosing(test: str) -> Lanewise:
    """The first of two lanes if the test holds between them, and else the second."""
    return lambda e, left, right: e.select(e.op(test, left, right), left, right)


def swapped(compute: Lanewise) -> Lanewise:
    return lambda e, left, right: compute(e, right, left)


def greatest(test: str) -> Lanewise:
    return lambda e, left, right: e.select(e.op(test, left, right), right, left)


def as_mask(e: Emitter, test: Variable, size: int) -> Variable:
    return e.select(test, constant(-1, size), constant(0, size))


def testing(test: str) -> Lanewise:
    return lambda e, left, right: as_mask(e, e.op(test, left, right), left.size)


def clamped(e: Emitter, value: Variable, size: int, *, signed: bool) -> Variable:
    """A signed value, as near as `size` bytes can hold it."""
    highest = ones(size) >> signed
    low, high = constant(-highest - 1 if signed else 0, value.size), constant(highest, value.size)
    value = e.select(e.op("SLess", value, low), low, e.select(e.op("SLess", high, value), high, value))
    return e.slice(value, 0, size)


def saturating(op: str, *, signed: bool) -> Lanewise:
    def compute(e: Emitter, *lanes: Variable) -> Variable:
        wide = [e.resize(lane, 2 * lane.size, "SExt" if signed else "ZExt") for lane in lanes]
        return clamped(e, e.op(op, *wide), lanes[0].size, signed=signed)

    return compute


def folded(e: Emitter, compute: Lanewise, lanes: Sequence[Variable]) -> Variable:
    total = lanes[0]
    for lane in lanes[1:]:
        total = compute(e, total, lane)
    return total


def pairwise(e: Emitter, compute: Lanewise, size: int, *vectors: Variable) -> Variable:
    lanes = [lane for vector in vectors for lane in e.lanes(vector, size)]
    return e.join([compute(e, *pair) for pair in zip(lanes[::2], lanes[1::2], strict=True)])


def window(e: Emitter, low: Variable, high: Variable, offset: int) -> Variable:
    """The bytes from an offset on, of two vectors side by side."""
    both = e.join([low, high, constant(0, low.size)] if offset > low.size else [low, high])
    return e.slice(both, min(offset, 2 * low.size), low.size)
