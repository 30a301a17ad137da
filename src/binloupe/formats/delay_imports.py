"""Delayed imports that a PE's headers do not list: GNU ld keeps dlltool's descriptors, but no directory of them."""

import re
import struct
from collections.abc import Iterator

from binloupe.formats.image import Image

# The attributes, then the places of the name, the handle, the slots and their names. The other fields are zero.
_DESCRIPTOR = re.compile(rb"\x01\0\0\0(?=((?:(?!\0{4}).{4}){4})\0{12})", re.DOTALL)
_LIBRARY = re.compile(rb"([ -~]{1,200}\.[A-Za-z0-9]{1,8})\0")
_NAME = re.compile(rb"([!-~]{1,4096})\0")
_MOST_DESCRIPTORS, _MOST_IMPORTS = 256, 1 << 16


def unlisted(image: Image) -> Iterator[tuple[int, str, bytes, int | None]]:
    """Each slot's distance from the base, its library, and its name or ordinal."""
    base, tables = image.header.base, dict[int, tuple[str, int]]()
    for _, content in image.memory:
        for match in _DESCRIPTOR.finditer(content):
            name, handle, slots, names = struct.unpack("<4I", match[1])
            library = _LIBRARY.match(image.memory.view(base + name, 256))
            holder = library and image.memory.segment_at(base + handle)
            if library and holder and holder.writable and len(tables) < _MOST_DESCRIPTORS:
                tables[slots] = library[1].decode(), names
    room = _MOST_IMPORTS
    for slots, (library_name, names) in tables.items():
        for slot, imported, ordinal in _entries(image, slots, names, room):
            room -= 1
            yield slot, library_name, imported, ordinal


def _entries(image: Image, slots: int, names: int, most: int) -> Iterator[tuple[int, bytes, int | None]]:
    """Until it is first used, each slot leads to a stub in the program, unless the linker has dropped that."""
    memory, base, word = image.memory, image.header.base, image.memory.pointer_size
    for offset in range(0, most * word, word):
        entry = memory.pointer(base + names + offset)
        held = memory.pointer(base + slots + offset)
        stub = memory.segment_at(held or 0)
        if not entry or not (held == 0 or (stub and stub.executable)):
            return
        if entry >> 8 * word - 1:
            yield slots + offset, b"", entry & 0xFFFF
        elif name := _NAME.match(memory.view(base + entry + 2, 4097)):
            yield slots + offset, name[1], None
        else:
            return
