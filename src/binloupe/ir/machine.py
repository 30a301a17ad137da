"""Runs pieces on numbers, and notes which input each result came from."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from binloupe.ir.code import NOWHERE, Piece, Step, Variable
from binloupe.ir.evaluate import COMPARISONS, operation, sized_by, uninterpreted

_ONE, _TWO, _COPY, _COMPARE, _LOAD, _STORE, _MANY, _INTRINSIC = range(8)


class Comparison(NamedTuple):
    """The source of a truth value: the sources of what was compared, and their values then."""

    left: object
    right: object
    values: tuple[int, int]


class Surroundings(Protocol):
    def load(self, addr: int, size: int) -> tuple[int, object]:
        """A value and its source."""

    def store(self, addr: int, size: int, value: int, source: object) -> None: ...

    def intrinsic(self, step: Step, arguments: list[int]) -> tuple[int, object]: ...


class Machine:
    """A source is whatever the surroundings call an input. A result has that of its first operand which has one."""

    def __init__(self) -> None:
        self.values: dict[Variable, int] = {NOWHERE: 0}
        self.sources: dict[Variable, object] = {NOWHERE: None}
        self._compiled: dict[Piece, list[tuple[int, Any, Variable, Variable, Variable]]] = {}

    def _compile(self, step: Step) -> tuple[int, Any, Variable, Variable, Variable]:
        op, out, args = step.op, step.out, step.args
        for arg in args:
            if arg not in self.values:
                self.values[arg], self.sources[arg] = arg.constant or 0, None
        if op in ("Opaque", "Intrinsic"):
            compute: Callable[..., int] = lambda *values: uninterpreted(step.name, values, out.size)  # noqa: E731
            return _MANY if op == "Opaque" else _INTRINSIC, (step, compute), out, NOWHERE, NOWHERE
        if op in ("Copy", "ZExt", "Load", "Store"):
            return {"Load": _LOAD, "Store": _STORE}.get(op, _COPY), None, out, args[0], args[-1]
        compute = operation(op, out.size, args[sized_by(op)].size)
        if len(args) > 2:
            return _MANY, (step, compute), out, NOWHERE, NOWHERE
        kind = _ONE if len(args) == 1 else _COMPARE if op in COMPARISONS or op == "SBorrow" else _TWO
        return kind, compute, out, args[0], args[-1]

    def run(self, piece: Piece, surroundings: Surroundings) -> int:
        """Returns the value of the piece's operand."""
        values, sources = self.values, self.sources
        if (code := self._compiled.get(piece)) is None:
            code = self._compiled[piece] = [self._compile(step) for step in piece.steps]
            if piece.operand not in values:
                values[piece.operand], sources[piece.operand] = piece.operand.constant or 0, None
        for kind, compute, out, left, right in code:
            if kind == _TWO:
                values[out] = compute(values[left], values[right])
                sources[out] = sources[left] or sources[right]
            elif kind == _COPY:
                values[out] = values[left]
                sources[out] = sources[left]
            elif kind == _COMPARE:
                pair = values[left], values[right]
                values[out] = compute(*pair)
                source, other = sources[left], sources[right]
                is_new = (source or other) and type(source) is not Comparison
                sources[out] = Comparison(source, other, pair) if is_new else source
            elif kind == _LOAD:
                values[out], source = surroundings.load(values[left], out.size)
                sources[out] = source or sources[left]
            elif kind == _STORE:
                surroundings.store(values[left], right.size, values[right], sources[right])
            elif kind == _ONE:
                values[out] = compute(values[left])
                sources[out] = sources[left]
            elif kind == _MANY:
                args = compute[0].args
                values[out] = compute[1](*[values[arg] for arg in args])
                sources[out] = next(filter(None, map(sources.get, args[compute[0].op == "Insert" :])), None)
            else:
                values[out], sources[out] = surroundings.intrinsic(
                    compute[0], [values[a] for a in compute[0].args]
                )
        return values[piece.operand]
