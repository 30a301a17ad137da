"""Lifts the code that paths run, a block at a time."""

from itertools import takewhile
from typing import NamedTuple

from binloupe.emulation.memory import EXECUTE, Fault
from binloupe.emulation.models import Stopped
from binloupe.emulation.symbolic.path import Path, World
from binloupe.ir.code import Piece

_LONGEST, _SPARE = 256, 32
"""The last instruction of a block starts within the first, and ends within both."""
_NULL_PAGES = 0x10000


class Block(NamedTuple):
    pieces: dict[Piece, int]
    """Each with its position."""
    ends: list[int]
    """The address after each instruction."""


class Blocks:
    """One ends at a goal or a hook, and where the index ends one, so that the sides of a branch can meet."""

    def __init__(self, world: World) -> None:
        self._session, self._lifter = world.session, world.lifter
        spots = (*world.goal.find, *world.goal.avoid, *world.session.hooks)
        self._stops = {spot for spot in spots if isinstance(spot, int)}
        self._functions: set[int] = set()
        self._lifted: dict[int, Block] = {}

    def _learn(self, addr: int) -> None:
        program = self._session.program
        if (function := program.function_at(addr)) and function.addr not in self._functions:
            self._functions.add(function.addr)
            self._stops.update(
                at for block in program.blocks(function.addr) for at in (block.start, block.end)
            )

    def at(self, path: Path) -> Block:
        memory, addr = self._session.memory, self._session.cpu.without_mode(path.pc)
        block = self._lifted.get(path.pc)
        if block and not path.memory.is_written(range(addr, block.ends[-1])):
            return block
        if not memory.rights(addr) & EXECUTE and (addr < _NULL_PAGES or not memory.rights(addr)):
            raise Fault(addr, EXECUTE, "it is not code")
        self._learn(addr)
        code = memory.peek(addr, _LONGEST + _SPARE)
        if path.memory.is_written(places := range(addr, addr + len(code))):
            cells = takewhile(lambda cell: isinstance(cell, int), map(path.cell, places))
            code = bytes(cell for cell in cells if isinstance(cell, int))
        if not code:
            raise Stopped("unmodelled", f"The code at {addr:#x} depends on the input.")
        ends = []
        for end, may_part in self._lifter.instruction_ends(code, path.pc):
            ends.append(end)
            if end in self._stops or (may_part and end >= addr + _LONGEST):
                break
        if not ends:
            raise Stopped("unmodelled", f"The instruction at {addr:#x} cannot be read.")
        pieces = self._lifter.lift(code[: ends[-1] - addr], path.pc, lambda _: len(code))
        block = Block({piece: position for position, piece in enumerate(pieces)}, ends)
        if not path.memory.is_written(range(addr, ends[-1])):
            self._lifted[path.pc] = block
        return block
