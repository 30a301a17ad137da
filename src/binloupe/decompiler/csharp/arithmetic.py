"""Arithmetic, comparisons and numeric conversions."""

from binloupe.decompiler.csharp import conversions as c
from binloupe.decompiler.csharp.conversions import (
    FLOATS,
    NATIVE,
    Code,
    Conversions,
    base_of,
    binary,
    is_same,
    negated,
)
from binloupe.decompiler.csharp.nodes import BOOL, INT, NULL, OBJECT
from binloupe.model.managed import INTEGERS, SUFFIXES, Type, primitive, wrapped

OPERATORS = {
    "add": ("+", c.SUM), "sub": ("-", c.SUM), "mul": ("*", c.PRODUCT), "div": ("/", c.PRODUCT), "rem": ("%", c.PRODUCT),
    "and": ("&", c.BIT_AND), "or": ("|", c.BIT_OR), "xor": ("^", c.BIT_XOR), "shl": ("<<", c.SHIFT),
    "shr": (">>", c.SHIFT),
}  # fmt: skip
ORDERS = {"lt": ("<", ">="), "le": ("<=", ">"), "gt": (">", "<="), "ge": (">=", "<")}
_BYTES = Type("pointer", "", (primitive("byte"),))
_NEVER_NEGATIVE = ("byte", "ushort", "char")


def _is_wide(code: Code) -> bool:
    return code.type.name in ("long", "ulong")


class Arithmetic(Conversions):
    def _signed(self, code: Code, is_signed: bool, *, is_wide: bool = False) -> Code:
        """The same bits, read so."""
        code = self.number(code)
        kind = primitive(
            ("ulong", "long")[is_signed] if is_wide or _is_wide(code) else ("uint", "int")[is_signed]
        )
        if code.number is not None:
            return self.constant(code.number, kind)
        if is_wide and not _is_wide(code):
            return self.cast(kind, self._signed(code, True))
        is_promoted = is_signed and code.type.name in (*_NEVER_NEGATIVE, "sbyte", "short")
        return code if code.type == kind or is_promoted else self.cast(kind, code)

    def _both(self, left: Code, right: Code, is_signed: bool | None) -> tuple[Code, Code, Type]:
        """With None, whichever reading needs no cast."""
        left, right = self.number(left), self.number(right)
        names = {code.type.name for code in (left, right) if code.number is None}
        if not names.isdisjoint(FLOATS):
            return left, right, primitive("double" if "double" in names else "float")
        is_signed = not names or not names <= {"uint", "ulong"} if is_signed is None else is_signed
        is_wide = _is_wide(left) or _is_wide(right)
        kind = primitive(("ulong", "long")[is_signed] if is_wide else ("uint", "int")[is_signed])
        return (
            self._signed(left, is_signed, is_wide=is_wide),
            self._signed(right, is_signed, is_wide=is_wide),
            kind,
        )

    def operator(self, name: str, left: Code, right: Code) -> Code:
        word, *flags = name.split(".")
        sign, rank = OPERATORS[word]
        if word in ("shl", "shr"):
            left = self.number(left)
            is_signed = left.type.name not in ("uint", "ulong") if word == "shl" else "un" not in flags
            left = self._signed(left, is_signed)
            kind = left.type if left.type.name in ("uint", "long", "ulong") else INT
            return binary(left, sign, self.as_type(right, INT), rank, kind)
        if word in ("and", "or", "xor") and (kind_ := self._shared(left, right)):
            return binary(self.as_type(left, kind_), sign, self.as_type(right, kind_), rank, kind_)
        if word in ("add", "sub") and (moved := self._moved(left, sign, right)):
            return moved
        has_sign = word in ("div", "rem") or "ovf" in flags
        left, right, kind = self._both(left, right, "un" not in flags if has_sign else None)
        if "ovf" in flags:
            return self._checked(binary(self._unchecked(left), sign, self._unchecked(right), rank, kind))
        code = binary(left, sign, right, rank, kind, may_wrap=rank >= c.SUM)
        return self._unchecked(code) if left.number is not None and right.number is not None else code

    @staticmethod
    def _shared(left: Code, right: Code) -> Type | None:
        """A type that has bit operators of its own, if both are of it."""
        for own, other in ((left, right), (right, left)):
            if own.type == BOOL and (other.type == BOOL or other.number in (0, 1)):
                return BOOL
            if own.type.kind == "value" and (other.number is not None or is_same(own.type, other.type)):
                return own.type if INTEGERS[base_of(own.type)][0] >= 32 else None
        return None

    def _moved(self, left: Code, sign: str, right: Code) -> Code | None:
        """IL adds bytes to a pointer."""
        is_pointer = [code.type.kind in ("pointer", "reference") for code in (left, right)]
        if is_pointer == [False, True] and sign == "+":
            return binary(self.number(left), sign, self.as_type(right, _BYTES), c.SUM, _BYTES)
        if not is_pointer[0]:
            return None
        other = self.as_type(right, _BYTES) if is_pointer[1] else self.number(right)
        return binary(
            self.as_type(left, _BYTES), sign, other, c.SUM, primitive("long") if is_pointer[1] else _BYTES
        )

    @staticmethod
    def _checked(code: Code) -> Code:
        return Code(["checked(", *code.text, ")"], code.type)

    @staticmethod
    def _unchecked(code: Code) -> Code:
        return Code(["unchecked(", *code.text, ")"], code.type) if code.may_wrap else code

    def unary(self, name: str, code: Code) -> Code:
        code = self.number(code)
        code = (
            code
            if code.type.name in FLOATS or (name == "not" and code.type.name[0] == "u")
            else self._signed(code, True)
        )
        kind = code.type if code.type.name in ("uint", "long", "ulong", *FLOATS) else INT
        return Code(["-" if name == "neg" else "~", *code.within(c.PRIMARY)], kind, c.UNARY, may_wrap=True)

    def convert(self, name: str, code: Code) -> Code:
        _, *flags = name.split(".")
        kind = primitive(
            "double" if flags == ["r", "un"] else next(SUFFIXES[flag] for flag in flags if flag in SUFFIXES)
        )
        if kind.name in NATIVE:
            if code.type.kind in ("pointer", "reference") or code.type.name in NATIVE:
                return (
                    self.as_type(code, Type("pointer", "", code.type.arguments))
                    if code.type.kind == "reference"
                    else code
                )
            # What is then added to a pointer, or indexes an array, needs no other type.
            kind = primitive("long" if kind.name == "IntPtr" else "ulong")
        code = self.number(code)
        if code.type.name not in FLOATS:
            is_widened = not _is_wide(code) and kind.name in ("long", "ulong")
            if "ovf" in flags or kind.name in FLOATS or is_widened:
                is_signed = "un" not in flags and ("ovf" in flags or kind.name != "ulong")
                code = code if code.type.name in _NEVER_NEGATIVE else self._signed(code, is_signed)
                if code.number is not None:
                    code = code._replace(number=wrapped(code.number, code.type.name))
            if code.number is not None and "ovf" not in flags and kind.name in INTEGERS:
                return self.constant(wrapped(code.number, kind.name), kind)
        if "ovf" in flags:
            return self._checked(self.cast(kind, self._unchecked(code)))
        is_cut = code.type.name in INTEGERS and kind.name in INTEGERS and INTEGERS[kind.name][0] <= 32
        return code if code.type == kind else self.cast(kind, code)._replace(uncut=code if is_cut else None)

    def equal(self, left: Code, right: Code) -> Code:
        for own, other in ((left, right), (right, left)):
            if (other.number == 0 and (own.type == BOOL or own.arms)) or (other.type == NULL and own.truth):
                return negated(self.truth(own))
        numbers = [
            bool(base_of(code.type)) or code.type.kind in ("pointer", "reference") for code in (left, right)
        ]
        if not any(numbers):
            # A class may have an `==` of its own, and this compares references.
            is_plain = NULL in (left.type, right.type) or OBJECT in (left.type, right.type)
            left = left if is_plain else self.cast(OBJECT, left)
        elif kind := self._comparable(left, right):
            left, right = self.as_type(left, kind), self.as_type(right, kind)
        else:
            left, right, _ = self._both(left, right, None)
        return self.compared(left, "==", "!=", right, c.EQUALITY)

    @staticmethod
    def _comparable(left: Code, right: Code) -> Type | None:
        """A type in which both can be compared as they are."""
        for own, other in ((left, right), (right, left)):
            name = base_of(own.type) or "int"
            fits = other.number is not None and (
                name not in INTEGERS or wrapped(other.number, name) == other.number
            )
            is_special = own.type.kind in ("value", "class", "pointer") or name in ("char", *NATIVE)
            if (is_special and fits) or (is_same(own.type, other.type) and own.type.kind != "reference"):
                return own.type
        return None

    def order(self, name: str, left: Code, right: Code) -> Code:
        word, is_unsigned = name[:2], name.endswith(".un")
        if name == "gt.un" and (right.type == NULL or (right.number == 0 and left.type.name not in FLOATS)):
            return self.truth(left)
        sign, opposite = ORDERS[word]
        if left.type.name in FLOATS:
            # With a NaN both an order and its opposite are false, and the `.un` form is true.
            code = self.compared(left, opposite if is_unsigned else sign, None, right, c.ORDER)
            return negated(code) if is_unsigned else code
        kind = self._comparable(left, right)
        if kind and (kind.name == "char" or (kind.kind == "pointer" and is_unsigned)):
            left, right = self.as_type(left, kind), self.as_type(right, kind)
        else:
            left, right, _ = self._both(left, right, not is_unsigned)
        return self.compared(left, sign, opposite, right, c.ORDER)
