"""Lifts bytes to pieces of code."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import cast

from binloupe.arch.record import Processor
from binloupe.ir.code import NOWHERE, Ending, Piece, Step, Variable
from binloupe.ir.emitter import Emitter
from binloupe.ir.semantics import Semantics

_CONTROL = frozenset({"label", "jump", "leave", "call", "system", "indirect", "return", "stop"})
_IMPURE = _CONTROL | {"Load", "Store", "Intrinsic", "Div", "Mod", "SDiv", "SMod"}
_LIFTERS: dict[str, "Lifter"] = {}


class Lifter:
    def __init__(self, processor: Processor, *, flags_cross_calls: bool = False) -> None:
        """Compiled code passes nothing in the flags, so as a rule they are not worked out for a call or a return."""
        self.processor = processor
        module = processor.semantics and importlib.import_module(
            f"binloupe.ir.processors.{processor.semantics}"
        )
        self._semantics: Semantics = module.SEMANTICS(processor) if module else Semantics(processor)
        self._semantics.flags_cross_calls = flags_cross_calls
        self.registers = self._semantics.registers

    def instruction_ends(self, data: bytes, addr: int) -> Iterator[tuple[int, bool]]:
        """The address after each instruction that can be read, and whether what follows can be lifted apart."""
        return self._semantics.instruction_ends(data, addr)

    def lift(self, data: bytes, addr: int, length_at: Callable[[int], int]) -> list[Piece]:
        """Code that is entered only at its start, which is the first piece.

        `addr` has the processor's mode bit. `length_at` is asked about each instruction that SLEIGH cannot read.
        """
        e = Emitter(self.registers, self.processor.word)
        start, done = addr & ~self.processor.mode_bit, 0
        while done < len(data):
            done += self._semantics.emit_all(e, data[done:], addr + done)
            if done < len(data):
                e.begin(start + done)
                self._semantics.emit_unreadable(e)
                done += max(length_at(start + done), 1)
        steps = e.steps
        if any(step.op == "label" for step in steps):
            steps = self._without_short_branches(steps)
        return _pieces(steps, start, start + len(data), e.addr)

    def _without_short_branches(self, steps: list[Step]) -> list[Step]:
        """A branch round steps that set one register, as in a conditional move, becomes a `Select`."""
        uses = Counter(step.name for step in steps if step.op == "jump")
        kept: list[Step] = []
        for step in steps:
            if step.op != "label" or uses[step.name] != 1 or not self._merge(kept, step.name, uses):
                kept.append(step)
        return kept

    def _merge(self, steps: list[Step], label: str, uses: Counter[str]) -> bool:
        taken: list[Step] = []
        at = _last_impure(steps, len(steps))
        skipped = steps[at + 1 :]
        if at > 0 and steps[at].op == "label" and uses[steps[at].name] == 1:
            middle = steps[at - 1]
            if (middle.op, middle.name, middle.args) != ("jump", label, ()):
                return False
            label, taken, end = steps[at].name, skipped, at - 1
            at = _last_impure(steps, end)
            skipped = steps[at + 1 : end]
        if at < 0 or steps[at].op != "jump" or steps[at].name != label or not steps[at].args:
            return False
        written = dict.fromkeys(step.out for step in (*skipped, *taken))
        if sum(cell in written for cell in self.registers.general) > 1:
            return False
        branch, earlier = steps[at], {step.out for step in steps[:at]}
        test = Variable(1)
        steps[at:] = [Step("Copy", test, branch.args, branch.addr)]
        sides = [_renamed(arm, steps) for arm in (taken, skipped)]
        addr = steps[-1].addr
        for out in written:
            if out.name or out in earlier or all(out in side for side in sides):
                steps.append(Step("Select", out, (test, *(side.get(out, out) for side in sides)), addr))
        return True


def _last_impure(steps: list[Step], end: int) -> int:
    return next((at for at in range(end - 1, -1, -1) if steps[at].op in _IMPURE), -1)


def _renamed(arm: list[Step], steps: list[Step]) -> dict[Variable, Variable]:
    """Add the steps with new variables as their outputs, and say which."""
    names: dict[Variable, Variable] = {}
    for step in arm:
        args = tuple(names.get(arg, arg) for arg in step.args)
        names[step.out] = Variable(step.out.size)
        steps.append(Step(step.op, names[step.out], args, step.addr, step.name))
    return names


def _pieces(steps: list[Step], start: int, end: int, last: int) -> list[Piece]:
    pieces = [Piece(start, [], start)]
    labelled: dict[str, Piece] = {}
    for position, step in enumerate(steps):
        piece, op = pieces[-1], step.op
        if op not in _CONTROL:
            piece.steps.append(step)
            continue
        piece.last = step.addr
        is_last = position + 1 == len(steps) and step.addr == last
        following = Piece(steps[position + 1].addr if position + 1 < len(steps) else last, [], step.addr)
        onward: Piece | int = end if is_last else following
        if op == "label":
            onward = labelled.setdefault(step.name, following)
            onward.addr, following, is_last = following.addr, onward, False
            piece.targets = [onward]
        elif op in ("jump", "leave"):
            target = (
                labelled.setdefault(step.name, Piece(0, [], step.addr))
                if op == "jump"
                else step.args[0].constant
            )
            assert target is not None
            piece.targets = [target]
            if conditions := step.args[op == "leave" :]:
                piece.ending, piece.operand, piece.targets = "branch", conditions[0], [target, onward]
        else:
            piece.ending, piece.operand = cast(Ending, op), step.args[0] if step.args else NOWHERE
            piece.mode = step.args[1] if step.args[1:] else None
            piece.targets = [onward] if op in ("call", "system") else []
        if is_last:
            return pieces
        pieces.append(following)
    pieces[-1].targets, pieces[-1].last = [end], last
    return pieces


def lifter_of(processor: Processor) -> Lifter:
    if processor.language not in _LIFTERS:
        _LIFTERS[processor.language] = Lifter(processor)
    return _LIFTERS[processor.language]
