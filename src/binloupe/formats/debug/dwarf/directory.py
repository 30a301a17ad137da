"""One pass over all of the DWARF, for where each function, global and type is described."""

from collections.abc import Iterator
from contextlib import suppress

from binloupe.formats.debug.dwarf import places
from binloupe.formats.debug.dwarf.codes import KEYWORDS, At, Tag
from binloupe.formats.debug.dwarf.entries import Entry, Info, Unit
from binloupe.formats.debug.records import DAMAGE, NoCType, cause
from binloupe.formats.demangling import short_name
from binloupe.model.debug import Directory
from binloupe.model.image import Symbol
from binloupe.model.survey import Detail

_ONLY_NAMED = (Tag.TYPEDEF, Tag.ENUMERATION_TYPE)
_WANTED = frozenset({Tag.SUBPROGRAM, Tag.VARIABLE, Tag.NAMESPACE, *_ONLY_NAMED, *KEYWORDS})


def units(info: Info) -> Iterator[Detail]:
    for unit in info.units:
        with suppress(*DAMAGE):
            yield Detail(
                unit.top.text(At.NAME), unit.top.text(At.PRODUCER), unit.top.address(At.LOW_PC) or None
            )


def symbols(info: Info, directory: Directory) -> Iterator[Symbol]:
    for table in (directory.functions, directory.variables):
        for addr, offset in table.items():
            if raw := info.entry(offset).name(At.LINKAGE_NAME, At.MIPS_LINKAGE_NAME, At.NAME):
                yield Symbol(
                    addr, short_name(raw), raw, "function" if table is directory.functions else "data"
                )


def read_directory(info: Info) -> Directory:
    scan = _Scan()
    scan.found.damage = "" if info.is_whole else "it is damaged or cut short"
    for unit in [*info.units, *(info.shared.units if info.shared else ())]:
        try:
            scan.read(unit)
        except DAMAGE as error:
            scan.found.damage = cause(error)
    for offset, name in scan.declarations.items():
        # Two files of C may each have a struct of their own under one name.
        if len(sizes := scan.definitions.get(name, {})) == 1:
            (scan.found.completions[offset],) = sizes.values()
    return scan.found


class _Scan:
    def __init__(self) -> None:
        self.found = Directory()
        self.declarations: dict[int, str] = {}
        self.definitions: dict[str, dict[int, int]] = {}
        """By qualified name, and then by size."""

    def read(self, unit: Unit) -> None:
        scopes = {0: ""}
        for offset, depth, kind in unit.walk(unit.first):
            if kind.has_children:
                scopes[depth + 1] = f"{unit.info.origin + offset}::" if depth else ""
            if (tag := kind.tag) not in _WANTED:
                continue
            forms, key = kind.forms, unit.info.origin + offset
            if tag == Tag.VARIABLE:
                if At.LOCATION in forms and (addr := places.fixed_address(Entry(unit, offset))):
                    self.found.variables.setdefault(addr, key)
            elif tag == Tag.SUBPROGRAM:
                if At.LOW_PC in forms or At.RANGES in forms:
                    self._function(Entry(unit, offset))
                elif depth == 1 and At.PROTOTYPED in forms and At.EXTERNAL in forms:
                    self.found.declared.setdefault(Entry(unit, offset).name(At.LINKAGE_NAME, At.NAME), key)
            elif tag in _ONLY_NAMED:
                if depth == 1 and At.NAME in forms and At.DECLARATION not in forms:
                    self.found.types.setdefault(Entry(unit, offset).text(At.NAME), key)
            elif At.NAME in forms and (own := (entry := Entry(unit, offset)).text(At.NAME)):
                name = scopes[depth] + own
                scopes[depth + 1] = f"{name}::"
                if At.DECLARATION in forms:
                    self.declarations[key] = name
                elif At.BYTE_SIZE in forms and At.SPECIFICATION not in forms:
                    self.definitions.setdefault(name, {}).setdefault(entry.number(At.BYTE_SIZE), key)
                    self.found.types.setdefault(own, key)

    def _function(self, entry: Entry) -> None:
        with suppress(NoCType):
            for start, _ in places.ranges(entry)[:1]:
                # Linkers put 0, 1 or -1 for code that they have dropped.
                if 1 < start < (1 << 8 * entry.unit.address_size) - 2:
                    self.found.functions.setdefault(start, entry.key)
