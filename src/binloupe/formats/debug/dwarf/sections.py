"""The bytes of DWARF's sections, unpacked when they are first needed."""

import zlib
from collections.abc import Container, Iterable, Mapping

from binloupe.formats.debug.records import Unreadable
from binloupe.model.debug import DebugSection
from binloupe.model.image import ByteOrder, Region

_PREFIXES = (".debug_", ".zdebug_", "__debug_", "__zdebug_")
_CUT_SHORT = {"str_offs": "str_offsets"}
"""Mach-O has 16 characters for a name."""
_ZLIB, _ZSTANDARD = 1, 2


def debug_sections(regions: Iterable[Region], compressed: Container[str] = ()) -> dict[str, DebugSection]:
    """By the last part of their names. `compressed` are those that start with ELF's header for that."""
    found = {}
    for region in regions:
        if region.name.startswith(_PREFIXES) and region.file_size:
            prefix, _, name = region.name.partition("debug_")
            found[_CUT_SHORT.get(name, name)] = DebugSection(
                region.offset,
                min(region.size, region.file_size),
                "elf" if region.name in compressed else "gnu" if prefix.endswith("z") else "",
            )
    return found


class Sections(dict[str, bytes]):
    """One that the file lacks is empty."""

    def __init__(self, data: bytes, places: Mapping[str, DebugSection], word: int, order: ByteOrder) -> None:
        self._data, self._places, self._word = data, places, word
        self.order = order

    def __missing__(self, name: str) -> bytes:
        place = self._places.get(name, DebugSection(0, 0))
        content = self._data[place.offset : place.offset + place.size]
        if place.compression == "gnu":
            content = _unpacked(_ZLIB, content[12:], int.from_bytes(content[4:12], "big"))
        elif place.compression == "elf":
            size = int.from_bytes(content[self._word : 2 * self._word], self.order)
            content = _unpacked(int.from_bytes(content[:4], self.order), content[3 * self._word :], size)
        self[name] = content
        return content


def _unpacked(method: int, packed: bytes, size: int) -> bytes:
    if method == _ZLIB:
        return zlib.decompressobj().decompress(packed, max(size, 1))
    if method != _ZSTANDARD:
        raise Unreadable("it is compressed in an unknown way")
    import cramjam

    try:
        return bytes(cramjam.zstd.decompress(packed))
    except cramjam.DecompressionError:
        raise Unreadable("it cannot be decompressed") from None
