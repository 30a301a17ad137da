"""What a path has assumed, in groups that share no unknown. Only a group that a question touches is solved."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from binloupe.engines.angr.solve.sampling import SAMPLES, Column, Sampler
from binloupe.engines.angr.solve.shapes import parts, possible
from binloupe.engines.angr.solve.terms import Term, among, claripy, definitions_for, letter, unknowns

_LETTER = "letter_"
_QUESTIONS_PER_SOLVER = 20
_EVERY_SAMPLE = np.ones(SAMPLES, bool)


class _Group(NamedTuple):
    names: frozenset[str]
    conditions: tuple[Term, ...]
    samples: Column
    """Those that meet the conditions."""
    exact: bool
    """It has one letter, and the samples say all that there is to say."""


class Oracle:
    """Shared by all paths. Inputs of different lengths ask the same questions, so answers are kept."""

    def __init__(self, letters: bytes, deadline: float) -> None:
        self.sampler, self._letters, self.deadline = Sampler(letters), letters, deadline
        self._answers: dict[frozenset[int], bool] = {}
        self._asked = 0

    def _question(self, group: _Group, *asked: Term) -> tuple[Any, list[Term]]:
        # Starting a solver costs more than an easy question does, but an old one grows slow.
        if self._asked % _QUESTIONS_PER_SOLVER == 0:
            self._solver = claripy.SolverCacheless()
        self._asked += 1
        self._solver.timeout = max(int(1000 * (self.deadline - time.monotonic())), 1)
        letters = (
            letter(name.removeprefix(_LETTER)) for name in sorted(group.names) if name.startswith(_LETTER)
        )
        given = [
            *(among(each, self._letters) for each in letters),
            *definitions_for([*group.conditions, *asked]),
        ]
        return self._solver, [*given, *group.conditions]

    def can_hold(self, group: _Group) -> bool:
        if (found := group.samples.any()) or group.exact:
            return bool(found)
        if (key := frozenset(condition.hash() for condition in group.conditions)) not in self._answers:
            solver, conditions = self._question(group)
            self._answers[key] = solver.satisfiable(extra_constraints=conditions)
        return self._answers[key]

    def values(self, group: _Group, value: Term, count: int) -> list[int]:
        solver, conditions = self._question(group, value)
        return list(solver.eval(value, count, extra_constraints=conditions))


def _parts(conditions: Iterable[Term]) -> list[Term]:
    return [part for condition in conditions for part in parts(condition)]


class Constraints:
    """Never changed, so paths can share one."""

    def __init__(self, oracle: Oracle, groups: dict[str, _Group] | None = None) -> None:
        self.oracle, self._groups = oracle, groups or {}

    def _around(self, names: Iterable[str]) -> _Group:
        wanted = frozenset(names)
        groups = {id(group): group for name in sorted(wanted) if (group := self._groups.get(name))}.values()
        joined = wanted.union(*(group.names for group in groups))
        return _Group(
            joined,
            tuple(condition for group in groups for condition in group.conditions),
            np.logical_and.reduce([_EVERY_SAMPLE, *(group.samples for group in groups)]),
            len(joined) == 1 and min(joined).startswith(_LETTER) and all(group.exact for group in groups),
        )

    def adding(self, conditions: Iterable[Term]) -> "Constraints":
        return self._with(_parts(conditions))

    def _with(self, conditions: list[Term]) -> "Constraints":
        more = Constraints(self.oracle, self._groups.copy())
        for condition in conditions:
            if condition.symbolic:
                names, earlier, samples, exact = more._around(unknowns(condition))
                met = self.oracle.sampler.of(condition)
                samples = samples & (False if met is None else met)
                group = _Group(names, (*earlier, condition), samples, exact and met is not None)
                more._groups.update(dict.fromkeys(names, group))
        return more

    def allow(self, conditions: Sequence[Term]) -> "Constraints | None":
        """With the conditions added, if they can hold."""
        pieces = _parts(conditions)
        if any(not piece.symbolic and not piece.is_true() for piece in pieces):
            return None
        more = self._with(pieces)
        touched = {
            id(group): group for name, group in more._groups.items() if group is not self._groups.get(name)
        }
        easy_first = sorted(touched.values(), key=lambda group: not group.exact)
        return more if all(map(self.oracle.can_hold, easy_first)) else None

    def all_values(self, value: Term) -> list[int] | None:
        """If they are known without the solver."""
        group = self._around(unknowns(value))
        column = self.oracle.sampler.of(value) if group.exact else None
        return None if column is None else sorted(set(column[group.samples]))

    def examples(self, value: Term, count: int) -> list[int]:
        """Fewer than `count` only if there are no more."""
        group, column = self._around(unknowns(value)), self.oracle.sampler.of(value)
        seen = set() if column is None else set(column[group.samples])
        if len(seen) >= count or (group.exact and column is not None):
            return sorted(seen)[:count]
        candidates = possible(value)
        if candidates and len(candidates) <= 8:
            return [n for n in sorted(candidates) if n in seen or self.allow([value == n])][:count]
        return sorted(self.oracle.values(group, value, count))

    def example(self, wanted: Sequence[Term]) -> dict[int, int]:
        """A value for each of some unknowns, by its hash."""
        members: dict[frozenset[str], list[Term]] = {}
        for unknown in wanted:
            members.setdefault(self._around(unknown.variables).names, []).append(unknown)
        values = {}
        for together in members.values():
            (bits,) = self.examples(claripy.Concat(*together) if together[1:] else together[0], 1)
            for unknown in reversed(together):
                bits, values[unknown.hash()] = divmod(bits, 1 << len(unknown))
        return values
