"""Expressions of C. Each takes its type from the language's rules, never from what it is meant to say."""

from typing import Any, NamedTuple

from msgspec import Struct

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.text import Mark
from binloupe.decompiler.types import Member, Type, Typer
from binloupe.decompiler.work import Site
from binloupe.ir.evaluate import ones
from binloupe.library.constants import Constants

RELATIONS = frozenset({"==", "!=", "<", "<=", ">", ">=", "&&", "||"})


class Code(Struct, eq=False):
    """`op` is a binary operator of C, or one of these:

    number     `value` is the number, and `text` its spelling
    real       `value` is the bits of a floating-point number
    name       `value` is a `Local`
    symbol     a function or a string at the address `value`
    import     the function whose slot is at `value`
    cast, bits    a conversion, and the same bytes seen as another type
    negate, complement, not, address, deref, index, choose, comma
    step       an assignment that `step_of` accepts, for the value from before it
    named      its operand, which is written as `text`
    member     `value` is the `Member`
    record     a compound literal, with one operand for each member
    call       a target and arguments; `value` is a `Called`
    va_start   a list, and the assignments that it stands for; `text` is the last named argument
    builtin    `text` is its name and `value` a `Builtin`
    """

    op: str
    type: Type
    operands: list["Code"] = []
    value: Any = None
    text: str | Mark = ""
    bound: int | None = None
    """It is known to be from zero to this."""
    remark: str = ""
    constants: Constants | None = None
    """The names of the values that it takes."""

    def equals(self, other: "Code") -> bool:
        is_alike = (self.op, self.type, self.value, self.text) == (
            other.op,
            other.type,
            other.value,
            other.text,
        )
        return (
            is_alike
            and len(self.operands) == len(other.operands)
            and all(map(Code.equals, self.operands, other.operands))
        )

    def walk(self) -> list["Code"]:
        """Itself and all below it, each before its operands."""
        found = [self]
        for code in found:
            found += code.operands
        return found


class Called(NamedTuple):
    site: Site
    parameters: list[Type]
    """Arguments past these are variadic."""


class Builtin(NamedTuple):
    op: str
    """That of the IR."""
    parameters: list[Type]
    about: Any = None


def step_of(assignment: Code) -> str | None:
    """`++` or `--`, if it adds or takes away one."""
    place, value = assignment.operands
    is_by_one = value.op in ("+", "-") and value.operands[1].op == "number" and value.operands[1].value == 1
    return value.op * 2 if is_by_one and value.operands[0].equals(place) else None


def _bound(kind: Type) -> int | None:
    return ones(kind.size) if kind.kind == "int" and not kind.signed else None


class Syntax:
    def __init__(self, types: Typer) -> None:
        self.types = types

    def make(self, op: str, kind: Type, *operands: Code, value: Any = None, text: str | Mark = "") -> Code:
        return Code(op, kind, list(operands), value, text, _bound(kind))

    def promoted(self, kind: Type) -> Type:
        return self.types.int if kind.kind == "int" and kind.size < 4 else kind

    def decayed(self, kind: Type) -> Type:
        if kind.kind == "array" or kind.kind == "function":
            return self.types.pointer(kind.target if kind.kind == "array" else kind)
        return kind

    def common(self, left: Type, right: Type) -> Type:
        """The usual arithmetic conversions."""
        left, right = self.promoted(left), self.promoted(right)
        if left is right:
            return left
        return max(left, right, key=lambda kind: (kind.kind == "float", kind.size, not kind.signed))

    def number(self, value: int, text: str = "") -> Code:
        text = text or numbers.number(value)
        size = abs(value + text.startswith("~"))
        is_hex = "0x" in text
        if size >> 31 and (size >> 63 or (not size >> 32 and is_hex)) and value < 0:
            whole = 4 if size == 1 << 31 else 8
            return self.cast(self.types.integer(whole), self.number(value & ones(whole)))
        if size >> 64:
            wide = self.cast(self.types.integer(16, False), self.number(value >> 64 & ones(8)))
            return self.binary("|", self.binary("<<", wide, self.number(64)), self.number(value & ones(8)))
        if size >> 63 and not is_hex:
            text = hex(value)
        is_unsigned = bool(size >> 63) or (is_hex and size >> 31 == 1)
        kind = self.types.integer(8 if size >> 31 + is_hex else 4, not is_unsigned)
        return Code("number", kind, [], value, text, value if value >= 0 else None)

    def cast(self, kind: Type, operand: Code) -> Code:
        if operand.op == "cast" and kind.kind == operand.type.kind and _is_transparent(kind, operand):
            operand = operand.operands[0]
        if operand.type is kind:
            return operand
        made = self.make("cast", kind, operand)
        if (
            kind.kind == "int"
            and operand.bound is not None
            and operand.bound <= ones(kind.size) >> kind.signed
        ):
            made.bound = operand.bound
        return made

    def unary(self, op: str, operand: Code) -> Code:
        if op == "not":
            return Code(op, self.types.int, [operand], bound=1)
        return self.make(op, self.promoted(operand.type), operand)

    def binary(self, op: str, left: Code, right: Code) -> Code:
        if op in RELATIONS:
            return Code(op, self.types.int, [left, right], bound=1)
        first, second = self.decayed(left.type), self.decayed(right.type)
        if first.kind == "pointer":
            kind = self.types.integer(self.types.word) if second.kind == "pointer" else first
        else:
            kind = self.promoted(first) if op in ("<<", ">>") else self.common(first, second)
        made = self.make(op, kind, left, right)
        if (
            kind.kind == "int"
            and (bound := _bound_of(op, left, right)) is not None
            and bound <= ones(kind.size) >> kind.signed
        ):
            made.bound = bound
        return made

    def choose(self, test: Code, left: Code, right: Code) -> Code:
        first, second = self.decayed(left.type), self.decayed(right.type)
        if first.kind in ("int", "float") and second.kind in ("int", "float"):
            kind = self.common(first, second)
        elif (
            first.kind == second.kind == "pointer"
            and first is not second
            and "number" not in (left.op, right.op)
        ):
            kind = self.types.void_pointer if first.target.plain is not second.target.plain else first
        else:
            kind = second if left.op == "number" else first
        made = self.make("choose", kind, test, left, right)
        if left.bound is not None and right.bound is not None:
            made.bound = max(left.bound, right.bound)
        return made

    def deref(self, pointer: Code) -> Code:
        if pointer.op == "address":
            return pointer.operands[0]
        return self.make("deref", self.decayed(pointer.type).target, pointer)

    def index(self, pointer: Code, position: Code) -> Code:
        return self.make("index", self.decayed(pointer.type).target, pointer, position)

    def member(self, record: Code, member: Member) -> Code:
        return self.make("member", member.type, record, value=member)

    def address(self, place: Code) -> Code:
        """That of an array is that of its first element."""
        if place.type.kind == "array":
            return place
        if place.op == "deref" or (place.op == "index" and place.operands[1].value == 0):
            return place.operands[0]
        return self.make("address", self.types.pointer(place.type), place)


def _is_transparent(kind: Type, inner: Code) -> bool:
    """Whether a cast to `kind` gives the same without the cast `inner`."""
    source = inner.operands[0].type.kind
    if kind.kind == "pointer":
        return source in ("pointer", "array")
    return kind.kind == source == "int" and inner.type.size >= kind.size


def _bound_of(op: str, left: Code, right: Code) -> int | None:
    first, second = left.bound, right.bound
    if op == "&":
        return second if first is None else first if second is None else min(first, second)
    if first is None:
        return None
    if op == ">>":
        return first >> right.value if right.op == "number" and right.value >= 0 else first
    if second is None:
        return None
    match op:
        case "|" | "^":
            return (1 << max(first, second).bit_length()) - 1
        case "+":
            return first + second
        case "*":
            return first * second
        case "<<":
            return first << min(second, 128)
        case "/":
            return first // (right.value or 1) if right.op == "number" else first
        case "%":
            return min(first, max(second - 1, 0))
    return None
