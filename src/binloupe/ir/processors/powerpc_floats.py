"""PowerPC's floating point, and the vector instructions that compilers use for plain C.

A `float` is held as a `double`. SLEIGH buries each operation under the status bits, and has few of the vectors.
"""

from binloupe.arch.powerpc import CONDITION_BITS
from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import signed

_ARITHMETIC = {18: "FDiv", 20: "FSub", 21: "FAdd", 25: "FMul"}
_SIGNS = {72: (), 40: ("FNeg",), 264: ("FAbs",), 136: ("FAbs", "FNeg")}
_ROUNDINGS = {392: floats.AWAY, 424: floats.TRUNCATE, 456: floats.CEILING, 488: floats.FLOOR}
_TO_INTEGERS = {
    14: ("FloatToInt", 4),
    142: ("FloatToUInt", 4),
    814: ("FloatToInt", 8),
    942: ("FloatToUInt", 8),
}
_FROM_INTEGERS = {846: "IntToFloat", 974: "UIntToFloat"}
_BITWISE = {
    130: "And",
    138: "AndNot",
    146: "Or",
    154: "Xor",
    162: "NotOr",
    170: "OrNot",
    178: "NotAnd",
    186: "NotXor",
}
_VECTOR_BITWISE = {1028: "And", 1092: "AndNot", 1156: "Or", 1220: "Xor", 1284: "NotOr"}
_VECTOR_SUMS = {64 * n + base: (op, 1 << n) for n in range(4) for base, op in ((0, "Add"), (1024, "Sub"))}
_SCALARS = {32: "FAdd", 40: "FSub", 48: "FMul", 56: "FDiv"}
_SCALAR_SIGNS = {345: ("FAbs",), 377: ("FNeg",), 361: ("FAbs", "FNeg")}
_SCALAR_TO_INTEGERS = {88: 14, 72: 142, 344: 814, 328: 942}


def indexed(e: Emitter, word: int) -> Variable:
    base, index = word >> 16 & 31, e.get(f"r{word >> 11 & 31}")
    return e.op("Add", e.get(f"r{base}"), index) if base else index


def sets_field_six(word: int) -> bool:
    """Whether it is a comparison of vectors with a dot."""
    return bool(word & 0x400) and (word & 0x3E == 6 if word >> 26 == 4 else word >> 3 & 0x47 == 0x43)


def emit(e: Emitter, word: int, is_big_endian: bool) -> bool:
    opcode = word >> 26
    if opcode in (59, 63):
        return not word & 1 and _scalar(e, word, 4 if opcode == 59 else 8)
    if opcode == 31:
        return _transfer(e, word, is_big_endian)
    return _vsx(e, word) if opcode == 60 else opcode == 4 and _altivec(e, word)


def _applied(e: Emitter, ops: tuple[str, ...], value: Variable) -> Variable:
    for op in ops:
        value = e.op(op, value)
    return value


def _rounded(e: Emitter, value: Variable, size: int) -> Variable:
    return e.op("FConvert", e.op("FConvert", value, size=4), size=8) if size == 4 else value


def _to_integer(e: Emitter, value: Variable, kind: int, *, truncates: bool) -> Variable:
    op, size = _TO_INTEGERS[kind]
    whole = value if truncates else e.op("FRound", value, constant(floats.NEAREST, 1))
    return e.resize(e.op(op, whole, size=size), 8, "SExt" if op == "FloatToInt" else "ZExt")


def _compare(e: Emitter, field: int, left: Variable, right: Variable) -> None:
    outcomes = floats.LESS, floats.GREATER, floats.EQUAL, floats.UNORDERED
    for name, outcome in zip(CONDITION_BITS[4 * field :], outcomes, strict=False):
        e.put(name, e.compare_floats(left, right, outcome))


def _fused(
    e: Emitter, left: Variable, right: Variable, addend: Variable, subtracts: int, negates: int
) -> Variable:
    value = e.op("Fma", left, right, e.op("FNeg", addend) if subtracts else addend)
    return e.op("FNeg", value) if negates else value


def _scalar(e: Emitter, word: int, size: int) -> bool:
    short, extended = word >> 1 & 31, word >> 1 & 0x3FF

    def operand(shift: int, size: int = 8) -> Variable:
        value = e.get(f"f{word >> shift & 31}")
        return e.op("FConvert", value, size=4) if size == 4 else value

    if short in _ARITHMETIC:
        value = e.op(_ARITHMETIC[short], operand(16, size), operand(6 if short == 25 else 11, size))
    elif short >= 28:
        value = _fused(e, operand(16, size), operand(6, size), operand(11, size), not short & 1, short & 2)
    elif short == 22:
        value = e.op("FSqrt", operand(11, size))
    elif extended in _FROM_INTEGERS:
        value = e.op(_FROM_INTEGERS[extended], operand(11), size=size)
    elif size == 4:
        return False
    elif short == 23:
        is_first = e.compare_floats(operand(16), constant(0, 8), floats.GREATER | floats.EQUAL)
        value = e.select(is_first, operand(6), operand(11))
    elif extended in (0, 32):
        _compare(e, word >> 23 & 7, operand(16), operand(11))
        return True
    elif extended in _SIGNS:
        value = _applied(e, _SIGNS[extended], operand(11))
    elif extended == 12:
        value = operand(11, 4)
    elif extended in _ROUNDINGS:
        value = e.op("FRound", operand(11), constant(_ROUNDINGS[extended], 1))
    elif extended & ~1 in _TO_INTEGERS:
        value = _to_integer(e, operand(11), extended & ~1, truncates=bool(extended & 1))
    elif extended == 8:
        value = _with_sign(e, operand(11), operand(16))
    elif extended == 583:
        value = e.op("Intrinsic", size=8, name="read_fpscr")
    elif extended in (711, 38, 70, 134):
        e.effect("Intrinsic", operand(11) if extended == 711 else constant(word, 4), name="write_fpscr")
        return True
    else:
        return False
    e.put(f"f{word >> 21 & 31}", e.op("FConvert", value, size=8) if value.size == 4 else value)
    return True


def _with_sign(e: Emitter, value: Variable, sign: Variable) -> Variable:
    top = floats.sign(8)
    return e.op("Or", e.with_number("And", value, top - 1), e.with_number("And", sign, top))


def _half(e: Emitter, number: int, position: int = 0) -> tuple[str, int, int]:
    """The first is the high one, which is the floating-point register."""
    return "register", e.registers.spans[f"vs{number}"][0] + 8 * (1 - position), 8


def _halves(e: Emitter, number: int) -> list[Variable]:
    return [e.held(e.read(_half(e, number, position))) for position in (0, 1)]


def _give(e: Emitter, number: int, halves: list[Variable]) -> None:
    for position, value in enumerate(halves):
        e.write(_half(e, number, position), value)


def _transfer(e: Emitter, word: int, is_big_endian: bool) -> bool:
    extended, vector, general = word >> 1 & 0x3FF, word >> 21 & 31 | (word & 1) << 5, f"r{word >> 16 & 31}"
    if extended in (51, 115) and e.word == 8:
        value = _halves(e, vector)[0]
        e.put(general, value if extended == 51 else e.resize(e.resize(value, 4), 8))
    elif extended in (179, 211, 243) and e.word == 8:
        value = e.resize(e.get(general), 8 if extended == 179 else 4)
        _give(e, vector, [e.resize(value, 8, "SExt" if extended == 211 else "ZExt")])
    elif extended in (855, 887, 76, 12, 588, 332, 524):
        value = e.op("Load", indexed(e, word), size=8 if extended in (588, 332) else 4)
        value = (
            e.op("FConvert", value, size=8)
            if extended == 524
            else e.resize(value, 8, "SExt" if extended in (855, 76) else "ZExt")
        )
        _give(e, vector, [value] * (1 + (extended == 332)))
    elif extended in (983, 140, 716, 652):
        value = _halves(e, vector)[0]
        value = (
            e.op("FConvert", value, size=4)
            if extended == 652
            else e.resize(value, 8 if extended == 716 else 4)
        )
        e.effect("Store", indexed(e, word), value)
    elif extended in (844, 972, 103, 231) or (extended in (780, 908) and is_big_endian):
        place, is_aligned = indexed(e, word), extended in (103, 231)
        vector, place = (vector | 32, e.with_number("And", place, -16)) if is_aligned else (vector, place)
        places = [place, e.with_number("Add", place, 8)][:: -1 if is_aligned and not is_big_endian else 1]
        if extended in (844, 103, 780):
            _give(e, vector, [e.op("Load", each, size=8) for each in places])
        else:
            for each, value in zip(places, _halves(e, vector), strict=True):
                e.effect("Store", each, value)
    else:
        return False
    return True


def _bitwise(e: Emitter, name: str, result: int, first: int, second: int) -> None:
    op = name.removeprefix("Not").removesuffix("Not")
    halves = []
    for left, right in zip(_halves(e, first), _halves(e, second), strict=True):
        if first == second and not name.endswith("Not"):
            value = constant(0, 8) if op == "Xor" else left
        else:
            value = e.op(op, left, e.op("Not", right) if name.endswith("Not") else right)
        halves.append(e.op("Not", value) if name.startswith("Not") else value)
    _give(e, result, halves)


def _vsx(e: Emitter, word: int) -> bool:
    result, first, second = (
        word >> 21 & 31 | (word & 1) << 5,
        word >> 16 & 31 | (word & 4) << 3,
        word >> 11 & 31 | (word & 2) << 4,
    )
    short, extended = word >> 3 & 0xFF, word >> 2 & 0x1FF
    left, right = _halves(e, first), _halves(e, second)
    if short in _BITWISE:
        _bitwise(e, _BITWISE[short], result, first, second)
    elif short & 0x9F == 10:
        _give(e, result, [left[short >> 6 & 1], right[short >> 5 & 1]])
    elif short in _SCALARS or short + 32 in _SCALARS:
        _give(e, result, [_rounded(e, e.op(_SCALARS[short | 32], left[0], right[0]), 8 if short & 32 else 4)])
    elif short & 0x67 == 0x21:
        held = _halves(e, result)[0]
        factor, addend = (held, right[0]) if short & 8 else (right[0], held)
        _give(e, result, [_fused(e, left[0], factor, addend, short & 16, short & 128)])
    elif short in (35, 43):
        _compare(e, word >> 23 & 7, left[0], right[0])
    elif short == 176:
        _give(e, result, [_with_sign(e, right[0], left[0])])
    elif extended in _SCALAR_SIGNS:
        _give(e, result, [_applied(e, _SCALAR_SIGNS[extended], right[0])])
    elif extended in _SCALAR_TO_INTEGERS:
        _give(e, result, [_to_integer(e, right[0], _SCALAR_TO_INTEGERS[extended], truncates=True)])
    elif extended in (376, 360):
        _give(e, result, [e.op("IntToFloat" if extended == 376 else "UIntToFloat", right[0])])
    elif extended == 281:
        _give(e, result, [_rounded(e, right[0], 4)])
    elif extended == 267:
        _give(e, result, [e.join([e.op("FConvert", right[0], size=4)] * 2)])
    elif extended == 331:
        _give(e, result, [e.op("FConvert", e.slice(right[0], 4, 4), size=8)])
    else:
        return False
    return True


def _altivec(e: Emitter, word: int) -> bool:
    extended, (result, first, second) = word & 0x7FF, (word >> shift & 31 | 32 for shift in (21, 16, 11))
    if extended in _VECTOR_BITWISE:
        _bitwise(e, _VECTOR_BITWISE[extended], result, first, second)
    elif extended in _VECTOR_SUMS:
        op, size = _VECTOR_SUMS[extended]
        pairs = zip(_halves(e, first), _halves(e, second), strict=True)
        lanes = (zip(e.lanes(left, size), e.lanes(right, size), strict=True) for left, right in pairs)
        _give(e, result, [e.join([e.op(op, *pair) for pair in half]) for half in lanes])
    elif extended in (780, 844, 908):
        size = 1 << (extended - 780) // 64
        lane = constant(signed(first << 3 & 0xFF, 1) >> 3, size).constant or 0
        _give(e, result, [constant(sum(lane << 8 * at for at in range(0, 8, size)), 8)] * 2)
    else:
        return False
    return True
