"""One pass over a PDB's symbols, for the names of functions and globals and where each is described."""

import re
import struct
from collections.abc import Iterator, Sequence

from binloupe.formats.debug.pdb.streams import Database, name_at, records
from binloupe.formats.debug.pdb.types import TypeReader, list_types
from binloupe.formats.demangling import coff_name
from binloupe.model.debug import Directory
from binloupe.model.image import Header, Region, Symbol

PROCEDURES = (0x110F, 0x1110)
PROCEDURE = struct.Struct("<4xI4xI8xIIHx")
"""Where its records end, the size of its code, its type, and its offset and section. Its name follows."""
MODULE_SHIFT = 32
"""A function's key is its module's position, and then its record's offset."""
_DATA, _PUBLIC = (0x110C, 0x110D), 0x110E
_PLACED = struct.Struct("<IIH")
_IS_FUNCTION = 2
# Literals, which read better as their values, and the linker's marks in the import tables.
_NOT_NAMES = re.compile(r"\?\?_C@|__(?:real|[xyz]mm)@|__imp_|__(?:NULL_)?IMPORT_DESCRIPTOR|[\x7f.$]|$")


def address(sections: Sequence[Region], offset: int, section: int) -> int:
    """0 for what the linker has dropped, or has put in no section."""
    is_inside = 0 < section <= len(sections) and offset < sections[section - 1].size
    return sections[section - 1].start + offset if is_inside else 0


class Contents:
    def __init__(self, database: Database, header: Header, sections: Sequence[Region]) -> None:
        self._header, self._sections = header, sections
        self.directory = Directory()
        list_types(database.types, self.directory)
        self._types = TypeReader(database.types, self.directory, header.arch.pointer_size)
        self._found: dict[tuple[int, str], Symbol] = {}
        self._signatures: dict[int, set[int]] = {}
        for position in range(len(database.modules)):
            self._read(database.module_symbols(position), 4, position)
        self._read(database.global_symbols(), 0, 0)
        # The linker keeps one copy of functions whose code is the same, and no caller says which it means.
        for addr, kinds in self._signatures.items():
            if len(kinds) > 1:
                del self.directory.functions[addr]

    def symbols(self) -> Iterator[Symbol]:
        return (symbol for symbol in self._found.values() if not _NOT_NAMES.match(symbol.raw))

    def _read(self, data: bytes, first: int, module: int) -> None:
        publics = []
        for kind, at, _ in records(data, first):
            if kind in PROCEDURES:
                _, size, index, *place = PROCEDURE.unpack_from(data, at)
                if addr := address(self._sections, *place):
                    name = name_at(data, at + PROCEDURE.size)
                    self._found.setdefault((addr, name), Symbol(addr, name, name, "function", size))
                    self.directory.functions.setdefault(addr, module << MODULE_SHIFT | at - 4)
                    self._signatures.setdefault(addr, set()).add(index)
            elif kind in _DATA or kind == _PUBLIC:
                index, *place = _PLACED.unpack_from(data, at)
                if addr := address(self._sections, *place):
                    name = name_at(data, at + _PLACED.size)
                    if kind == _PUBLIC:
                        publics.append((addr, name, index, self._sections[place[1] - 1]))
                    else:
                        self._global(addr, name, index)
        for public in publics:
            self._public(*public)

    def _global(self, addr: int, name: str, index: int) -> None:
        size = self._types.size(index)
        symbol = self._found.setdefault((addr, name), Symbol(addr, name, name, "data"))
        # An array that one file only declares has no size there.
        if size > symbol.size:
            symbol.size, self.directory.variables[addr] = size, index

    def _public(self, addr: int, raw: str, flags: int, section: Region) -> None:
        if _NOT_NAMES.match(raw):
            return
        name = coff_name(raw, self._header.arch)
        symbol = Symbol(addr, name, raw, "data")
        if section.executable:
            symbol.kind = "function" if flags & _IS_FUNCTION else "label"
        self._found.setdefault((addr, name), symbol).raw = raw
