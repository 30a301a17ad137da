"""Finds the stack slots that a function's instructions touch, with those that pseudocode has no need to show."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.arch import PROCESSORS
from binloupe.index.disassembler import decode
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.evaluate import ones, operation, signed, sized_by
from binloupe.ir.lifting import lifter_of
from binloupe.library.type_library import type_library
from binloupe.model.index import Block, Exit, Instruction
from binloupe.model.stack import StackUse
from binloupe.store.program import Program, StoredFunction
from binloupe.types.layout import Types

_FOLDED = frozenset({"Add", "Sub", "And", "Or", "Shl", "Neg", "Not", "ZExt", "SExt", "Slice", "Concat"})
_PAGE = 4096
_FRAME_HELPER = re.compile(r"_*S?EH_prolog")
"""MSVC calls these to build a frame, and they set the frame pointer as the usual prologue does."""


class _Known(NamedTuple):
    base: str
    """Empty for a constant, `stack`, `slot` for what the address `number` holds, or a register at the entry."""
    number: int = 0


_State = dict[Variable, _Known]


def stack_uses(program: Program, function: StoredFunction) -> list[StackUse]:
    return _Tracer(program, function).uses()


class StackRegisters:
    """Where the stack pointer, and the registers that are set from it, point: from where it did at the entry."""

    def __init__(self, program: Program, function: StoredFunction) -> None:
        self._offsets = _Tracer(program, function).offsets()
        self._blocks = [block.start for block in program.blocks(function.addr)]
        self._processor = PROCESSORS[program.header.arch]
        self._pointer = self._processor.stack_pointer
        names = (program.name_at(reference[1]) for reference in program.references_of(function.addr))
        self._has_helper = any(name and _FRAME_HELPER.match(name.name) for name in names)

    def at(self, register: str, addr: int) -> int | None:
        """Before the instruction at an address."""
        return self._offsets.get(addr, {}).get(register)

    def settled(self, register: str) -> int | None:
        """Once the frame is built. None if it is unknown for much of the function, as when the stack is aligned."""
        values = [known[register] for known in self._offsets.values() if register in known]
        if self._has_helper and register in self._processor.emulation.frame_pointers:
            return -self._processor.word
        if register != self._pointer:
            return Counter(values).most_common(1)[0][0] if values else None
        if len(values) < len(self._offsets):
            return None
        # Arguments are pushed and taken off again within a block.
        lowest = min((self.at(register, start) or 0 for start in self._blocks), default=0)
        return lowest or Counter([value for value in values if value] or [0]).most_common(1)[0][0]


class _Tracer:
    def __init__(self, program: Program, function: StoredFunction) -> None:
        self._program, self._function = program, function
        self._processor = processor = PROCESSORS[program.header.arch]
        self._lifter = lifter_of(processor)
        registers, convention = self._lifter.registers, processor.convention(program.header.convention)
        self._pointer = registers.stack_pointer
        self._preserved = {self._pointer, *registers.cells(convention.preserved)}
        self._arguments = registers.cells([*convention.integers, *convention.private])
        self._probe_size = registers.cell(processor.probe_size) if processor.probe_size else None
        self._entry: _State = {
            cell: _Known(cell.name)
            for cell in (*self._preserved, *registers.cells(filter(None, [processor.link])))
        } | {self._pointer: _Known("stack")}
        self._first: dict[int, Piece] = {}
        self._blocks: dict[Piece, Block] = {}
        for part in (function, *program.fragments(function.addr)):
            for block in program.blocks(part.addr):
                self._lift(block, part.thumb)

    def _instruction(self, addr: int, thumb: bool = False) -> Instruction:
        return next(decode(self._program.memory, self._program.header.arch, addr, addr + 1, thumb=thumb))

    def _lift(self, block: Block, thumb: bool) -> None:
        code = bytes(self._program.memory.view(block.start, block.end - block.start))
        pieces = self._lifter.lift(code, block.start | thumb, lambda at: self._instruction(at, thumb).size)
        self._first[block.start] = pieces[0]
        self._blocks |= dict.fromkeys(pieces, block)

    def uses(self) -> list[StackUse]:
        return sorted(
            {use for piece, state in self._states().items() for use in self._run(piece, dict(state))}
        )

    def offsets(self) -> dict[int, dict[str, int]]:
        """Before each instruction, the preserved registers that point into the stack."""
        found: dict[int, dict[str, int]] = {}
        for piece, before in self._states().items():
            state = dict(before)
            for step in piece.steps:
                if step.addr not in found:
                    held = ((cell, state.get(cell)) for cell in self._preserved)
                    found[step.addr] = {
                        c.name: known.number for c, known in held if known and known.base == "stack"
                    }
                _apply(step, [_read(state, arg) for arg in step.args], state)
        return found

    def _states(self) -> dict[Piece, _State]:
        """Only what is known on every path counts, so a pointer that a loop moves makes no slots."""
        first = self._first.get(self._function.addr)
        states, waiting = ({first: self._entry}, [first]) if first else ({}, [])
        while waiting:
            piece = waiting.pop()
            state = dict(states[piece])
            deque(self._run(piece, state), 0)
            for following in self._successors(piece):
                before = states.get(following)
                common = state if before is None else {v: k for v, k in before.items() if state.get(v) == k}
                if before is None or len(common) < len(before):
                    states[following] = common
                    waiting.append(following)
        return states

    def _successors(self, piece: Piece) -> Iterator[Piece]:
        successors = self._blocks[piece].successors
        for target in successors if piece.ending == "indirect" else piece.targets:
            if isinstance(target, Piece):
                yield target
            elif target in successors and target in self._first:
                yield self._first[target]

    def _run(self, piece: Piece, state: _State) -> Iterator[StackUse]:
        pushes = {step.addr for step in piece.steps if step.out is self._pointer}
        for step in piece.steps:
            known = [_read(state, arg) for arg in step.args]
            if step.op in ("Load", "Store") and (place := known[0]) and place.base == "stack":
                size, value = step.out.size or step.args[1].size, known[-1]
                if value and value.base not in ("", "stack", "slot"):
                    yield StackUse(place.number, size, value.base)
                elif step.addr not in pushes:
                    yield StackUse(place.number, size)
            if step.op == "Store" and (value := known[1]) and value.base == "stack":
                yield StackUse(value.number, 0)
            _apply(step, known, state)
        if piece.ending == "call":
            passed = filter(None, map(state.get, self._arguments))
            yield from (StackUse(value.number, 0) for value in passed if value.base == "stack")
            self._call(_read(state, piece.operand), state)

    def _call(self, target: _Known | None, state: _State) -> None:
        room = state.get(self._probe_size) if self._probe_size else None
        may_probe = bool(room and not room.base and room.number * self._processor.word >= _PAGE)
        pops = self._pops(target, may_probe)
        pointer = state.pop(self._pointer, None)
        for cell in state.keys() - self._preserved - ({self._probe_size} if may_probe else set()):
            del state[cell]
        if pointer and pops is not None:
            state[self._pointer] = pointer._replace(
                number=pointer.number + self._processor.return_address + pops
            )

    def _pops(self, target: _Known | None, may_probe: bool) -> int | None:
        """The bytes of its arguments that a callee takes off the stack. None if that is not known."""
        program, processor = self._program, self._processor
        if not any(convention.callee_pops for convention in processor.conventions.values()):
            return 0
        is_windows = program.header.os == "windows"
        unknown = None if is_windows else 0
        if target is None or target.base not in ("", "slot") or (may_probe and is_windows):
            return unknown
        callee = None if target.base else program.function(target.number)
        slot = callee.target if callee else target.number
        if is_windows and slot in program.import_slots:
            return self._pops_of_import(program.import_slots[slot].name)
        for block in program.blocks(callee.addr) if callee else ():
            if block.exit == Exit.RETURN:
                return sum(self._instruction(block.last).constants)
        return unknown

    def _pops_of_import(self, name: str | None) -> int | None:
        library, word = type_library(self._program.header), self._processor.word
        signature = library.prototype(name) if name else None
        if signature is None or signature.convention in ("fastcall", "thiscall"):
            return None
        types = Types(self._program.header, library.definitions)
        sizes = (types.size(parameter.type) for parameter in signature.parameters)
        return sum(size + -size % word for size in sizes) if signature.convention == "stdcall" else 0


def _read(state: _State, variable: Variable) -> _Known | None:
    return state.get(variable) if variable.constant is None else _Known("", variable.constant)


def _apply(step: Step, known: list[_Known | None], state: _State) -> None:
    if result := _result(step, known):
        state[step.out] = result
    else:
        state.pop(step.out, None)


def _result(step: Step, known: list[_Known | None]) -> _Known | None:
    values, op, size = [value for value in known if value], step.op, step.out.size
    if not values or len(values) < len(known):
        return None
    bases = [value.base for value in values]
    if op == "Copy":
        return values[0]
    if op == "Load":
        return None if bases[0] else _Known("slot", values[0].number)
    if op in _FOLDED and not any(bases):
        compute = operation(op, size, step.args[sized_by(op)].size)
        return _Known("", compute(*(value.number for value in values)))
    if (op, bases) in (("Add", ["stack", ""]), ("Add", ["", "stack"]), ("Sub", ["stack", ""])):
        total = values[0].number + (values[1].number if op == "Add" else -values[1].number)
        return _Known("stack", signed(total & ones(size), size))
    return None
