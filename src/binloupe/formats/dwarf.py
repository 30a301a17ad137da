"""Names and prototypes from an ELF file's DWARF, on pyelftools. A unit is parsed only when it is needed."""

import io
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from binloupe.formats.demangling import short_name, text
from binloupe.model.image import Symbol
from binloupe.model.survey import Detail
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature

_TRANSPARENT = ("DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type", "DW_TAG_const_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_KEYWORDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
_SCOPES = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
_FLOAT, _UNSIGNED = 4, (2, 7, 8, 0x10)
_NOT_C_CALLS = (0x16, 0x1C)
"""Go and Rust pass arguments in their own ways."""


class Unit(Struct):
    """The prototypes in one compilation unit."""

    defined: dict[int, Signature] = {}
    declared: dict[str, Signature] = {}
    """Of what it calls in other units, by linkage name."""
    definitions: dict[str, CType] = {}


def _info(data: bytes) -> Any:
    from elftools.elf.elffile import ELFFile

    # Links would make a hostile file choose what else is read.
    return ELFFile(io.BytesIO(data)).get_dwarf_info(follow_links=False)


def _value(die: Any, name: str) -> Any:
    attribute = die.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None


def _origins(die: Any) -> list[Any]:
    """An entry, then those that it completes."""
    chain = [die]
    while len(chain) < 4:
        link = next(
            (n for n in ("DW_AT_abstract_origin", "DW_AT_specification") if n in chain[-1].attributes), None
        )
        if link is None:
            break
        chain.append(chain[-1].get_DIE_from_attribute(link))
    return chain


def _inherited(die: Any, *names: str) -> Any:
    return next((value for name in names for each in _origins(die) if (value := _value(each, name))), None)


def _subprograms(scope: Any) -> Iterator[Any]:
    for die in scope.iter_children():
        if die.tag == "DW_TAG_subprogram":
            yield die
        elif die.tag in _SCOPES:
            yield from _subprograms(die)


def units(data: bytes) -> Iterator[Detail]:
    for unit in _info(data).iter_CUs():
        top = unit.get_top_DIE()
        yield Detail(
            text(_value(top, "name") or b""),
            text(_value(top, "producer") or b""),
            _value(top, "low_pc") or None,
        )


def function_symbols(data: bytes) -> Iterator[Symbol]:
    for unit in _info(data).iter_CUs():
        for die in _subprograms(unit.get_top_DIE()):
            if (addr := _value(die, "low_pc")) and (name := _inherited(die, "linkage_name", "name")):
                yield Symbol(addr, short_name(text(name)), text(name), "function")


def unit_ranges(data: bytes) -> list[tuple[int, int, int]]:
    """The start and end of each stretch of code, and the offset of the unit that describes it."""
    info = _info(data)
    table = info.get_aranges()
    ranges = [(e.begin_addr, e.begin_addr + e.length, e.info_offset) for e in table.entries] if table else []
    listed = {offset for _, _, offset in ranges}
    # Clang leaves the table out.
    for unit in info.iter_CUs():
        if unit.cu_offset not in listed:
            starts = (_value(die, "low_pc") for die in _subprograms(unit.get_top_DIE()))
            ranges += [(start, start + 1, unit.cu_offset) for start in starts if start]
    return sorted(ranges)


def read_unit(data: bytes, offset: int) -> Unit:
    top = _info(data).get_CU_at(offset).get_top_DIE()
    unit, reader = Unit(), _TypeReader()
    if _value(top, "language") in _NOT_C_CALLS:
        return unit
    for die in _subprograms(top):
        name = _inherited(die, "linkage_name", "name")
        # gcc declares its built-ins with no types at all.
        if not name or not (_inherited(die, "prototyped", "linkage_name", "type") or _value(die, "low_pc")):
            continue
        signature = reader.signature(die)
        if _inherited(die, "external") or "DW_AT_ranges" in die.attributes:
            unit.declared[text(name)] = signature
        if addr := _value(die, "low_pc"):
            unit.defined[addr] = signature
    unit.definitions = reader.finish()
    return unit


class _TypeReader:
    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._waiting: list[tuple[str, Any]] = []

    def signature(self, die: Any) -> Signature:
        described = next(
            (each for each in _origins(die)[::-1] if each.has_children and not _value(each, "declaration")),
            die,
        )
        children = list(described.iter_children())
        parameters = tuple(
            Field(_identifier(_inherited(child, "name") or b""), self._type_of(child))
            for child in children
            if child.tag == "DW_TAG_formal_parameter"
        )
        variadic = bool(parameters) and any(
            child.tag == "DW_TAG_unspecified_parameters" for child in children
        )
        return Signature(self._type_of(die), parameters, variadic)

    def _type_of(self, die: Any) -> CType:
        typed = next((each for each in _origins(die) if "DW_AT_type" in each.attributes), None)
        return self._type(typed.get_DIE_from_attribute("DW_AT_type")) if typed else Named("void")

    def _type(self, die: Any) -> CType:
        if die.tag in _TRANSPARENT:
            return self._type_of(die)
        if die.tag in _POINTERS:
            return Pointer(self._type_of(die))
        if die.tag == "DW_TAG_subroutine_type":
            return self.signature(die)
        if die.tag == "DW_TAG_array_type":
            kind = self._type_of(die)
            for bounds in reversed(list(die.iter_children())):
                last, count = _value(bounds, "upper_bound"), _value(bounds, "count")
                kind = Array(
                    kind, count if isinstance(count, int) else last + 1 if isinstance(last, int) else 0
                )
            return kind
        if die.tag in _KEYWORDS or die.tag == "DW_TAG_typedef":
            return Named(self._name(die), _KEYWORDS.get(die.tag, ""))
        size, encoding = _value(die, "byte_size"), _value(die, "encoding")
        if encoding == _FLOAT:
            return Named({4: "float", 8: "double"}.get(size, "long double"))
        return (
            Named("unsigned " * (encoding in _UNSIGNED) + _INTEGERS[size])
            if size in _INTEGERS
            else Pointer(Named("void"))
        )

    def _name(self, die: Any) -> str:
        """Tags and typedefs share one space here, so the second of a name gets a mark."""
        if die.offset not in self._names:
            name = _identifier(_value(die, "name") or b"") or f"anonymous_{die.offset:x}"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[die.offset] = name
            self._waiting.append((name, die))
        return self._names[die.offset]

    def finish(self) -> dict[str, CType]:
        definitions: dict[str, CType] = {}
        while self._waiting:
            name, die = self._waiting.pop()
            if die.tag == "DW_TAG_typedef":
                definitions[name] = self._type_of(die)
            elif die.tag == "DW_TAG_enumeration_type" and _value(die, "byte_size") == 4:
                members = (
                    (_identifier(_value(m, "name")), _value(m, "const_value")) for m in die.iter_children()
                )
                definitions[name] = Enumeration(tuple(members))
            elif die.tag == "DW_TAG_enumeration_type":
                definitions[name] = Named(_INTEGERS.get(_value(die, "byte_size"), "int"))
            elif not _value(die, "declaration"):
                definitions[name] = self._record(die)
        return definitions

    def _record(self, die: Any) -> Record:
        members = []
        for child in die.iter_children():
            offset = _value(child, "data_member_location") or 0
            is_plain = (
                not _value(child, "bit_size") and not _value(child, "declaration") and isinstance(offset, int)
            )
            if child.tag in ("DW_TAG_member", "DW_TAG_inheritance") and is_plain:
                members.append(
                    Field(_identifier(_value(child, "name") or b""), self._type_of(child), offset=offset)
                )
        return Record(tuple(members), die.tag == "DW_TAG_union_type", size=_value(die, "byte_size") or 0)


def _identifier(name: bytes) -> str:
    """The name goes into C text, so nothing else of the file's may."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in text(name)[:80])
