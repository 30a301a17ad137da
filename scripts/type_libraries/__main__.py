"""Writes `src/binloupe/library/data`. Takes the systems to write, or none for all. Run it as `dev.py types`."""

import sys
from contextlib import suppress
from functools import cache
from typing import Any

from clang.cindex import TranslationUnit

from binloupe.library.archive import packed
from binloupe.library.type_library import DATA, Section, named_members, target_name
from binloupe.model.errors import BinloupeError
from binloupe.types.c_types import Enumeration, Field, Pointer, Record, Signature
from binloupe.types.layout import Types
from scripts.type_libraries import compiling, constants, macros, windows
from scripts.type_libraries.merging import merge
from scripts.type_libraries.reading import Declarations, read, with_names
from scripts.type_libraries.targets import TARGETS, Target, Unit

_EXPECTED_ERROR = "Unknown Architecture"
"""The DDK says this of ARM64, and then declares everything but that processor's own few structs."""
_READ: dict[tuple[str, Unit], tuple[Declarations, list[str], dict[str, int]]] = {}


def _read(target: Target, unit: Unit) -> tuple[Declarations, list[str], dict[str, int]]:
    """What a unit declares, the names of its constants, and the values of those that the tables ask for."""
    if (target.triple, unit) not in _READ:
        parsed = compiling.parse(target, unit, options=TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)
        if errors := [str(each) for each in compiling.errors(parsed) if each.spelling != _EXPECTED_ERROR]:
            sys.exit("\n".join([f"{unit.file} does not compile for {target.triple}:", *errors[:20]]))
        found = read(parsed, target.header)
        enums = (kind for kind in found.types.values() if isinstance(kind, Enumeration))
        names = [*compiling.macro_names(parsed), *(name for enum in enums for name, _ in enum.members)]
        values = compiling.evaluate(target, unit, constants.wanted(target.header.os, names))
        _READ[target.triple, unit] = found, names, {name: values[name] for name in names if name in values}
    return _READ[target.triple, unit]


@cache
def _glibc_functions() -> dict[str, Signature]:
    found = _read(TARGETS["linux"][0], TARGETS["linux"][0].units[0])[0]
    return found.redirected | found.functions


def _declarations(target: Target) -> Declarations:
    found = Declarations()
    for unit in target.units:
        more = _read(target, unit)[0]
        merge(found, more, target.header, unit)
        if unit == target.units[0] or unit.suffix == "_ucrt":
            found.spellings |= more.spellings
    found.functions = found.redirected | found.functions
    if target.header.os == "windows":
        windows.complete(found, target.header)
    else:
        # musl and macOS leave most parameters unnamed.
        for name, signature in found.functions.items():
            if known := _glibc_functions().get(name.partition("$")[0]):
                found.functions[name] = with_names(signature, known)
    return found


def _constants(target: Target, found: Declarations, unused: set[str]) -> dict[str, Any]:
    system, types = target.header.os, Types(target.header, found.types)
    values: dict[str, int] = {}
    for unit in target.units:
        values |= {name: value for name, value in _read(target, unit)[2].items() if name not in values}
    sets = dict(constants.constant_sets(system, values))
    uses = list(constants.constant_uses(system, found, unused))
    if system == "windows":
        sets = (
            windows.constant_sets({name for unit in target.units for name in _read(target, unit)[1]}) | sets
        )
        uses = [*windows.constant_uses(found), *uses]
    table: dict[str, Any] = {}
    for owner, member, name in uses:
        for holder, fields in _holders(found, owner):
            kind = next((types.resolve(field.type) for field in fields if field.name == member), None)
            # An enum in C speaks for itself.
            if name in sets and sets[name].values and kind and not isinstance(kind, Enumeration | Record):
                with suppress(BinloupeError):
                    if types.size(kind) <= 8 and (isinstance(kind, Pointer) or hasattr(kind, "name")):
                        table.setdefault(Section.USE + holder, {})[member] = name
                        table[Section.CONSTANTS + name] = sets[name]
    return {
        key: dict(sorted(value.items())) if key[0] == Section.USE else value for key, value in table.items()
    }


def _holders(found: Declarations, owner: str) -> list[tuple[str, tuple[Field, ...]]]:
    holders = []
    if signature := found.functions.get(owner):
        holders.append((owner, (Field("", signature.returns), *signature.parameters)))
    if isinstance(record := found.types.get(tag := constants.tag_of(found, owner)), Record):
        holders.append((tag, tuple(named_members(record))))
    return holders


def _table(target: Target, unused: set[str]) -> dict[str, Any]:
    found = _declarations(target)
    guids = windows.guids() if target.header.os == "windows" else {}
    sections: dict[Section, dict[str, Any]] = {
        Section.FUNCTION: found.functions,
        Section.VARIABLE: found.variables,
        Section.TYPE: found.types,
        Section.SPELLING: found.spellings,
        Section.GUID: {value.hex(): name for value, name in guids.items()},
    }
    counts = f"{len(found.functions):,} functions, {len(found.types):,} types"
    print(f"{target.header.os} {target_name(target.header)}: {counts}, {len(set(found.left_out))} left out")
    table = {section + name: value for section, values in sections.items() for name, value in values.items()}
    return table | _constants(target, found, unused)


def main(systems: list[str]) -> None:
    for system in systems or TARGETS:
        unused = {use for table in constants.tables(system).values() for use in table["uses"].split()}
        data = packed({target_name(target.header): _table(target, unused) for target in TARGETS[system]})
        (DATA / f"{system}.bin").write_bytes(data)
        headers = {target_name(target.header): macros.system_headers(target) for target in TARGETS[system]}
        (DATA / f"{system}-macros.bin").write_bytes(packed(headers))
        print(
            f"{system}.bin: {len(data):,} bytes. Uses that match nothing here: {' '.join(sorted(unused)) or 'none'}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
