"""Compares two of angr's expressions by computing both from the same sample values."""

import operator
import random
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from angr.ailment import Expr

_WIDEST = 256


def _quotient(dividend: int, divisor: int) -> int:
    """Rounded towards zero, as processors do."""
    size = abs(dividend) // abs(divisor) if divisor else 0
    return size if (dividend < 0) == (divisor < 0) else -size


_BINARY: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Mull": operator.mul, "And": operator.and_,
    "Or": operator.or_, "Xor": operator.xor, "LogicalAnd": operator.and_, "LogicalOr": operator.or_,
    "CmpEQ": operator.eq, "CmpNE": operator.ne, "CmpLT": operator.lt, "CmpLE": operator.le, "CmpGT": operator.gt,
    "CmpGE": operator.ge, "Div": _quotient, "Mod": lambda a, b: a - b * _quotient(a, b),
}  # fmt: skip
_SHIFTS: dict[str, Callable[[int, int], int]] = {
    "Shl": operator.lshift,
    "Shr": operator.rshift,
    "Sar": operator.rshift,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "Neg": operator.neg,
    "Not": operator.inv,
    "BitwiseNeg": operator.inv,
}


def differ(old: Any, new: Any) -> bool:
    """False also if they cannot be compared, because one has an unknown operation that the other lacks."""
    before, after = _Sampler(), _Sampler()
    return bool(
        old.bits != new.bits or (before.values(old) != after.values(new) and before.unknown == after.unknown)
    )


@lru_cache(4096)
def _samples(name: str) -> list[int]:
    """Random, but for some that make variables zero or equal in their low bits."""
    generator = random.Random(name)
    special = [0, -1, *(generator.getrandbits(_WIDEST) << bits for bits in (8, 16, 32))]
    return special + [generator.getrandbits(_WIDEST) for _ in range(11)]


class _Sampler:
    def __init__(self) -> None:
        self.unknown: set[str] = set()

    def values(self, node: Any, signed: bool = False) -> list[int]:
        mask, sign = (1 << node.bits) - 1, bool(signed) << node.bits - 1
        return [(value & mask ^ sign) - sign for value in self._unmasked(node)]

    def _unmasked(self, node: Any) -> list[int]:
        if isinstance(node, Expr.Convert) and node.from_type == node.to_type == Expr.Convert.TYPE_INT:
            return self.values(node.operand, node.is_signed)
        if isinstance(node, Expr.VirtualVariable):
            return _samples(f"variable {node.varid}")
        if isinstance(node, Expr.Const) and isinstance(node.value, int):
            return [node.value] * len(_samples("stack"))
        if isinstance(node, Expr.BinaryOp) and (values := self._binary(node)):
            return values
        if isinstance(node, Expr.Tmp):
            return _samples(f"temporary {node.tmp_idx}")
        if isinstance(node, Expr.StackBaseOffset):
            return [(base << 12) + node.offset for base in _samples("stack")]
        if isinstance(node, Expr.Load):
            return _samples(f"memory {self.values(node.addr)}")
        if isinstance(node, Expr.ITE):
            parts = map(self.values, (node.cond, node.iftrue, node.iffalse))
            return [yes if test else no for test, yes, no in zip(*parts, strict=True)]
        if isinstance(node, Expr.Extract) and isinstance(node.offset, Expr.Const):
            return [value >> 8 * (node.offset.value & 31) for value in self.values(node.base)]
        if isinstance(node, Expr.UnaryOp) and node.op in _UNARY:
            return list(map(_UNARY[node.op], self.values(node.operand)))
        self.unknown.add(text := str(node))
        return _samples(text)

    def _binary(self, node: Any) -> list[int] | None:
        if node.floating_point or node.vector_count:
            return None
        op, (left, right) = node.op.removesuffix("s"), node.operands[:2]
        if op in _BINARY:
            return list(map(_BINARY[op], self.values(left, node.signed), self.values(right, node.signed)))
        if op in _SHIFTS:
            counts = [count % _WIDEST for count in self.values(right)]
            return list(map(_SHIFTS[op], self.values(left, op == "Sar"), counts))
        if op == "Concat":
            return [
                high << right.bits | low
                for high, low in zip(self.values(left), self.values(right), strict=True)
            ]
        return None
