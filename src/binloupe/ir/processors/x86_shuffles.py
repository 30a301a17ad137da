"""Models of the SSE and AVX instructions that only move lanes about."""

from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes

SIZES = {"b": 1, "w": 2, "d": 4, "q": 8}
HALF = 16
"""A longer vector is shuffled as two of this size."""


def real_size(letter: str) -> int:
    return 4 if letter == "s" else 8


def _size(kind: str) -> int:
    """Of a lane, from the end of a mnemonic."""
    return {"ps": 4, "ss": 4, "pd": 8, "sd": 8}.get(kind) or SIZES[kind[0]]


def _shift_bytes(e: Emitter, inputs: list[Variable], _: int, direction: str) -> Variable:
    count, zero = min(inputs[-1].constant or 0, HALF), constant(0, HALF)
    if direction == "r":
        return lanes.each(e, lambda e, half: lanes.window(e, half, zero, count), HALF, inputs[-2])
    return lanes.each(e, lambda e, half: lanes.window(e, zero, half, HALF - count), HALF, inputs[-2])


def _align(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    offset = inputs[2].constant or 0
    return lanes.each(e, lambda e, high, low: lanes.window(e, low, high, offset), HALF, *inputs[:2])


def _shuffle(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    order = [(inputs[-1].constant or 0) >> shift & 3 for shift in range(0, 8, 2)]
    picks = {"d": order, "lw": [*order, 4, 5, 6, 7], "hw": [0, 1, 2, 3, *(4 + n for n in order)]}[kind]

    def shuffled(e: Emitter, half: Variable) -> Variable:
        parts = e.lanes(half, HALF // len(picks))
        return e.join([parts[pick] for pick in picks])

    return lanes.each(e, shuffled, HALF, inputs[-2])


def _interleave(e: Emitter, inputs: list[Variable], _: int, side: str, kind: str) -> Variable:
    size = _size(kind)

    def interleaved(e: Emitter, *halves: Variable) -> Variable:
        sides = [e.lanes(e.slice(half, 8 * (side == "h"), 8), size) for half in halves]
        return e.join([lane for pair in zip(*sides, strict=True) for lane in pair])

    return lanes.each(e, interleaved, HALF, *inputs[-2:])


def _broadcast(e: Emitter, inputs: list[Variable], size: int, kind: str) -> Variable:
    return e.join([e.slice(inputs[-1], 0, _size(kind))] * (size // _size(kind)))


def _blend(e: Emitter, inputs: list[Variable], _: int, letter: str) -> Variable:
    def chosen(e: Emitter, old: Variable, new: Variable, mask: Variable) -> Variable:
        return e.select(e.with_number("SLess", mask, 0), new, old)

    return lanes.each(e, chosen, 1 if letter == "b" else real_size(letter), *inputs)


def _blend_fixed(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    rows = zip(*(e.lanes(side, _size(kind)) for side in inputs[:2]), strict=True)
    return e.join([row[(inputs[2].constant or 0) >> at % 8 & 1] for at, row in enumerate(rows)])


def _shuffle_reals(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    """In each half, the low lanes come from the first vector and the high ones from the last."""
    size, control = _size(kind), inputs[-1].constant or 0
    sides, count = [e.lanes(side, size) for side in (inputs[0], inputs[-2])], HALF // size
    picks = [control >> 2 * at % 8 & 3 if size == 4 else control >> at & 1 for at in range(len(sides[0]))]
    return e.join([sides[2 * at // count % 2][at - at % count + pick] for at, pick in enumerate(picks)])


def _permute_halves(e: Emitter, inputs: list[Variable], whole: int, kind: str) -> Variable:
    """Within each half."""
    size = _size(kind)
    if inputs[-1].size == 1:
        return _shuffle_reals(e, inputs, whole, kind)

    def lane(chunks: list[Variable], index: Variable) -> Variable:
        found = lanes.picked(e, chunks, e.with_number("Shr", index, 1) if size == 8 else index, size)
        return e.select(e.with_number("SLess", index, 0), constant(0, 1), found) if size == 1 else found

    def permuted(e: Emitter, table: Variable, indexes: Variable) -> Variable:
        chunks = e.lanes(table, 8)
        return e.join([lane(chunks, index) for index in e.lanes(indexes, size)])

    return lanes.each(e, permuted, min(HALF, whole), *inputs[-2:])


def _permute(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    if _size(kind) == 8:
        chunks = e.lanes(inputs[0], 8)
        return e.join([chunks[(inputs[1].constant or 0) >> shift & 3] for shift in range(0, 8, 2)])
    chunks = e.lanes(inputs[1], 8)
    return lanes.each(e, lambda e, index: lanes.picked(e, chunks, index, 4), 4, inputs[0])


def _pick_halves(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    halves, control = [*e.lanes(inputs[0], HALF), *e.lanes(inputs[1], HALF)], inputs[2].constant or 0
    return e.join([constant(0, HALF) if pick & 8 else halves[pick & 3] for pick in (control, control >> 4)])


def _extract(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    return e.slice(inputs[-2], (inputs[-1].constant or 0) * _size(kind) % inputs[-2].size, _size(kind))


def _insert(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    offset = constant((inputs[2].constant or 0) * _size(kind) % inputs[0].size, 1)
    return e.op("Insert", inputs[0], e.slice(inputs[1], 0, _size(kind)), offset)


def _insert_real(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    found, control = e.lanes(inputs[0], 4), inputs[2].constant or 0
    found[control >> 4 & 3] = e.slice(inputs[1], 4 * (control >> 6) % inputs[1].size, 4)
    return e.join([constant(0, 4) if control >> at & 1 else lane for at, lane in enumerate(found)])


def _duplicate(e: Emitter, inputs: list[Variable], _: int, side: str) -> Variable:
    return e.join([lane for lane in e.lanes(inputs[-1], 4)[side == "h" :: 2] for _ in range(2)])


def _move_half(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    if len(inputs) == 1:
        return e.slice(inputs[0], 8 * (kind == "h"), 8)
    moved = e.slice(inputs[1], 8 * (kind == "hl"), 8)
    return e.op("Insert", inputs[0], moved, constant(8 * (kind[-1] == "h"), 1))


SHUFFLES: dict[str, lanes.Lanewise] = {
    r"ps([lr])ldq": _shift_bytes,
    r"palignr": _align,
    r"pshuf(d|lw|hw)": _shuffle,
    r"p?unpck([lh])(bw|wd|dq|qdq|ps|pd)": _interleave,
    r"p?broadcast([bwdq]|s[sd])": _broadcast,
    r"p?blendvp?([bsd])": _blend,
    r"p?blend([wd]|p[sd])": _blend_fixed,
    r"shuf(p[sd])": _shuffle_reals,
    r"(?:pshuf|permil)(b|p[sd])": _permute_halves,
    r"perm([dq]|p[sd])": _permute,
    r"perm2[fi]128": _pick_halves,
    r"(?:pextr|extract)([bwdq]|ps)": _extract,
    r"pinsr([bwdq])": _insert,
    r"insertps": _insert_real,
    r"movs([hl])dup": _duplicate,
    r"mov(h|l|hl|lh)p[sd]": _move_half,
    r"(?:lddqu|movntdqa)": lambda e, inputs, _: inputs[-1],
}
