"""Makes `alloca` give the memory that the program uses, which lies above the room kept for outgoing arguments."""

from binloupe.decompiler.work import Work
from binloupe.ir.values import Value, split


def shift_allocations(work: Work) -> None:
    b, uses = work.builder, work.function.uses
    for block in work.function.blocks:
        for position, effect in enumerate(block.effects):
            if effect.op == "Alloca" and (room := _room(effect, uses)) > 0:
                b.addr = effect.addr
                piece, step, offset, _ = effect.about
                block.effects[position] = b.pinned(
                    "Alloca", effect.size, effect.args, (piece, step, offset, room)
                )
                effect.forward = b.with_number("Add", block.effects[position], -room)
    if any(value.op == "Alloca" and value.forward for value in uses):
        work.function.rewrite()


def _room(allocation: Value, uses: dict[Value, int]) -> int:
    offsets = []
    for user in uses:
        for arg in user.args:
            base, offset = split(arg)
            if base is allocation and split(user)[0] is not allocation:
                is_rounded = user.op == "And" and user.args[1].op == "Const"
                offsets.append(offset - (-user.args[1].number & 0xFFF) + 1 if is_rounded else offset)
    return min(offsets, default=0)
