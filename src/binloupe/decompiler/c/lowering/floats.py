"""Floating-point arithmetic, conversions and comparisons."""

from binloupe.decompiler.c.lowering.base import Lowerer
from binloupe.decompiler.c.syntax import Builtin, Code
from binloupe.decompiler.c.tree import Expression
from binloupe.decompiler.types import Type
from binloupe.ir import floats
from binloupe.ir.evaluate import FLOAT_SYMBOLS

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OUTCOMES = {1: "<", 2: "==", 3: "<=", 4: ">", 6: ">=", 13: "!="}
_UNORDERED = 8
MATHS = {"FAbs": "fabs", "FSqrt": "sqrt", "Fma": "fma"}
_ROUNDINGS = {floats.TRUNCATE: "trunc", floats.NEAREST: "rint", floats.FLOOR: "floor", floats.CEILING: "ceil"}


class FloatLowering(Lowerer):
    def _unwidened(self, left: Code, right: Code) -> tuple[Code, Code]:
        """C converts one operand to the type of the other by itself."""
        for side, other in ((right, left), (left, right)):
            inner = side.operands[0] if side.op == "cast" else side
            if inner is not side and self.common(inner.type, other.type) is other.type:
                return (left, inner) if side is right else (inner, right)
        return left, right

    def _float_arithmetic(self, node: Expression, _: Type | None) -> Code:
        operands = [self._real(operand) for operand in node.operands]
        if node.op == "FNeg":
            return self.unary("negate", operands[0])
        return self.binary(FLOAT_SYMBOLS[node.op], *self._unwidened(*operands))

    def _maths(self, node: Expression, _: Type | None) -> Code:
        kind, mode = self.types.floating(node.size), node.operands[-1].value if node.op == "FRound" else None
        operands = [self._real(operand) for operand in node.operands[: 1 if node.op == "FRound" else None]]
        name = MATHS.get(node.op) or _ROUNDINGS.get(mode or 0, "round")
        suffix = {4: "f", 8: ""}.get(node.size, "l")
        return self.make(
            "builtin",
            kind,
            *operands,
            value=Builtin(node.op, [kind] * len(operands), mode),
            text=name + suffix,
        )

    def _float_conversion(self, node: Expression, _: Type | None) -> Code:
        (operand,), is_signed = node.operands, "UInt" not in node.op
        inner = self._exact(operand, is_signed) if node.op.endswith("IntToFloat") else self._real(operand)
        is_whole = node.op.startswith("FloatTo")
        return self.make(
            "cast",
            self.types.integer(node.size, is_signed) if is_whole else self.types.floating(node.size),
            inner,
        )

    def _fcmp(self, node: Expression, _: Type | None) -> Code:
        left, right = self._unwidened(self._real(node.operands[0]), self._real(node.operands[1]))
        outcomes = node.operands[2].value
        is_negated = outcomes not in _OUTCOMES and outcomes not in (5, _UNORDERED)
        outcomes ^= 15 * is_negated
        if op := _OUTCOMES.get(outcomes):
            made = (
                self.binary(MIRRORED[op], right, left) if left.op == "real" else self.binary(op, left, right)
            )
        elif not outcomes or outcomes == 15:
            made = self.number(outcomes & 1)
        else:
            name, kinds = (
                "isunordered" if outcomes == _UNORDERED else "islessgreater",
                [self.common(left.type, right.type)] * 2,
            )
            made = Code("builtin", self.types.int, [left, right], Builtin("FCmp", kinds, outcomes), name, 1)
        return self.unary("not", made) if is_negated else made
