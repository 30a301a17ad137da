"""Follows paths, the likeliest first, and yields those that meet the goal."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from binloupe.emulation.memory import Fault
from binloupe.emulation.models import MODELS, Model, Stopped, linux
from binloupe.emulation.symbolic import models
from binloupe.emulation.symbolic.engine import Engine, Step
from binloupe.emulation.symbolic.merging import Merger
from binloupe.emulation.symbolic.oracle import Undecided
from binloupe.emulation.symbolic.path import Fork, Path, World
from binloupe.emulation.symbolic.process import PathProcess
from binloupe.emulation.symbolic.terms import (
    FALSE,
    Term,
    all_of,
    any_of,
    equal,
    is_letter,
    resized,
    term,
    unknowns,
)
from binloupe.model.emulation import Spot

_STEPS_PER_RANK = 40
_TURN = 200
_SPACE = 12
_MOST_WAITING = 200_000


class Candidate(NamedTuple):
    path: Path
    sure: bool


@dataclass
class _Family:
    """The paths that share one shape of input. The more they have cost, the longer others go first."""

    rank: int
    steps: int = 0
    paths: list[tuple[int, int, Callable[[], Path]]] = field(default_factory=list)
    visits: Counter[int] = field(default_factory=Counter)


class Search:
    def __init__(self, world: World) -> None:
        self._world, self._session, self._goal = world, world.session, world.goal
        self.engine = Engine(world)
        self._merger = Merger(world.session.program, self._advance_quietly)
        self._families: list[tuple[float, int, _Family]] = []
        self._order = count()
        self._waiting = 0
        self._guessed: set[tuple[int, int]] = set()
        self.ended = 0
        self.doubts: dict[str, None] = {}
        self.out_of_budget = False

    def process(self, path: Path, found: Model | None = None) -> PathProcess:
        """For one call. It becomes the path's."""
        path.process = made = PathProcess(path, transparent=models.sees_cells(found))
        return made

    # The order

    def _add(self, family: _Family, make: Callable[[], Path], pc: int) -> None:
        heapq.heappush(family.paths, (family.visits[pc], -next(self._order), make))
        self._waiting += 1

    def _schedule(self, family: _Family) -> None:
        if family.paths:
            heapq.heappush(
                self._families, (family.rank + family.steps / _STEPS_PER_RANK, next(self._order), family)
            )

    def _fork(self, family: _Family, path: Path, fork: Fork) -> None:
        def chosen(choose: Callable[[Path], None]) -> Path:
            choose(child := path.copy())
            return child

        if fork.doubt:
            self._doubt(path, fork.doubt)
        for rank, choose in fork.choices:
            self._add(
                target := _Family(family.rank + rank) if rank else family, partial(chosen, choose), path.pc
            )
            if rank:
                self._schedule(target)

    def _doubt(self, path: Path, text: str) -> None:
        is_own = path.pc in self._session.program.memory and f"{path.pc:#x}" not in text
        self.doubts[f"At {path.pc:#x}: " * is_own + text] = None

    def candidates(self, start: Path) -> Iterator[Candidate]:
        self._add(first := _Family(0), lambda: start, start.pc)
        self._schedule(first)
        while self._families:
            if time.monotonic() > self._world.deadline or self._waiting > _MOST_WAITING:
                self.out_of_budget = True
                return
            family = heapq.heappop(self._families)[2]
            self._waiting -= 1
            try:
                yield from self._follow(family, heapq.heappop(family.paths)[2]())
            except (Undecided, RecursionError) as error:
                if time.monotonic() < self._world.deadline - 0.1:
                    self.doubts[f"The solver gave up on a path: {error}"] = None
                else:
                    self.out_of_budget = True
            self._schedule(family)

    def _follow(self, family: _Family, path: Path) -> Iterator[Candidate]:
        """Until it splits or ends, or its turn is over."""
        tested = {each for guard in path.guards for each in unknowns(guard)}
        if not path.settle():
            return
        # A linked-in scanf tests each letter for a space, and would else be followed into every way of spacing.
        if len(tested) == 1 and path.has_become_space(tested.pop()):
            self._add(later := _Family(family.rank + _SPACE), partial(_same, path), path.pc)
            self._schedule(later)
            return
        # Where a path breaks new ground, the emulator can see quickly whether one of its inputs goes all the way.
        if (key := (path.pc, path.latest)) not in self._guessed and (path.stdin or path.lengths):
            self._guessed.add(key)
            yield Candidate(path, sure=False)
        for _ in range(_TURN):
            family.steps += 1
            family.visits[path.pc] += 1
            try:
                if path.failure:
                    raise path.failure
                callee, found = self._callee(path)
                if self._is_at(path, callee, self._goal.avoid):
                    raise Stopped("exited")
                if self._is_at(path, callee, self._goal.find):
                    yield Candidate(path, sure=True)
                    raise Stopped("exited")
                if path.pc == self._session.machine.exit and not path.in_system_call:
                    yield from self._with(path, self._returned(path))
                    raise Stopped("exited")
                steps = self._advance(path, callee, found)
            except Fork as fork:
                self._fork(family, path, fork)
                return
            except (Stopped, Fault) as stop:
                if isinstance(stop, Stopped) and stop.reason == "unmodelled":
                    self._doubt(path, stop.detail)
                elif isinstance(stop, Stopped) and stop.status is not None and self._goal.result is not None:
                    yield from self._with(path, term(is_result(stop.status, self._goal.result)))
                self.ended += 1
                return
            if callee is not None:
                yield from self._with(steps[0].path, self._printed(path, steps[0].path))
            if len(steps) > 1:
                paths = self._merger.rejoin(path, self._session.cpu.without_mode(path.pc), steps)
            else:
                paths = [step.path for step in steps]
            if len(paths) != 1 or paths[0].guards:
                self.ended += not paths
                for other in paths:
                    self._add(family, partial(_same, other), other.pc)
                return
            path = paths[0]
        self._add(family, partial(_same, path), path.pc)

    # One step

    def _callee(self, path: Path) -> tuple[Spot | None, Model | None]:
        """What a model or a hook is to answer here, if anything."""
        session, addr = self._session, self._session.cpu.without_mode(path.pc)
        if path.in_system_call:
            name = linux.name_of(self.process(path.copy()))
            return name, linux.SYSTEM_CALLS.get(name)
        if addr in session.machine.stubs:
            return session.machine.stubs[addr][1], session.model_at(addr)
        if (name := session.stand_in(addr) or "") or addr in session.hooks:
            return addr, MODELS.get(name)
        return None, None

    def _is_at(self, path: Path, callee: Spot | None, spots: list[Spot]) -> bool:
        return callee in spots or (
            not path.in_system_call and self._session.cpu.without_mode(path.pc) in spots
        )

    def _advance(self, path: Path, callee: Spot | None, found: Model | None) -> list[Step]:
        if callee is None:
            return self.engine.step(path)
        p = self.process(after := path.copy(), found)
        hook = self._session.hook_for(callee, found)
        if hook:
            result: Any = p.store(hook.data) if hook.kind == "buffer" else hook.number
        elif found:
            result = linux.call(p, found) if path.in_system_call else models.call(p, found)
        else:
            raise Stopped("unmodelled", f"{callee} has no model. A hook can give its result.")
        if path.in_system_call:
            after.in_system_call, p.cpu[p.cpu.result] = False, result or 0
            return [Step(after, "jump")]
        stub = self._session.machine.stubs.get(path.pc)
        after.pc = p.cpu.leave(result, p.popped(*stub) if stub else p.machine.popped_by(callee))
        return [Step(after, "return")]

    def _advance_quietly(self, path: Path) -> list[Step] | None:
        """Only if the step has no effect that a join could not express, and meets no goal."""
        try:
            callee, found = self._callee(path)
            is_pure = callee is None or (found and found.run in models.PURE)
            spots = [*self._goal.find, *self._goal.avoid, self._session.machine.exit]
            if path.in_system_call or not is_pure or self._is_at(path, callee, spots):
                return None
            return self._advance(path, callee, found)
        except (Fork, Stopped, Fault):
            return None

    # Goals

    def _with(self, path: Path, condition: Term | None) -> Iterator[Candidate]:
        if condition is not None and condition is not FALSE and path.allows(condition):
            winner = path.copy()
            winner.assume(condition)
            yield Candidate(winner, sure=True)

    def _returned(self, path: Path) -> Term | None:
        if (wanted := self._goal.result) is None:
            return None
        cpu, size = self.process(path.copy()).cpu, _result_bits(wanted) // 8
        return equal(resized(cpu.raw(cpu.result), size), wanted)

    def _printed(self, before: Path, after: Path) -> Term | None:
        """Input that the program only echoes does not count, or typing the goal would be an answer."""
        wanted, cells = self._goal.output, after.process.printed
        earlier = len(getattr(before.process, "printed", before.process.output))
        matches = []
        for start in range(max(earlier - len(wanted) + 1, 0), len(cells) - len(wanted) + 1) if wanted else ():
            pairs = list(zip(cells[start : start + len(wanted)], wanted, strict=True))
            if all(cell == byte if isinstance(cell, int) else not is_letter(cell) for cell, byte in pairs):
                matches.append(all_of(equal(cell, byte) for cell, byte in pairs))
        return any_of(matches)


def _result_bits(wanted: int) -> int:
    """The high half of a register means nothing when a function returns an int."""
    return 32 if (wanted + (1 << 31)) % (1 << 64) < 3 << 31 else 64


def is_result(value: int, wanted: int) -> bool:
    return (value - wanted) % (1 << _result_bits(wanted)) == 0


def _same(path: Path) -> Path:
    return path
