"""Thumb-1 has no instruction for a switch, so gcc calls a helper that returns to the case."""

from binloupe.decompiler.context import Context
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.emitter import constant
from binloupe.library.helpers import switch_helper
from binloupe.model.index import Block


def jump_as_helper_does(context: Context, piece: Piece, block: Block) -> bool:
    """Puts the look-up in the place of the call, if that is to such a helper."""
    word, callee = context.word, piece.operand.constant or 0
    if (form := switch_helper(context.program.memory.read(callee & ~1, 24))) is None:
        return False

    def step(op: str, *args: Variable | int, size: int = word) -> Variable:
        operands = tuple(constant(arg, word) if isinstance(arg, int) else arg for arg in args)
        piece.steps.append(Step(op, out := Variable(size), operands, piece.last))
        return out

    table = form.table_after(block.end)
    entry = step("Load", step("Add", step("Mul", context.integers[0], form.size), table), size=form.size)
    if form.size < word:
        entry = step("SExt" if form.signed else "ZExt", entry)
    piece.operand = step("Add", step("Mul", entry, form.factor), table)
    return True
