"""Expressions over unknown input, and memory that holds them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from itertools import groupby
from typing import Any

import angr

claripy: Any = import_module("claripy" if angr.__version__.startswith("9.") else "angr.claripy")

Term = Any
Cell = Any
"""One byte: an integer, or a term of 8 bits."""

_DEEPEST_JOIN = 10
_constant = lru_cache(1 << 16)(claripy.BVV)


def term(value: int | Term, bits: int = 8) -> Term:
    return _constant(value % (1 << bits), bits) if isinstance(value, int) else value


def plain(value: Term) -> int | Term:
    return value if value.symbolic else value.concrete_value


def resized(value: int | Term, bits: int) -> Term:
    value = term(value, bits)
    return value[bits - 1 : 0] if len(value) >= bits else value.zero_extend(bits - len(value))


_memberships: dict[tuple[int, frozenset[int]], Term] = {}


def among(value: Term, members: Iterable[int]) -> Term:
    if (key := (value.hash(), frozenset(members))) not in _memberships:
        groups = groupby(enumerate(sorted(key[1])), lambda pair: pair[1] - pair[0])
        runs = [[n for _, n in run] for _, run in groups]
        tests = [
            value == run[0] if len(run) == 1 else claripy.ULE(value - run[0], len(run) - 1) for run in runs
        ]
        _memberships[key] = claripy.Or(*tests) if tests else claripy.false()
    return _memberships[key]


def ordering(pairs: Sequence[tuple[Term, Term]], bits: int, *, ends: bool = False) -> Term:
    """-1, 0 or 1, by the first pair that differs. With `ends`, a pair of zeros is the last."""
    # C promises only the sign. With constants for its results, a test for zero comes down to `equal`.
    equal, less = claripy.true(), claripy.false()
    for first, second in reversed(pairs):
        if ends and first.symbolic and second.symbolic:
            equal = claripy.Or(first == 0, equal)
        equal = claripy.And(first == second, equal)
        less = claripy.Or(claripy.ULT(first, second), claripy.And(first == second, less))
    return claripy.If(equal, term(0, bits), claripy.If(less, term(-1, bits), term(1, bits)))


def chosen(index: Term, table: Sequence[tuple[int, Term]]) -> Term:
    """The entry of a sorted table that an index picks. The index is known to be in it."""
    runs = [next(run) for _, run in groupby(table, lambda entry: entry[1].hash())]

    def pick(first: int, end: int) -> Term:
        if end - first == 1:
            return runs[first][1]
        middle = (first + end) // 2
        return claripy.If(claripy.ULT(index, runs[middle][0]), pick(first, middle), pick(middle, end))

    return pick(0, len(runs))


@cache
def letter(name: str) -> Term:
    return claripy.BVS(f"letter_{name}", 8, explicit_name=True)


DEFINITIONS: dict[str, Term] = {}
_unknowns_behind: dict[str, frozenset[str]] = {}


def unknowns(value: Term) -> frozenset[str]:
    """The names of the inputs that it depends on."""
    return frozenset().union(*(_unknowns_behind.get(name, [name]) for name in value.variables))


def is_choice(value: Term, depth: int = 0) -> bool:
    """Whether it only chooses among a few constants."""
    return not value.symbolic or (
        depth < 6 and value.op == "If" and all(is_choice(v, depth + 1) for v in value.args[1:])
    )


def abbreviated(value: Term) -> Term:
    """Each join holds the one before it twice, and some of claripy's work on that is exponential."""
    if value.depth < _DEEPEST_JOIN or len(behind := unknowns(value)) < 2:
        return value
    name = f"joined_{value.hash()}"
    DEFINITIONS[name], _unknowns_behind[name] = value, behind
    return claripy.BVS(name, len(value), explicit_name=True)


def definitions_for(terms: Iterable[Term]) -> list[Term]:
    found: dict[str, Term] = {}
    for each in (waiting := list(terms)):
        for name in sorted(each.variables):
            if name in DEFINITIONS and name not in found:
                waiting.append(value := DEFINITIONS[name])
                found[name] = claripy.BVS(name, len(value), explicit_name=True) == value
    return list(found.values())


def is_letter(cell: Cell) -> bool:
    return not isinstance(cell, int) and cell.op == "BVS" and cell.args[0].startswith("letter_")


class Store:
    """What a path has written, over what lies below. A wide term is kept whole, as itself and a byte's number."""

    def __init__(self, below: Callable[[int], int], written: dict[int, Any] | None = None) -> None:
        self._below = below
        self.written = written or {}

    def copy(self) -> "Store":
        return Store(self._below, self.written.copy())

    def _entry(self, addr: int) -> Any:
        found = self.written.get(addr)
        return self._below(addr) if found is None else found

    def cell(self, addr: int) -> Cell:
        found = self._entry(addr)
        return found if isinstance(found, int) else plain(self.load(addr, 1))

    def load(self, addr: int, size: int) -> Term:
        entries = [self._entry(place) for place in range(addr, addr + size)]
        if all(isinstance(entry, int) for entry in entries):
            return _constant(int.from_bytes(entries, "little"), 8 * size)
        parts = []
        runs = groupby(
            enumerate(entries), lambda e: None if isinstance(e[1], int) else (id(e[1][0]), e[1][1] - e[0])
        )
        for key, group in runs:
            run = [entry for _, entry in group]
            if key is None:
                parts.append(claripy.BVV(int.from_bytes(run, "little"), 8 * len(run)))
            else:
                whole, first = run[0]
                is_all = 8 * len(run) == len(whole)
                parts.append(whole if is_all else whole[8 * (first + len(run)) - 1 : 8 * first])
        return parts[0] if len(parts) == 1 else claripy.Concat(*reversed(parts))

    def store(self, addr: int, value: Term) -> None:
        size = len(value) // 8
        if not value.symbolic:
            self.written.update(enumerate(value.concrete_value.to_bytes(size, "little"), addr))
        elif value.op == "Concat" and all(len(part) % 8 == 0 for part in value.args):
            # Letters that travel in a vector stay letters.
            for part in reversed(value.args):
                self.store(addr, part)
                addr += len(part) // 8
        else:
            self.written.update((addr + n, (value, n)) for n in range(size))

    def put(self, addr: int, cells: Iterable[Cell]) -> None:
        self.written.update(enumerate((c if isinstance(c, int) else (c, 0) for c in cells), addr))

    def absorb(self, other: "Store", when: Term, *, grain: int = 1, unused: range = range(0)) -> None:
        """Take the other's values under a condition, in whole units of `grain` bytes."""
        mine, theirs = self.written, other.written
        places = (addr for addr in mine.keys() | theirs.keys() if mine.get(addr) is not theirs.get(addr))
        units = sorted({addr - addr % grain for addr in places if addr not in unused})
        for _, group in groupby(enumerate(units), lambda pair: (pair[1] - pair[0], pair[1] // 8)):
            run = [addr for _, addr in group]
            own, taken = (store.load(run[0], len(run) * grain) for store in (self, other))
            if own.hash() != taken.hash():
                joined = claripy.If(when, taken, own)
                self.store(run[0], joined if is_choice(joined) else abbreviated(joined))
