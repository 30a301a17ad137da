"""Joins catch blocks to the calls whose exceptions they take: `if (__threw())` follows each such call."""

from binloupe.decompiler.context import Context
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.graph import in_order
from binloupe.model.index import Block, Exit, RefKind

THREW, EXCEPTION, SELECTOR = "threw", "exception", "catch_number"
_LONGEST_TERMINATING = 3
_UNWINDING = ("Unwind_", "cxa_", "terminate", "stack_chk_fail", "panic_in_cleanup", "panic_cannot_unwind")


class Catching:
    def __init__(self, context: Context, blocks: dict[int, Block]) -> None:
        self._context, self._blocks = context, blocks
        pads = context.program.landing_pads
        self._pads = {start: pads[start] for start in blocks if start in pads} if pads else {}
        self._runs = [
            (start, end, pad)
            for pad, runs in self._pads.items()
            for start, end in runs
            if not _terminates(blocks[pad])
        ]
        self._entries: dict[int, Piece] = {}

    def join(self, call: Piece) -> None:
        pad = next((pad for start, end, pad in self._runs if start <= call.last < end), None)
        if pad is None or call.is_tail or self._pushes(call):
            return
        entry = self._entry(pad)
        if call.targets:
            threw = Variable(1)
            steps = [Step("Intrinsic", threw, (), call.last, THREW)]
            steps.append(Step("Ne", Variable(1), (threw, Variable(1, 0)), call.last))
            entry = Piece(call.last, steps, call.last, "branch", steps[-1].out, [entry, *call.targets])
        call.targets = [entry]

    def _pushes(self, call: Piece) -> bool:
        """The unwinder takes pushed arguments off the stack, by a count that the index does not keep."""
        context, sp = self._context, self._context.registers.stack_pointer
        moves = {step.addr for step in call.steps if step.out is sp} - {call.last}
        pushes = {step.addr for step in call.steps if step.op == "Store"} & moves
        # A prologue saves registers before it makes room, and arguments are pushed after that.
        is_after_room = bool(pushes) and min(moves - pushes, default=call.last) < max(pushes)
        return not context.integers or (is_after_room and context.processor.return_address > 0)

    def _entry(self, pad: int) -> Piece:
        if pad not in self._entries:
            # Where one register is all that a result takes, the second is that of the second argument.
            context = self._context
            cells = [
                *context.registers.cells(context.convention.exception),
                *context.results,
                context.integers[1],
            ]
            steps = [
                Step("Opaque", cell, (), pad, name)
                for cell, name in zip(cells, (EXCEPTION, SELECTOR), strict=False)
            ]
            self._entries[pad] = Piece(pad, steps, pad, targets=[pad])
        return self._entries[pad]

    def harmless(self, heads: set[int], shown: set[int]) -> set[int]:
        """Those pads that only clean up, by calling what the code that is shown calls too."""
        pads = [
            pad
            for pad in heads
            if pad in self._pads and (not self._pads[pad] or _terminates(self._blocks[pad]))
        ]
        known = {target for start in shown for target in self._called(start, RefKind.JUMP)} if pads else set()

        def following(start: int) -> list[int]:
            return [s for s in self._blocks[start].successors if s in self._blocks and s not in shown]

        return {
            pad
            for pad in pads
            if all(
                target in known or any(word in self._context.callee(target).name for word in _UNWINDING)
                for start in in_order(pad, following)
                for target in self._called(start)
            )
        }

    def _called(self, start: int, also: RefKind = RefKind.CALL) -> list[int]:
        references = self._context.program.references_from(start, self._blocks[start].end)
        return [target for _, target, kind, _ in references if kind in (RefKind.CALL, also)]


def _terminates(pad: Block) -> bool:
    """What ends the program if a `noexcept` function throws."""
    return pad.exit == Exit.STOP and pad.instructions <= _LONGEST_TERMINATING
