"""The steps of one instruction, kept to be written again elsewhere. Real code repeats most of its instructions."""

from typing import NamedTuple

from binloupe.ir.code import NOWHERE, Step, Variable
from binloupe.ir.emitter import Emitter, Node, constant
from binloupe.ir.evaluate import ones, signed

PLACES = 0x10000000, 0x10011000
"""A template is lifted at the first. Lifting it at the second too shows which of its constants are addresses."""
_LONGEST = 16


class Unit(NamedTuple):
    """An instruction, apart from where it is."""

    code: bytes
    """If it holds a distance, that is replaced by `distance`."""
    target: int | None = None
    """Where the real distance leads."""
    distance: int = 0
    """From its start to what `code` leads to."""


class _Hole(NamedTuple):
    slot: int
    is_target: bool
    offset: int
    size: int
    is_relative: bool


class Template:
    def __init__(self, e: Emitter) -> None:
        """From an emitter that has written one instruction, at the first of `PLACES`."""
        self._slots: dict[Variable, int] = {}
        self._steps: list[tuple[str, int, list[int], str, Node | None]] = []
        self._written: list[Variable] = []
        self._has_control = False
        slot, own = self._slot, f"{PLACES[0]}."
        for step in e.steps:
            part = None
            if step.op == "Slice" and (cell := step.args[0]).name and not step.out.name:
                is_as_it_was = not self._has_control and cell not in self._written
                start = e.registers.start_of(cell) + (step.args[1].constant or 0)
                part = ("register", start, step.out.size) if is_as_it_was else None
            elif step.out.name:
                self._written.append(step.out)
            self._has_control |= step.out is NOWHERE and step.op not in ("Store", "Intrinsic")
            name = step.name.replace(own, "{}.")
            self._steps.append((step.op, slot(step.out), [*map(slot, step.args)], name, part))
        self._known = [(cell, node, slot(value)) for cell, (node, value) in e.known.items()]
        self._variables = list(self._slots)
        self._temporaries = [
            (at, each.size)
            for at, each in enumerate(self._variables)
            if each.constant is None and each.size and not each.name
        ]
        self._holes: list[_Hole] = []

    def _slot(self, variable: Variable) -> int:
        return self._slots.setdefault(variable, len(self._slots))

    @property
    def may_have_addresses(self) -> bool:
        numbers = (each for each in self._variables if each.constant and each.size > 1)
        return any((each.constant or 0) - PLACES[0] & ones(each.size) <= _LONGEST for each in numbers)

    def find_addresses(self, moved: "Template", distance: int) -> bool:
        """From the same at the second of `PLACES`. False if more than its addresses have changed."""
        if [step[:3] for step in self._steps] != [step[:3] for step in moved._steps]:
            return False
        for slot, (own, other) in enumerate(zip(self._variables, moved._variables, strict=True)):
            if own.constant != other.constant:
                assert own.constant is not None and other.constant is not None
                if (other.constant - own.constant ^ PLACES[1] - PLACES[0]) & ones(own.size):
                    return False
                offset = signed(own.constant - PLACES[0] & ones(own.size), own.size)
                is_target = abs(offset - distance) < abs(offset)
                self._holes.append(
                    _Hole(slot, is_target, offset - distance * is_target, own.size, own.is_relative)
                )
        return True

    def write(self, e: Emitter, addr: int, target: int | None) -> None:
        slots, known, steps = self._variables.copy(), e.known, e.steps
        for slot, size in self._temporaries:
            slots[slot] = Variable(size)
        for slot, is_target, offset, size, is_relative in self._holes:
            value = ((target or 0) if is_target else addr) + offset
            slots[slot] = (
                Variable(size, value & ones(size), "", True) if is_relative else constant(value, size)
            )
        at = slots.__getitem__
        for op, out, args, name, part in self._steps:
            if part and (found := known.get(slots[args[0]])) and found[0] == part:
                slots[out] = found[1]
            else:
                steps.append(Step(op, slots[out], tuple(map(at, args)), addr, name and name.format(addr)))
        if self._has_control:
            known.clear()
        for cell in self._written:
            known.pop(cell, None)
        for cell, node, slot in self._known:
            known[cell] = node, slots[slot]
        e.addr = addr
