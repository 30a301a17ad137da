"""Where a program's debug information is."""

from typing import Literal

from msgspec import Struct


class DebugLink(Struct):
    """What a program says of its debug file."""

    id: str = ""
    """That the two share: a PDB's GUID and age, a build id or a UUID."""
    pdb: str = ""
    """Its path on the machine that linked the program."""
    name: str = ""
    """From `.gnu_debuglink`, as is `crc`."""
    crc: int | None = None


class DebugSection(Struct, frozen=True):
    offset: int
    size: int
    compression: Literal["", "elf", "gnu"] = ""


class DebugSource(Struct):
    """The debug information that a program was indexed with."""

    kind: Literal["dwarf", "pdb", "symbols"]
    sections: dict[str, DebugSection] = {}
    """DWARF's, by the last part of their names."""
    file: int | None = None
    """Its position among the debug files that were tried. None if it is in the program itself."""
    has_symbols: bool = False
    """A symbol table has given the names already."""
    shared: DebugLink | None = None
    """The file to which dwz has moved what several programs have in common."""


class Directory(Struct):
    """What one pass over everything learns, so that a function can be read alone. Only the reader knows its keys."""

    functions: dict[int, int] = {}
    """By address."""
    variables: dict[int, int] = {}
    declared: dict[str, int] = {}
    """Functions that are only declared, by name."""
    completions: dict[int, int] = {}
    """For each declaration of a type, its definition."""
    types: dict[str, int] = {}
    """The first definition of each name."""
    type_offsets: bytes = b""
    damage: str = ""
    shared_sections: dict[str, DebugSection] = {}
