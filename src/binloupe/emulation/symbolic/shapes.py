"""What the shape of a term says about it. Asking the solver is far slower."""

import math
from collections.abc import Iterator
from itertools import product, starmap

from binloupe.emulation.symbolic.terms import Term, equal, plain, sliced
from binloupe.ir.evaluate import DIVISIONS, operation, sized_by

_MOST_VALUES, _MOST_BITS = 1024, 8
_DEEPEST = 48
_known: dict[Term, set[int] | None] = {}


def possible(value: Term, depth: int = _DEEPEST) -> set[int] | None:
    """A small set that holds every value that a term can have."""
    if value.op == "Const":
        return {value.number}
    if value not in _known:
        found = _by_operation(value, depth - 1) if depth and value.args else None
        _known[value] = _by_mask(value.mask) if found is None or len(found) > _MOST_VALUES else found
    return _known[value]


def _by_mask(mask: int) -> set[int] | None:
    if mask.bit_count() > _MOST_BITS:
        return None
    return set(map(sum, product(*((0, 1 << n) for n in range(mask.bit_length()) if mask >> n & 1))))


def _by_operation(value: Term, depth: int) -> set[int] | None:
    op, args = value.op, value.args
    if value.mask == 1:
        return None
    if op == "Mod" and 0 < args[1].number <= _MOST_VALUES:
        return set(range(args[1].number))
    sets = []
    for arg in args[op == "Select" :]:
        if not (found := possible(arg, depth)):
            return None
        sets.append(found)
    if op == "Select":
        return sets[0] | sets[1]
    if math.prod(map(len, sets)) > 8 * _MOST_VALUES or (op in DIVISIONS and 0 in sets[1]):
        return None
    return set(starmap(operation(op, value.size, args[sized_by(op)].size), product(*sets)))


def parts(condition: Term) -> Iterator[Term]:
    """Truths that together say the same. The smaller each is, the fewer unknowns it ties together."""
    waiting = [condition]
    while waiting:
        test = waiting.pop()
        if smaller := _split(test):
            waiting += reversed(smaller)
        else:
            yield test


def _split(test: Term) -> list[Term]:
    if test.op == "And" and all(arg.mask <= 1 for arg in test.args):
        return list(test.args)
    if test.op != "Eq":
        return []
    left, right = test.args
    if left.op == "Or" and plain(right) == 0:
        return [equal(arg, 0) for arg in left.args]
    if left.op == "Concat" and right.op in ("Const", "Concat"):
        high, low = left.args
        return [equal(low, sliced(right, 0, low.size)), equal(high, sliced(right, low.size, high.size))]
    return []
