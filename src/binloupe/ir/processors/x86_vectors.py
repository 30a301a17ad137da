"""Models of the SSE and AVX instructions that SLEIGH only names, and that compilers use for ordinary code."""

import re
from functools import cache, partial

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes
from binloupe.ir.semantics import Model

_SIZES = {"b": 1, "w": 2, "d": 4, "q": 8}
_HALF = 16
"""A longer vector is shuffled as two of this size."""
_INTEGER = {
    "add": lanes.plain("Add"), "sub": lanes.plain("Sub"), "mull": lanes.plain("Mul"), "cmpeq": lanes.testing("Eq"),
    "cmpgt": lanes.swapped(lanes.testing("SLess")), "minu": lanes.choosing("Less"), "mins": lanes.choosing("SLess"),
    "maxu": lanes.greatest("Less"), "maxs": lanes.greatest("SLess"),
    "adds": lanes.saturating("Add", signed=True), "addus": lanes.saturating("Add", signed=False),
    "subs": lanes.saturating("Sub", signed=True), "subus": lanes.saturating("Sub", signed=False),
}  # fmt: skip
_BITWISE = {
    "and": lanes.plain("And"), "or": lanes.plain("Or"), "xor": lanes.plain("Xor"),
    "andn": lambda e, left, right: e.op("And", e.op("Not", left), right),
}  # fmt: skip
_PREDICATES = (
    floats.EQUAL, floats.LESS, floats.LESS | floats.EQUAL, floats.UNORDERED,
    15 - floats.EQUAL, 15 - floats.LESS, floats.GREATER | floats.UNORDERED, 15 - floats.UNORDERED,
)  # fmt: skip


def _real(letter: str) -> int:
    return 4 if letter == "s" else 8


def _over(e: Emitter, form: str, compute: lanes.Lanewise, rest: Variable, *operands: Variable) -> Variable:
    """`form` is `ps`, `pd`, `ss` or `sd`. A scalar operation takes its other lanes from `rest`."""
    size = _real(form[1])
    if form[0] == "p":
        return lanes.each(e, compute, size, *operands)
    return e.op(
        "Insert", rest, compute(e, *(e.slice(operand, 0, size) for operand in operands)), constant(0, 1)
    )


def _integer(e: Emitter, inputs: list[Variable], _: int, kind: str, letter: str) -> Variable:
    return lanes.each(e, _INTEGER[kind], _SIZES[letter], *inputs[-2:])


def _bitwise(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    return lanes.each(e, _BITWISE[kind], 8, *inputs[-2:])


def _shift(e: Emitter, inputs: list[Variable], _: int, kind: str, letter: str) -> Variable:
    count, op = e.resize(inputs[-1], 8), {"ll": "Shl", "rl": "Shr", "ra": "Sar"}[kind]
    return lanes.each(e, lambda e, lane: e.op(op, lane, count), _SIZES[letter], inputs[-2])


def _shift_bytes(e: Emitter, inputs: list[Variable], _: int, direction: str) -> Variable:
    count, zero = min(inputs[-1].constant or 0, _HALF), constant(0, _HALF)
    if direction == "r":
        return lanes.each(e, lambda e, half: lanes.window(e, half, zero, count), _HALF, inputs[-2])
    return lanes.each(e, lambda e, half: lanes.window(e, zero, half, _HALF - count), _HALF, inputs[-2])


def _align(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    offset = inputs[2].constant or 0
    return lanes.each(e, lambda e, high, low: lanes.window(e, low, high, offset), _HALF, *inputs[:2])


def _shuffle(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    order = [(inputs[-1].constant or 0) >> shift & 3 for shift in range(0, 8, 2)]
    picks = {"d": order, "lw": [*order, 4, 5, 6, 7], "hw": [0, 1, 2, 3, *(4 + n for n in order)]}[kind]

    def shuffled(e: Emitter, half: Variable) -> Variable:
        parts = e.lanes(half, _HALF // len(picks))
        return e.join([parts[pick] for pick in picks])

    return lanes.each(e, shuffled, _HALF, inputs[-2])


def _interleave(e: Emitter, inputs: list[Variable], _: int, side: str, kind: str) -> Variable:
    size = {"ps": 4, "pd": 8}.get(kind) or _SIZES[kind[0]]

    def interleaved(e: Emitter, *halves: Variable) -> Variable:
        sides = [e.lanes(e.slice(half, 8 * (side == "h"), 8), size) for half in halves]
        return e.join([lane for pair in zip(*sides, strict=True) for lane in pair])

    return lanes.each(e, interleaved, _HALF, *inputs[-2:])


def _pack(e: Emitter, inputs: list[Variable], _: int, sign: str, letter: str) -> Variable:
    size = _SIZES[letter]

    def packed(e: Emitter, *halves: Variable) -> Variable:
        wide = [lane for half in halves for lane in e.lanes(half, size)]
        return e.join([lanes.clamped(e, lane, size // 2, signed=sign == "s") for lane in wide])

    return lanes.each(e, packed, min(_HALF, inputs[-1].size), *inputs[-2:])


def _widen(e: Emitter, inputs: list[Variable], size: int, sign: str, old: str, new: str) -> Variable:
    narrow = e.lanes(inputs[-1], _SIZES[old])[: size // _SIZES[new]]
    return e.join([e.resize(lane, _SIZES[new], "SExt" if sign == "s" else "ZExt") for lane in narrow])


def _multiply(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    extension = "ZExt" if "u" in kind else "SExt"

    def product(e: Emitter, *pair: Variable) -> Variable:
        size = 4 if kind.endswith("dq") else 2
        whole = e.op("Mul", *(e.resize(e.slice(lane, 0, size), 2 * size, extension) for lane in pair))
        return whole if size == 4 else e.slice(whole, 2, 2)

    return lanes.each(e, product, 8 if kind.endswith("dq") else 2, *inputs[-2:])


def _multiply_add(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    def total(e: Emitter, *pair: Variable) -> Variable:
        left, right = ([e.resize(lane, 4, "SExt") for lane in e.lanes(side, 2)] for side in pair)
        return e.op("Add", e.op("Mul", left[0], right[0]), e.op("Mul", left[1], right[1]))

    return lanes.each(e, total, 4, *inputs[-2:])


def _differences(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    def distance(e: Emitter, left: Variable, right: Variable) -> Variable:
        gap = e.select(e.op("Less", left, right), e.op("Sub", right, left), e.op("Sub", left, right))
        return e.resize(gap, 8)

    def total(e: Emitter, *pair: Variable) -> Variable:
        rows = zip(*(e.lanes(side, 1) for side in pair), strict=True)
        return lanes.folded(e, lanes.plain("Add"), [distance(e, *row) for row in rows])

    return lanes.each(e, total, 8, *inputs[-2:])


def _broadcast(e: Emitter, inputs: list[Variable], size: int, letter: str) -> Variable:
    return e.join([e.slice(inputs[-1], 0, _SIZES[letter])] * (size // _SIZES[letter]))


def _signs(e: Emitter, inputs: list[Variable], size: int, letter: str) -> Variable:
    signs = [e.resize(e.with_number("SLess", lane, 0), size) for lane in e.lanes(inputs[-1], _real(letter))]
    return lanes.folded(e, lanes.plain("Or"), [e.with_number("Shl", bit, n) for n, bit in enumerate(signs)])


def _blend(e: Emitter, inputs: list[Variable], _: int, letter: str) -> Variable:
    def chosen(e: Emitter, old: Variable, new: Variable, mask: Variable) -> Variable:
        return e.select(e.with_number("SLess", mask, 0), new, old)

    return lanes.each(e, chosen, 1 if letter == "b" else _real(letter), *inputs)


def _round(e: Emitter, inputs: list[Variable], _: int, form: str) -> Variable:
    control = inputs[-1].constant or 0
    mode = constant(floats.NEAREST if control & 4 else control & 3, 1)
    return _over(e, form, lambda e, lane: e.op("FRound", lane, mode), inputs[0], inputs[-2])


def _compare(e: Emitter, inputs: list[Variable], _: int, form: str) -> Variable:
    predicate = inputs[2].constant or 0
    outcomes = _PREDICATES[predicate & 7] ^ predicate & floats.UNORDERED

    def tested(e: Emitter, left: Variable, right: Variable) -> Variable:
        return lanes.as_mask(e, e.compare_floats(left, right, outcomes), left.size)

    return _over(e, form, tested, inputs[0], *inputs[:2])


def _extreme(e: Emitter, inputs: list[Variable], _: int, kind: str, form: str) -> Variable:
    def chosen(e: Emitter, left: Variable, right: Variable) -> Variable:
        return e.select(
            e.compare_floats(left, right, floats.LESS if kind == "min" else floats.GREATER), left, right
        )

    return _over(e, form, chosen, inputs[-2], *inputs[-2:])


def _root(e: Emitter, inputs: list[Variable], _: int, form: str) -> Variable:
    return _over(e, form, lanes.plain("FSqrt"), inputs[0], inputs[-1])


def _fused(
    e: Emitter, inputs: list[Variable], _: int, negated: str, kind: str, order: str, form: str
) -> Variable:
    def total(e: Emitter, left: Variable, right: Variable, addend: Variable) -> Variable:
        left = e.op("FNeg", left) if negated else left
        return e.op("Fma", left, right, e.op("FNeg", addend) if kind == "sub" else addend)

    return _over(e, form, total, inputs[0], *(inputs[int(digit) - 1] for digit in order))


def _from_integers(e: Emitter, inputs: list[Variable], size: int, letter: str) -> Variable:
    whole = e.lanes(inputs[-1], 4)[: size // _real(letter)]
    return e.join([e.op("IntToFloat", lane, size=_real(letter)) for lane in whole])


_MODELS: dict[str, lanes.Lanewise] = {
    rf"p({'|'.join(_INTEGER)})([bwdq])": _integer,
    r"p?(and|andn|or|xor)(?:p[sd])?": _bitwise,
    r"ps(ll|rl|ra)([wdq])": _shift,
    r"ps([lr])ldq": _shift_bytes,
    r"palignr": _align,
    r"pshuf(d|lw|hw)": _shuffle,
    r"p?unpck([lh])(bw|wd|dq|qdq|ps|pd)": _interleave,
    r"pack([su])s([wd])[bw]": _pack,
    r"pmov([sz])x([bwd])([wdq])": _widen,
    r"pmul(u?dq|hu?w)": _multiply,
    r"pmaddwd": _multiply_add,
    r"psadbw": _differences,
    r"pbroadcast([bwdq])": _broadcast,
    r"movmskp([sd])": _signs,
    r"p?blendvp?([bsd])": _blend,
    r"round([ps][sd])": _round,
    r"cmp([ps][sd])": _compare,
    r"(min|max)([ps][sd])": _extreme,
    r"sqrt([ps][sd])": _root,
    r"f(n?)m(add|sub)(132|213|231)([ps][sd])": _fused,
    r"cvtdq2p([sd])": _from_integers,
}


@cache
def vector_model(name: str) -> Model | None:
    """AVX-512's forms, which have masks, stay as they are named."""
    for pattern, model in _MODELS.items():
        if found := re.fullmatch(rf"v?{pattern}(?:_avx2?|_fma)?", name):
            return partial(_apply, model, found.groups())
    return None


def _apply(
    model: lanes.Lanewise, groups: tuple[str, ...], e: Emitter, inputs: list[Variable], size: int
) -> Variable:
    return e.resize(model(e, inputs, size, *groups), size)
