"""The sizes that every reader of lifted code relies on."""

from binloupe.ir import floats
from binloupe.ir.evaluate import GIVE_FLOATS, SHIFTS, TAKE_FLOATS, TESTS

_ANY_SIZES = ("Load", "Store", "Opaque", "Intrinsic", "Popcount", "Clz", "Ctz")
_CONVERSIONS = ("FConvert", "IntToFloat", "UIntToFloat", "FloatToInt", "FloatToUInt")


def _fits(step):
    op, size, sizes = step.op, step.out.size, [arg.size for arg in step.args]
    if (op in TAKE_FLOATS and sizes[0] not in floats.SIZES) or (
        op in GIVE_FLOATS and size not in floats.SIZES
    ):
        return False
    if op in _ANY_SIZES or op in _CONVERSIONS:
        return True
    if op in TESTS:
        return size == 1 and sizes[0] == sizes[1]
    if op in ("ZExt", "SExt"):
        return sizes[0] <= size
    if op == "Slice":
        return size + step.args[1].constant <= sizes[0]
    if op == "Insert":
        return sizes[1] + step.args[2].constant <= sizes[0] == size
    if op == "Concat":
        return sum(sizes) == size
    return set(sizes[:1] if op in (*SHIFTS, "FRound") else sizes[op == "Select" :]) == {size}


def check_steps(pieces):
    for step in (step for piece in pieces for step in piece.steps):
        assert _fits(step), f"{step.op} {step.out.size} {[arg.size for arg in step.args]} at {step.addr:#x}"
