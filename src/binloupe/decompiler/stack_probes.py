"""Finds loops that lower the stack pointer a page at a time, and says where they leave it."""

from binloupe.decompiler.body import Body
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.evaluate import signed

_SMALLEST_PAGE = 0x400


def without_probes(body: Body, pieces: list[Piece]) -> dict[Piece, Piece]:
    """For each test of such a loop, or before it, a piece that moves the stack pointer at once."""
    sp = body.context.registers.stack_pointer
    stand_ins = {}
    for piece in pieces:
        if piece.ending != "branch" or not (
            limit := _compared_with(piece, sp, body.context.registers.general)
        ):
            continue
        following = body.successors(piece)
        probing = [successor for successor in following if _lowers(successor, sp) and _loops(body, successor)]
        if not probing and _lowers(piece, sp):
            probing = [successor for successor in following if piece in body.successors(successor)]
        if len(probing) == 1:
            steps = [] if _lowers(piece, sp) and _loops(body, piece) else piece.steps
            onward = next(successor for successor in following if successor is not probing[0])
            move = Step("Copy", sp, (limit,), piece.last)
            stand_ins[piece] = Piece(piece.addr, [*steps, move], piece.last, targets=[onward])
    return stand_ins


def _lowers(piece: Piece, sp: Variable) -> bool:
    amounts = (
        signed(arg.constant, arg.size)
        for step in piece.steps
        if sp in step.args
        for arg in step.args
        if arg.constant
    )
    is_quiet = piece.ending != "call" and sum(step.op == "Store" for step in piece.steps) <= 1
    return (
        is_quiet
        and any(step.out is sp for step in piece.steps)
        and any(abs(n) >= _SMALLEST_PAGE for n in amounts)
    )


def _loops(body: Body, piece: Piece) -> bool:
    return any(
        piece is successor or piece in body.successors(successor) for successor in body.successors(piece)
    )


def _compared_with(piece: Piece, sp: Variable, general: list[Variable]) -> Variable | None:
    """The register that the last instruction to set the branch's flags compares the stack pointer with."""
    addr = next((step.addr for step in reversed(piece.steps) if sp in step.args), None)
    steps = [step for step in piece.steps if step.addr == addr]
    if not steps or any(step.op in ("Load", "Store") or step.out in general for step in steps):
        return None
    return next((arg for step in steps for arg in step.args if arg in general and arg is not sp), None)
