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


def bounded(e: Emitter, value: Variable, lowest: int, highest: int) -> Variable:
    low, high = constant(lowest, value.size), constant(highest, value.size)
    return e.select(e.op("SLess", value, low), low, e.select(e.op("SLess", high, value), high, value))


def clamped(e: Emitter, value: Variable, size: int, *, signed: bool) -> Variable:
    """A signed value, as near as `size` bytes can hold it."""
    highest = ones(size) >> signed
    return e.slice(bounded(e, value, -highest - 1 if signed else 0, highest), 0, size)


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


def absolute(e: Emitter, value: Variable) -> Variable:
    return e.select(e.with_number("SLess", value, 0), e.op("Neg", value), value)


def distance(e: Emitter, left: Variable, right: Variable, test: str = "Less") -> Variable:
    return e.select(e.op(test, left, right), e.op("Sub", right, left), e.op("Sub", left, right))


def halved(e: Emitter, op: str, left: Variable, right: Variable, signed: bool, *, rounds: bool) -> Variable:
    total = e.op(op, *(e.resize(side, 2 * side.size, "SExt" if signed else "ZExt") for side in (left, right)))
    return e.slice(e.with_number("Shr", e.with_number("Add", total, 1) if rounds else total, 1), 0, left.size)


def picked(e: Emitter, chunks: Sequence[Variable], index: Variable, size: int) -> Variable:
    """One lane of a table that comes in chunks of eight bytes. The high bits of the index are ignored."""
    step = per_chunk = 8 // size
    while len(chunks) > 1:
        is_odd = e.with_number("Ne", e.with_number("And", index, step), 0)
        pairs = (chunks[at : at + 2] for at in range(0, len(chunks), 2))
        chunks, step = [e.select(is_odd, pair[-1], pair[0]) for pair in pairs], 2 * step
    count = e.with_number("Mul", e.with_number("And", index, per_chunk - 1), 8 * size)
    return e.slice(e.op("Shr", chunks[0], count), 0, size)
