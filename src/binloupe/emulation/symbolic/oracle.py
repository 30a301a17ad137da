"""Puts questions to z3."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import z3

from binloupe.emulation.symbolic.terms import Term, among, by_name, is_letter, unknowns
from binloupe.ir.smt import Translation


class Undecided(Exception):
    """The solver gave up, most often because the time is up."""


class Oracle:
    """Shared by all paths. Inputs of different lengths ask the same questions, so answers are kept."""

    def __init__(self, letters: bytes, deadline: float) -> None:
        self._letters, self.deadline = frozenset(letters), deadline
        self._translation = Translation()
        self._answers: dict[frozenset[Term], bool] = {}

    def _solver(self, conditions: Sequence[Term], asked: Iterable[Term] = ()) -> Any:
        inputs = frozenset[Term]().union(*map(unknowns, (*conditions, *asked)))
        bounds = (among(each, self._letters) for each in by_name(inputs) if is_letter(each))
        given = [*map(self._translation.holds, (*bounds, *conditions))]
        solver = z3.SolverFor("QF_FPBV" if self._translation.has_floats else "QF_BV")
        solver.add(given)
        return solver

    def _check(self, solver: Any) -> bool:
        solver.set(timeout=max(int(1000 * (self.deadline - time.monotonic())), 1))
        try:
            answer = solver.check()
        except z3.Z3Exception as error:
            raise Undecided(str(error)) from None
        if answer == z3.unknown:
            raise Undecided(solver.reason_unknown())
        return bool(answer == z3.sat)

    def can_hold(self, conditions: Sequence[Term]) -> bool:
        if (key := frozenset(conditions)) not in self._answers:
            self._answers[key] = self._check(self._solver(conditions))
        return self._answers[key]

    def values(self, conditions: Sequence[Term], value: Term, count: int) -> list[int]:
        """Fewer than `count` only if there are no more."""
        wanted = self._translation.of(value)
        solver, found = self._solver(conditions, [value]), list[int]()
        if count > 1:
            # From here on the solver keeps what it learns.
            solver.push()
        while len(found) < count and self._check(solver):
            found.append(solver.model().eval(wanted, model_completion=True).as_long())
            solver.add(wanted != found[-1])
        return found
