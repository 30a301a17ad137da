"""Names for Go's type descriptors and interface tables."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.formats.unwind import pclntab
from binloupe.index.metadata.data import Data, datum
from binloupe.model.image import Symbol

_TYPES_FIELDS = (25, 35, 37)
"""Where `runtime.moduledata` has the start of the descriptors: up to Go 1.15, up to 1.19, and since."""
_EXTRA_STAR, _NAMED = 2, 4
_KIND, _LAST_KIND, _INTERFACE = 0x1F, 26, 20
_SPELLINGS: dict[int, str | tuple[str, ...]] = {
    17: "[",
    18: ("chan", "<-chan"),
    19: "func(",
    20: "interface",
    21: "map[",
    22: "*",
    23: "[]",
    25: "struct",
}
"""How the name starts of each kind that need not have been given one."""
_LONGEST_NAME = 1024


class _Type(NamedTuple):
    name: str
    kind: int
    hash: int


def go_types(data: Data) -> Iterator[Symbol]:
    modules = [place for place, _ in data.holders([addr for addr, _ in pclntab.candidates(data.image)])]
    starts = {data.pointer(module, field) for module in modules[:4] for field in _TYPES_FIELDS}
    header = struct.Struct("<QQIBBBB16xi" if data.word == 8 else "<IIIBBBB8xi")
    aligned = [addr for addr in data.targets if not addr % data.word and addr not in data.space.code]
    shaped = {
        addr: fields
        for addr in aligned
        if len(view := data.memory.view(addr, header.size)) == header.size
        and _is_shaped(fields := header.unpack(view), data.word)
    }
    readings = (
        {
            addr: found
            for addr, fields in shaped.items()
            if addr >= start and (found := _read(data, start, fields))
        }
        for start in sorted(starts)
    )
    types = max(readings, key=len, default={})
    # With the wrong start, a few names would still make sense by chance.
    if 2 * len(types) < len(shaped):
        return
    for addr, found in types.items():
        yield datum(addr, f"type:{found.name}", header.size + 4)
    for addr in aligned:
        interface = types.get(data.pointer(addr))
        concrete = types.get(data.pointer(addr, 1)) if interface and interface.kind == _INTERFACE else None
        if interface and concrete and data.number(addr + 2 * data.word) == concrete.hash:
            yield datum(addr, f"go:itab.{concrete.name},{interface.name}", 3 * data.word + 8)


def _is_shaped(fields: tuple[int, ...], word: int) -> bool:
    size, pointer_bytes, hashed, _, alignment, field_alignment, kind, name = fields
    return (
        alignment in (1, 2, 4, 8)
        and field_alignment == alignment
        and 0 < kind & _KIND <= _LAST_KIND
        and pointer_bytes <= size
        and not (size % alignment or pointer_bytes % word)
        and min(hashed, name) > 0
    )


def _read(data: Data, start: int, fields: tuple[int, ...]) -> _Type | None:
    _, _, hashed, flags, _, _, kind, offset = fields
    record = bytes(data.memory.view(start + offset, _LONGEST_NAME + 3)).ljust(3, b"\0")
    # A byte of flags, then the length: in two bytes up to Go 1.16, and since then seven bits at a time.
    if 0 < record[1] < 0x80:
        length, at = record[1], 2
    else:
        length, at = (record[1] & 0x7F | record[2] << 7 if record[1] else record[2]), 3
    name = record[at : at + length].decode(errors="replace")
    if record[0] >= 16 or len(record) < at + length or not name.isprintable() or "\ufffd" in name:
        return None
    if flags & _EXTRA_STAR:
        name = name[1:] if name.startswith("*") else ""
    is_spelled = flags & _NAMED or name.startswith(_SPELLINGS.get(kind & _KIND, ""))
    return _Type(name, kind & _KIND, hashed) if name and is_spelled else None
