"""Where DWARF says that code and variables are: lists of ranges, lists of locations, and the simplest expressions."""

from collections.abc import Iterator

from binloupe.formats.debug.dwarf.codes import At
from binloupe.formats.debug.dwarf.entries import Entry, Unit, leb
from binloupe.formats.debug.records import Unreadable

FRAME_BASE, CALL_FRAME = -1, -2
"""In place of a register's number."""
_ADDR, _REG0, _BREG0, _REGX, _FBREG, _CALL_FRAME_CFA, _ADDRX = 0x03, 0x50, 0x70, 0x90, 0x91, 0x9C, 0xA1
# DWARF 5's items, by their numbers in a list of locations. A list of ranges lacks the default.
_BASE_INDEX, _INDEXES, _INDEX_LENGTH, _OFFSETS, _DEFAULT, _BASE, _START_END, _START_LENGTH = range(1, 9)

Item = tuple[int, int, bytes]
"""A start, an end and, in a list of locations, an expression."""


def ranges(entry: Entry) -> list[tuple[int, int]]:
    """The code of a function or a block. A function's entry comes first."""
    if At.RANGES in entry:
        return [(start, end) for start, end, _ in _items(entry, At.RANGES) if start < end]
    start = entry.address(At.LOW_PC)
    return [(start, entry.address(At.HIGH_PC, start))] if start else []


def locations(entry: Entry) -> Iterator[Item]:
    """Of a variable that moves."""
    return _items(entry, At.LOCATION)


def _items(entry: Entry, name: int) -> Iterator[Item]:
    unit, at, located = entry.unit, entry.number(name), name == At.LOCATION
    if unit.version < 5:
        return _old_items(unit, unit.info.sections["loc" if located else "ranges"], at, located)
    section, base = ("loclists", At.LOCLISTS_BASE) if located else ("rnglists", At.RNGLISTS_BASE)
    if entry.is_list_index(name):
        at = unit.top.number(base) + unit.indexed(section, base, at, unit.offset_size)
    return _new_items(unit, unit.info.sections[section], at, located)


def _old_items(unit: Unit, data: bytes, at: int, located: bool) -> Iterator[Item]:
    size, base = unit.address_size, unit.top.address(At.LOW_PC)
    while any(pair := (unit.integer(data, at, size), unit.integer(data, at + size, size))):
        at += 2 * size
        if pair[0] == (1 << 8 * size) - 1:
            base = pair[1]
            continue
        length = 2 + unit.integer(data, at, 2) if located else 0
        yield base + pair[0], base + pair[1], data[at + 2 : at + length]
        at += length


def _new_items(unit: Unit, data: bytes, at: int, located: bool) -> Iterator[Item]:
    size, base = unit.address_size, unit.top.address(At.LOW_PC)

    def number() -> int:
        nonlocal at
        value, at = leb(data, at)
        return value

    def address() -> int:
        nonlocal at
        at += size
        return unit.integer(data, at - size, size)

    while kind := data[at]:
        at += 1
        kind += not located and kind >= _DEFAULT
        if kind in (_BASE_INDEX, _BASE):
            base = address() if kind == _BASE else unit.address(number())
            continue
        if kind == _OFFSETS:
            start, end = base + number(), base + number()
        elif kind in (_INDEXES, _INDEX_LENGTH):
            start = unit.address(number())
            end = unit.address(number()) if kind == _INDEXES else start + number()
        elif kind in (_START_END, _START_LENGTH):
            start = address()
            end = address() if kind == _START_END else start + number()
        elif kind == _DEFAULT:
            start = end = 0
        else:
            raise Unreadable("a list has an unknown item")
        length = number() if located else 0
        yield start, end, data[at : at + length]
        at += length


def fixed_address(entry: Entry) -> int:
    """Of a variable that has one; otherwise 0."""
    code, unit = entry.values.get(At.LOCATION), entry.unit
    if not code or not isinstance(code, bytes):
        return 0
    if code[0] == _ADDRX:
        position, end = leb(code, 1)
        return unit.address(position) if end == len(code) else 0
    return (
        unit.integer(code, 1, unit.address_size)
        if (code[0], len(code)) == (_ADDR, 1 + unit.address_size)
        else 0
    )


def simple(code: bytes) -> tuple[int, int | None] | None:
    """A register's number, and a displacement if the variable is in memory. None for anything worked out."""
    operation, end = code[0] if code else 0, 1
    found: tuple[int, int | None]
    if _REG0 <= operation < _BREG0:
        found = operation - _REG0, None
    elif operation == _REGX:
        register, end = leb(code, 1)
        found = register, None
    elif _BREG0 <= operation < _REGX or operation == _FBREG:
        displacement, end = leb(code, 1, signed=True)
        found = FRAME_BASE if operation == _FBREG else operation - _BREG0, displacement
    elif operation == _CALL_FRAME_CFA:
        found = CALL_FRAME, 0
    else:
        return None
    return found if end == len(code) else None
