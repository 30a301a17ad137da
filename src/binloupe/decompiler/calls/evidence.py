"""What the way in which a register was last set says about whether it is meant for a callee or a caller."""

from enum import IntEnum

from binloupe.decompiler.context import Context
from binloupe.ir.code import Piece, Variable
from binloupe.ir.values import Value


class Setting(IntEnum):
    LOST = 0
    """A call, or a pop that only clears the stack, came last."""
    ENTRY = 1
    USED = 2
    """It was set, and has served something else since."""
    FRESH = 3
    """It was set, and nothing has read it."""


def settings_in(context: Context, piece: Piece) -> dict[Variable, Setting]:
    """For each register that the piece sets or reads."""
    general, sp = context.registers.general, context.registers.stack_pointer
    instructions: dict[int, list[Variable]] = {}
    for step in piece.steps:
        if step.out in general or (step.op == "Load" and step.args[0] is sp):
            instructions.setdefault(step.addr, []).append(step.out)
    found: dict[Variable, Setting] = {}
    read = {piece.operand: piece.last + 1}
    for position in range(len(piece.steps) - 1, -1, -1):
        step = piece.steps[position]
        if (out := step.out).name and out not in found:
            outputs = {cell for cell in instructions.get(step.addr, ()) if cell.name}
            is_read = read.get(out, 0) > step.addr or (
                step.op in ("ZExt", "Insert") and read.get(step.args[step.op == "Insert"], 0) > step.addr
            )
            if sp in outputs and out is not sp and not _follows_push(piece, position, sp):
                found[out] = Setting.LOST
            else:
                found[out] = Setting.USED if is_read or len(outputs - {sp}) > 1 else Setting.FRESH
        for arg in step.args[step.op == "Insert" :]:
            read.setdefault(arg, step.addr)
    return {cell: Setting.ENTRY for cell in read if cell.name} | found


def _follows_push(piece: Piece, position: int, sp: Variable) -> bool:
    """`push 5; pop eax` is a short way to set a register."""
    earlier = (step for step in piece.steps[position::-1] if step.addr != piece.steps[position].addr)
    return next((step.op == "Store" and step.args[0] is sp for step in earlier if sp in step.args), False)


class Evidence:
    def __init__(self, context: Context, predecessors: dict[Piece, list[Piece]]) -> None:
        self._context, self._predecessors = context, predecessors
        self._settings: dict[Piece, dict[Variable, Setting]] = {}

    def paths(self, piece: Piece, cell: Variable, *, past_branches: bool) -> set[Setting]:
        """How a register was last set, on each way to a piece's ending.

        Unless `past_branches`, one that was set before a branch may be meant for the other side.
        """
        found, seen, waiting = set[Setting](), set(), [(piece, False)]
        while waiting:
            current, is_used = waiting.pop()
            if current not in self._settings:
                self._settings[current] = settings_in(self._context, current)
            setting = self._settings[current].get(cell)
            if setting is not None and setting != Setting.ENTRY:
                found.add(Setting.USED if is_used and setting == Setting.FRESH else setting)
                continue
            if not self._predecessors[current]:
                found.add(Setting.ENTRY)
            for source in self._predecessors[current]:
                if source.ending == "call":
                    found.add(Setting.LOST)
                    continue
                state = (
                    source,
                    is_used or setting is not None or (len(source.targets) > 1 and not past_branches),
                )
                if state not in seen:
                    seen.add(state)
                    waiting.append(state)
        return found


def sources(value: Value) -> tuple[Value, ...]:
    """Where its low bytes come from, if it only hands them on."""
    if value.op == "Concat":
        return value.args[1:]
    if value.op == "Slice":
        return () if value.args[1].number else value.args[:1]
    return value.args if value.op == "Phi" else ()


def leaves(value: Value) -> set[Value]:
    """What may be in a register's low bytes, seen through phis."""
    seen, waiting = {value}, [value]
    while waiting:
        new = [arg for arg in sources(waiting.pop()) if arg not in seen]
        waiting += new
        seen.update(new)
    return {found for found in seen if not sources(found)}
