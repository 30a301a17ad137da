"""Integer arithmetic and tests."""

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.addresses import Symbols
from binloupe.decompiler.c.literals import quote
from binloupe.decompiler.c.lowering.calls import CallLowering
from binloupe.decompiler.c.lowering.floats import MATHS, MIRRORED, FloatLowering
from binloupe.decompiler.c.lowering.memory import as_flags
from binloupe.decompiler.c.syntax import Builtin, Code
from binloupe.decompiler.c.text_tests import is_text_test
from binloupe.decompiler.c.tree import Expression, constant, parts_of
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Work
from binloupe.ir import floats
from binloupe.ir.evaluate import FLOAT_SYMBOLS, ones

_BITWISE = {"And": "&", "Or": "|", "Xor": "^"}
_DIVISIONS = {"Div": "/", "Mod": "%", "SDiv": "/", "SMod": "%"}
_ORDERS = {"Less": "<", "LessEq": "<=", "SLess": "<", "SLessEq": "<="}
BIT_FUNCTIONS = {
    "Popcount": "popcount", "Clz": "clz", "Ctz": "ctz", "Bswap": "bswap", "Rbit": "rbit", "Rol": "rol",
    "Carry": "carries", "SCarry": "add_overflows", "SBorrow": "sub_overflows",
}  # fmt: skip
_SIZES = (1, 2, 4, 8, 10, 16)


class Lowering(CallLowering, FloatLowering):
    def __init__(self, work: Work, symbols: Symbols) -> None:
        super().__init__(work, symbols)
        groups = {
            self._sum: ("Add", "Sub", "Neg", "Address"), self._bitwise: _BITWISE, self._division: _DIVISIONS,
            self._shift: ("Shl", "Shr", "Sar"), self._extension: ("ZExt", "SExt"), self._equality: ("Eq", "Ne"),
            self._order: _ORDERS, self._logical: ("LogicalAnd", "LogicalOr"), self._bit_function: BIT_FUNCTIONS,
            self._float_arithmetic: (*FLOAT_SYMBOLS, "FNeg"), self._maths: (*MATHS, "FRound"),
            self._float_conversion: ("FConvert", "IntToFloat", "UIntToFloat", "FloatToInt", "FloatToUInt"),
            self._intrinsic: ("Intrinsic", "Opaque"),
        }  # fmt: skip
        self._handlers = {op: handler for handler, ops in groups.items() for op in ops}

    def _mul(self, node: Expression, wanted: Type | None) -> Code:
        left, right = node.operands
        if right.op == "Const":
            return self.scaled(self._integer(left), numbers.natural(right.value, node.size), node.size)
        return self.arithmetic("*", self._integer(left, wanted), self._integer(right, wanted), node.size)

    def _bitwise(self, node: Expression, wanted: Type | None) -> Code:
        if wanted and wanted.kind == "float" and wanted.size == node.size:
            sign, mask = floats.sign(node.size), node.operands[1].integer
            if (node.op, mask) in (("Xor", sign), ("And", sign - 1)):
                return self.lower(
                    Expression("FNeg" if node.op == "Xor" else "FAbs", node.size, node.operands[:1])
                )
        left, right = self._integer(node.operands[0], wanted), node.operands[1]
        if right.op != "Const":
            return self.arithmetic(_BITWISE[node.op], left, self._integer(right, wanted), node.size)
        if (flags := left.constants or as_flags(left.type)) and flags.flags and node.size >= 4:
            cleared = node.op == "And" and self._beside(constant(~right.value, node.size), left)
            if named := self.unary("complement", cleared) if cleared else self._beside(right, left):
                return self.arithmetic(_BITWISE[node.op], left, named, node.size)
        value = numbers.natural(right.value, node.size) if node.size >= 4 else right.value
        if node.op == "And" and value >= 0 and left.op == "cast" and left.operands[0].type.kind == "int":
            left = left.operands[0] if value <= ones(left.type.size) else left
        return self.arithmetic(_BITWISE[node.op], left, self.number(value, numbers.mask(value)), node.size)

    def _not(self, node: Expression, wanted: Type | None) -> Code:
        inner = self._integer(node.operands[0], wanted)
        return self.unary(
            "complement", inner if self.promoted(inner.type).signed else self.widened(inner, node.size)
        )

    def _division(self, node: Expression, _: Type | None) -> Code:
        is_signed = node.op.startswith("S")
        left, right = (self._exact(operand, is_signed) for operand in node.operands)
        right = (
            self.number(right.value, str(right.value))
            if right.op == "number" and right.value.bit_count() > 2 and abs(right.value) < 1 << 31
            else right
        )
        return self.ordered(_DIVISIONS[node.op], left, right, node.size, is_signed)

    def _shift(self, node: Expression, _: Type | None) -> Code:
        value, count = node.operands
        right = self._exact(count, False)
        if node.op == "Shl":
            return self.binary("<<", self.widened(self._integer(value), node.size), right)
        left = self._exact(value, node.op == "Sar")
        is_within = right.bound is not None and right.bound < 8 * self.promoted(left.type).size
        return self.binary(">>", left if is_within else self.widened(left, node.size), right)

    def _extension(self, node: Expression, _: Type | None) -> Code:
        return self._exact(node.operands[0], node.op == "SExt")

    def _slice(self, node: Expression, wanted: Type | None) -> Code:
        whole, offset = self.lower(node.operands[0]), node.operands[1].value
        for member in self.types.members_of_value(whole.type):
            if (
                member.offset <= offset
                and offset + node.size <= member.offset + member.type.size
                and member.type.is_scalar
            ):
                whole, offset = self.member(whole, member), offset - member.offset
                break
        inside = (
            [m for m in self.types.members_of_value(whole.type) if offset <= m.offset < offset + node.size]
            if whole.op == "name"
            else []
        )
        if (
            len(inside) == 2
            and inside[0].offset == offset
            and inside[0].type.size + inside[1].type.size == node.size
        ):
            halves = [
                Expression("Slice", m.type.size, [node.operands[0], constant(m.offset, 1)])
                for m in reversed(inside)
            ]
            return self.lower(Expression("Concat", node.size, halves))
        if not offset and whole.type.size == node.size:
            return whole
        whole = self.integer(whole)
        if offset:
            whole = self.binary(">>", self.widened(whole, offset + 1), self.number(8 * offset))
        is_signed = wanted.signed if wanted and wanted.kind == "int" else node.size >= 4
        kind = self.types.integer(node.size, is_signed)
        is_narrow = whole.type.size <= kind.size or (
            whole.bound is not None and whole.bound <= ones(node.size)
        )
        return whole if is_narrow else self.cast(kind, whole)

    def _concat(self, node: Expression, _: Type | None) -> Code:
        high, low = node.operands
        if node.size > 2 * self._word:
            words = _words(node) if node.size > 16 else parts_of(node)
            parts = [(part, self.lower(part)) for part in words if len(words) > 1]
            kinds = [
                self.types.floating(part.size)
                if code.type.kind == "float" or part.size == 10
                else self.types.integer(part.size)
                for part, code in parts
            ]
            if len(parts) > 1 and all(
                kind.size == part.size for kind, (part, _) in zip(kinds, parts, strict=True)
            ):
                members = [self.assignable(code, kind) for kind, (_, code) in zip(kinds, parts, strict=True)]
                return self.make("record", self.types.several(kinds), *members)
        moved = self.binary(
            "<<", self.widened(self._integer(high), node.size, False), self.number(8 * low.size)
        )
        return moved if low.integer == 0 else self.arithmetic("|", moved, self._exact(low, False), node.size)

    def _select(self, node: Expression, wanted: Type | None) -> Code:
        test, *arms = node.operands
        left, right = (self.lower(arm, wanted) for arm in arms)
        kinds = [self.decayed(side.type) for side in (left, right) if side.op != "number"] or [
            wanted or self.types.int
        ]
        if kinds[0].kind == kinds[-1].kind == "pointer":
            kind = kinds[0] if kinds[0].plain is kinds[-1].plain else self.types.void_pointer
            left, right = (self.pointer(side, kind) for side in (left, right))
        elif kinds[0].kind == kinds[-1].kind == "float" and kinds[0].size == node.size:
            left, right = self.real(left, node.size), self.real(right, node.size)
        else:
            left, right = self.integer(left), self.integer(right)
            if not self.common(left.type, right.type).signed and None in (left.bound, right.bound):
                left = self.widened(left, node.size)
        return self.choose(self.truth(test), left, right)

    def _bit_function(self, node: Expression, _: Type | None) -> Code:
        size, operands, name = node.operands[0].size, node.operands, BIT_FUNCTIONS[node.op]
        kind = self.types.integer(size, False)
        kinds, about = [kind] * len(operands), "left"
        arguments = [self.given_to(operand, kind) for operand in operands]
        if node.op == "Rol":
            kinds[1], count = self.types.int, operands[1]
            if count.op == "Const" and count.value % (8 * size) > 4 * size:
                name, about, arguments[1] = "ror", "right", self.number(-count.value % (8 * size))
        gives = kind if node.op in ("Rol", "Bswap", "Rbit") else self.types.int
        made = self.make(
            "builtin", gives, *arguments, value=Builtin(node.op, kinds, about), text=f"__{name}{8 * size}"
        )
        made.bound = made.bound if gives is kind else 1 if node.is_truth else 8 * size
        return made

    # Tests

    def _pair(self, node: Expression, wanted: Type | None) -> tuple[Code, Code, bool]:
        """With a constant on the right, and whether that has changed their order."""
        is_turned = node.operands[0].op == "Const"
        first, second = node.operands[::-1] if is_turned else node.operands
        left = self.lower(first, wanted)
        right = self._beside(second, left) if wanted is None else None
        return (
            left,
            right or self.lower(second, self._like(left) if left.type.kind != "float" else wanted),
            is_turned,
        )

    def _pointers(self, op: str, left: Code, right: Code) -> Code | None:
        if not self.is_pointer(left) or not (
            self.is_pointer(right) or (right.op == "number" and op in ("==", "!="))
        ):
            return None
        return self.binary(op, left, self.assignable(right, self.decayed(left.type)))

    def _equality(self, node: Expression, _: Type | None) -> Code:
        op, size = "==" if node.op == "Eq" else "!=", node.operands[0].size
        if node.operands[0].is_truth and node.operands[1].integer == 0 and op == "==":
            return self.unary("not", self.truth(node.operands[0]))
        if is_text_test(node, self.types.byte_order):
            return (
                self._equals(*node.operands)
                if op == "=="
                else self.unary("not", self._equals(*node.operands))
            )
        left, right, _turned = self._pair(node, None)
        if pointers := self._pointers(op, left, right):
            return pointers
        left, right = self.either(left, size), self.integer(right)
        if self.common(left.type, right.type).size == size:
            return self.binary(op, left, right)
        return self.ordered(op, left, right, size, left.bound is None)

    def _equals(self, load: Expression, text: Expression) -> Code:
        data, kinds = (
            text.value.to_bytes(text.size, self.types.byte_order),
            [self.types.void_pointer] * 2 + [self.types.int],
        )
        literal = self.make("symbol", self.types.text, value=0, text=quote(data.decode()))
        operands = [self.given_to(load.operands[0], kinds[0]), literal, self.number(text.size)]
        return Code("builtin", self.types.int, operands, Builtin("Equals", kinds, data), "__equals", 1)

    def _order(self, node: Expression, _: Type | None) -> Code:
        is_signed, size = node.op.startswith("S"), node.operands[0].size
        left, right, is_turned = self._pair(node, self.types.integer(size, is_signed))
        op = MIRRORED[_ORDERS[node.op]] if is_turned else _ORDERS[node.op]
        return (not is_signed and self._pointers(op, left, right)) or self.ordered(
            op, left, right, size, is_signed
        )

    def _logical(self, node: Expression, _: Type | None) -> Code:
        return self.binary("&&" if node.op == "LogicalAnd" else "||", *map(self.truth, node.operands))


def _words(node: Expression) -> list[Expression]:
    """Its parts, with those that have no type of their own size put together into ones that have."""
    parts, words = parts_of(node), list[Expression]()
    if all(part.size in _SIZES for part in parts):
        return parts
    for part in parts:
        if words and words[-1].size % 8:
            part = Expression("Concat", part.size + words[-1].size, [part, words.pop()])
        words.append(part)
    return words
