"""Joins the sides of a branch where they meet again. Without it, a test of each letter doubles the paths."""

from collections.abc import Callable
from functools import cache

from binloupe.emulation.symbolic.engine import Step
from binloupe.emulation.symbolic.path import Path, merged
from binloupe.ir.graph import Dominators, in_order, predecessors_of
from binloupe.model.index import Exit
from binloupe.store.program import Program

_MOST_STEPS, _NEAR = 120, 12
_END = -1


class Merger:
    def __init__(self, program: Program, advance: Callable[[Path], list[Step] | None]):
        """`advance` gives None for a path that must go on alone."""
        self._program, self._advance = program, advance
        self._joins = cache(self._joins_in)
        self.join_after = cache(self._join_after)

    def _joins_in(self, function: int) -> dict[int, int]:
        """For each block, the first one that every way out of the function passes."""
        blocks = self._program.blocks(function)
        sources: dict[int, list[int]] = {_END: [], **{block.start: [] for block in blocks}}
        for block in blocks:
            for successor in (*block.successors, *[_END] * (block.exit in (Exit.RETURN, Exit.TAIL_CALL))):
                sources.get(successor, []).append(block.start)
        order = in_order(_END, sources.__getitem__)
        return Dominators(order, predecessors_of(order, sources.__getitem__)).parent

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
        successors = {block.start: block.successors for block in self._program.blocks(function)}
        reach = [{side: 0} for side in sides]
        for steps in reach:
            for distance in range(1, _NEAR + 1):
                steps |= {s: distance for start in steps for s in successors.get(start, ()) if s not in steps}
        common = set.intersection(*map(set, reach)) if len(reach) > 1 else set()
        return min(common, key=lambda start: (max(steps[start] for steps in reach), start), default=None)

    def rejoin(self, branch: Path, addr: int, steps: list[Step]) -> list[Path]:
        """The paths that go on from a branch. Each has guards that the solver is still to be asked about."""
        join = self.join_after(addr)
        if join is None:
            return [step.path for step in steps]
        alone: list[Path] = []
        arrived: dict[tuple[int, object], list[Path]] = {}
        waiting = [(step, 0, frozenset([(branch.pc, 0)])) for step in steps]
        for taken, ((path, ending), depth, passed) in enumerate(waiting):
            depth += (ending == "call") - (ending == "return")
            if path.in_system_call or path.failure:
                alone.append(path)
            # A path that comes round a loop has to wait its turn, but it can be joined with others that do.
            elif depth < 0 or (not depth and (path.pc == join or (path.pc, depth) in passed)):
                arrived.setdefault((path.pc, path.stack_pointer), []).append(path)
            elif (following := None if taken > _MOST_STEPS else self._advance(path)) is None:
                alone.append(path)
            else:
                waiting += [(step, depth, passed | {(path.pc, depth)}) for step in following]
        return [*map(merged, arrived.values()), *alone]
