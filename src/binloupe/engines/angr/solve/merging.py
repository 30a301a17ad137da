"""Joins the sides of a branch where they meet again. Without it, a test of each letter doubles the paths."""

from collections.abc import Callable
from functools import cache

import networkx

from binloupe.engines.angr.solve.engine import Step
from binloupe.engines.angr.solve.path import Path
from binloupe.engines.angr.solve.terms import claripy
from binloupe.model.index import Exit
from binloupe.store.program import Program

_MOST_STEPS = 120
_END = -1
_RED_ZONE = 128


class Merger:
    def __init__(
        self, program: Program, advance: Callable[[Path], list[Step] | None], sp: Callable[[Path], int]
    ):
        """`advance` gives None for a path that must go on alone."""
        self._program, self._advance, self._sp = program, advance, sp
        self._joins = cache(self._joins_in)
        self.join_after = cache(self._join_after)

    def _joins_in(self, function: int) -> dict[int, int]:
        """For each block, the first one that every way out of the function passes."""
        backwards = networkx.DiGraph([(_END, _END)])
        for block in self._program.blocks(function):
            backwards.add_edges_from((successor, block.start) for successor in block.successors)
            if block.exit in (Exit.RETURN, Exit.TAIL_CALL):
                backwards.add_edge(_END, block.start)
        return dict(networkx.immediate_dominators(backwards, _END))

    def _join_after(self, addr: int) -> int | None:
        function = self._program.function_at(addr)
        if function is None:
            return None
        block = next((b for b in self._program.blocks(function.addr) if b.start <= addr < b.end), None)
        if block is None:
            return None
        if (join := self._joins(function.addr).get(block.start)) is None:
            # A function that never returns has no such block, but the sides of its branches still meet.
            join = self._nearest_common(function.addr, block.successors)
        return join if join in (None, _END) else join | function.thumb

    def _nearest_common(self, function: int, sides: tuple[int, ...]) -> int | None:
        forwards = networkx.DiGraph(
            (b.start, s) for b in self._program.blocks(function) for s in b.successors
        )
        reach = [networkx.single_source_shortest_path_length(forwards, side, 12) for side in sides]
        common = set.intersection(*map(set, reach)) if len(reach) > 1 else set()
        return min(common, key=lambda start: (max(steps[start] for steps in reach), start), default=None)

    def rejoin(self, branch: Path, addr: int, steps: list[Step]) -> list[Path]:
        """The paths that go on from a branch. Each has guards that the solver is still to be asked about."""
        join = self.join_after(addr)
        if join is None:
            return [step.path for step in steps]
        alone: list[Path] = []
        arrived: dict[tuple[int, int], list[Path]] = {}
        waiting = [(step, 0, frozenset([(branch.pc, 0)])) for step in steps]
        lost = False
        for taken, ((path, kind), depth, passed) in enumerate(waiting):
            depth += (kind == "Ijk_Call") - (kind == "Ijk_Ret")
            # A path that comes round a loop has to wait its turn, but it can be joined with others that do.
            if depth < 0 or (not depth and (path.pc == join or (path.pc, depth) in passed)):
                arrived.setdefault((path.pc, self._sp(path)), []).append(path)
                continue
            following = None if taken > _MOST_STEPS else self._advance(path)
            if following is None:
                alone.append(path)
            else:
                lost |= len(following) < 2 and any(len(s.path.guards) > len(path.guards) for s in following)
                lost |= not following
                waiting += [(step, depth, passed | {(path.pc, depth)}) for step in following]
        is_whole = len(arrived) == 1 and not alone and not lost
        return [*(_merged(paths, sp, is_whole) for (_, sp), paths in arrived.items()), *alone]


def _merged(paths: list[Path], sp: int, is_whole: bool) -> Path:
    first, *others = paths
    stack = first.world.session.machine.stack
    for other in others:
        when = claripy.And(*other.guards)
        first.registers.absorb(other.registers, when, grain=first.world.session.cpu.word)
        first.memory.absorb(
            other.memory, when, unused=range(stack.start, sp - _RED_ZONE if sp in stack else 0)
        )
    if is_whole:
        first.guards = ()
    elif others:
        first.guards = (claripy.Or(*(claripy.And(*path.guards) for path in paths)),)
    return first
