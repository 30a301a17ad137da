"""The casts that make C's arithmetic the machine's, and no others.

An expression of C stands for a value of `size` bytes if the two are equal in those bytes. Its type may be wider or
narrower. A pointer, a floating-point number or a structure stands for its bytes.
"""

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.syntax import Code, Syntax
from binloupe.decompiler.types import Type
from binloupe.ir.evaluate import ones, signed


class Conversions(Syntax):
    def is_pointer(self, code: Code) -> bool:
        return code.type.kind in ("pointer", "array", "function")

    def integer(self, code: Code) -> Code:
        if code.type.kind == "int":
            return code
        if self.is_pointer(code):
            if (
                code.op == "cast"
                and code.operands[0].type.kind == "int"
                and code.operands[0].type.size == code.type.size
            ):
                return code.operands[0]
            return self.cast(self.types.address, code)
        return self.bits(self.types.integer(code.type.size, False), code)

    def bits(self, kind: Type, code: Code) -> Code:
        if code.op == "bits" and code.operands[0].type.size >= kind.size <= code.type.size:
            code = code.operands[0]
        if code.type.plain is kind.plain:
            return code
        if code.op == "deref" and code.operands[0].op == "cast" and code.type.size == kind.size:
            return self.deref(self.cast(self.types.pointer(kind), code.operands[0]))
        return self.make("bits", kind, code)

    def exact(self, code: Code, size: int, is_signed: bool) -> Code:
        """With the very value that the bytes have as a signed or an unsigned number."""
        code = self.integer(code)
        if code.op == "number":
            wanted = signed(code.value & ones(size), size) if is_signed else code.value & ones(size)
            return code if wanted == code.value else self.number(wanted)
        if self.is_exact(code, size, is_signed):
            return code
        kind = self.types.integer(size, is_signed)
        if kind.size != size:
            spare = self.number(8 * (kind.size - size))
            if is_signed:
                return self.binary(
                    ">>", self.cast(kind, self.binary("<<", self.cast(kind, code), spare)), spare
                )
            return self.binary("&", code, self.number(ones(size), numbers.mask(ones(size))))
        if code.op == "bits" and code.type.size == size:
            return self.bits(kind, code)
        if code.op == "deref" and code.operands[0].op == "cast" and code.type.size == size:
            return self.deref(self.cast(self.types.pointer(kind), code.operands[0]))
        return self.cast(kind, code)

    def is_exact(self, code: Code, size: int, is_signed: bool) -> bool:
        if code.bound is not None and code.bound <= ones(size) >> is_signed:
            return True
        return is_signed and code.type.signed and code.type.size <= size

    def widened(self, code: Code, size: int, is_signed: bool | None = None) -> Code:
        """With the same value, in a type that arithmetic of that size can be done in."""
        if self.promoted(code.type).size >= size:
            return code
        kind = self.types.integer(size, code.type.signed if is_signed is None else is_signed)
        if code.op == "number" and size == 8:
            return (
                Code("number", self.types.integer(8), [], code.value, f"{code.text}LL", code.bound)
                if code.value >= 0
                else self.cast(kind, code)
            )
        return self.cast(kind, code)

    def arithmetic(self, op: str, left: Code, right: Code, size: int) -> Code:
        """For the operators whose low bytes depend on nothing but those of their operands."""
        made = self.binary(op, left, right)
        is_unwrapped = made.bound is not None and (
            made.type.signed or made.bound < ones(made.type.size) or op in "&|^"
        )
        is_whole = is_unwrapped and (left.bound is not None and right.bound is not None)
        if made.type.size >= size or is_whole or (op in "&|^" and made.type.signed):
            return made
        if right.op == "number" and right.value >= 0 and op != "<<":
            return self.binary(op, left, self.widened(right, size))
        return self.binary(op, self.widened(left, size), right)

    def ordered(self, op: str, left: Code, right: Code, size: int, is_signed: bool) -> Code:
        """For the operators that depend on the values themselves."""
        left, right = self.exact(left, size, is_signed), self.exact(right, size, is_signed)
        if is_signed and not self.common(left.type, right.type).signed and None in (left.bound, right.bound):
            kind = self.types.integer(size)
            left, right = (
                side if self.promoted(side.type).signed else self.cast(kind, side) for side in (left, right)
            )
        if is_signed and op in "/%" and left.bound is None and right.op != "number":
            left = self.widened(left, size)
        return self.binary(op, left, right)

    def real(self, code: Code, size: int) -> Code:
        kind = self.types.floating(size)
        if code.type.kind == "float" and code.type.size == size:
            return code
        if code.op == "number" and (text := numbers.real(code.value & ones(size), size)):
            return self.make("real", kind, value=code.value & ones(size), text=text)
        return self.reinterpreted(code, kind)

    def reinterpreted(self, code: Code, kind: Type) -> Code:
        if code.type.kind not in ("float", "record"):
            code = self.integer(code)
            if code.type.size > kind.size and self.types.byte_order == "big":
                code = self.cast(self.types.integer(kind.size), code)
            code = (
                code
                if code.type.size >= kind.size
                else self.widened(self.cast(self.promoted(code.type), code), min(kind.size, 16))
            )
        return self.bits(kind, code)

    def pointer(self, code: Code, kind: Type) -> Code:
        if not self.is_pointer(code):
            code = self.integer(code)
            if code.op == "number" and code.value == 0:
                return Code("number", self.types.void_pointer, [], 0, "NULL")
            if code.op == "cast" and code.type is self.types.address:
                code = code.operands[0]
            elif code.op != "number":
                code = self.widened(code, kind.size)
        return code if self.decayed(code.type).plain is kind.plain else self.cast(kind, code)

    def assignable(self, code: Code, kind: Type) -> Code:
        """For a place where C converts to `kind` by itself."""
        if kind.kind == "float":
            return self.real(code, kind.size)
        if kind.kind == "pointer":
            own = self.decayed(code.type)
            is_alike = own.kind == "pointer" and _are_alike(own.target, kind.target)
            return code if is_alike else self.pointer(code, kind)
        if kind.kind != "int":
            return code if code.type.plain is kind.plain else self.reinterpreted(code, kind)
        code = self.integer(code)
        while code.op == "cast" and code.type.size >= kind.size and code.operands[0].type.kind == "int":
            if code.operands[0].type.size > kind.size:
                return self.cast(kind, code.operands[0]) if code.type.size == kind.size else code
            code = code.operands[0]
        return code


def _are_alike(first: Type, second: Type) -> bool:
    if first.kind == second.kind and first.kind in ("pointer", "function"):
        return first.kind == "function" or first.target.plain is second.target.plain
    is_text = (
        first.kind == second.kind == "int"
        and first.size == second.size
        and (first.is_character or second.is_character)
    )
    return first.plain is second.plain or "void" in (first.kind, second.kind) or is_text
