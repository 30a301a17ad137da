"""Reads the blobs that give the types of methods, fields and locals (ECMA-335, II.23.2)."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from binloupe.model.managed import Type, primitive

_PRIMITIVES = {
    1: "void", 2: "bool", 3: "char", 4: "sbyte", 5: "byte", 6: "short", 7: "ushort", 8: "int", 9: "uint", 10: "long",
    11: "ulong", 12: "float", 13: "double", 14: "string", 0x16: "TypedReference", 0x18: "IntPtr", 0x19: "UIntPtr",
    0x1C: "object",
}  # fmt: skip
_TABLES = (0x02, 0x01, 0x1B, 0)
_FIELD, _GENERIC, _HAS_THIS, _PINNED = 6, 0x10, 0x20, 0x45
_DEEPEST = 40


class Generics(NamedTuple):
    """What the generic parameters of a type and of a method stand for."""

    of_type: tuple[Type, ...] = ()
    of_method: tuple[Type, ...] = ()


class Signature(NamedTuple):
    type: Type
    parameters: tuple[Type, ...] | None
    is_static: bool


class Blob:
    def __init__(self, data: bytes, named: Callable[[int, Generics], Type], generics: Generics) -> None:
        self._bytes, self._named, self._generics = iter(data), named, generics
        self._is_pinned = False

    def _byte(self) -> int:
        if (byte := next(self._bytes, None)) is None:
            raise ValueError("a signature is cut short")
        return byte

    def _number(self) -> int:
        first = self._byte()
        more = 0 if first < 0x80 else 1 if first < 0xC0 else 3
        return int.from_bytes([first & (0x7F, 0x3F, 0, 0x1F)[more], *(self._byte() for _ in range(more))])

    def _token(self) -> int:
        coded = self._number()
        return _TABLES[coded & 3] << 24 | coded >> 2

    def type(self, depth: int = 0) -> Type:
        if depth > _DEEPEST:
            raise ValueError("a signature nests too deeply")
        match code := self._byte():
            case 0x0F | 0x10 | 0x1D:
                element = (self.type(depth + 1),)
                return Type(
                    "pointer" if code == 0x0F else "reference" if code == 0x10 else "array", "", element
                )
            case 0x11 | 0x12:
                named = self._named(self._token(), self._generics)
                return replace(named, kind="value") if code == 0x11 and named.kind == "class" else named
            case 0x13 | 0x1E:
                given, index = self._generics[code == 0x1E], self._number()
                return (
                    given[index]
                    if index < len(given)
                    else Type("parameter", f"{'!' * (1 + (code == 0x1E))}{index}")
                )
            case 0x14:
                element, rank = (self.type(depth + 1),), self._number()
                for _ in range(2):  # Sizes, and then lower bounds.
                    for _ in range(self._number()):
                        self._number()
                return Type("array", "", element, rank=min(rank, 32))
            case 0x15:
                generic = self.type(depth + 1)
                return replace(generic, arguments=tuple(self.type(depth + 1) for _ in range(self._number())))
            case 0x1B:
                self.member(depth + 1)
                return primitive("IntPtr")
            case 0x1F | 0x20 | 0x41 | 0x45:
                self._is_pinned |= code == _PINNED
                if code < 0x41:
                    self._token()
                return self.type(depth + 1)
        if code not in _PRIMITIVES:
            raise ValueError(f"a signature has the unknown type {code:#x}")
        return primitive(_PRIMITIVES[code])

    def member(self, depth: int = 0) -> Signature:
        flags = self._byte()
        if flags & 0xF == _FIELD:
            return Signature(self.type(depth), None, False)
        if flags & _GENERIC:
            self._number()
        count, result = self._number(), self.type(depth)
        return Signature(result, tuple(self.type(depth) for _ in range(count)), not flags & _HAS_THIS)

    def types(self) -> list[tuple[Type, bool]]:
        """Locals or generic arguments, each with whether it is pinned."""
        self._byte()
        found = []
        for _ in range(self._number()):
            self._is_pinned = False
            found.append((self.type(), self._is_pinned))
        return found
