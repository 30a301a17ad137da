"""Expressions over unknown input. They are the IR's values, so a truth is one byte that is 0 or 1.

What is remembered here lasts as long as the process, which serves one request.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby

from binloupe.ir.builder import Builder
from binloupe.ir.evaluate import TESTS, ones
from binloupe.ir.values import Value, bottom_up

Term = Value
Number = int | Term
"""An integer if it is known. Its place gives its size."""
Cell = Number
"""One byte."""

_LETTER = "letter_"
_DEEPEST_CHOICE = 3
_builder = Builder(8)
_unknowns: dict[Term, frozenset[Term]] = {}
_NONE: frozenset[Term] = frozenset()
TRUE, FALSE = _builder.constant(1, 1), _builder.constant(0, 1)


def term(value: Number, size: int = 1) -> Term:
    return value if isinstance(value, Term) else _builder.constant(value, size)


def plain(value: Term) -> Number:
    return value.number if value.op == "Const" else value


@cache
def unknown(name: str, size: int) -> Term:
    return Term("Input", size, (), ones(size), about=name)


def letter(name: str) -> Term:
    return unknown(_LETTER + name, 1)


def is_letter(cell: Cell) -> bool:
    return isinstance(cell, Term) and cell.op == "Input" and cell.about.startswith(_LETTER)


def unknowns(value: Term) -> frozenset[Term]:
    """The inputs that it depends on."""
    for node in bottom_up(value, _unknowns):
        found = frozenset([node]) if node.op == "Input" else _NONE
        for arg in node.args:
            more = _unknowns[arg]
            found = more if found <= more else found if more <= found else found | more
        _unknowns[node] = found
    return _unknowns[value]


def by_name(inputs: Iterable[Term]) -> list[Term]:
    """An order that is the same in every run."""
    return sorted(inputs, key=lambda each: each.about)


def _is_choice(value: Term, depth: int = _DEEPEST_CHOICE) -> bool:
    """Whether it only chooses among a few constants, as the result of `strcmp` does."""
    if value.op != "Select" or not depth:
        return value.op == "Const"
    return _is_choice(value.args[1], depth - 1) and _is_choice(value.args[2], depth - 1)


def made(op: str, size: int, *args: Term) -> Term:
    """Any of `evaluate`'s operations."""
    first = args[0]
    if op == "Select":
        return select(*args)
    if op == "Insert":
        return _builder.insert(first, args[1], args[2].number)
    if op in ("Copy", "Slice", "ZExt", "SExt") and size == first.size:
        return first
    for choice in args:
        if choice.op == "Select" and all(a is choice or a.op == "Const" for a in args) and _is_choice(choice):
            test, *arms = choice.args
            return select(test, *(made(op, size, *(arm if a is choice else a for a in args)) for arm in arms))
    return _builder.make(op, size, *args)


def binary(op: str, left: Number, right: Number) -> Term:
    """If both are known, they are bytes."""
    size = left.size if isinstance(left, Term) else right.size if isinstance(right, Term) else 1
    return made(op, 1 if op in TESTS else size, term(left, size), term(right, size))


def equal(left: Number, right: Number) -> Term:
    return binary("Eq", left, right)


def negated(test: Term) -> Term:
    return equal(test, 0)


def truth(value: Term) -> Term:
    return value if value.size == 1 and value.mask <= 1 else binary("Ne", value, 0)


def select(test: Term, chosen: Term, otherwise: Term) -> Term:
    test = truth(test)
    if chosen.size == 1 and chosen.mask | otherwise.mask <= 1:
        if otherwise.op == "Const":
            return binary("Or", negated(test), chosen) if otherwise.number else binary("And", test, chosen)
        if chosen.op == "Const":
            return select(negated(test), otherwise, chosen)
    return _builder.make("Select", chosen.size, test, chosen, otherwise)


def _folded(op: str, tests: Sequence[Term], empty: Term) -> Term:
    """As a balanced tree, since rewriting recurses."""
    if len(tests) < 2:
        return tests[0] if tests else empty
    half = len(tests) // 2
    left, right = _folded(op, tests[:half], empty), _folded(op, tests[half:], empty)
    return right if left is empty else left if right is empty else binary(op, left, right)


def all_of(tests: Iterable[Term]) -> Term:
    tests = list(tests)
    return FALSE if FALSE in tests else _folded("And", tests, TRUE)


def any_of(tests: Iterable[Term]) -> Term:
    tests = list(tests)
    return TRUE if TRUE in tests else _folded("Or", tests, FALSE)


def sliced(value: Term, offset: int, size: int) -> Term:
    return made("Slice", size, value, term(offset))


def resized(value: Number, size: int) -> Term:
    value = term(value, size)
    return sliced(value, 0, size) if value.size >= size else made("ZExt", size, value)


def joined(parts: Iterable[Term]) -> Term:
    """The lowest first."""
    return _builder.join(list(parts))


def within(value: Term, lowest: int, highest: int) -> Term:
    if lowest == highest:
        return equal(value, lowest)
    return binary("LessEq", binary("Sub", value, lowest), highest - lowest)


@cache
def among(value: Term, members: frozenset[int]) -> Term:
    groups = groupby(enumerate(sorted(members)), lambda pair: pair[1] - pair[0])
    runs = [[n for _, n in run] for _, run in groups]
    return any_of(within(value, run[0], run[-1]) for run in runs)


def ordering(pairs: Sequence[tuple[Term, Term]], size: int, *, ends: bool = False) -> Term:
    """-1, 0 or 1, by the first pair that differs. With `ends`, a pair of zeros is the last."""
    # C promises only the sign. With constants for its results, a test for zero comes down to `same`.
    same: list[Term] = []
    less = FALSE
    for first, second in reversed(pairs):
        if ends and first.op != "Const" and second.op != "Const":
            same = [any_of([equal(first, 0), all_of(same)])]
        same.append(equal(first, second))
        less = select(same[-1], less, binary("Less", first, second))
    return select(all_of(same[::-1]), term(0, size), select(less, term(-1, size), term(1, size)))


def chosen(index: Term, table: Sequence[tuple[int, Term]]) -> Term:
    """The entry of a sorted table that an index picks. The index is known to be in it."""
    runs = [next(run) for _, run in groupby(table, lambda entry: entry[1])]

    def pick(first: int, end: int) -> Term:
        if end - first == 1:
            return runs[first][1]
        middle = (first + end) // 2
        return select(binary("Less", index, runs[middle][0]), pick(first, middle), pick(middle, end))

    return pick(0, len(runs))
