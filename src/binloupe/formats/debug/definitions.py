"""Gives the types of debug information their names in C, and reads only those that a function is near to."""

import re
from collections.abc import Callable, Hashable, Iterable

from binloupe.types.c_types import CType, Named
from binloupe.types.layout import mentions
from binloupe.types.spellings import KEYWORDS

INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
_NOT_C = re.compile(r"[^A-Za-z0-9_]+")
_LONGEST = 80
# In C++ nearly every type leads to all the others.
_MOST_POINTERS, _ENOUGH = 4, 500


def identifier(name: str) -> str:
    """The name goes into C text, so nothing else of the file's may."""
    plain = "_".join(filter(None, _NOT_C.split(name[: 4 * _LONGEST])))[:_LONGEST]
    return "_" * plain[:1].isdigit() + plain + "_" * (plain in KEYWORDS)


def enumerator(name: str, value: int) -> tuple[str, int]:
    return identifier(name) or "_", value if -(1 << 63) <= value < 0 else value % (1 << 64)


class Definitions:
    def __init__(self) -> None:
        self._named: dict[Hashable, Named] = {}
        self._builders: dict[str, Callable[[], CType] | None] = {}

    def add(self, key: Hashable, name: str, keyword: str, build: Callable[[], CType] | None) -> Named:
        """Types with one `key` are the same. Tags and typedefs share one space, so a name's second gets a number."""
        if key not in self._named:
            spelled = stem = identifier(name) or "anonymous"
            count = 1
            while spelled in self._builders:
                count += 1
                spelled = f"{stem}_{count}"
            self._builders[spelled] = build
            self._named[key] = Named(spelled, keyword)
        return self._named[key]

    def behind(self, kinds: Iterable[CType]) -> dict[str, CType]:
        """A struct that is several pointers away stays incomplete."""
        found: dict[str, CType] = {}
        waiting = [named for kind in kinds for named in mentions(kind)]
        for _ in range(_MOST_POINTERS):
            further: list[Named] = []
            while waiting:
                name = waiting.pop().name
                if name not in found and (build := self._builders.get(name)):
                    kind = found[name] = build()
                    waiting += mentions(kind, pointed_to=False)
                    for named in mentions(kind):
                        (further if named.keyword in ("struct", "union") else waiting).append(named)
            waiting = further if len(found) < _ENOUGH else []
        return dict(sorted(found.items()))
