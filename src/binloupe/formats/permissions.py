"""Where a program's loaded headers keep the permissions of each segment, so that a patch can change them."""

from collections.abc import Iterator
from typing import NamedTuple

from binloupe.formats.memory import Memory
from binloupe.model.image import Header

_MOST_HEADERS = 1024
_ELF_LOAD = 1
_MACHO_SEGMENTS = (0x1, 0x19)


class Flags(NamedTuple):
    segment: int
    """Its start."""
    addr: int
    """Of the byte that holds the flags."""
    bits: tuple[int, int, int]
    """Read, write and execute."""
    ceiling: int | None = None
    """In a Mach-O, the byte that limits what the flags may be."""

    def spelled(self, byte: int) -> str:
        return "".join(letter if byte & bit else "-" for letter, bit in zip("rwx", self.bits, strict=True))

    def given(self, byte: int, perms: str) -> int:
        wanted = sum(bit for letter, bit in zip("rwx", self.bits, strict=True) if letter in perms)
        return byte & ~sum(self.bits) | wanted


def flags_of(header: Header, memory: Memory) -> Iterator[Flags]:
    """None if the headers are not loaded, as in raw code and object files."""
    if header.format == "raw" or header.type == "object":
        return
    base = min(memory.segments, key=lambda segment: (not segment.file_size, segment.offset)).start
    word = memory.pointer_size

    def at(addr: int, size: int = 4) -> int:
        return memory.integer(addr, size) or 0

    if header.format == "pe" and memory.read(base, 2) == b"MZ":
        coff = base + at(base + 0x3C)
        first = coff + 24 + at(coff + 20, 2)
        for entry in range(first, first + 40 * at(coff + 6, 2), 40)[:_MOST_HEADERS]:
            yield Flags(base + at(entry + 12), entry + 39, (0x40, 0x80, 0x20))
    elif header.format == "elf" and memory.read(base, 4) == b"\x7fELF":
        low_byte = 3 * (memory.byte_order == "big")
        first, size = base + at(base + 24 + word, word), at(base + 30 + 3 * word, 2)
        for number in range(min(at(base + 32 + 3 * word, 2), _MOST_HEADERS)):
            if at(entry := first + number * size) == _ELF_LOAD:
                yield Flags(
                    at(entry + 2 * word, word), entry + (4 if word == 8 else 24) + low_byte, (4, 2, 1)
                )
    elif header.format == "macho" and memory.read(base + 1, 3) == b"\xfa\xed\xfe":
        entry = base + 24 + word
        for _ in range(min(at(base + 16), _MOST_HEADERS)):
            if at(entry) in _MACHO_SEGMENTS:
                ceiling = entry + 24 + 4 * word
                yield Flags(at(entry + 24, word), ceiling + 4, (1, 2, 4), ceiling)
            entry += at(entry + 4)
