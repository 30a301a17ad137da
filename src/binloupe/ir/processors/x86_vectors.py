"""Models of the SSE and AVX instructions that SLEIGH only names or has wrong.

Each takes the operands that its instruction reads, and the size of the result.
"""

import re
from functools import cache, partial
from itertools import cycle

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes
from binloupe.ir.processors.x86_shuffles import HALF, SHUFFLES, SIZES, real_size
from binloupe.ir.semantics import Model

_INTEGER = {
    "add": lanes.plain("Add"), "sub": lanes.plain("Sub"), "mull": lanes.plain("Mul"), "cmpeq": lanes.testing("Eq"),
    "cmpgt": lanes.swapped(lanes.testing("SLess")), "minu": lanes.choosing("Less"), "mins": lanes.choosing("SLess"),
    "maxu": lanes.greatest("Less"), "maxs": lanes.greatest("SLess"),
    "adds": lanes.saturating("Add", signed=True), "addus": lanes.saturating("Add", signed=False),
    "subs": lanes.saturating("Sub", signed=True), "subus": lanes.saturating("Sub", signed=False),
    "avg": lambda e, left, right: lanes.halved(e, "Add", left, right, False, rounds=True),
    "sign": lambda e, value, sign: e.select(
        e.with_number("SLess", sign, 0), e.op("Neg", value), e.select(e.with_number("Eq", sign, 0), sign, value)
    ),
}  # fmt: skip
_BITWISE = {
    "and": lanes.plain("And"), "or": lanes.plain("Or"), "xor": lanes.plain("Xor"),
    "andn": lambda e, left, right: e.op("And", e.op("Not", left), right),
}  # fmt: skip
_SHIFTS = {"ll": "Shl", "rl": "Shr", "ra": "Sar"}
_PREDICATES = (
    floats.EQUAL, floats.LESS, floats.LESS | floats.EQUAL, floats.UNORDERED,
    15 - floats.EQUAL, 15 - floats.LESS, floats.GREATER | floats.UNORDERED, 15 - floats.UNORDERED,
)  # fmt: skip


def _over(e: Emitter, form: str, compute: lanes.Lanewise, rest: Variable, *operands: Variable) -> Variable:
    """`form` is `ps`, `pd`, `ss` or `sd`. A scalar operation takes its other lanes from `rest`."""
    size = real_size(form[1])
    if form[0] == "p":
        return lanes.each(e, compute, size, *operands)
    return e.op(
        "Insert", rest, compute(e, *(e.slice(operand, 0, size) for operand in operands)), constant(0, 1)
    )


def _integer(e: Emitter, inputs: list[Variable], _: int, kind: str, letter: str) -> Variable:
    return lanes.each(e, _INTEGER[kind], SIZES[letter], *inputs[-2:])


def _bitwise(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    return lanes.each(e, _BITWISE[kind], 8, *inputs[-2:])


def _shift(e: Emitter, inputs: list[Variable], _: int, kind: str, letter: str) -> Variable:
    count, op = e.resize(inputs[-1], 8), _SHIFTS[kind]
    return lanes.each(e, lambda e, lane: e.op(op, lane, count), SIZES[letter], inputs[-2])


def _pack(e: Emitter, inputs: list[Variable], _: int, sign: str, letter: str) -> Variable:
    size = SIZES[letter]

    def packed(e: Emitter, *halves: Variable) -> Variable:
        wide = [lane for half in halves for lane in e.lanes(half, size)]
        return e.join([lanes.clamped(e, lane, size // 2, signed=sign == "s") for lane in wide])

    return lanes.each(e, packed, min(HALF, inputs[-1].size), *inputs[-2:])


def _widen(e: Emitter, inputs: list[Variable], size: int, sign: str, old: str, new: str) -> Variable:
    narrow = e.lanes(inputs[-1], SIZES[old])[: size // SIZES[new]]
    return e.join([e.resize(lane, SIZES[new], "SExt" if sign == "s" else "ZExt") for lane in narrow])


def _multiply(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    extension = "ZExt" if "u" in kind else "SExt"

    def product(e: Emitter, *pair: Variable) -> Variable:
        size = 4 if kind.endswith("dq") else 2
        whole = e.op("Mul", *(e.resize(e.slice(lane, 0, size), 2 * size, extension) for lane in pair))
        return whole if size == 4 else e.slice(whole, 2, 2)

    return lanes.each(e, product, 8 if kind.endswith("dq") else 2, *inputs[-2:])


def _multiply_add(e: Emitter, inputs: list[Variable], _: int, kind: str) -> Variable:
    size, extensions = (2, ("SExt", "SExt")) if kind == "wd" else (1, ("ZExt", "SExt"))

    def total(e: Emitter, *pair: Variable) -> Variable:
        left, right = (
            [e.resize(lane, 4, extension) for lane in e.lanes(side, size)]
            for side, extension in zip(pair, extensions, strict=True)
        )
        found = e.op("Add", e.op("Mul", left[0], right[0]), e.op("Mul", left[1], right[1]))
        return found if size == 2 else lanes.clamped(e, found, 2, signed=True)

    return lanes.each(e, total, 2 * size, *inputs[-2:])


def _multiply_rounded(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    def product(e: Emitter, *pair: Variable) -> Variable:
        whole = e.op("Mul", *(e.resize(lane, 4, "SExt") for lane in pair))
        return e.slice(e.with_number("Shr", e.with_number("Add", whole, 1 << 14), 15), 0, 2)

    return lanes.each(e, product, 2, *inputs[-2:])


def _horizontal(e: Emitter, inputs: list[Variable], _: int, kind: str, form: str) -> Variable:
    is_real = form[0] == "p"
    compute = lanes.plain(f"F{kind.title()}") if is_real else _INTEGER[kind + form[:-1]]
    size = real_size(form[1]) if is_real else SIZES[form[-1]]
    return lanes.each(
        e,
        lambda e, *halves: lanes.pairwise(e, compute, size, *halves),
        min(HALF, inputs[-1].size),
        *inputs[-2:],
    )


def _least(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    keyed = [e.join([constant(at, 2), lane]) for at, lane in enumerate(e.lanes(inputs[-1], 2))]
    return e.with_number("Rol", lanes.folded(e, lanes.choosing("Less"), keyed), 16)


def _arithmetic(e: Emitter, inputs: list[Variable], _: int, kind: str, form: str) -> Variable:
    return _over(e, form, lanes.plain(f"F{kind.title()}"), inputs[0], *inputs)


def _alternating(e: Emitter, inputs: list[Variable], _: int, letter: str) -> Variable:
    rows = zip(*(e.lanes(side, real_size(letter)) for side in inputs), strict=True)
    return e.join([e.op("FAdd" if at % 2 else "FSub", *row) for at, row in enumerate(rows)])


def _converted(e: Emitter, inputs: list[Variable], size: int, old: str, new: str) -> Variable:
    before, after = ({"h": 2, "s": 4, "d": 8}[letter] for letter in (old, new))
    return e.join(
        [e.op("FConvert", lane, size=after) for lane in e.lanes(inputs[-1], before)[: size // after]]
    )


def _to_integers(e: Emitter, inputs: list[Variable], size: int, truncates: str, form: str) -> Variable:
    def whole(lane: Variable) -> Variable:
        lane = lane if truncates else e.op("FRound", lane, constant(floats.NEAREST, 1))
        return e.op("FloatToInt", lane, size=4 if form[0] == "p" else size)

    reals = e.lanes(inputs[-1], real_size(form[1]))
    return e.join([*map(whole, reals if form[0] == "p" else reals[:1])])


def _differences(e: Emitter, inputs: list[Variable], _: int) -> Variable:
    def total(e: Emitter, *pair: Variable) -> Variable:
        rows = zip(*(e.lanes(side, 1) for side in pair), strict=True)
        return lanes.folded(e, lanes.plain("Add"), [e.resize(lanes.distance(e, *row), 8) for row in rows])

    return lanes.each(e, total, 8, *inputs[-2:])


def _signs(e: Emitter, inputs: list[Variable], size: int, letter: str) -> Variable:
    signs = [
        e.resize(e.with_number("SLess", lane, 0), size) for lane in e.lanes(inputs[-1], real_size(letter))
    ]
    return lanes.folded(e, lanes.plain("Or"), [e.with_number("Shl", bit, n) for n, bit in enumerate(signs)])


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
    # With two kinds, the last is for the even lanes.
    kinds = cycle([kind[-3:], kind[:3]])

    def total(e: Emitter, left: Variable, right: Variable, addend: Variable) -> Variable:
        left = e.op("FNeg", left) if negated else left
        return e.op("Fma", left, right, e.op("FNeg", addend) if next(kinds) == "sub" else addend)

    return _over(e, form, total, inputs[0], *(inputs[int(digit) - 1] for digit in order))


def _from_integers(e: Emitter, inputs: list[Variable], size: int, letter: str) -> Variable:
    whole = e.lanes(inputs[-1], 4)[: size // real_size(letter)]
    return e.join([e.op("IntToFloat", lane, size=real_size(letter)) for lane in whole])


_MODELS: dict[str, lanes.Lanewise] = {
    **SHUFFLES,
    rf"p({'|'.join(_INTEGER)})([bwdq])": _integer,
    r"p?(and|andn|or|xor)(?:p[sd])?": _bitwise,
    r"ps(ll|rl|ra)([wdq])": _shift,
    r"pack([su])s([wd])[bw]": _pack,
    r"pmov([sz])x([bwd])([wdq])": _widen,
    r"pmul(u?dq|hu?w)": _multiply,
    r"pmadd(wd|ubsw)": _multiply_add,
    r"pmulhrsw": _multiply_rounded,
    r"pabs([bwd])": lambda e, inputs, _, letter: lanes.each(e, lanes.absolute, SIZES[letter], inputs[-1]),
    r"ps(ll|rl|ra)v([dq])": lambda e, inputs, _, kind, letter: lanes.each(
        e, lanes.plain(_SHIFTS[kind]), SIZES[letter], *inputs
    ),
    r"p?h(add|sub)(w|d|sw|p[sd])": _horizontal,
    r"phminposuw": _least,
    r"(add|sub|mul|div)([ps][sd])": _arithmetic,
    r"addsubp([sd])": _alternating,
    r"cvtp([hsd])2p([sd])": _converted,
    r"cvt(t?)([ps][sd])2(?:dq|si)": _to_integers,
    r"psadbw": _differences,
    r"movmskp([sd])": _signs,
    r"round([ps][sd])": _round,
    r"cmp([ps][sd])": _compare,
    r"(min|max)([ps][sd])": _extreme,
    r"sqrt([ps][sd])": _root,
    r"f(n?)m(add|sub|addsub|subadd)(132|213|231)([ps][sd])": _fused,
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
