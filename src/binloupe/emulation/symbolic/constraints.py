"""What a path has assumed, in groups that share no unknown. Only a group that a question touches is solved."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from binloupe.emulation.symbolic.oracle import Oracle, Undecided
from binloupe.emulation.symbolic.sampling import EVERY_SAMPLE, Sampler, Samples
from binloupe.emulation.symbolic.shapes import parts, possible
from binloupe.emulation.symbolic.terms import Term, by_name, equal, is_letter, joined, unknowns

_FEW = 8


class _Group(NamedTuple):
    inputs: frozenset[Term]
    conditions: tuple[Term, ...]
    samples: Samples
    """Those that meet the conditions."""

    @property
    def is_exact(self) -> bool:
        """It has at most one letter, so the samples say all that there is to say."""
        return len(self.inputs) < 2 and all(map(is_letter, self.inputs))


class Constraints:
    """Never changed, so paths can share one."""

    def __init__(self, oracle: Oracle, sampler: Sampler, groups: dict[Term, _Group] | None = None) -> None:
        self.oracle, self._sampler, self._groups = oracle, sampler, groups or {}

    def _around(self, value: Term) -> _Group:
        inputs, samples = unknowns(value), EVERY_SAMPLE
        conditions: tuple[Term, ...] = ()
        groups = {id(group): group for each in by_name(inputs) if (group := self._groups.get(each))}
        for group in groups.values():
            inputs, conditions = inputs | group.inputs, conditions + group.conditions
            samples &= group.samples
        return _Group(inputs, conditions, samples)

    def _add(self, condition: Term) -> _Group:
        inputs, conditions, samples = self._around(condition)
        group = _Group(inputs, (*conditions, condition), samples & self._sampler.meeting(condition))
        self._groups.update(dict.fromkeys(inputs, group))
        return group

    def adding(self, conditions: Iterable[Term]) -> "Constraints":
        more = Constraints(self.oracle, self._sampler, self._groups.copy())
        for condition in conditions:
            for part in parts(condition):
                more._add(part)
        return more

    def allow(self, conditions: Sequence[Term]) -> "Constraints | None":
        """With the conditions added, if they can hold."""
        more = Constraints(self.oracle, self._sampler, self._groups.copy())
        doubtful = []
        for group in (more._add(part) for condition in conditions for part in parts(condition)):
            if not group.samples:
                if group.is_exact:
                    return None
                doubtful.append(group)
        latest = (group for group in doubtful if more._groups[next(iter(group.inputs))] is group)
        return more if all(self.oracle.can_hold(group.conditions) for group in latest) else None

    def all_values(self, value: Term) -> list[int] | None:
        """If they are known without the solver."""
        if len(unknowns(value)) > 1 or not (group := self._around(value)).is_exact:
            return None
        return sorted(self._sampler.values(value, group.samples))

    def examples(self, value: Term, count: int) -> list[int]:
        """Fewer than `count` only if there are no more."""
        group = self._around(value)
        seen = self._sampler.values(value, group.samples)
        if len(seen) >= count or group.is_exact:
            return sorted(seen)[:count]
        candidates = possible(value)
        if candidates and len(candidates) <= _FEW:
            return [n for n in sorted(candidates) if n in seen or self.allow([equal(value, n)])][:count]
        return sorted(self.oracle.values(group.conditions, value, count))

    def example(self, wanted: Sequence[Term]) -> dict[Term, int]:
        """A value for each of some inputs."""
        members: dict[frozenset[Term], list[Term]] = {}
        for each in wanted:
            members.setdefault(self._around(each).inputs, []).append(each)
        values = {}
        for together in members.values():
            if not (found := self.examples(joined(together[::-1]), 1)):
                raise Undecided("The path has no input.")
            bits = found[0]
            for each in reversed(together):
                bits, values[each] = divmod(bits, 1 << 8 * each.size)
        return values
