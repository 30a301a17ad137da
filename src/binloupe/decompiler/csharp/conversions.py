"""C# expressions with their types, and the casts that make C#'s rules do what the IL does."""

from typing import NamedTuple

from binloupe.decompiler.c.text import Text
from binloupe.decompiler.csharp import spelling
from binloupe.decompiler.csharp.nodes import BOOL, INT, NULL, OBJECT
from binloupe.model.managed import INTEGERS, Type, primitive

(
    ASSIGNMENT,
    CHOICE,
    OR,
    AND,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    EQUALITY,
    ORDER,
    SHIFT,
    SUM,
    PRODUCT,
    UNARY,
    PRIMARY,
) = range(14)
FLOATS, NATIVE = ("float", "double"), ("IntPtr", "UIntPtr")
_WIDER = {
    "sbyte": ("short", "int", "long"), "short": ("int", "long"), "int": ("long",), "uint": ("long", "ulong"),
    "byte": ("short", "ushort", "int", "uint", "long", "ulong"), "ushort": ("int", "uint", "long", "ulong"),
    "char": ("ushort", "int", "uint", "long", "ulong"), "float": ("double",),
}  # fmt: skip


class Code(NamedTuple):
    text: Text
    type: Type
    rank: int = PRIMARY
    number: int | None = None
    """An integer constant, which takes the type that its place needs."""
    place: "Code | None" = None
    """For a managed pointer or a boxed value, what it stands for."""
    may_wrap: bool = False
    """It would mean something else inside `checked`."""
    arms: tuple["Code", ...] = ()
    """For a choice: its condition and its two values."""
    truth: "Code | None" = None
    """A better way to ask whether it is not null."""
    uncut: "Code | None" = None
    """For a cast between integers, its operand. A further cast that is no wider needs only that."""

    def within(self, rank: int) -> Text:
        return self.text if self.rank >= rank else ["(", *self.text, ")"]


def base_of(kind: Type) -> str:
    """The keyword of what a value is on the stack, if a number. An enum from elsewhere is taken for an `int`."""
    if kind.kind == "value":
        return kind.underlying or "int"
    return kind.name if kind.kind == "primitive" and kind.name in (*INTEGERS, *FLOATS, *NATIVE) else ""


def is_same(first: Type, second: Type) -> bool:
    is_named = {first.kind, second.kind} <= {"class", "value"}
    return (
        (is_named or (first.kind, first.rank) == (second.kind, second.rank))
        and (first.name, first.namespace, len(first.arguments))
        == (second.name, second.namespace, len(second.arguments))
        and all(map(is_same, first.arguments, second.arguments))
    )


def binary(left: Code, sign: str, right: Code, rank: int, kind: Type, *, may_wrap: bool = False) -> Code:
    # Few readers know how shifts and bit operators rank, so they get brackets.
    least = UNARY if rank in (BIT_OR, BIT_XOR, BIT_AND, SHIFT) else AND + 1 if rank == OR else rank
    text = [
        *left.within(rank if left.rank == rank else least),
        f" {sign} ",
        *right.within(rank if right.rank == rank in (OR, AND) else max(least, rank + 1)),
    ]
    return Code(text, kind, rank, may_wrap=may_wrap or left.may_wrap or right.may_wrap)


def negated(code: Code) -> Code:
    return (
        code.truth
        if code.truth and code.type == BOOL
        else Code(["!", *code.within(UNARY)], BOOL, UNARY, None, None, code.may_wrap, (), code)
    )


class Conversions:
    def __init__(self) -> None:
        self.names = spelling.TypeNames()

    def cast(self, kind: Type, code: Code) -> Code:
        # After the name of a type, a sign would be read as a subtraction.
        is_signed = code.text[0] in ("-", "&", "*", "~") or str(code.text[0]).startswith("-")
        operand = code.within(PRIMARY if is_signed and kind.kind != "primitive" else UNARY)
        operand = (
            ["(", *operand, ")"]
            if is_signed and code.rank == PRIMARY and kind.name not in INTEGERS
            else operand
        )
        return Code(["(", *self.names.spell(kind), ")", *operand], kind, UNARY, may_wrap=True)

    def constant(self, value: int, kind: Type) -> Code:
        name = base_of(kind)
        if kind.kind == "primitive" and name in INTEGERS:
            text = spelling.integer(value, name)
            code = Code([text], kind, UNARY if text[0] == "-" else PRIMARY, value)
            return code._replace(type=INT) if name in ("sbyte", "byte", "short", "ushort") else code
        if kind.kind == "pointer" and not value:
            return Code(["null"], kind)
        inner = self.constant(
            value, primitive(name if name in INTEGERS else "int" if abs(value) < 1 << 31 else "long")
        )
        return self.cast(kind, inner)._replace(number=value)

    def choice(self, test: Code, first: Code, second: Code, kind: Type) -> Code:
        text = [*test.within(OR), " ? ", *first.within(OR), " : ", *second.within(CHOICE)]
        wraps = test.may_wrap or first.may_wrap or second.may_wrap
        return Code(text, kind, CHOICE, may_wrap=wraps, arms=(test, first, second))

    def truth(self, code: Code) -> Code:
        """Whether it is neither zero nor null."""
        if code.type == BOOL:
            return code
        if code.truth:
            return code.truth
        if code.number is not None:
            return self.constant(bool(code.number), BOOL)
        if code.arms and any(arm.number is not None for arm in code.arms[1:]):
            return self._logical(code.arms[0], *map(self.truth, code.arms[1:]))
        if code.type.kind == "reference":
            code = self.as_type(code, Type("pointer", "", code.type.arguments))
        is_number = base_of(code.type) and code.type.kind != "pointer"
        zero = (
            self.constant(0, code.type if code.type.name in ("char", *NATIVE) else INT)
            if is_number
            else Code(["null"], NULL)
        )
        return self.compared(code, "!=", "==", zero, EQUALITY)

    @staticmethod
    def compared(left: Code, sign: str, opposite: str | None, right: Code, rank: int) -> Code:
        """A `bool` keeps its own opposite as its `truth`."""
        code = binary(left, sign, right, rank, BOOL)
        return (
            code._replace(truth=binary(left, opposite, right, rank, BOOL)._replace(truth=code))
            if opposite
            else code
        )

    def _logical(self, test: Code, first: Code, second: Code) -> Code:
        if first.number is not None and second.number is not None and first.number != second.number:
            return test if first.number else negated(test)
        if first.number is not None:
            return (
                binary(test, "||", second, OR, BOOL)
                if first.number
                else binary(negated(test), "&&", second, AND, BOOL)
            )
        return (
            binary(negated(test), "||", first, OR, BOOL)
            if second.number
            else binary(test, "&&", first, AND, BOOL)
        )

    def number(self, code: Code) -> Code:
        """With a type that C# does arithmetic on."""
        if code.type == BOOL:
            return self.choice(code, self.constant(1, INT), self.constant(0, INT), INT)
        if code.type.kind in ("value", "class") and code.number is None:
            return self.cast(primitive(base_of(code.type) or "int"), code)
        if code.type.name in NATIVE or code.type.kind in ("pointer", "reference"):
            wide = primitive("ulong" if code.type.name == "UIntPtr" else "long")
            given = (
                self.as_type(code, Type("pointer", "", code.type.arguments))
                if code.type.kind == "reference"
                else code
            )
            return self.cast(wide, given) if code.number is None else self.constant(code.number, wide)
        return code

    def as_type(self, code: Code, kind: Type, *, exactly: bool = False) -> Code:
        """With `exactly`, also where C# would convert by itself, since that may choose another overload."""
        if code.number is not None and (
            base_of(kind) not in ("", *FLOATS) or kind.kind in ("class", "pointer")
        ):
            found = self.constant(code.number, kind)
            return self.cast(kind, found) if exactly and not is_same(found.type, kind) else found
        if is_same(code.type, kind):
            return code
        if kind == BOOL:
            return self.truth(code)
        if code.arms and kind.kind != "reference":
            first, second = (self.as_type(arm, kind, exactly=True) for arm in code.arms[1:])
            return self.choice(code.arms[0], first, second, kind)
        if kind.kind in ("reference", "pointer") or code.type.kind == "reference":
            return self._as_pointer(code, kind)
        if code.type.kind == "pointer":
            return self.cast(kind, code)
        if base_of(kind) and (base_of(code.type) or code.type.kind == "class"):
            code = self.number(code) if code.type == BOOL else code
            if code.uncut and INTEGERS.get(base_of(kind), (64,))[0] <= INTEGERS[code.type.name][0]:
                code = code.uncut
            is_wider = code.type.kind == kind.kind == "primitive" and kind.name in _WIDER.get(
                code.type.name, ()
            )
            return code if is_same(code.type, kind) or (is_wider and not exactly) else self.cast(kind, code)
        if code.place and code.type == OBJECT:
            return self.cast(kind, code.place) if exactly or kind.kind == "parameter" else code.place
        is_needed = code.type == OBJECT or (base_of(code.type) and kind.kind == "class")
        return self.cast(kind, code) if exactly or is_needed else code

    def _as_pointer(self, code: Code, kind: Type) -> Code:
        if kind.kind == "reference":
            place = self.place_of(code, kind.arguments[0])
            return Code(["ref ", *place.text], kind, ASSIGNMENT, place=place)
        if code.type.kind == "reference":
            place = self.place_of(code, code.type.arguments[0])
            code = Code(["&", *place.within(UNARY)], Type("pointer", "", code.type.arguments), UNARY)
        return code if is_same(code.type, kind) else self.cast(kind, code)

    def place_of(self, pointer: Code, kind: Type | None) -> Code:
        """What a pointer points to. `kind` is for one that has no type of its own, or another."""
        own = pointer.type.arguments[0] if pointer.type.kind in ("reference", "pointer") else None
        if pointer.type.kind == "reference" and own:
            return pointer.place or pointer._replace(type=own)
        target = own if own and (kind is None or is_same(own, kind)) else kind or OBJECT
        return Code(
            ["*", *self.as_type(pointer, Type("pointer", "", (target,))).within(UNARY)], target, UNARY
        )
