"""C++ classes, from the run-time type information of gcc and clang."""

import re
from collections.abc import Iterator

from binloupe.formats.demangling import full_name
from binloupe.index.metadata.data import Data
from binloupe.model.index import CxxClass, Vtable

_KINDS = {
    "N10__cxxabiv117__class_type_infoE": "plain",
    "N10__cxxabiv120__si_class_type_infoE": "single",
    "N10__cxxabiv121__vmi_class_type_infoE": "several",
}
"""Each record is an object of one of these classes, which says how it lists its bases."""
_KIND_NAME = re.compile(rb"N10__cxxabiv1\d\d__(?:si_|vmi_)?class_type_infoE\0")
_MOST_BASES, _LARGEST_OBJECT = 64, 1 << 24
_NOT_UNIQUE = 1 << 63
"""Apple's ARM64 marks a name's pointer with it."""


def classes(data: Data) -> list[CxxClass]:
    kinds, found, word = dict(_records(data)), {}, data.word
    for addr in sorted(kinds):
        mangled = data.text(data.pointer(addr, 1) & ~_NOT_UNIQUE).removeprefix("*")
        if (name := full_name(f"_ZTS{mangled}")).startswith("typeinfo name for "):
            found[addr] = CxxClass(name.removeprefix("typeinfo name for "), addr, 2 * word)
    links = set()
    for addr, each in found.items():
        places = [addr + 2 * word] * (kinds[addr] == "single")
        if kinds[addr] == "several":
            count = min(data.number(addr + 2 * word + 4), _MOST_BASES)
            places = [addr + 2 * word + 8 + 2 * word * position for position in range(count)]
        links.update(places)
        each.size = places[-1] + word * (1 + (kinds[addr] == "several")) - addr if places else each.size
        each.bases = list(filter(None, (_base(data, place, found) for place in places)))
    for place, addr in data.holders(found):
        # A table has the offset to the top of the object, then the record, then its functions.
        top = data.memory.integer(place - word, word, signed=True)
        is_table = top is not None and -_LARGEST_OBJECT < top <= 0 and place - word not in data.space.imports
        if is_table and place not in links and (methods := data.methods(place + word, may_be_empty=True)):
            found[addr].vtables.append(Vtable(place + word, found[addr].name, [], methods, -(top or 0)))
    return list(found.values())


def _records(data: Data) -> Iterator[tuple[int, str]]:
    """The address and kind of each."""
    header = 2 * data.word
    tables = {}
    for entry in data.image.imports:
        if entry.addr is not None and (kind := _kind_of_table(entry.raw)):
            if data.image.header.format == "pe":
                # MinGW's start-up code makes this right.
                tables[entry.addr + header] = kind
            else:
                yield entry.addr, kind
    tables |= {s.addr + header: kind for s in data.image.symbols if (kind := _kind_of_table(s.raw))}
    if not tables:
        names = {addr: _KINDS.get(data.text(addr), "") for addr in data.search(_KIND_NAME)}
        records = {place - data.word: names[addr] for place, addr in data.holders(names)}
        tables = {
            place + data.word: records[addr]
            for place, addr in data.holders(records)
            if not data.pointer(place, -1)
        }
    yield from ((place, tables[addr]) for place, addr in data.holders(tables))


def _kind_of_table(symbol: str) -> str | None:
    return _KINDS.get(symbol.lstrip("_").removeprefix("ZTV")) if symbol.endswith("type_infoE") else None


def _base(data: Data, place: int, known: dict[int, CxxClass]) -> str:
    addr, imports = data.pointer(place), data.space.imports
    if addr in known and place not in imports:
        return known[addr].name
    imported = imports.get(place) or imports.get(addr)
    return imported.name.removeprefix("typeinfo for ") if imported else ""
