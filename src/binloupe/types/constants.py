"""Constant expressions in declarations, which can name enumerators and types."""

from collections.abc import Callable
from functools import cached_property

from binloupe.types.c_types import Array, CType, Named, Pointer, Record
from binloupe.types.expressions import Evaluator, Value, characters, wrapped
from binloupe.types.layout import Member
from binloupe.types.names import Names
from binloupe.types.preprocessing import Preprocessor
from binloupe.types.scope import EVERY_HEADER, Scope
from binloupe.types.tokens import Tokens

_ALIGNOF = ("_Alignof", "alignof", "__alignof__", "__alignof")
_ALWAYS = {"MAX_PATH": 260, "true": 1, "false": 0}


class Constants(Evaluator):
    int_bits = 32

    def __init__(
        self, tokens: Tokens, names: Names, scope: Scope, type_name: Callable[[], CType | None]
    ) -> None:
        """`type_name` reads a type in parentheses, if one is next."""
        super().__init__(tokens)
        self._names, self._types, self._scope, self._type_name = names, names.types, scope, type_name
        self.long_bits = 8 * (self._types.scalar_size("long") or 0)

    def _size(self, number: int) -> Value:
        return Value(number, 8 * self._types.pointer_size, False)

    def named(self) -> Value:
        tokens = self.tokens
        word = tokens.peek()
        if tokens.accept("__extension__"):
            return self.unary()
        if tokens.accept("sizeof"):
            return self._size(self._size_of())
        if tokens.accept(*_ALIGNOF):
            kind = self._type_name() or self._member_of_null()
            alignment = self._types.layout(kind).alignment
            # On x86, gcc's own keyword gives what a lone `double` or `long long` prefers.
            is_wide = isinstance(self._types.resolve(kind), Named) and self._types.size(kind) == 8
            return self._size(8 if is_wide and alignment == 4 and word.startswith("__") else alignment)
        if word in ("offsetof", "__builtin_offsetof", "FIELD_OFFSET"):
            return self._size(self._offset_of())
        number = self._names.constants.get(word, _ALWAYS.get(word))
        if number is None and (number := self._scope.enumerator(word)) is None:
            if word not in (expansion := self._system.expansion(word)):
                tokens.substitute(["(", *expansion, ")"])
                return self.unary()
            if (number := self._scope.system_enumerator(word)) is None:
                hint = "Write the number, or #define it above."
                raise tokens.error(f"{word} is not a known integer constant.", hint)
        tokens.take()
        fits = -(1 << 31) <= number < 1 << 32
        return Value(number, 32 if fits else 64, number < 1 << (31 if fits else 63))

    @cached_property
    def _system(self) -> Preprocessor:
        """`PATH_MAX` needs no `#include`, as `struct stat` needs none."""
        preprocessor = Preprocessor(self._scope)
        preprocessor.include_system(EVERY_HEADER)
        return preprocessor

    def cast(self) -> Value | None:
        if self.tokens.peek(1) in self._names.constants or not (kind := self._type_name()):
            return None
        resolved, number = self._types.resolve(kind), self.unary().number
        name = resolved.name if isinstance(resolved, Named) else ""
        if "float" in name or "double" in name:
            raise self.tokens.error("A constant cannot be worked out: it is not an integer.")
        signed = (
            self._types.is_signed(resolved)
            if isinstance(resolved, Named)
            else not isinstance(resolved, Pointer)
        )
        value = wrapped(bool(number) if name == "_Bool" else number, 8 * self._types.size(kind), signed)
        return value if value.bits >= 32 else Value(value.number)

    def _size_of(self) -> int:
        tokens = self.tokens
        if kind := self._type_name():
            return self._types.size(kind)
        depth = next(n for n in range(1 << 16) if tokens.peek(n) != "(")
        if tokens.peek(depth).startswith('"'):
            tokens.position += depth
            size = 1
            while tokens.peek().startswith('"'):
                size += len(characters(tokens.take()))
            for _ in range(depth):
                tokens.expect(")")
            return size
        start = tokens.position
        tokens.skip()
        is_member = "->" in (tokens.peek(n) for n in range(start - tokens.position, 1))
        tokens.position = start
        return self._types.size(self._member_of_null()) if is_member else self.unary().bits // 8

    def _member_of_null(self) -> CType:
        """The type of `((struct a *)0)->b`."""
        tokens = self.tokens
        if kind := self._type_name():
            self.unary()
            return kind
        tokens.expect("(")
        kind = self._member_of_null()
        kind = self._path(kind)[0]
        tokens.expect(")")
        return self._path(kind)[0]

    def _offset_of(self) -> int:
        tokens = self.tokens
        tokens.take()
        start = tokens.position
        tokens.expect("(")
        tokens.skip_to(",")
        # With this, it reads as a type in parentheses and then a path.
        tokens.substitute([")", "."])
        tokens.position = start
        if not (kind := self._type_name()):
            raise tokens.error(f"{tokens.peek(1)} is not a known type.", "Declare it first.")
        offset = self._path(kind)[1]
        tokens.expect(")")
        return offset

    def _path(self, kind: CType) -> tuple[CType, int]:
        tokens, offset = self.tokens, 0
        while True:
            resolved = self._types.resolve(kind)
            if isinstance(resolved, Array) and tokens.accept("["):
                kind = resolved.of
                offset += self.expression().number * self._types.size(kind)
                tokens.expect("]")
            elif tokens.accept(".", "->"):
                member = self._member(
                    resolved.to if isinstance(resolved, Pointer) else resolved, tokens.peek()
                )
                if member is None:
                    raise tokens.error(f"No member is named {tokens.peek()}.")
                tokens.take()
                kind, offset = member.type, offset + member.offset
            else:
                return kind, offset

    def _member(self, kind: CType, name: str) -> Member | None:
        for member in self._types.layout(kind).members:
            if member.name == name:
                return member
            is_anonymous = not member.name and isinstance(self._types.resolve(member.type), Record)
            if is_anonymous and (inner := self._member(member.type, name)):
                return inner._replace(offset=member.offset + inner.offset)
        return None
