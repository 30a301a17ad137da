"""One function's prototype and locals, or one global's type, from DWARF."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import structs

from binloupe.arch import PROCESSORS
from binloupe.formats.debug.definitions import identifier
from binloupe.formats.debug.dwarf import places
from binloupe.formats.debug.dwarf.codes import At, Tag
from binloupe.formats.debug.dwarf.entries import Entry, Info
from binloupe.formats.debug.dwarf.types import TypeReader, parameters
from binloupe.formats.debug.records import Described, Location, NoCType
from binloupe.model.debug import Directory
from binloupe.model.image import Header
from binloupe.types.c_types import CType, Signature

_C_FAMILY = (0x01, 0x02, 0x04, 0x0C, 0x10, 0x11, 0x19, 0x1A, 0x1D, 0x21, 0x2A, 0x2B, 0x2C)
"""C, C++ and Objective-C. Go, Rust and the others pass arguments in their own ways."""
_CONVENTIONS = {0: "", 1: "", 0xB1: "stdcall", 0xB3: "fastcall", 0xB5: "thiscall"}

_Ranges = list[tuple[int, int]]


class DwarfReader:
    def __init__(self, info: Info, header: Header, directory: Directory) -> None:
        self._info = info
        self._processor = PROCESSORS[header.arch]
        self._has_thiscall = header.os == "windows" and "thiscall" in self._processor.conventions
        self._registers = self._processor.files.dwarf
        self._types = TypeReader(info, header, directory.completions)
        self.definitions = self._types.definitions

    def variable(self, key: int) -> CType | None:
        return self._type_of(self._info.entry(key))

    def type(self, key: int) -> CType | None:
        with suppress(NoCType):
            return self._types.named(self._info.entry(key))
        return None

    def _type_of(self, entry: Entry) -> CType | None:
        with suppress(NoCType):
            # The strings and slices of other languages are passed in pieces, which no struct of C's is.
            if entry.unit.top.number(At.LANGUAGE) in _C_FAMILY and entry.holder(At.TYPE):
                return self._types.of(entry)
        return None

    def function(self, key: int) -> Described:
        entry = self._info.entry(key)
        prototype, listed = None, []
        with suppress(NoCType):
            listed = _declared_parameters(entry)
            prototype = self._prototype(entry, listed)
        code = entry.values.get(At.FRAME_BASE)
        base = places.simple(code) if isinstance(code, bytes) else None
        positions = {each.name(): position for position, each in enumerate(listed)}
        found = []
        for variable, scope in _variables(entry, places.ranges(entry)):
            if name := variable.name():
                position = positions.get(name) if variable.tag == Tag.FORMAL_PARAMETER else None
                kind = self._type_of(variable)
                found += [
                    Location(identifier(name), kind, *place, position)
                    for place in self._places(variable, scope, base)
                ]
        return Described(prototype, found)

    def _prototype(self, entry: Entry, listed: list[Entry]) -> Signature | None:
        holder = entry.holder(At.CALLING_CONVENTION)
        convention = _CONVENTIONS.get(holder.number(At.CALLING_CONVENTION) if holder else 0)
        if convention is None or entry.unit.top.number(At.LANGUAGE) not in _C_FAMILY:
            return None
        signature = self._types.signature(entry, listed)
        # gcc does not say so.
        if self._has_thiscall and listed and listed[0].name() == "this" and not signature.variadic:
            convention = convention or "thiscall"
        return structs.replace(signature, convention=convention)

    def _places(
        self, variable: Entry, scope: _Ranges, base: tuple[int, int | None] | None
    ) -> Iterator[tuple[str, int | None, int, int, bool]]:
        given = variable.values[At.LOCATION]
        items = [(*each, given) for each in scope] if isinstance(given, bytes) else places.locations(variable)
        for start, end, code in items:
            if start >= end or (place := places.simple(code)) is None:
                continue
            (number, displacement), is_exact = place, not isinstance(given, bytes)
            if number == places.FRAME_BASE and base:
                number, displacement, is_exact = base[0], (base[1] or 0) + (displacement or 0), False
            if number == places.CALL_FRAME:
                yield "", self._processor.return_address + (displacement or 0), start, end, is_exact
            elif number in self._registers:
                yield self._registers[number], displacement, start, end, is_exact


def _declared_parameters(function: Entry) -> list[Entry]:
    """An optimised copy lists its own in any order, and may leave some out."""
    chain = function.origins()
    abstract = next((each for each in chain[:0:-1] if At.DECLARATION not in each), function)
    own, listed = list(parameters(function)), list(parameters(abstract))
    # gcc describes every variant of a constructor or a destructor by one that takes the arguments of all.
    kept = {each.name() for each in own}
    return [each for each in listed if each.name() in kept or each.name() not in ("__in_chrg", "__vtt_parm")]


def _variables(scope: Entry, ranges: _Ranges) -> Iterator[tuple[Entry, _Ranges]]:
    """The parameters of an inlined function are left out: they are only other names for the caller's values."""
    for child in scope.children():
        if child.tag in (Tag.LEXICAL_BLOCK, Tag.INLINED_SUBROUTINE, Tag.GNU_FORMAL_PARAMETER_PACK):
            yield from _variables(child, places.ranges(child) or ranges)
        elif At.LOCATION in child and (
            child.tag == Tag.VARIABLE
            or (child.tag == Tag.FORMAL_PARAMETER and scope.tag != Tag.INLINED_SUBROUTINE)
        ):
            yield child, ranges
