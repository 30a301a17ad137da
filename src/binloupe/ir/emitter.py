"""Writes the steps of instructions, from P-code or from a model."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from binloupe.ir import floats
from binloupe.ir.code import NOWHERE, Step, Variable
from binloupe.ir.evaluate import TESTS
from binloupe.ir.registers import Registers

Node = tuple[str, int, int]
"""A varnode: its space, offset and size."""
_TEMPORARY_SPACING = 7
"""SLEIGH's temporaries start 128 bytes apart, so only those that share the other bits can overlap."""


@lru_cache(4096)
def constant(value: int, size: int) -> Variable:
    return Variable(size, value & (1 << 8 * size) - 1)


class Emitter:
    """Besides real steps it writes labels, jumps and the ways to leave, which `lifting` turns into pieces."""

    def __init__(self, registers: Registers, word: int) -> None:
        self.registers, self.word = registers, word
        self.steps: list[Step] = []
        self.addr = 0
        self._written: dict[int, list[tuple[int, Variable]]] = {}
        """What this instruction has put in each group of temporaries, with where."""
        self._shared: dict[Node, Variable] | None = None
        self.known: dict[Variable, tuple[Node, Variable]] = {}
        """The part of each cell that was last read or written."""
        self._nans: dict[Variable, Variable] = {}

    def begin(self, addr: int, *, branches: bool = False) -> None:
        """In an instruction with branches, a temporary is one variable on every path."""
        self.addr = addr
        self._written.clear()
        self._nans.clear()
        self._shared = {} if branches else None

    def control(self, op: str, *args: Variable, label: str = "") -> None:
        self.steps.append(Step(op, NOWHERE, args, self.addr, label))
        self.known.clear()

    def discard(self, first: int) -> None:
        """Take back the steps from a position on."""
        del self.steps[first:]
        self.known.clear()

    def mark_relative(self, near: int) -> None:
        """Of this instruction's constants, the one that is nearest to its own address is an address too."""
        steps = list(takewhile(lambda step: step.addr == self.addr, reversed(self.steps)))
        numbers = [
            arg for step in steps for arg in step.args if arg.constant is not None and arg.size == self.word
        ]
        if plain := min(numbers, key=lambda number: abs((number.constant or 0) - near), default=None):
            marked = Variable(plain.size, plain.constant, is_relative=True)
            for step in steps:
                step.args = tuple(marked if arg is plain else arg for arg in step.args)

    def op(self, op: str, *args: Variable, size: int = 0, name: str = "") -> Variable:
        """Unless it is given, the size is that of the first operand."""
        out = Variable(size or (1 if op in TESTS else args[0].size))
        self.steps.append(Step(op, out, args, self.addr, name))
        return out

    def effect(self, op: str, *args: Variable, name: str = "") -> None:
        self.steps.append(Step(op, NOWHERE, args, self.addr, name))

    def with_number(self, op: str, value: Variable, number: int) -> Variable:
        return self.op(op, value, constant(number, value.size))

    def slice(self, value: Variable, offset: int, size: int) -> Variable:
        return value if size == value.size else self.op("Slice", value, constant(offset, 1), size=size)

    def resize(self, value: Variable, size: int, extension: str = "ZExt") -> Variable:
        return self.op(extension, value, size=size) if size > value.size else self.slice(value, 0, size)

    def select(self, test: Variable, chosen: Variable, otherwise: Variable) -> Variable:
        return self.op("Select", test, chosen, otherwise, size=chosen.size)

    def lanes(self, value: Variable, size: int) -> list[Variable]:
        return [self.slice(value, offset, size) for offset in range(0, value.size, size)]

    def join(self, lanes: Sequence[Variable]) -> Variable:
        """The lowest first."""
        if len(lanes) == 1:
            return lanes[0]
        low, high = self.join(lanes[: len(lanes) // 2]), self.join(lanes[len(lanes) // 2 :])
        return self.op("Concat", high, low, size=high.size + low.size)

    def compare_floats(self, left: Variable, right: Variable, outcomes: int) -> Variable:
        return self.op("FCmp", left, right, constant(outcomes, 1))

    def is_nan(self, value: Variable) -> Variable:
        self._nans[test := self.compare_floats(value, value, floats.UNORDERED)] = value
        return test

    def either(self, left: Variable, right: Variable) -> Variable:
        """SLEIGH asks of two numbers whether either is a NaN, which is one outcome of comparing them."""
        first, second = self._nans.get(left), self._nans.get(right)
        if first and second and first.size == second.size:
            return self.compare_floats(first, second, floats.UNORDERED)
        return self.op("Or", left, right)

    # Varnodes

    def node(self, register: str) -> Node:
        return "register", *self.registers.spans[register]

    def get(self, register: str) -> Variable:
        return self.held(self.read(self.node(register)))

    def put(self, register: str, value: Variable) -> None:
        self.write(self.node(register), value)

    def has_set(self, scratch: str) -> bool:
        """Whether this instruction has written to a scratch register."""
        return any(start == self.registers.spans[scratch][0] for start, _ in self._written.get(-1, ()))

    def held(self, value: Variable) -> Variable:
        """A value that a later write to a register does not change."""
        return self.op("Copy", value) if value.name else value

    def read(self, node: Node) -> Variable:
        space, offset, size = node
        if space == "const":
            return constant(offset, size)
        if space == "unique":
            return self._temporary(offset >> _TEMPORARY_SPACING, offset, size)
        if space != "register":
            return self.op("Load", constant(offset, self.word), size=size)
        parts = self.registers.parts(offset, size)
        if len(parts) == 1 and parts[0][2] == size:
            cell, skip, _ = parts[0]
            if size == cell.size:
                return cell
            known = self.known.get(cell)
            if known is None or known[0] != node:
                known = self.known[cell] = node, self.slice(cell, skip, size)
            return known[1]
        if parts and sum(part.size for part in parts) == size:
            return self.join([self.slice(*part) for part in parts])
        if not parts and self.registers.is_scratch(offset):
            return self._temporary(-1, offset, size)
        return self.op("Intrinsic", size=size, name=f"read_{self._name(offset, size)}")

    def _name(self, offset: int, size: int) -> str:
        spans = self.registers.spans
        return next((name for name in spans if spans[name] == (offset, size)), f"register_{offset:x}")

    def _temporary(self, group: int, offset: int, size: int) -> Variable:
        writes = self._written.get(group, ())
        for start, value in reversed(writes):
            if start == offset and value.size == size:
                return value
            if start < offset + size and offset < start + value.size:
                if start <= offset and offset + size <= start + value.size:
                    return self.slice(value, offset - start, size)
                cut = start if start > offset else start + value.size
                low = self._temporary(group, offset, cut - offset)
                return self.join([low, self._temporary(group, cut, offset + size - cut)])
        return constant(0, size)

    def write(self, node: Node, value: Variable) -> None:
        space, offset, size = node
        if space == "unique":
            self._keep(offset >> _TEMPORARY_SPACING, node, value)
        elif space != "register":
            self.effect("Store", constant(offset, self.word), value)
        elif parts := self.registers.parts(offset, size):
            value, done = self.held(value) if len(parts) > 1 else value, 0
            for cell, skip, length in parts:
                self._set(cell, skip, self.slice(value, done, length))
                done += length
            if len(parts) == 1 and size < parts[0][0].size and not value.name:
                self.known[parts[0][0]] = node, value
        elif self.registers.is_scratch(offset):
            self._keep(-1, node, value)
        else:
            self.effect("Intrinsic", value, name=f"write_{self._name(offset, size)}")

    def assign(self, node: Node, op: str, args: tuple[Variable, ...]) -> None:
        """What `write` of an `op` does, in one step if it can."""
        if node[0] == "register":
            parts = self.registers.parts(node[1], node[2])
            if len(parts) == 1 and (cell := parts[0][0]).size == node[2]:
                last = self.steps[-1] if op == "ZExt" and self.steps else None
                # SLEIGH spells out the clearing of a high half, which `_set` has done.
                if not (last and last.out is cell and last.op == op and last.args == args):
                    self.steps.append(Step(op, cell, args, self.addr))
                    self.known.pop(cell, None)
                return
        self.steps.append(Step(op, out := Variable(node[2]), args, self.addr))
        self.write(node, out)

    def _set(self, cell: Variable, offset: int, value: Variable) -> None:
        if value.size == cell.size:
            self.steps.append(Step("Copy", cell, (value,), self.addr))
        elif 2 * value.size == cell.size and not offset and cell in self.registers.cleared:
            self.steps.append(Step("ZExt", cell, (value,), self.addr))
        else:
            self.steps.append(Step("Insert", cell, (cell, value, constant(offset, 1)), self.addr))
        self.known.pop(cell, None)

    def _keep(self, group: int, node: Node, value: Variable) -> None:
        if self._shared is not None:
            shared = self._shared.setdefault(node, Variable(node[2]))
            self.steps.append(Step("Copy", shared, (value,), self.addr))
            if value in self._nans:
                self._nans[shared] = self._nans[value]
            value = shared
        elif value.name:
            value = self.op("Copy", value)
        self._written.setdefault(group, []).append((node[1], value))
