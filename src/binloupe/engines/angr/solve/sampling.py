"""Evaluates a term for a fixed set of inputs at once.

An input that meets a condition proves it possible, with no solver. The samples of a letter cover its whole
character set, so for a term that depends on one letter alone they are the complete truth.
"""

import operator
import random
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from binloupe.engines.angr.solve.terms import DEFINITIONS, Term

SAMPLES = 256
Column = Any
"""A value for each sample: Python's integers, which have no width, or truth values."""
_MOST_REMEMBERED = 40_000
_FOLDS: dict[str, Callable[[Column, Column], Column]] = {
    "__add__": operator.add, "__sub__": operator.sub, "__mul__": operator.mul, "__xor__": operator.xor,
    "__and__": operator.and_, "__or__": operator.or_,
}  # fmt: skip
_LOGIC = {"And": operator.and_, "Or": operator.or_, "__eq__": operator.eq, "__ne__": operator.ne}
_ORDERS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge}


class _Unknown(Exception):
    pass


def _signed(values: Column, bits: int) -> Column:
    return (values ^ 1 << bits - 1) - (1 << bits - 1)


class Sampler:
    def __init__(self, letters: bytes) -> None:
        self._letters = letters
        self._known: dict[int, Column | None] = {}

    def of(self, term: Term) -> Column | None:
        """None if it has an operation that only the solver knows."""
        if (key := term.hash()) not in self._known:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            try:
                self._known[key] = self._evaluate(term)
            except _Unknown:
                self._known[key] = None
        return self._known[key]

    def _variable(self, name: str, bits: int) -> Column:
        rng = random.Random(name)
        if name.startswith("letter_"):
            values = list((self._letters * SAMPLES)[:SAMPLES])
        else:
            values = [n % 17 if n % 2 else rng.getrandbits(rng.randint(1, bits)) for n in range(SAMPLES)]
        rng.shuffle(values)
        return np.array(values, object)

    def _evaluate(self, term: Term) -> Column:
        op, args = term.op, term.args
        if op == "BVS" and args[0] in DEFINITIONS:
            return self.of(DEFINITIONS[args[0]])
        if op == "BVS":
            return self._variable(args[0], len(term))
        if op in ("BVV", "BoolV"):
            return np.full(SAMPLES, args[0], bool if op == "BoolV" else object)
        inner = [arg for arg in args if not isinstance(arg, int)]
        if not op.startswith(("fp", "FP")) and all(hasattr(arg, "op") for arg in inner):
            columns: list[Column] = [self.of(arg) for arg in inner]
            if all(column is not None for column in columns):
                return _apply(term, inner, columns)
        raise _Unknown


def _apply(term: Term, inner: list[Term], columns: list[Column]) -> Column:
    op, first, last = term.op, columns[0], columns[-1]
    if op == "If":
        return np.where(*columns)
    if op in _LOGIC:
        return reduce(_LOGIC[op], columns)
    if op == "Not":
        return ~first
    if first.dtype == bool:
        raise _Unknown
    bits = len(inner[0])
    if op[0] in "US" and op[1:] in _ORDERS:
        return _ORDERS[op[1:]](*(column if op[0] == "U" else _signed(column, bits) for column in columns))
    if op in _FOLDS:
        result = reduce(_FOLDS[op], columns)
    elif op == "Concat":
        result = first
        for arg, column in zip(inner[1:], columns[1:], strict=True):
            result = result << len(arg) | column
    elif op in ("__floordiv__", "__mod__") and last.all():
        result = first // last if op == "__floordiv__" else first % last
    elif op in ("SDiv", "SMod") and last.all():
        top, bottom = _signed(first, bits), _signed(last, bits)
        quotient = np.where((top < 0) == (bottom < 0), abs(top) // abs(bottom), -(abs(top) // abs(bottom)))
        result = quotient if op == "SDiv" else top - quotient * bottom
    elif op in ("__lshift__", "LShR", "__rshift__"):
        by = np.minimum(last, bits)
        result = (
            first << by if op == "__lshift__" else (first if op == "LShR" else _signed(first, bits)) >> by
        )
    elif op == "Extract":
        result = first >> term.args[1]
    elif op in ("ZeroExt", "SignExt"):
        result = first if op == "ZeroExt" else _signed(first, bits)
    elif op in ("__invert__", "__neg__"):
        result = ~first if op == "__invert__" else -first
    else:
        raise _Unknown
    return result & (1 << len(term)) - 1
