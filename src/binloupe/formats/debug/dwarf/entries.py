"""The units and entries of `.debug_info`. Any entry can be read, or passed over, without those before it."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from binloupe.formats.debug.dwarf.codes import At
from binloupe.formats.debug.dwarf.sections import Sections
from binloupe.formats.debug.records import NoCType, Unreadable
from binloupe.formats.demangling import text

# How a form's length is found, where it has no fixed one.
_LEB, _STRING, _BLOCK, _BLOCK1, _BLOCK2, _BLOCK4, _INDIRECT = range(-1, -8, -1)
_COUNT_SIZES = {_BLOCK1: 1, _BLOCK2: 2, _BLOCK4: 4}
_SIZES = {
    0x03: _BLOCK2, 0x04: _BLOCK4, 0x05: 2, 0x06: 4, 0x07: 8, 0x08: _STRING, 0x09: _BLOCK, 0x0A: _BLOCK1, 0x0B: 1,
    0x0C: 1, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x16: _INDIRECT, 0x18: _BLOCK, 0x19: 0, 0x1C: 4, 0x1E: 16, 0x20: 8,
    0x21: 0, 0x24: 8, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4, 0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4,
    **dict.fromkeys((0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02), _LEB),
}  # fmt: skip
_OFFSET_SIZED = (0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_ADDR, _SDATA, _REF_ADDR, _REF_SIG8, _IMPLICIT_CONST = 0x01, 0x0D, 0x10, 0x20, 0x21
_UNIT_REFERENCES = range(0x11, 0x16)
_STRING_SECTIONS = {0x0E: "str", 0x1F: "line_str"}
_STRING_INDEXES = (0x1A, 0x25, 0x26, 0x27, 0x28)
_ADDRESS_INDEXES = (0x1B, 0x29, 0x2A, 0x2B, 0x2C)
_LIST_INDEXES = (0x22, 0x23)
_TYPE_UNITS, _SPLIT_UNITS = (2, 6), (4, 5)
_LONGEST_NAME = 4096
_SHARED_REFERENCE, _SHARED_STRING = 0x1F20, 0x1F21
_SHARED_ORIGIN = 1 << 48


def leb(data: bytes, at: int, *, signed: bool = False) -> tuple[int, int]:
    """A number, and where it ends."""
    value = data[at]
    if value < 0x40:
        return value, at + 1
    value = 0
    for shift in range(0, 140, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value - (0x80 << shift) if signed and byte & 0x40 else value, at
    raise Unreadable("a number has no end")


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    forms: dict[int, tuple[int, int]]
    """For each attribute in order, its form, and its value if that takes no room."""
    steps: tuple[int, ...]
    """The sizes of the forms, with each run of fixed ones added up."""


class Info:
    def __init__(self, sections: Sections, shared: Sections | None = None, origin: int = 0) -> None:
        """`shared` are those of the file to which dwz has moved common entries and strings."""
        self.sections, self.origin = sections, origin
        self.shared = None if shared is None else Info(shared, origin=_SHARED_ORIGIN)
        self.data = sections["info"]
        self.units: list[Unit] = []
        self.type_units: dict[int, int] = {}
        self.is_whole = True
        at = 0
        # Linkers may pad the section.
        while any(self.data[at : at + 4]):
            try:
                self.units.append(Unit(self, at))
            except (Unreadable, IndexError):
                self.is_whole = False
                break
            at = self.units[-1].end

    def entry(self, key: int) -> "Entry":
        if self.shared and key >= _SHARED_ORIGIN:
            return self.shared.entry(key)
        offset = key - self.origin
        unit = self.units[bisect_right(self.units, offset, key=lambda unit: unit.offset) - 1]
        if not unit.first <= offset < unit.end:
            raise Unreadable("a reference leads nowhere")
        return Entry(unit, offset)


class Unit:
    def __init__(self, info: Info, offset: int) -> None:
        self.info, self.offset, self.data = info, offset, info.data
        self._order = info.sections.order
        data, is_wide = info.data, info.data[offset : offset + 4] == b"\xff" * 4
        self.offset_size = size = 8 if is_wide else 4
        at = offset + 4 * is_wide + size
        self.end = at + self.integer(data, at - size, size)
        self.version = self.integer(data, at, 2)
        if not 2 <= self.version <= 5 or self.end > len(data):
            raise Unreadable("a unit's header makes no sense")
        if self.version < 5:
            self._table, self.address_size = self.integer(data, at + 2, size), data[at + 2 + size]
            self.first = at + 3 + size
        else:
            self._table, self.address_size = self.integer(data, at + 4, size), data[at + 3]
            self.first = at + 4 + size
            if data[at + 2] in _TYPE_UNITS:
                info.type_units[self.integer(data, self.first, 8)] = offset + self.integer(
                    data, self.first + 8, size
                )
                self.first += 8 + size
            self.first += 8 * (data[at + 2] in _SPLIT_UNITS)
        if not 0 < self.address_size <= 8:
            raise Unreadable("a unit's header makes no sense")
        self._abbreviations: dict[int, Abbreviation] = {}

    def integer(self, data: bytes, at: int, size: int) -> int:
        if at + size > len(data):
            raise Unreadable("it is cut short")
        return int.from_bytes(data[at : at + size], self._order)

    @cached_property
    def sizes(self) -> dict[int, int]:
        sizes = _SIZES | dict.fromkeys(_OFFSET_SIZED, self.offset_size)
        return sizes | dict.fromkeys((_ADDR, _REF_ADDR) if self.version == 2 else (_ADDR,), self.address_size)

    @cached_property
    def top(self) -> "Entry":
        return Entry(self, self.first)

    def abbreviation(self, code: int) -> Abbreviation:
        """The table is read only as far as is needed."""
        while code not in self._abbreviations:
            table = self.info.sections["abbrev"]
            number, at = leb(table, self._table)
            if not number:
                raise Unreadable("an entry has no abbreviation")
            tag, at = leb(table, at)
            has_children, at = bool(table[at]), at + 1
            forms, steps = {}, [0]
            while table[at] or table[at + 1]:
                name, at = leb(table, at)
                form, at = leb(table, at)
                value, at = leb(table, at, signed=True) if form == _IMPLICIT_CONST else (1, at)
                forms[name] = form, value
                size = self.sizes[form]
                steps[-1:] = [steps[-1] + size] if min(size, steps[-1]) >= 0 else [steps[-1], size]
            self._abbreviations[number] = Abbreviation(tag, has_children, forms, tuple(steps))
            self._table = at + 2
        return self._abbreviations[code]

    def walk(self, at: int) -> Iterator[tuple[int, int, Abbreviation]]:
        """The offset, depth and kind of an entry and of all within it, then of its later siblings likewise."""
        data, known, depth = self.data, self._abbreviations, 0
        while at < self.end and depth >= 0:
            start, code = at, data[at]
            at += 1
            if not code:
                depth -= 1
                continue
            if code >= 0x80:
                code, at = leb(data, start)
            kind = known.get(code) or self.abbreviation(code)
            yield start, depth, kind
            depth += kind.has_children
            for size in kind.steps:
                at = at + size if size >= 0 else self.value(size, at)[1]

    def value(self, size: int, at: int, form: int = 0) -> tuple[int | bytes, int]:
        data = self.data
        if size >= 0:
            return int.from_bytes(data[at : at + size], self._order), at + size
        if size == _LEB:
            return leb(data, at, signed=form == _SDATA)
        if size == _STRING:
            end = data.index(0, at)
            return data[at:end], end + 1
        if size == _INDIRECT:
            form, at = leb(data, at)
            return self.value(self.sizes[form], at, form)
        count, at = leb(data, at) if size == _BLOCK else self.value(_COUNT_SIZES[size], at)
        assert isinstance(count, int)
        return data[at : at + count], at + count

    def indexed(self, section: str, base: int, position: int, size: int) -> int:
        """An item of one of DWARF 5's tables. `base` is the attribute that says where this unit's starts."""
        return self.integer(self.info.sections[section], self.top.number(base) + position * size, size)

    def address(self, position: int) -> int:
        return self.indexed("addr", At.ADDR_BASE, position, self.address_size)


class Entry:
    __slots__ = ("_end", "_forms", "_has_children", "key", "tag", "unit", "values")

    def __init__(self, unit: Unit, offset: int) -> None:
        self.unit = unit
        self.key = unit.info.origin + offset
        """Its offset, kept apart from those in the shared file."""
        code, at = leb(unit.data, offset)
        self.tag, self._has_children, self._forms, _ = unit.abbreviation(code)
        self.values: dict[int, int | bytes] = {}
        for name, (form, constant) in self._forms.items():
            size = unit.sizes[form]
            self.values[name], at = unit.value(size, at, form) if size else (constant, at)
        self._end = at

    def __contains__(self, name: int) -> bool:
        return name in self.values

    def number(self, name: int) -> int:
        value = self.values.get(name, 0)
        return value if isinstance(value, int) else 0

    def is_constant(self, name: int) -> bool:
        return isinstance(self.values.get(name), int) and self._forms[name][0] not in _UNIT_REFERENCES

    def is_list_index(self, name: int) -> bool:
        return self._forms[name][0] in _LIST_INDEXES

    def address(self, name: int, origin: int = 0) -> int:
        """A constant counts from `origin`."""
        form, value = self._forms.get(name, (_ADDR,))[0], self.number(name)
        return self.unit.address(value) if form in _ADDRESS_INDEXES else value + origin * (form != _ADDR)

    def text(self, name: int) -> str:
        """Empty for one in a shared file that is missing."""
        value, unit = self.values.get(name, b""), self.unit
        if isinstance(value, int):
            form = self._forms[name][0]
            info = unit.info
            if form == _SHARED_STRING and info.shared:
                info = info.shared
            elif form in _STRING_INDEXES:
                value = unit.indexed("str_offsets", At.STR_OFFSETS_BASE, value, unit.offset_size)
            elif form not in _STRING_SECTIONS:
                return ""
            strings = info.sections[_STRING_SECTIONS.get(form, "str")]
            value = strings[value : strings.index(0, value)]
        return text(value[:_LONGEST_NAME])

    def linked(self, name: int) -> "Entry":
        form, value, info = self._forms[name][0], self.number(name), self.unit.info
        if form in _UNIT_REFERENCES:
            return info.entry(info.origin + self.unit.offset + value)
        if form == _REF_ADDR:
            return info.entry(info.origin + value)
        if form == _SHARED_REFERENCE and info.shared:
            return info.entry(_SHARED_ORIGIN + value)
        if form == _REF_SIG8 and value in info.type_units:
            return info.entry(info.origin + info.type_units[value])
        raise NoCType

    def children(self) -> Iterator["Entry"]:
        if self._has_children:
            yield from (Entry(self.unit, at) for at, depth, _ in self.unit.walk(self._end) if not depth)

    def origins(self) -> list["Entry"]:
        """This entry, then those that it completes."""
        chain = [self]
        while len(chain) < 4:
            link = next((name for name in (At.ABSTRACT_ORIGIN, At.SPECIFICATION) if name in chain[-1]), None)
            if link is None:
                break
            chain.append(chain[-1].linked(link))
        return chain

    def holder(self, name: int) -> "Entry | None":
        """The first of `origins` with an attribute."""
        return self if name in self else next((each for each in self.origins() if name in each), None)

    def name(self, *attributes: int) -> str:
        holders = ((self.holder(name), name) for name in attributes or (At.NAME,))
        try:
            return next((holder.text(name) for holder, name in holders if holder), "")
        except NoCType:
            return ""
