"""Looks for states that reach every block, by changing the input behind each test that has gone only one way."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from binloupe.decompiler.c.function import Function
from binloupe.decompiler.c.steps import Step
from binloupe.decompiler.c.tree import Statement
from binloupe.decompiler.check.interpreter import DifferenceError, Interpreter
from binloupe.decompiler.check.original import Fork, Original, Run
from binloupe.decompiler.check.world import Setting, Source, World
from binloupe.ir.code import Piece
from binloupe.ir.evaluate import ones
from binloupe.ir.machine import Comparison
from binloupe.model.pseudocode import Verdict

_EFFORT, _BOUNDARY_EFFORT, _LEAST_EFFORT = 14, 6, 120
"""How many pieces are run in all: for each that the function has, to reach it and then to try its test, and besides."""
_LEAST_STATES, _MOST_STATES = 5, 24
_ATTEMPTS = 2
"""From how many different runs a way to one piece is sought."""


class Outcome(NamedTuple):
    verdict: Verdict
    reached: float
    statements: set[Statement]
    """Those that were run."""
    difference: Statement | None = None


def check(function: Function, steps: list[Step]) -> Outcome:
    search = _Search(function, steps)
    try:
        search.run()
    except DifferenceError as difference:
        return Outcome("differs", search.share(), search.interpreter.ran, difference.statement)
    return Outcome("agrees" if search.compared else "untested", search.share(), search.interpreter.ran)


class _Search:
    def __init__(self, function: Function, steps: list[Step]) -> None:
        self._work, self._setting = function.work, Setting(function.work)
        self._original, self.interpreter = Original(self._setting), Interpreter(function, steps)
        self._effort = _LEAST_EFFORT + _EFFORT * len(self._work.pieces)
        self._longest = _LEAST_EFFORT + 2 * len(self._work.pieces)
        self.compared: set[Piece] = set()
        self._tests: dict[Piece, tuple[World, Comparison]] = {}
        self._sought: dict[Piece, int] = {}
        self._leads: list[tuple[Piece, World, Iterator[tuple[Source, int]]]] = []

    def share(self) -> float:
        body = self._work.body
        starts = {piece.addr for piece in self._work.pieces} & body.blocks.keys() | body.unreached()
        return len({piece.addr for piece in self.compared} & starts) / max(len(starts), 1)

    def run(self) -> None:
        for seed in range(_MOST_STATES):
            is_whole = len(self.compared) == len(self._work.pieces)
            if seed >= _LEAST_STATES and (is_whole or (self._effort <= 0 and self.compared)):
                break
            self._try(World(self._setting, seed, {}), is_wanted=seed < _LEAST_STATES)
            while self._leads and self._effort > 0:
                target, world, changes = self._leads[-1]
                if target in self.compared or (change := next(changes, None)) is None:
                    self._leads.pop()
                else:
                    self._try(
                        World(self._setting, world.seed, world.chosen | world.changed(*change)),
                        is_wanted=False,
                    )
        self._try_boundaries()

    def _try_boundaries(self) -> None:
        """Where a test compares an input, it is tried on the very value and beside it."""
        self._effort = _LEAST_EFFORT + _BOUNDARY_EFFORT * len(self._work.pieces)
        for world, test in list(self._tests.values()):
            for change in islice(_turned(world, test, is_edge=True), 2):
                if self._effort > 0:
                    self._try(
                        World(self._setting, world.seed, world.chosen | world.changed(*change)),
                        is_wanted=True,
                    )

    def _try(self, world: World, *, is_wanted: bool) -> None:
        run = self._original.run(world, self._longest * (1 if self.compared else 1 + world.seed))
        self._effort -= run.length
        is_new = any(
            piece not in self.compared and before < len(run.events) for piece, before in run.reached.items()
        )
        if run.events and (is_wanted or is_new):
            count = self.interpreter.run(world, run.events, run.length)
            self.compared.update(piece for piece, before in run.reached.items() if before < count)
        self._note_leads(world, run)

    def _note_leads(self, world: World, run: Run) -> None:
        for fork in reversed(run.forks):
            if isinstance(fork.source, Comparison) and fork.piece in self.compared:
                self._tests.setdefault(fork.piece, (world, fork.source))
            for target in self._work.body.successors(fork.piece) if fork.source else ():
                if (
                    target not in self.compared
                    and target not in run.reached
                    and self._sought.get(target, 0) < _ATTEMPTS
                ):
                    self._sought[target] = self._sought.get(target, 0) + 1
                    changes = (
                        self._to_case(world, fork, target)
                        if fork.piece.ending == "switch"
                        else _turned(world, fork.source)
                    )
                    self._leads.append((target, world, changes))

    def _to_case(self, world: World, fork: Fork, target: Piece) -> Iterator[tuple[Source, int]]:
        table, source = self._work.body.tables.get(fork.piece), _input(fork.source)
        if table and source and target.addr in table.targets:
            index, value = table.targets.index(target.addr), world.read(source)
            if isinstance(fork.before, Comparison) and _input(fork.before) == source:
                yield source, value + index - fork.before.values[not fork.before.left]
            yield source, index


def _input(source: object) -> Source | None:
    while isinstance(source, Comparison):
        source = source.left or source.right
    return source if isinstance(source, tuple) else None


def _turned(world: World, test: object, *, is_edge: bool = False) -> Iterator[tuple[Source, int]]:
    """Values of an input that may send a test the other way, the likeliest first."""
    if (source := _input(test)) is None:
        return
    value = world.read(source)
    mine, other = (
        (test.values if test.left else test.values[::-1]) if isinstance(test, Comparison) else (value, 0)
    )
    is_direct = mine in (value, value & ones(4), value & ones(1))
    equal = value + other - mine
    if is_edge:
        candidates = [equal, equal + 1] if other else [equal, 1][mine == other :]
    elif mine == other:
        candidates = [value + 1, value - 1] if is_direct and (other or not value) else [~value, value + 1]
    else:
        beyond = equal + (1 if mine < other else -1)
        candidates = [equal, beyond, -1] if is_direct else [equal, other, beyond]
    yield from ((source, candidate) for candidate in dict.fromkeys(candidates))
