"""Objective-C's classes, methods and selectors, from the sections that its run time reads."""

from collections.abc import Iterator

from binloupe.index.metadata.data import Data, datum, function
from binloupe.model.image import Symbol
from binloupe.model.index import Index

_IS_RELATIVE, _ENTRY_SIZE = 0x8000_0000, 0xFFFC
_CLASS_WORDS = 5
_NAME, _METHODS, _VARIABLES = 1, 2, 4
"""Pointers in the read-only part of a class, after its numbers."""
_CLASS = "OBJC_CLASS_$_"


def add_objective_c(data: Data, index: Index) -> Iterator[Symbol]:
    if data.image.header.format != "macho":
        return
    reader = _Reader(data)
    for place in reader.places("__objc_selrefs"):
        if selector := data.text(data.pointer(place)):
            index.selectors[place] = selector
            yield datum(place, f"selRef_{selector}", data.word)
    for place in reader.places("__objc_classrefs"):
        if place not in data.space.imports and (name := reader.class_at(place)):
            yield datum(place, f"classRef_{name}", data.word)
    for place in reader.places("__objc_classlist"):
        yield from reader.defined(data.pointer(place))
    for place in reader.places("__objc_catlist"):
        yield from reader.category(data.pointer(place))
    yield from _stubs(data, index)


def _stubs(data: Data, index: Index) -> Iterator[Symbol]:
    """Each loads one selector, and jumps to `objc_msgSend`."""
    if (section := data.image.section("__objc_stubs")) is None:
        return
    loaded: dict[int, set[str]] = {}
    for _, target, _, owner in index.references:
        if owner is not None and section.start <= owner < section.end and target in index.selectors:
            loaded.setdefault(owner, set()).add(index.selectors[target])
    for addr, selectors in loaded.items():
        if len(selectors) == 1:
            index.selectors[addr] = selectors.pop()
            yield function(addr, f"objc_msgSend${index.selectors[addr]}")


class _Reader:
    def __init__(self, data: Data) -> None:
        self._data = data
        self._read: set[int] = set()

    def places(self, name: str) -> range:
        section = self._data.image.section(name)
        return (
            range(section.start, section.start + section.file_size, self._data.word) if section else range(0)
        )

    def _field(self, cls: int, position: int) -> int:
        data = self._data
        # Swift keeps flags in the low bits.
        part = data.pointer(cls, _CLASS_WORDS - 1) & -data.word
        return data.pointer(part + (16 if data.word == 8 else 12), position) if cls and part else 0

    def class_at(self, place: int) -> str:
        if imported := self._data.space.imports.get(place):
            return imported.name.removeprefix(_CLASS)
        return self._data.text(self._field(self._data.pointer(place), _NAME))

    def defined(self, cls: int) -> Iterator[Symbol]:
        data = self._data
        if not (name := data.text(self._field(cls, _NAME))):
            return
        yield datum(cls, _CLASS + name, _CLASS_WORDS * data.word)
        yield from self._methods(self._field(cls, _METHODS), "-", name)
        if data.text(self._field(meta := data.pointer(cls), _NAME)) == name:
            yield datum(meta, f"OBJC_METACLASS_$_{name}", _CLASS_WORDS * data.word)
            yield from self._methods(self._field(meta, _METHODS), "+", name)
        for entry in self._entries(self._field(cls, _VARIABLES)):
            if data.pointer(entry) and (variable := data.text(data.pointer(entry, 1))):
                yield datum(data.pointer(entry), f"OBJC_IVAR_$_{name}.{variable}", 4)

    def category(self, addr: int) -> Iterator[Symbol]:
        data = self._data
        if (name := data.text(data.pointer(addr))) and (extended := self.class_at(addr + data.word)):
            yield from self._methods(data.pointer(addr, 2), "-", f"{extended}({name})")
            yield from self._methods(data.pointer(addr, 3), "+", f"{extended}({name})")

    def _entries(self, listing: int) -> range:
        step, count = self._data.number(listing) & _ENTRY_SIZE, self._data.number(listing + 4)
        fits = len(self._data.memory.view(listing + 8, step * count)) == step * count
        if not listing or step < 12 or not fits or listing in self._read:
            return range(0)
        self._read.add(listing)
        return range(listing + 8, listing + 8 + step * count, step)

    def _methods(self, listing: int, sign: str, owner: str) -> Iterator[Symbol]:
        data = self._data
        for entry in self._entries(listing):
            if data.number(listing) & _IS_RELATIVE:
                name = data.pointer(entry + data.number(entry, signed=True))
                code = entry + 8 + data.number(entry + 8, signed=True)
            else:
                name, code = data.pointer(entry), data.pointer(entry, 2)
            if selector := data.text(name):
                yield function(data.space.split_mode(code)[0], f"{sign}[{owner} {selector}]")
