"""64-bit Arm."""

import re

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes
from binloupe.ir.processors.arm import subtract_with_borrow
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Model, Semantics
from binloupe.ir.sleigh import Instruction

_SIZES = {"b": 1, "h": 2, "s": 4, "d": 8, "q": 16}
_VECTOR = re.compile(r"v(\d+)\.(\d*)([bhsd])(?:\[(\w+)\])?")
_ROUNDING = {"z": floats.TRUNCATE, "m": floats.FLOOR, "p": floats.CEILING, "a": floats.AWAY}
_REDUCERS = {
    "add": lanes.plain("Add"), "umin": lanes.choosing("Less"), "smin": lanes.choosing("SLess"),
    "umax": lanes.greatest("Less"), "smax": lanes.greatest("SLess"), "fadd": lanes.plain("FAdd"),
}  # fmt: skip


def _shift_by_lane(right: str) -> lanes.Lanewise:
    def shifted(e: Emitter, value: Variable, counts: Variable) -> Variable:
        count = e.slice(counts, 0, 1)
        back = e.op(right, value, e.op("Neg", count))
        return e.select(e.with_number("SLess", count, 0), back, e.op("Shl", value, count))

    return shifted


def _fused(negate_product: bool, negate_addend: bool) -> lanes.Lanewise:
    def total(e: Emitter, left: Variable, right: Variable, addend: Variable) -> Variable:
        left = e.op("FNeg", left) if negate_product else left
        return e.op("Fma", left, right, e.op("FNeg", addend) if negate_addend else addend)

    return total


def _extreme(outcome: int, *, skips_nan: bool) -> lanes.Lanewise:
    def chosen(e: Emitter, left: Variable, right: Variable) -> Variable:
        is_odd = e.is_nan(right if skips_nan else left)
        return e.select(e.op("Or", e.compare_floats(left, right, outcome), is_odd), left, right)

    return chosen


_LANEWISE = {
    **{name: compute for name, compute in _REDUCERS.items() if name[0] in "us"},
    "ushl": _shift_by_lane("Shr"), "sshl": _shift_by_lane("Sar"), "cnt": lanes.plain("Popcount"),
    "rbit": lanes.plain("Rbit"), "rev": lanes.plain("Bswap"), "clz": lanes.plain("Clz"),
    "sdiv": lanes.plain("SDiv"), "udiv": lanes.plain("Div"), "fsqrt": lanes.plain("FSqrt"),
    "uqadd": lanes.saturating("Add", signed=False), "uqsub": lanes.saturating("Sub", signed=False),
    "sqadd": lanes.saturating("Add", signed=True), "sqsub": lanes.saturating("Sub", signed=True),
    "cmeq": lanes.testing("Eq"), "cmhi": lanes.swapped(lanes.testing("Less")),
    "cmhs": lanes.swapped(lanes.testing("LessEq")), "cmgt": lanes.swapped(lanes.testing("SLess")),
    "cmge": lanes.swapped(lanes.testing("SLessEq")), "cmlt": lanes.testing("SLess"), "cmle": lanes.testing("SLessEq"),
    "cmtst": lambda e, a, b: lanes.as_mask(e, e.with_number("Ne", e.op("And", a, b), 0), a.size),
    "shl": lanes.plain("Shl"), "ushr": lanes.plain("Shr"), "sshr": lanes.plain("Sar"),
    "fmadd": _fused(False, False), "fmsub": _fused(True, False), "fnmadd": _fused(True, True),
    "fnmsub": _fused(False, True), "fmla": _fused(False, False), "fmls": _fused(True, False),
    "fmaxnm": _extreme(floats.GREATER, skips_nan=True), "fminnm": _extreme(floats.LESS, skips_nan=True),
    "fmax": _extreme(floats.GREATER, skips_nan=False), "fmin": _extreme(floats.LESS, skips_nan=False),
}  # fmt: skip


class _Operands:
    """An instruction's registers, by their text."""

    def __init__(self, e: Emitter, texts: list[str]) -> None:
        self._e, self.texts = e, texts
        self.size, self.lane = self.shape(0)

    def shape(self, position: int) -> tuple[int, int]:
        """The size of the whole, and of a lane."""
        text = self.texts[position]
        if found := _VECTOR.fullmatch(text):
            return int(found[2] or 1) * _SIZES[found[3]], _SIZES[found[3]]
        size = {"w": 4, "x": 8}.get(text[0]) or _SIZES[text[0]]
        return size, size

    def number(self, position: int) -> int:
        return int(self.texts[position].lstrip("#"), 0)

    def __getitem__(self, position: int) -> Variable:
        """A number, or one lane of a vector, is repeated to fill the result's size."""
        e, text = self._e, self.texts[position]
        if text[0] in "#0123456789" or text[1:] == "zr":
            value = constant(0 if text[1:] == "zr" else self.number(position), self.lane)
        elif not (found := _VECTOR.fullmatch(text)):
            return e.get(text)
        elif found[4]:
            value = e.slice(e.get(f"q{found[1]}"), int(found[4], 0) * self.lane, self.lane)
        else:
            return e.slice(e.get(f"q{found[1]}"), 0, self.shape(position)[0])
        return e.join([value] * (self.size // self.lane))

    def give(self, value: Variable) -> None:
        e, text = self._e, self.texts[0]
        if text[0] not in "wx":
            e.put(f"q{text[1:].partition('.')[0]}", e.resize(value, 16))
        elif text[1:] != "zr":
            e.put(text, value)


class Arm64(Semantics):
    SUSPECTS = re.compile(
        rb"""...[\x0e\x0f\x1e\x1f\x2e\x2f\x4e\x4f\x5e\x5f\x6e\x6f\x7e\x7f\x9e]  # vectors and floating point
        | ..[\xc0-\xdf][\x1a\x5a\x9a\xda] | ..[\x00-\x1f][\x7a\xfa]          # division, rev, rbit; sbcs
        | ..[\x80-\xff][\x38\x39\x78\x79\x88] | ...[\x68\x69]                # signed and ordered loads
        """,
        re.VERBOSE | re.DOTALL,
    )
    RELATIVE = re.compile(rb"...[\x10\x30\x50\x70\x90\xb0\xd0\xf0]", re.DOTALL)  # adr, adrp
    IGNORED = frozenset({"Hint_Prefetch", "LORelease", "LOAcquire", "ClearExclusiveLocal"})
    RENAMED = {
        "CallSupervisor": SYSTEM_CALL, "SoftwareBreakpoint": TRAP, "UndefinedInstructionException": TRAP,
        "DataMemoryBarrier": "memory_barrier",
    }  # fmt: skip
    IMPURE = ("Unk", "Sys", "SVE", "Random")

    def correct(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: list[str]) -> bool:
        if not re.match(r"[wxbhsd]\d|[wx]zr|v\d+\.\d+[bhsd]$", operands[0]):
            return False
        found = _Operands(e, operands)
        if mnemonic.startswith("ld"):
            self._load(e, instruction, mnemonic, found)
        elif (
            result := _arithmetic(e, mnemonic, found)
            or _converted(e, mnemonic, found)
            or _across(e, mnemonic, found)
        ):
            found.give(result)
        elif mnemonic in ("bit", "bif", "bsl"):
            self.emit_pcode(e, instruction)
            found.give(found[0])
        else:
            return False
        return True

    def _load(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: _Operands) -> None:
        """SLEIGH has the wrong size, sign or distance in these."""
        ops = instruction.ops
        loads = [position for position, op in enumerate(ops) if op[0] == "LOAD"]
        if mnemonic == "ldar" and operands.texts[0][1:] != "zr":
            ops[loads[0]] = ("LOAD", e.node(operands.texts[0]), *ops[loads[0]][2:])
        elif mnemonic == "ldpsw":
            ops[loads[1] - 1][2][1] = ("const", 4, 8)
        self.emit_pcode(e, instruction)
        if mnemonic.endswith(("sb", "sh")):
            operands.give(e.resize(e.slice(operands[0], 0, _SIZES[mnemonic[-1]]), operands.size, "SExt"))

    def model(self, name: str) -> Model | None:
        if name.startswith("ExclusiveMonitor"):
            return lambda e, inputs, size: constant(name.endswith("Pass"), size)
        return None


def _arithmetic(e: Emitter, mnemonic: str, operands: _Operands) -> Variable | None:
    if mnemonic == "sbcs":
        return subtract_with_borrow(e, operands[1], operands[2], e.get("cy"))
    if mnemonic == "ext":
        return lanes.window(e, operands[1], operands[2], operands.number(3))
    if mnemonic in ("rev16", "rev32", "rev64") and operands.texts[0][0] == "v":
        size = int(mnemonic[3:]) // 8
        return lanes.each(e, lambda e, part: e.join(e.lanes(part, operands.lane)[::-1]), size, operands[1])
    if mnemonic not in _LANEWISE:
        return None
    positions = [*range(1, len(operands.texts)), *[0] * (mnemonic in ("fmla", "fmls"))]
    return lanes.each(e, _LANEWISE[mnemonic], operands.lane, *(operands[position] for position in positions))


def _converted(e: Emitter, mnemonic: str, operands: _Operands) -> Variable | None:
    found = re.fullmatch(r"frint([a-z])|fcvt([a-z])([su])|([su])cvtf", mnemonic)
    if not found:
        return None
    mode = constant(_ROUNDING.get(found[1] or found[2], floats.NEAREST), 1)
    point = operands.number(2) if len(operands.texts) > 2 else 0

    def scaled(value: Variable, exponent: int) -> Variable:
        return e.with_number("FMul", value, floats.rounded((1, exponent), value.size)) if exponent else value

    def convert(e: Emitter, lane: Variable) -> Variable:
        if found[4]:
            return scaled(
                e.op("IntToFloat" if found[4] == "s" else "UIntToFloat", lane, size=operands.lane), -point
            )
        whole = e.op("FRound", scaled(lane, point), mode)
        if found[1]:
            return whole
        return e.op("FloatToInt" if found[3] == "s" else "FloatToUInt", whole, size=operands.lane)

    return lanes.each(e, convert, operands.shape(1)[1], operands[1])


def _across(e: Emitter, mnemonic: str, operands: _Operands) -> Variable | None:
    if mnemonic in ("uaddlv", "saddlv"):
        extension = "ZExt" if mnemonic[0] == "u" else "SExt"
        narrow = e.lanes(operands[1], operands.shape(1)[1])
        return lanes.folded(
            e, _REDUCERS["add"], [e.resize(lane, operands.size, extension) for lane in narrow]
        )
    if not (compute := _REDUCERS.get(mnemonic[:-1])) or mnemonic[-1] not in "vp":
        return None
    if len(operands.texts) == 2:
        return lanes.folded(e, compute, e.lanes(operands[1], operands.lane))
    return lanes.pairwise(e, compute, operands.lane, operands[1], operands[2])


SEMANTICS = Arm64
