"""A program's annotations at one moment."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import msgspec

from binloupe.model.annotations import PATCH_CHUNK, Change, Definition, ItemKind, MappedRegion
from binloupe.types.c_types import CType, Enumeration
from binloupe.types.layout import mentions

_VALUE_TYPES: dict[str, Any] = {
    "type": CType,
    "declaration": CType,
    "local_type": CType,
    "define": Definition,
    "region": MappedRegion,
}
"""Any other kind's value stays in its JSON form."""
_NONE: dict[int, dict[str, Any]] = {}
Item = tuple[str, int, str]
"""A kind, an address and a key."""


class Annotations:
    """One that readers can see is never changed: an editor works on a `copy`."""

    def __init__(self, revision: int = 0) -> None:
        self.revision = revision
        """0 before the first edit. No other state that this process has read has the same, so it can key a cache."""
        self._items: dict[str, dict[int, dict[str, Any]]] = {}
        self._owned: set[str] = set()
        self._owned_places: set[tuple[str, int]] = set()
        self._addresses: dict[str, int] = {}
        self._enums: dict[str, set[str]] = {}
        """The declarations that have ever held each enumerator. Copies share it, so it only says where to look."""
        self._holders: dict[str, set[Item]] = {}
        """In the same way, the items that have ever held each type, and not just pointed to it."""
        self._sorted: dict[str, list[int]] = {}

    def copy(self) -> "Annotations":
        """Cheap: each kind is copied only when it is first changed."""
        other = Annotations(self.revision)
        other._items, other._owned, other._addresses = dict(self._items), set(), self._addresses
        other._enums, other._holders = self._enums, self._holders
        self._owned, self._owned_places = set(), set()
        return other

    def get(self, kind: str, addr: int, key: str = "") -> Any:
        at = self._items.get(kind, _NONE).get(addr)
        return at.get(key) if at else None

    def at(self, kind: ItemKind, addr: int = 0) -> dict[str, Any]:
        """The values at one address, by key."""
        return self._items.get(kind, _NONE).get(addr, {})

    def all(self, kind: ItemKind) -> Iterator[tuple[int, str, Any]]:
        for addr, values in sorted(self._items.get(kind, _NONE).items()):
            for key, value in values.items():
                yield addr, key, value

    def has(self, kind: ItemKind) -> bool:
        return bool(self._items.get(kind, _NONE))

    def address_named(self, name: str) -> int | None:
        return self._addresses.get(name)

    def enumerator(self, name: str) -> int | None:
        kinds = (self.get("declaration", 0, key) for key in sorted(self._enums.get(name, ())))
        members = (member for kind in kinds if isinstance(kind, Enumeration) for member in kind.members)
        return next((value for member, value in members if member == name), None)

    def resting_on(self, items: list[Item]) -> list[Item]:
        """Those items, and every one that may depend on a declaration among them, however indirectly."""
        found = dict.fromkeys(items)
        waiting = list(found)
        for kind, _, name in waiting:
            users = sorted(self._holders.get(name, ())) if kind == "declaration" else ()
            waiting += [user for user in users if user not in found]
            found |= dict.fromkeys(users)
        return waiting

    def set(self, kind: str, addr: int, key: str, value: Any) -> Change:
        """Takes a value as an object or as its JSON form. None removes it."""
        if kind not in self._owned:
            self._owned.add(kind)
            self._items[kind] = dict(self._items.get(kind, _NONE))
            self._addresses = dict(self._addresses) if kind == "name" else self._addresses
        self._sorted.pop(kind, None)
        plain = as_json(value)
        values = self._items[kind].pop(addr, {})
        # Every declaration and note is at one address, so copying for each would take time by their square.
        if (kind, addr) not in self._owned_places:
            self._owned_places.add((kind, addr))
            values = dict(values)
        old = values.pop(key, None)
        if kind == "name" and self._addresses.get(old) == addr:
            del self._addresses[old]
        if value is not None:
            values[key] = msgspec.convert(plain, _VALUE_TYPES.get(kind, Any))
            if kind == "name":
                self._addresses[value] = addr
            elif kind == "declaration" and isinstance(values[key], Enumeration):
                for name, _ in values[key].members:
                    self._enums.setdefault(name, set()).add(key)
            elif _VALUE_TYPES.get(kind) is CType:
                for named in mentions(values[key], pointed_to=False):
                    self._holders.setdefault(named.name, set()).add((kind, addr, key))
        if values:
            self._items[kind][addr] = values
        return Change(kind, addr, key, as_json(old), plain)

    def _starts(self, kind: ItemKind) -> list[int]:
        if kind not in self._sorted:
            self._sorted[kind] = sorted(self._items.get(kind, _NONE))
        return self._sorted[kind]

    def nearest(self, kind: ItemKind, addr: int) -> list[int]:
        """The highest address with an item that is not above this one, if there is any."""
        position = bisect_right(self._starts(kind), addr)
        return self._starts(kind)[max(position - 1, 0) : position]

    def within(self, kind: ItemKind, start: int, end: int) -> list[tuple[int, Any]]:
        starts = self._starts(kind)
        return [
            (a, self.get(kind, a))
            for a in starts[bisect_right(starts, start - 1) : bisect_right(starts, end - 1)]
        ]

    def definitions_in(self, start: int, end: int) -> list[tuple[int, Definition]]:
        """Those that touch a range. Definitions never overlap; a function counts as its first byte."""
        found = self.within("define", min(self.nearest("define", start), default=start), end)
        return [(addr, d) for addr, d in found if addr + (1 if d.kind == "function" else d.size) > start]

    def patches(self) -> list[tuple[int, bytes]]:
        """Each unbroken run of patched bytes."""
        runs: list[tuple[int, bytearray]] = []
        for chunk, _, digits in self.all("patch"):
            for offset in range(PATCH_CHUNK):
                if (pair := digits[2 * offset : 2 * offset + 2]) != "..":
                    if not runs or runs[-1][0] + len(runs[-1][1]) != chunk + offset:
                        runs.append((chunk + offset, bytearray()))
                    runs[-1][1].append(int(pair, 16))
        return [(addr, bytes(data)) for addr, data in runs]


def as_json(value: Any) -> Any:
    return (
        value if value is None or isinstance(value, str) else msgspec.json.decode(msgspec.json.encode(value))
    )
