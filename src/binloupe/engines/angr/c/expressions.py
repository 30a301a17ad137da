"""Prints operators and calls, with each cast that C needs to compute what the machine does."""

from typing import Any

from binloupe.engines.angr.c import numbers, types, values
from binloupe.engines.angr.c.inference import SIGN_MATTERS
from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.text import Text, join
from binloupe.engines.angr.c.tree import Expression, split_offset
from binloupe.engines.angr.c.values import ASSIGN, CHOICE, COMMA, POSTFIX, PREFIX, PRODUCT, SUM, Printed
from binloupe.engines.angr.calls import Signature

_ARITHMETIC = {
    "Or": ("|", values.BIT_OR), "Xor": ("^", values.BIT_XOR), "And": ("&", values.BIT_AND),
    "Shl": ("<<", values.SHIFT), "Shr": (">>", values.SHIFT), "Sar": (">>", values.SHIFT),
    "Add": ("+", SUM), "Sub": ("-", SUM), "Mul": ("*", PRODUCT), "Div": ("/", PRODUCT), "Mod": ("%", PRODUCT),
}  # fmt: skip
_COMPARISONS = {"CmpEQ": "==", "CmpNE": "!=", "CmpLT": "<", "CmpLE": "<=", "CmpGT": ">", "CmpGE": ">="}
_BITWISE = ("And", "Or", "Xor")
_SHIFTS = ("Shl", "Shr", "Sar")


class Expressions(values.Values):
    def __init__(self, symbols: Symbols, calls: dict[int, Signature], maker: types.Types) -> None:
        super().__init__(symbols, maker)
        self._calls = calls
        self._int = maker.integer(32)

    def print(self, node: Expression, wanted: Any = None) -> Printed:
        match node.op:
            case "Const":
                return self._constant(node, wanted)
            case "Local":
                return self._local(node)
            case "Address":
                return self._address_of_local(node)
            case "Load":
                return self._load(node, wanted)
            case "Convert":
                return self._convert(node, wanted)
            case "Cast":
                return self._cast(node)
            case "Call":
                return self._call(node)
            case "Assign":
                return self._assign(*node.operands)
            case "Choose":
                yes, no = (self.print(arm, wanted) for arm in node.operands[1:])
                text = [
                    *self.truth(node.operands[0]).at(values.OR),
                    " ? ",
                    *yes.at(values.OR),
                    " : ",
                    *no.at(CHOICE),
                ]
                return Printed(
                    text,
                    max(yes.type, no.type, key=lambda t: (types.bits(t), not types.is_signed(t))),
                    CHOICE,
                )
            case "Comma":
                return self.truth(node)
            case "LogicalAnd" | "LogicalOr":
                symbol, level = (" && ", values.AND) if node.op == "LogicalAnd" else (" || ", values.OR)
                sides = [
                    self.truth(o).at(level if o.op == node.op else values.EQUALITY) for o in node.operands
                ]
                return Printed(join(symbol, sides), self._int, level)
            case "Not" | "BitwiseNeg" if node.op == "Not" or node.bits == 1:
                return Printed(["!", *self.truth(node.operands[0]).at(PREFIX)], self._int, PREFIX)
            case "Neg" | "BitwiseNeg":
                operand = self._exact(node.operands[0], node.floating)
                sign = "-" if node.op == "Neg" else "~"
                # Two signs in a row would read as `--`.
                return Printed([sign, *operand.at(POSTFIX)], self._promoted(operand.type), PREFIX)
            case op if op in _COMPARISONS:
                return self._compare(node)
            case op if op in _ARITHMETIC:
                return self._pointer_sum(node) or self._arithmetic(node)
        name = node.value if node.op == "Intrinsic" else f"__{node.op.lower()}"
        arguments = [self.print(operand).at(ASSIGN) for operand in node.operands]
        kind = self.types.floating(node.bits) if node.floating and "Cmp" not in node.op else None
        return Printed([name, "(", *join(", ", arguments), ")"], kind or self.types.integer(node.bits))

    def truth(self, node: Expression) -> Printed:
        """An expression of which it only matters whether it is zero."""
        if node.op == "Comma":
            parts = [*map(self.print, node.operands[:-1]), self.truth(node.operands[-1])]
            return Printed(join(", ", [part.at(ASSIGN) for part in parts]), parts[-1].type, COMMA)
        if node.op == "CmpNE" and node.operands[1].integer == 0 and not node.floating:
            node = node.operands[0]
        printed = self.print(node)
        return self._as(node, False, printed) if 1 < node.bits < types.bits(printed.type) else printed

    # Conversions

    def _promoted(self, kind: Any) -> Any:
        return self._int if types.bits(kind) < 32 else kind

    def _exact(self, node: Expression, floating: bool = False) -> Printed:
        """A number of the node's own size, whatever its signedness."""
        printed = self.print(node, self.types.floating(node.bits) if floating else None)
        if floating or (
            node.bits <= max(types.bits(printed.type), 32) and not types.is_pointer(printed.type)
        ):
            return printed
        return printed.cast(self.types.integer(node.bits, types.is_signed(printed.type)))

    def _as(self, node: Expression, signed: bool, printed: Printed | None = None) -> Printed:
        """A node's value as a signed or an unsigned number. C is left to widen it where that is the same."""
        kind = self.types.integer(node.bits, signed)
        printed = printed or self.print(node, kind)
        if node.integer is not None and not types.is_pointer(printed.type):
            value = node.integer - ((node.integer >> node.bits - 1 << node.bits) if signed else 0)
            return Printed([numbers.number(value)], kind if abs(value) >> 31 else self._int, PREFIX)
        have = types.bits(printed.type)
        if types.is_pointer(printed.type) or types.is_float(printed.type) or have > node.bits:
            return printed.cast(kind)
        is_same = types.is_signed(printed.type) == signed or (have < node.bits and signed)
        if is_same:
            return printed
        if node.op == "Local" and node.local and node.bits < node.local.bits:
            printed = Printed([values.mark_of(node.local)], node.local.type)
        elif node.op == "Convert" and node.bits < node.operands[0].bits:
            printed = self.print(node.operands[0])
        return printed.cast(kind)

    def _convert(self, node: Expression, wanted: Any) -> Printed:
        inner = node.operands[0]
        if inner.bits == 1:
            truth = self.print(inner)
            return Printed(["-", *truth.at(POSTFIX)], self._int, PREFIX) if node.signed else truth
        if node.bits == 1:
            return Printed([*self.print(inner).at(PRODUCT), " & 1"], self._int, values.BIT_AND)
        printed = self.print(inner, wanted if types.is_float(wanted) else None)
        if types.is_float(printed.type):
            return printed
        if node.bits < inner.bits:
            is_unsigned = types.bits(wanted) == node.bits and not types.is_signed(wanted)
            return printed.cast(self.types.integer(node.bits, not is_unsigned))
        # The wider type comes from whatever takes the value.
        return (
            printed
            if types.is_pointer(printed.type)
            else self._as(inner, node.signed, None if inner.op == "Load" else printed)
        )

    def _cast(self, node: Expression) -> Printed:
        """A conversion to or from floating point. `value` says whether the operand is a float."""
        inner = node.operands[0]
        printed = self._exact(inner, floating=True) if node.value else self._as(inner, node.signed)
        kind = self.types.floating(node.bits) if node.floating else self.types.integer(node.bits, node.signed)
        return printed.cast(kind)

    # Operators

    def _compare(self, node: Expression) -> Printed:
        left, right = node.operands
        is_equality = node.op in ("CmpEQ", "CmpNE")
        if node.op == "CmpEQ" and right.integer == 0 and not node.floating:
            return Printed(["!", *self.truth(left).at(PREFIX)], self._int, PREFIX)
        if node.floating:
            sides = [self._exact(side, floating=True) for side in node.operands]
        else:
            first = self.print(left)
            sides = [first, self.print(right, first.type)]
            if types.is_pointer(first.type) and (is_equality or not node.signed):
                pass
            elif not is_equality:
                sides = [self._as(side, node.signed) for side in node.operands]
            elif left.bits < 32 and (
                right.integer is None or right.integer >> left.bits - 1 or types.bits(first.type) > left.bits
            ):
                signed = types.is_signed(first.type)
                sides = [self._as(side, signed) for side in node.operands]
            elif (
                types.bits(first.type) < left.bits
                and not types.is_signed(first.type)
                and right.integer is not None
            ):
                sides[0] = self._exact(left)
        text = [*sides[0].at(values.SHIFT), f" {_COMPARISONS[node.op]} ", *sides[1].at(values.SHIFT)]
        return Printed(text, self._int, values.EQUALITY if is_equality else values.ORDER)

    def _pointer_sum(self, node: Expression) -> Printed | None:
        if node.op not in ("Add", "Sub") or node.floating or node.bits != self._word:
            return None
        left, right = node.operands
        if node.op == "Add" and self._is_pointer(right) and not self._is_pointer(left):
            left, right = right, left
        if not self._is_pointer(left):
            return None
        start, sign = self.print(left), " + " if node.op == "Add" else " - "
        if not types.is_pointer(start.type):
            return None
        if self._is_pointer(right):
            text = [*self.in_bytes(start).at(SUM), sign, *self.in_bytes(self.print(right)).at(PRODUCT)]
            return Printed(text, self.types.integer(node.bits), SUM)
        if right.integer is not None:
            return self.displace(start, split_offset(Expression(node.op, node.bits, [left, right]))[1])
        index = values.unscaled(right, types.stride(start.type))
        start = start if index else self.in_bytes(start)
        return Printed([*start.at(SUM), sign, *self.print(index or right).at(PRODUCT)], start.type, SUM)

    def _is_pointer(self, node: Expression) -> bool:
        if node.bits != self._word:
            return False
        if node.op == "Add":
            return sum(map(self._is_pointer, node.operands)) == 1
        if node.op == "Sub":
            return self._is_pointer(node.operands[0]) and not self._is_pointer(node.operands[1])
        return node.op in ("Local", "Address", "Const", "Call", "Load", "Choose") and types.is_pointer(
            self.print(node).type
        )

    def _operands(self, node: Expression) -> tuple[str, Printed, Printed]:
        """The operator's symbol and its two sides."""
        left, right = node.operands
        symbol = _ARITHMETIC[node.op][0]
        if node.floating:
            return symbol, self._exact(left, floating=True), self._exact(right, floating=True)
        if node.op in SIGN_MATTERS:
            first = self._as(left, node.signed)
            second = self.print(right) if node.op in _SHIFTS else self._as(right, node.signed)
        else:
            first, second = self.print(left), self.print(right)
            first, second = (
                p.cast(self.types.integer(self._word, False)) if types.is_pointer(p.type) else p
                for p in (first, second)
            )
        if right.integer is not None and not self.symbols.is_address(right.integer):
            if node.op in _BITWISE:
                second = second._replace(text=[numbers.mask(right.integer, right.bits)])
            elif symbol in "+-" and str(second.text[0]).startswith("-"):
                symbol, second = (
                    "+" if symbol == "-" else "-",
                    second._replace(text=[str(second.text[0])[1:]]),
                )
        widest = (
            types.bits(first.type)
            if node.op in _SHIFTS
            else max(types.bits(first.type), types.bits(second.type))
        )
        if max(widest, 32) < node.bits:
            first = first.cast(self.types.integer(node.bits, node.signed or node.op not in SIGN_MATTERS))
        return symbol, first, second

    def _arithmetic(self, node: Expression) -> Printed:
        level = _ARITHMETIC[node.op][1]
        symbol, first, second = self._operands(node)
        # Few readers know how the bitwise operators rank, so what they join is bracketed.
        inner = PRODUCT if level < SUM else level
        left = first.at(level if node.operands[0].op == node.op else inner)
        is_associative = (
            node.operands[1].op == node.op and node.op in ("Add", "Mul", *_BITWISE) and not node.floating
        )
        is_associative &= types.bits(first.type) == types.bits(second.type)
        right = second.at(level if is_associative else max(inner, level + 1))
        sides = [first.type] if node.op in _SHIFTS else [first.type, second.type]
        kind = max(
            map(self._promoted, sides),
            key=lambda t: (types.is_float(t), types.bits(t), not types.is_signed(t)),
        )
        if node.op == "And" and node.bits < 32 and node.operands[1].integer is not None:
            kind = self.types.integer(node.bits, False)
        return Printed([*left, f" {symbol} ", *right], kind, level)

    def _assign(self, target: Expression, value: Expression) -> Printed:
        if target.variable and not types.is_array(target.variable.type):
            place = Printed([values.mark_of(target.variable)], target.variable.type)
        else:
            is_real = value.floating or (value.variable and types.is_float(value.variable.type))
            place = self.print(target, self.types.floating(target.bits) if is_real else None)
        text = self._compound(place, value) or [*place.text, " = ", *self.assigned(value, place.type)]
        return Printed(text, place.type, ASSIGN)

    def _compound(self, place: Printed, value: Expression) -> Text | None:
        if value.op not in _ARITHMETIC:
            return None
        if value.op in ("Add", "Mul", *_BITWISE) and self.print(value.operands[1]).text == place.text:
            value.operands.reverse()
        if self.print(value.operands[0]).text != place.text:
            return None
        if total := self._pointer_sum(value):
            if total.text[: len(place.text)] != place.text:
                return None
            sign, *right = total.text[len(place.text) :]
            symbol = str(sign).strip()
        else:
            symbol, first, second = self._operands(value)
            if first.text != place.text:
                return None
            right = second.at(ASSIGN)
        if right == ["1"] and symbol in "+-":
            return [symbol * 2, *place.text] if place.level < POSTFIX else [*place.text, symbol * 2]
        return [*place.text, f" {symbol}= ", *right]

    def assigned(self, value: Expression, kind: Any) -> Text:
        """A value that C converts to `kind` unasked: one that is assigned, passed or returned."""
        if types.is_scalar(kind) and not types.is_float(kind) and types.bits(kind) <= value.bits:
            if value.op == "Convert" and value.operands[0].bits > value.bits:
                value = value.operands[0]
            elif value.variable and not types.is_array(value.variable.type):
                return [values.mark_of(value.variable)]
        # Only a float needs saying in the type of a load: any other would add a cast that tells nothing.
        return self.print(value, None if value.op == "Load" and not types.is_float(kind) else kind).at(ASSIGN)

    def _call(self, node: Expression) -> Printed:
        target, *operands = node.operands
        signature = self._calls.get(node.addr or 0) or Signature()
        kind = (
            self.types.integer(node.bits)
            if signature.result is None
            else self.types.complete(signature.result)
        )
        name: Text
        if target.integer is None:
            name = self.print(target, self.types.void_pointer).at(POSTFIX)
        elif intrinsic := self.symbols.intrinsic(target.integer):
            if intrinsic.endswith(")"):
                return Printed([intrinsic], kind)
            name = [intrinsic]
        else:
            name = [self.symbols.callee(target.integer)]
        if not signature.declared:
            operands = [_without_padding(operand) for operand in operands]
        wanted = [self.types.complete(argument.type) for argument in signature.arguments]
        arguments = [
            self.assigned(operand, parameter)
            if (signature.declared and position < signature.fixed)
            or operand.op == "Const"
            or types.is_float(parameter)
            else self.print(operand).at(ASSIGN)
            for position, (operand, parameter) in enumerate(
                zip(operands, wanted + [None] * len(operands), strict=False)
            )
        ]
        return Printed([*name, "(", *join(", ", arguments), ")"], kind)


def _without_padding(node: Expression) -> Expression:
    """Every 32-bit value gets zeros above it in a register, which says nothing about its type."""
    is_padded = node.op == "Convert" and not node.signed and node.operands[0].bits == 32 < node.bits
    return node.operands[0] if is_padded else node
