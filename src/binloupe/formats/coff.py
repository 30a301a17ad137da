"""The object files of Windows compilers, whose sections are laid out from address 0.

LIEF reads them too, but loses each name that is the tail of another, as LLVM writes them.
"""

import base64
import struct
from collections.abc import Iterator
from typing import Any, Literal

from binloupe.arch import ALL, in_mode, starts_in_mode
from binloupe.formats import parts
from binloupe.formats.demangling import coff_name, text
from binloupe.formats.image import Image
from binloupe.formats.objects.coff import Entry, Relocation, link
from binloupe.formats.objects.elf import place_sections
from binloupe.formats.segments import clip, map_segments, permissions
from binloupe.model.image import Export, Header, Region, Symbol

_ARCHES = {n: in_mode(each.name, n in each.files.pe_in_mode) for each in ALL for n in each.files.pe}
_SECTION, _RELOCATION = struct.Struct("<8s8x3I4xH2xI"), struct.Struct("<IIH")
_NOT_LOADED, _UNINITIALISED, _MANY_RELOCATIONS = 0x0200_0A00, 0x80, 0x0100_0000
_EXTERNAL, _STATIC = 2, 3
_LONGEST_NAME = 1 << 14


class _Tables:
    def __init__(self, data: bytes) -> None:
        self._data = data
        is_big = data.startswith(b"\0\0\xff\xff")
        header = struct.Struct("<6xH36x3I" if is_big else "<HH4xII4x")
        self.machine, count, self._symbols_at, self._count = header.unpack_from(data)
        self._symbol = struct.Struct("<8sIiHBB" if is_big else "<8sIhHBB")
        self._strings_at = self._symbols_at + self._count * self._symbol.size
        self.sections = list(self._rows(_SECTION, header.size, count))
        self._room = len(data) // _RELOCATION.size

    def _rows(self, row: struct.Struct, start: int, count: int) -> Iterator[tuple[Any, ...]]:
        if start + count * row.size > len(self._data):
            parts.damaged("COFF")
        return row.iter_unpack(self._data[start : start + count * row.size])

    def _string(self, offset: int) -> str:
        start = self._strings_at + offset
        return text(self._data[start : start + _LONGEST_NAME].partition(b"\0")[0])

    def regions(self) -> Iterator[Region]:
        for field, size, offset, _, _, flags in self.sections:
            name = text(field.rstrip(b"\0"))
            if name.startswith("/"):
                is_far = name.startswith("//")
                name = self._string(
                    int.from_bytes(base64.b64decode("AA" + name[2:])) if is_far else int(name[1:])
                )
            perms = (
                "---" if flags & _NOT_LOADED else permissions(True, flags & 0x8000_0000, flags & 0x2000_0000)
            )
            yield Region(name, 0, size, offset, 0 if flags & _UNINITIALISED else size, perms)

    def symbols(self) -> dict[int, Entry]:
        """By their numbers, which count the auxiliary records between them."""
        found, following = {}, 0
        for number, row in enumerate(self._rows(self._symbol, self._symbols_at, self._count)):
            if number == following:
                field, value, section, kind, storage, more = row
                is_long = not any(field[:4])
                name = (
                    self._string(int.from_bytes(field[4:], "little"))
                    if is_long
                    else text(field.rstrip(b"\0"))
                )
                found[number], following = (
                    Entry(name, value, section, kind >> 4 == 2, storage),
                    number + 1 + more,
                )
        return found

    def relocations(self, placed: list[Region]) -> Iterator[Relocation]:
        for (*_, start, count, flags), region in zip(self.sections, placed, strict=True):
            if flags & _MANY_RELOCATIONS:
                start, count = (
                    start + _RELOCATION.size,
                    max(next(self._rows(_RELOCATION, start, 1))[0] - 1, 0),
                )
            self._room -= count
            if self._room < 0:
                parts.damaged("COFF")
            for offset, symbol, kind in (
                self._rows(_RELOCATION, start, count) if region.perms != "---" else ()
            ):
                yield Relocation(region.start + offset, symbol, kind)


def load(data: bytes) -> Image:
    try:
        tables = _Tables(data)
    except struct.error:
        parts.damaged("COFF")
    arch = _ARCHES.get(tables.machine) or parts.unsupported(f"machine {tables.machine:#x}")
    alignments = [1 << (flags >> 20 & 15) >> 1 for *_, flags in tables.sections]
    sections = place_sections([clip(region, len(data), arch) for region in tables.regions()], alignments)
    warnings: list[str] = []
    memory = map_segments(data, [section for section in sections if section.perms != "---"], arch, warnings)
    header = Header(format="coff", arch=arch, os="windows", type="object", base=0)
    image = Image(header, memory, [s for s in sections if s.size], warnings=warnings, relocatable=True)
    symbols = tables.symbols()
    for symbol in symbols.values():
        if 0 < symbol.section <= len(sections) and symbol.storage in (_EXTERNAL, _STATIC):
            _add_symbol(image, symbol, sections[symbol.section - 1])
    link(image, tables.machine, sections, symbols, list(tables.relocations(sections)))
    return image


def _add_symbol(image: Image, symbol: Entry, section: Region) -> None:
    arch, raw = image.header.arch, symbol.name
    # The compiler's own names, for sections, labels and literals.
    if section.perms == "---" or not raw or raw.startswith((".", "$", "??_C@")):
        return
    kind: Literal["function", "data", "label"] = "data"
    if section.executable:
        kind = "function" if symbol.is_function else "label"
    addr, name, is_external = section.start + symbol.value, coff_name(raw, arch), symbol.storage == _EXTERNAL
    image.symbols.append(Symbol(addr, name, raw, kind, 0, is_external, starts_in_mode(arch)))
    if is_external:
        image.exports.append(Export(addr, name, raw))
