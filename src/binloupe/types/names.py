"""The types and constants that a text has defined so far, over those that were there before it."""

import re
from collections import ChainMap
from collections.abc import MutableMapping
from typing import cast

from msgspec.structs import replace

from binloupe.types.c_types import Array, CType, Enumeration, Named, Record, Signature
from binloupe.types.layout import Types, renamed
from binloupe.types.scope import Scope
from binloupe.types.spellings import BUILT_IN

_VECTOR = re.compile(r"__m(64|128|256|512)([id]?)")
_STAND_INS = {
    "_Float16": "unsigned short", "__fp16": "unsigned short", "__bf16": "unsigned short", "_Float32": "float",
    "_Float64": "double", "_Float32x": "double", "_Float64x": "long double", "__float80": "long double",
    "_Float128": "unsigned __int128", "__float128": "unsigned __int128", "__int128_t": "__int128",
    "__uint128_t": "unsigned __int128",
}  # fmt: skip
"""The compilers' own names. A float of a size that `Types` lacks is kept as its bits."""


class Names:
    """Tags and typedefs share one space, so a tag gets `_` after it where a typedef means something else."""

    def __init__(self, scope: Scope) -> None:
        self.defined: dict[str, CType] = {}
        self.prototypes: dict[str, Signature] = {}
        self.constants: dict[str, int] = {}
        self.wide = False
        """Whether UNICODE is defined, so that Windows' `TCHAR` and `LOGFONT` are the wide ones."""
        self.tags_in_text: dict[str, str] = {}
        """With their keywords, wherever they stand."""
        self._scope = scope
        self._bare: set[str] = set()
        self._tags: set[str] = set()
        self._typedefs: set[str] = set()
        self._all = ChainMap(self.defined, cast(MutableMapping[str, CType], scope.definitions))
        self.types = Types(scope.header, self._all)

    def is_own(self, word: str) -> bool:
        return word in self.defined or (word not in BUILT_IN and word in self._scope.definitions)

    def is_tag(self, word: str) -> bool:
        return word in self._tags

    def type_named(self, word: str, *, parameter: bool = False) -> CType | None:
        """A tag needs no keyword, as in C++ and in IDA."""
        if word in self.defined:
            return Named(word)
        if word in self.tags_in_text and word not in BUILT_IN:
            self._bare.add(word)
            return Named(word)
        if not (parameter and word == "va_list") and (spelled := self._scope.spelling(word)):
            return spelled
        if self.wide and word in ("TCHAR", "_TCHAR", "TBYTE"):
            return Named("WCHAR")
        if self.wide and self._all.get(word) == Named(f"{word}A") and f"{word}W" in self._all:
            return Named(f"{word}W")
        if word in BUILT_IN or self.types.scalar_size(word) is not None or word in self._all:
            return Named(word)
        if vector := _VECTOR.fullmatch(word):
            lane = {"": "float", "i": "long long", "d": "double"}["i" if vector[1] == "64" else vector[2]]
            return Array(Named(lane), int(vector[1]) // 8 // self.types.size(Named(lane)), True)
        return Named(_STAND_INS[word]) if word in _STAND_INS else None

    def tag(self, name: str, keyword: str, *, defining: bool = False) -> Named:
        meaning = self.types.resolve(Named(name))
        is_tag = isinstance(meaning, Record | Enumeration) or meaning == Named(name)
        if name in self._typedefs or (not defining and not is_tag and f"{name}_" in self._all):
            name += "_"
        self._tags.add(name)
        return Named(name, keyword)

    def typedef(self, name: str, kind: CType) -> None:
        if name == "va_list" and self.types.resolve(kind) == self.types.resolve(Named("__builtin_va_list")):
            # In prototypes, the library's too, it has to stay one pointer.
            return
        if isinstance(kind, Named) and kind.name == name and not kind.align:
            # `typedef struct a a;` says nothing about a type that is already there.
            if name not in self._all and name not in BUILT_IN and self.types.scalar_size(name) is None:
                self.defined[name] = kind
            return
        if name in self._tags:
            kind = self._move_tag(name, kind)
        elif self._leads_to(kind, name):
            return
        self._typedefs.add(name)
        self.defined[name] = kind

    def _move_tag(self, name: str, kind: CType) -> CType:
        def moved(named: Named) -> CType:
            return replace(named, name=f"{name}_") if named.name == name else named

        body = self._all.get(name)
        if isinstance(body, Record | Enumeration):
            self.defined[f"{name}_"] = body
        self.defined.update({key: renamed(each, moved) for key, each in self.defined.items()})
        self.prototypes = {
            key: cast(Signature, renamed(each, moved)) for key, each in self.prototypes.items()
        }
        self._tags = self._tags - {name} | {f"{name}_"}
        return renamed(kind, moved)

    def _leads_to(self, kind: CType | None, name: str) -> bool:
        """`typedef uintptr_t size_t;` only repeats, the other way round, what is known."""
        seen = set()
        while isinstance(kind, Named) and kind.name not in seen:
            seen.add(kind.name)
            kind = self._all.get(kind.name) or BUILT_IN.get(kind.name)
        return name in seen

    def result(self) -> dict[str, CType]:
        """A prototype defines a function type, unless a type has its name, as with `stat`."""
        functions = {
            name: kind
            for name, kind in self.prototypes.items()
            if name not in self._tags
            and name not in BUILT_IN
            and isinstance(self._all.get(name, kind), Signature)
        }
        opaque = {
            name: Named(name, self.tags_in_text[name]) for name in sorted(self._bare) if name not in self._all
        }
        return (
            self.defined
            | opaque
            | {name: kind for name, kind in functions.items() if name not in self.defined}
        )
