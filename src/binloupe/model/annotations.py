"""What a user has learnt about a program."""

from typing import Any, Literal

from msgspec import Struct

ItemKind = Literal[
    "name",
    "comment",
    "bookmark",
    "note",
    "type",
    "declaration",
    "local_name",
    "local_type",
    "define",
    "patch",
    "operand",
    "region",
    "taint",
    "indicator",
]
"""Those that this release knows. A database may hold others, which are kept as they are."""
Role = Literal["source", "sink", "sanitiser"]
"""The value of a `taint` item. Its key is an argument's number from 1, or 0 for the result."""
DISMISSED = "dismiss"
"""The value of an `indicator` item, in place of its kind. Its key is the indicator."""
DefinedAs = Literal["function", "code", "data", "string", "utf-16", "undefined"]
RegionKind = Literal["ram", "peripheral", "copy"]
PATCH_CHUNK = 64
"""Patches are kept in aligned chunks of hex digits, with `..` for each byte that is left alone."""


class Definition(Struct, frozen=True, omit_defaults=True):
    """What the bytes from some address on are."""

    kind: DefinedAs
    size: int
    """For a function, 0 means as far as its code goes."""
    thumb: bool = False


class MappedRegion(Struct, frozen=True, omit_defaults=True):
    """Memory that the file does not describe."""

    kind: RegionKind
    size: int
    name: str
    source: int | None = None
    """Where the bytes of a `copy` come from."""


class Change(Struct, array_like=True, frozen=True):
    """One item's value before and after, as JSON. None is no value."""

    kind: str
    """An `ItemKind`, or a later release's."""
    addr: int
    """0 for a note, an indicator or a declaration, which have only a key."""
    key: str
    """A variable's key, an operand's number, a note's title or a type's name."""
    old: Any
    new: Any


class Entry(Struct, kw_only=True):
    """One edit in the journal."""

    id: int = 0
    batch: int = 0
    """The id of the first entry that was made together with this one."""
    time: float = 0
    author: str = ""
    summary: str
    addr: int | None
    changes: list[Change]
    undoes: int | None = None
    undone_by: int | None = None
