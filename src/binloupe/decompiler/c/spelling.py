"""Writes an expression of C as text, with the brackets that the language or a reader needs."""

from binloupe.decompiler.c.syntax import Code, step_of
from binloupe.decompiler.c.text import Text, join
from binloupe.decompiler.types import Type

COMMA, ASSIGNMENT, CHOICE, UNARY, POSTFIX = 0, 1, 2, 13, 14
_BINARY = {
    "||": 3, "&&": 4, "|": 5, "^": 6, "&": 7, "==": 8, "!=": 8, "<": 9, "<=": 9, ">": 9, ">=": 9, "<<": 10, ">>": 10,
    "+": 11, "-": 11, "*": 12, "/": 12, "%": 12,
}  # fmt: skip
_PREFIXES = {"negate": "-", "complement": "~", "not": "!", "address": "&", "deref": "*"}
_COMPOUND = frozenset({"+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"})
_EASILY_MISREAD = frozenset({"&", "|", "^", "<<", ">>"})


class Speller:
    def spell(self, code: Code, least: int = COMMA) -> Text:
        text, level = self._spell(code)
        text += [f" /* {code.remark} */"] * bool(code.remark)
        return text if level >= least else ["(", *text, ")"]

    def effect(self, code: Code) -> Text:
        """Of an expression whose value is not used."""
        if code.op == "=" and (step := step_of(code)):
            return [*self.spell(code.operands[0], POSTFIX), step]
        return self.spell(code, ASSIGNMENT)

    def type_name(self, kind: Type) -> str:
        return kind.spelling

    def leaf(self, code: Code) -> Text:
        return [code.text]

    def callee(self, call: Code) -> Text:
        target = call.operands[0]
        return (
            [target.text] if target.op == "builtin" and target.value is None else self.spell(target, POSTFIX)
        )

    def _list(self, codes: list[Code]) -> Text:
        return join(", ", [self.spell(code, ASSIGNMENT) for code in codes])

    def _spell(self, code: Code) -> tuple[Text, int]:
        op, operands = code.op, code.operands
        if op in _BINARY:
            return self._binary(code), _BINARY[op]
        if op in _PREFIXES:
            inner = self.spell(operands[0], UNARY)
            is_doubled = op == "negate" and str(inner[0]).startswith("-")
            return [_PREFIXES[op], *(["(", *inner, ")"] if is_doubled else inner)], UNARY
        match op:
            case "cast":
                return [f"({self.type_name(code.type)})", *self.spell(operands[0], UNARY)], UNARY
            case "bits":
                return [f"__bit_cast({self.type_name(code.type)}, ", *self._list(operands), ")"], POSTFIX
            case "index":
                return [*self.spell(operands[0], POSTFIX), "[", *self.spell(operands[1]), "]"], POSTFIX
            case "member":
                record, name = operands[0], code.value.name
                if record.op == "deref" and not name.startswith("["):
                    return [*self.spell(record.operands[0], POSTFIX), f"->{name}"], POSTFIX
                return [*self.spell(record, POSTFIX), name if name.startswith("[") else f".{name}"], POSTFIX
            case "record":
                return [f"({self.type_name(code.type)}){{", *self._list(operands), "}"], UNARY
            case "call":
                return [*self.callee(code), "(", *self._list(operands[1:]), ")"], POSTFIX
            case "builtin":
                return [*self.leaf(code), "(", *self._list(operands), ")"], POSTFIX
            case "va_start":
                return [
                    "va_start(",
                    *self._list(operands[:1]),
                    *([", ", code.text] if code.text else []),
                    ")",
                ], POSTFIX
            case "choose":
                test, left, right = (self.spell(operand, CHOICE + 1) for operand in operands)
                return [*test, " ? ", *left, " : ", *right], CHOICE
            case "comma":
                return join(", ", [*map(self.effect, operands[:-1]), self.spell(operands[-1], CHOICE)]), COMMA
            case "step":
                return [*self.spell(operands[0].operands[0], POSTFIX), step_of(operands[0]) or ""], POSTFIX
            case "=":
                return self._assignment(code)
        text = self.leaf(code)
        is_compound = op == "number" and " | " in str(text[0])
        return text, _BINARY["|"] if is_compound else UNARY if str(text[0])[0] in "-~(" and op in (
            "number",
            "real",
        ) else POSTFIX

    def _binary(self, code: Code) -> Text:
        level, sides = _BINARY[code.op], []
        for position, side in enumerate(code.operands):
            is_mixed = side.op in _BINARY and side.op != code.op
            is_unclear = is_mixed and (
                code.op in _EASILY_MISREAD or (code.op in ("||", "&&") and side.op in ("&&", "&", "|", "^"))
            )
            is_chain = side.op == code.op and code.op in ("&&", "||")
            sides.append(self.spell(side, UNARY if is_unclear else level + (position and not is_chain)))
        return [*sides[0], f" {code.op} ", *sides[1]]

    def _assignment(self, code: Code) -> tuple[Text, int]:
        place, value = code.operands
        left = self.spell(place, UNARY)
        if step := step_of(code):
            return [step, *left], UNARY
        if value.op in _COMPOUND and value.operands[0].equals(place):
            return [*left, f" {value.op}= ", *self.spell(value.operands[1], ASSIGNMENT)], ASSIGNMENT
        return [*left, " = ", *self.spell(value, ASSIGNMENT)], ASSIGNMENT
