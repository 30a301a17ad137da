"""What a program's DWARF says of its functions' arguments, read with pyelftools alone."""

from collections.abc import Iterator
from pathlib import Path

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

_TRANSPARENT = {
    f"DW_TAG_{name}" for name in ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
}
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_union_type", "DW_TAG_class_type")


def _inherited(entry: DIE, name: str) -> DIE | None:
    while name not in entry.attributes:
        link = next(
            (key for key in ("DW_AT_abstract_origin", "DW_AT_specification") if key in entry.attributes), None
        )
        if link is None:
            return None
        entry = entry.get_DIE_from_attribute(link)
    return entry


def type_of(entry: DIE) -> DIE | None:
    """Past typedefs and qualifiers. None is `void`."""
    holder = _inherited(entry, "DW_AT_type")
    kind = holder and holder.get_DIE_from_attribute("DW_AT_type")
    return type_of(kind) if kind and kind.tag in _TRANSPARENT else kind


def is_pointer(kind: DIE | None) -> bool:
    return kind is not None and kind.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type")


def is_record(kind: DIE | None) -> bool:
    return kind is not None and kind.tag in _RECORDS


def _number(entry: DIE, name: str, default: int = 0) -> int:
    value = entry.attributes[name].value if name in entry.attributes else default
    return value if isinstance(value, int) else default


def size_of(kind: DIE | None) -> int:
    if kind is None:
        return 0
    if kind.tag != "DW_TAG_array_type":
        return _number(kind, "DW_AT_byte_size", kind.cu["address_size"] * is_pointer(kind))
    size = size_of(type_of(kind))
    for bounds in kind.iter_children():
        size *= _number(bounds, "DW_AT_count") or _number(bounds, "DW_AT_upper_bound") + 1
    return size


def scalars_at(kind: DIE | None, offset: int) -> Iterator[DIE]:
    """Those that start at an offset into a type: several in a union."""
    if kind is not None and kind.tag == "DW_TAG_array_type":
        if (size := size_of(element := type_of(kind))) and (offset < size_of(kind) or size == size_of(kind)):
            yield from scalars_at(element, offset % size)
    elif kind is not None and kind.tag in _RECORDS:
        for member in kind.iter_children():
            start = _number(
                member, "DW_AT_data_member_location", _number(member, "DW_AT_data_bit_offset") // 8
            )
            if member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and start <= offset:
                yield from scalars_at(type_of(member), offset - start)
    elif kind is not None and not offset:
        yield kind


class DebugInformation:
    def __init__(self, path: Path) -> None:
        self.parameters: dict[str, list[DIE | None]] = {}
        """By the name of a function. A name that two functions share is left out."""
        self._records: dict[bytes, DIE] = {}
        shared = set()
        with path.open("rb") as file:
            units = list(ELFFile(file).get_dwarf_info().iter_CUs())
        for entry in (entry for unit in units for entry in unit.get_top_DIE().iter_children()):
            named = _inherited(entry, "DW_AT_name")
            if named and entry.tag in _RECORDS and size_of(entry):
                self._records[named.attributes["DW_AT_name"].value] = entry
            elif (
                named
                and entry.tag == "DW_TAG_subprogram"
                and entry.attributes.keys() & {"DW_AT_low_pc", "DW_AT_ranges"}
            ):
                name = named.attributes["DW_AT_name"].value.decode()
                shared |= {name} & self.parameters.keys()
                children = (
                    child for child in named.iter_children() if child.tag == "DW_TAG_formal_parameter"
                )
                self.parameters[name] = list(map(type_of, children))
        self.parameters = {name: kinds for name, kinds in self.parameters.items() if name not in shared}

    def pointee(self, pointer: DIE) -> DIE | None:
        """A structure that one unit only declares is looked for in the others."""
        kind = type_of(pointer)
        is_declared = kind is not None and "DW_AT_declaration" in kind.attributes
        return self._records.get(kind.attributes["DW_AT_name"].value) if kind and is_declared else kind
