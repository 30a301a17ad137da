"""Works out what a register holds by walking back along the path that first reached an instruction."""

from collections.abc import Callable
from functools import cache

from binloupe.index.effects import (
    FLAGS,
    Compare,
    Effect,
    Load,
    Mask,
    Place,
    Scale,
    Shrink,
    Sum,
    Value,
    Var,
    scaled,
)
from binloupe.index.space import Space
from binloupe.index.trace import NOWHERE, Trace

Term = tuple[Value, int]
"""A value, and the instruction that computes it. A `Var` here is one that cannot be followed further."""

_MOST_COPIES = 32
_DEPTH = 4
_GUARD_DISTANCE = 48


class Slicer:
    """Lazy, and remembers every walk, so all questions about a function cost one pass for each register."""

    def __init__(
        self,
        space: Space,
        trace: Trace,
        effect: Callable[[int], Effect],
        may_write: Callable[[int, Place], bool],
    ) -> None:
        self._space = space
        self._trace = trace
        self.effect = cache(effect)
        self._may_write = may_write
        self._writers: dict[Place, dict[int, int]] = {}
        self._mask = (1 << 8 * space.arch.pointer_size) - 1

    def _writer(self, place: Place, at: int) -> int:
        """The nearest instruction before `at` that writes to a place."""
        known = self._writers.setdefault(place, {})
        came_from, effect, may_write = self._trace.came_from, self.effect, self._may_write
        passed = []
        # There is no bound on the number of stack slots, so the search for each has one.
        steps = len(came_from) if isinstance(place, int) else 256
        writer = NOWHERE
        for _ in range(steps):
            if at in known:
                writer = known[at]
                break
            passed.append(at)
            at = came_from[at]
            if at == NOWHERE or (may_write(at, place) and place in effect(at).writes):
                writer = at
                break
        if isinstance(place, int):
            known.update(dict.fromkeys(passed, writer))
        return writer

    def resolve(self, value: Value, at: int) -> Term:
        """Follow copies back to whatever made a value."""
        for _ in range(_MOST_COPIES):
            if isinstance(value, Shrink):
                inner, earlier = self.resolve(value.value, at)
                if not isinstance(inner, Scale) or not inner.factor >> value.count:
                    break
                value, at = scaled(inner.value, inner.factor >> value.count), earlier
                continue
            if not isinstance(value, Var):
                break
            at = self._writer(value.place, at)
            if at == NOWHERE or (written := self.effect(at).writes[value.place]) is None:
                break
            value = written
        return value, at

    def constant(self, term: Term, depth: int = _DEPTH) -> int | None:
        value, at = term
        if isinstance(value, int):
            return value & self._mask
        if depth and isinstance(value, Sum):
            left = self.constant(self.resolve(value.left, at), depth - 1)
            right = None if left is None else self.constant(self.resolve(value.right, at), depth - 1)
            return None if left is None or right is None else (left + right) & self._mask
        if depth and isinstance(value, Mask):
            whole = self.constant(self.resolve(value.value, at), depth - 1)
            return None if whole is None else whole & value.bits
        return None

    def slot(self, at: int) -> int | None:
        """The slot that an indirect jump or call takes its target from."""
        target = self.effect(at).target
        value, at = (None, at) if target is None else self.resolve(target, at)
        addr = self.constant(self.resolve(value.address, at)) if isinstance(value, Load) else None
        return addr if addr in self._space.imports or addr in self._space.local_slots else None

    def same(self, one: Term, other: Term, depth: int = _DEPTH) -> bool:
        """Whether two terms are one value, even if it is loaded or computed twice."""
        if one == other:
            return True

        def alike(a: Value, b: Value) -> bool:
            return depth > 0 and self.same(self.resolve(a, one[1]), self.resolve(b, other[1]), depth - 1)

        match one[0], other[0]:
            case int(a), int(b):
                return a == b and depth < _DEPTH
            case Load(a, _, _), Load(b, _, _):
                return alike(a, b)
            case Sum(a, b), Sum(c, d):
                return alike(b, d) and alike(a, c)
            case (Scale(a, m), Scale(b, n)) | (Mask(a, m), Mask(b, n)):
                return m == n and alike(a, b)
        return False

    def bounds(self, jump: int) -> list[tuple[Term, int]]:
        """The values that were checked on the way to a jump, each with how many values pass."""
        found = []
        following = NOWHERE
        for at in (jump, *self._trace.path(jump, _GUARD_DISTANCE)):
            effect = self.effect(at)
            guard, is_taken = effect.guard, at == jump or self._trace.exits.get(at, (0,))[0] != following
            if effect.test:
                found += self._tested(effect.test[0], at, holds=effect.test[1] == is_taken)
            elif guard and guard.when_taken == is_taken:
                test, tested_at = self.resolve(Var(FLAGS), at)
                if isinstance(test, Compare):
                    limit = self.constant(self.resolve(test.limit, tested_at))
                    if limit is not None:
                        found.append((self.resolve(test.value, tested_at), limit + guard.inclusive))
            following = at
        return found

    def _tested(self, value: Value, at: int, *, holds: bool) -> list[tuple[Term, int]]:
        test, at = self.resolve(value, at)
        if not isinstance(test, Compare):
            return []
        index, limit = (test.value, test.limit) if holds else (test.limit, test.value)
        count = self.constant(self.resolve(limit, at))
        return [] if count is None else [(self.resolve(index, at), count + (not holds))]
