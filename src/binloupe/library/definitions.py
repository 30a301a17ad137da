"""A user's types over those of the library."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from binloupe.library.type_library import type_library
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Header
from binloupe.types.c_types import Array, CType, Named, Record
from binloupe.types.layout import Types
from binloupe.types.spellings import BUILT_IN, KEYWORDS

_ORIGINAL = "_system"
"""After a name, for the library's type where the user has given that name another size."""


class Definitions(Mapping[str, CType]):
    """Finds the library's types by name, and lists only the user's.

    The user's definition of a name wins. But the system's `MSG` must not grow because a program has a `POINT` of
    its own, so there the member is a `POINT_system`.
    """

    def __init__(self, header: Header, declared: Mapping[str, CType]) -> None:
        self._declared, self._library = declared, type_library(header).definitions
        self._enum_of = type_library(header).enum_of
        self._ours, self._theirs = Types(header, self), Types(header, self._library)
        self._kept: dict[str, CType | None] = {}
        self._keeping: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, name: str) -> CType:
        if (kind := self.get(name)) is None:
            raise KeyError(name)
        found: CType = kind
        return found

    def get(self, name: str, default: Any = None) -> Any:
        if name in self._declared:
            return self._declared[name]
        if name.rpartition(" ")[2] in KEYWORDS:
            return default
        if name not in self._kept:
            if name in self._keeping:
                raise BinloupeError(Code.BAD_DECLARATION, "A type contains itself.", "Use a pointer.")
            self._keeping.add(name)
            self._kept[name] = self._from_library(name)
            self._keeping.discard(name)
        return self._kept[name] or default

    def _from_library(self, name: str) -> CType | None:
        kind = self._library.get(name)
        if kind is None and (enum := self._enum_of(name)):
            return enum
        if kind is None and (plain := name.removesuffix(_ORIGINAL)) != name:
            kind = self._library.get(plain) or BUILT_IN.get(plain)
            return kind and self._as_it_was(kind)
        return self._as_it_was(kind) if isinstance(kind, Record) and self._declared else kind

    def _as_it_was(self, kind: CType) -> CType:
        match kind:
            case Record(members):
                return replace(kind, members=tuple(replace(m, type=self._as_it_was(m.type)) for m in members))
            case Array(inner):
                return replace(kind, of=self._as_it_was(inner))
            case Named(name) if _extent(self._ours, kind) != _extent(self._theirs, kind):
                return replace(kind, name=name + _ORIGINAL)
        return kind


def _extent(types: Types, kind: CType) -> tuple[int, int] | None:
    try:
        return types.layout(kind)[:2]
    except BinloupeError:
        return None
